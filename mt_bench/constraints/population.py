"""Class balance (Detassis, Lombardi and Milano, "Teaching the Old Dog New Tricks", 2021)."""

import math
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import PopulationConstraint
from mt_bench.constraints.totals import Totals
from mt_bench.errors import UnsupportedError, require_number
from mt_bench.schema.columns import Feature, Schema


@dataclass(frozen=True)
class ClassBalance(PopulationConstraint):
    """No class is predicted for more than ceil((1 + slack) · rows / classes) rows.

    It takes any number of classes, and counts those that the model predicts at its own threshold. An audit reports
    the standard deviation of the classes' shares as `class_frequency_std`, which `tune` allows to be at most 0.05.

    Parameters
    ----------
    slack : float, default=0.05
        By what share a class may exceed an even split of the rows.

    Examples
    --------
    Of 100 rows in 4 classes, no class may get more than 30.

    >>> import numpy as np
    >>> from mt_bench.constraints import ClassBalance
    >>> labels = np.eye(4)[np.arange(100) % 4]
    >>> ClassBalance(slack=0.2).compile(np.zeros((100, 1)), None, labels).bound
    0.3
    """

    slack: float = 0.05

    measure_name = "class_frequency_std"

    def stated(self) -> str:
        return f"ClassBalance with slack {self.slack:g}"

    @property
    def budget(self) -> float:
        return 0.05

    def __post_init__(self) -> None:
        require_number("The ClassBalance slack", self.slack, 0)

    @property
    def features(self) -> tuple[Feature, ...]:
        return ()

    def compile(self, rows: Array, schema: Schema, labels: Array) -> Totals:
        n_rows, n_classes = labels.shape
        if n_classes == 1:
            raise UnsupportedError("ClassBalance needs classes, but the target is numeric. Use a classifier.")
        most = math.ceil(round((1 + self.slack) * n_rows / n_classes, 9))
        return Totals(str(self), np.zeros(n_rows, np.int64), np.ones((1, 1)), most / n_rows, summed=False)

    def measure(self, totals: Totals, outputs: Array, labels: Array) -> tuple[str, float, float]:
        class_shares = outputs.mean(axis=0)
        excess = max(0.0, totals.value(outputs) - totals.bound)
        return self.measure_name, float(class_shares.std()), excess
