"""The thesis's two-feature function. Training rows crowd near a = 0, so a model must extrapolate."""

import numpy as np
import pandas as pd

from mt_bench.constraints import Increasing
from mt_bench.datasets.task import Split, Task


def truth(table: pd.DataFrame) -> pd.Series:
    wave = np.sin(np.pi * (table["b"] - 0.01)) ** 2 + 1
    return table["a"] ** 3 / wave + wave


def load(noise: float = 0.0) -> Split:
    rng = np.random.default_rng(0)
    parts = []
    for size, crowded in ((200, True), (500, False)):
        a = rng.normal(scale=0.3, size=size).clip(-1, 1) if crowded else rng.uniform(-1, 1, size)
        table = pd.DataFrame({"a": a, "b": rng.uniform(-1, 1, size)})
        parts.append(table.assign(y=truth(table) + rng.normal(scale=noise, size=size)))
    return Split.of(parts[0], parts[1], "y")


TASKS = [
    Task(
        "synthetic",
        "regression",
        "A generated function that rises in a",
        load,
        (Increasing("a", (-1, 1)),),
        copies=15,
        audit_copies=35,
        truth=truth,
    )
]
