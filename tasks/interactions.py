"""A generated function on the unit cube that obeys all five two-feature constraints. Labels are few and noisy.

    y = a + b/2 + ab/2  +  (2c − 1)(1 + d)/2  +  e/2 + sin(3(e − f))/2

The slope in a is at least 1 and that in b at most 1, which gives both dominances; ∂²y/∂a∂b = 1/2 is Edgeworth's.
The second part rises in c, and d pulls its two ends apart. The third is monotone in neither e nor f, but its two
slopes always sum to 1/2.
"""

import numpy as np
import pandas as pd

from mt_bench.constraints import Edgeworth, Increasing, JointMonotonic, MonotonicDominance, RangeDominance, Trapezoid
from mt_bench.datasets.task import Split, Task

NOISE = 0.3
UNIT = (0.0, 1.0)
SQUARE = (UNIT, UNIT)


def truth(table: pd.DataFrame) -> pd.Series:
    a, b, c, d, e, f = (table[name] for name in "abcdef")
    return a + b / 2 + a * b / 2 + (2 * c - 1) * (1 + d) / 2 + e / 2 + np.sin(3 * (e - f)) / 2


def load() -> Split:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(size=(1300, 6)), columns=list("abcdef"))
    table["y"] = truth(table) + rng.normal(scale=NOISE, size=len(table))
    return Split.of(table[:300], table[300:], "y")


CONSTRAINTS = (
    *(Increasing(feature, UNIT) for feature in "abc"),
    MonotonicDominance("a", "b", bounds=SQUARE),
    RangeDominance("a", "b", bounds=SQUARE),
    Edgeworth("a", "b", bounds=SQUARE),
    Trapezoid("c", "d", bounds=SQUARE),
    JointMonotonic("e", "f", bounds=SQUARE),
)
TASKS = [
    Task(
        "interactions",
        "regression",
        "A noisy generated function with all five two-feature constraints",
        load,
        CONSTRAINTS,
        copies=4,
        truth=truth,
    )
]
