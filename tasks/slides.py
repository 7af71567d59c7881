"""The three functions of Zijing Ou's slides, "Shape Constraints on Neural Networks".

y = 0.001·g(x1) + x2 + sin(x3). The effect of x1 is about the size of the noise, so a free network gets its shape wrong.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from mt_bench.constraints import Concave, Constraint, Increasing
from mt_bench.datasets.task import Split, Task

NOISE = 0.005
RISING = Increasing("x1", (-5, 5))
CONCAVE = Concave("x1", (-5, 5))
EFFECTS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "monotone": lambda x: x**3 + x,
    "increasing-concave": lambda x: x - np.exp(-x),
    "concave": lambda x: x - x**2,
}


def truth(shape: str, table: pd.DataFrame) -> pd.Series:
    return 0.001 * EFFECTS[shape](table["x1"]) + table["x2"] + np.sin(table["x3"])


def load(shape: str) -> Split:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(11_000, 3)), columns=["x1", "x2", "x3"])
    table["y"] = truth(shape, table) + rng.normal(scale=NOISE, size=len(table))
    return Split.of(table[:10_000], table[10_000:], "y")


def origin() -> pd.DataFrame:
    return pd.DataFrame({"x1": [0.0], "x2": [0.0], "x3": [0.0]})


def variant(shape: str, description: str, *constraints: Constraint) -> Task:
    return Task(
        f"slides-{shape}",
        "regression",
        description,
        partial(load, shape),
        constraints,
        curve_rows=origin,
        truth=partial(truth, shape),
    )


TASKS = [
    variant("monotone", "A generated function with a faint rise in x1", RISING),
    variant("increasing-concave", "A generated function with faint diminishing returns in x1", RISING, CONCAVE),
    variant("concave", "A generated function with a faint arch in x1", CONCAVE),
]
