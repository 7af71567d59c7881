"""Fairness and class balance (Detassis, Lombardi and Milano, "Teaching the Old Dog New Tricks", 2021)."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import PopulationConstraint, Totals
from mt_bench.errors import InputError, UnsupportedError, require_choice, require_number
from mt_bench.schema.columns import Feature, Schema

MAX_GROUPS = 1000


@dataclass(frozen=True)
class DIDI(PopulationConstraint):
    """The outputs' disparate impact index is at most `ratio` times the training labels'.

    The index sums |group mean − overall mean| over the values of `protected`, and over the classes in
    classification, where `scale` says whether it counts predicted classes or probabilities. The rows with a gap in
    `protected` are one group. Several columns stand for their intersection. The means follow the rows' weights.
    """

    protected: Feature | tuple[Feature, ...]
    ratio: float = 0.2
    scale: Literal["class", "probability"] = field(default="class", kw_only=True)

    measure_name = "didi_ratio"

    def stated(self) -> str:
        return f"{self} with ratio {self.ratio:g}"

    @property
    def budget(self) -> float:
        return round(self.ratio + 0.1, 9)  # the ratio binds the training rows, and not new ones

    def __post_init__(self) -> None:
        require_number("The DIDI ratio", self.ratio, 0)
        require_choice("scale", self.scale, ("class", "probability"))
        if isinstance(self.protected, list | tuple):
            if not (names := tuple(dict.fromkeys(self.protected))):
                raise InputError("DIDI needs a protected column. Name one.")
            object.__setattr__(self, "protected", names if len(names) > 1 else names[0])

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.protected if isinstance(self.protected, tuple) else (self.protected,)

    def compile(self, rows: Array, schema: Schema, labels: Array) -> Totals:
        return self._compiled(rows, schema, labels, None)

    def compile_weighted(self, rows: Array, schema: Schema, labels: Array, weights: Array) -> Totals:
        return self._compiled(rows, schema, labels, weights) if np.ptp(weights) else self.compile(rows, schema, labels)

    def _compiled(self, rows: Array, schema: Schema, labels: Array, weights: Array | None) -> Totals:
        values = np.zeros(len(rows), np.int64)
        for feature in self.features:
            distinct, own = np.unique(rows[:, schema.position(feature)], return_inverse=True, equal_nan=True)
            values = np.unique(values * len(distinct) + own, return_inverse=True)[1]
        return self._totals(values, self.ratio * self._index_of_labels(values, labels, weights), weights)

    def measure(self, totals: Totals, outputs: Array, labels: Array) -> tuple[str, float, float]:
        index, reference = totals.value(outputs), self._index_of_labels(totals.groups, labels, totals.weights)
        ratio = round(index / reference, 12) if reference > 0 else (0.0 if index == 0 else math.inf)
        return self.measure_name, ratio, max(0.0, ratio - self.ratio)

    def _index_of_labels(self, values: Array, labels: Array, weights: Array | None) -> float:
        known = ~np.isnan(labels[:, 0])
        return self._totals(values[known], 0.0, None if weights is None else weights[known]).value(labels[known])

    def _totals(self, values: Array, bound: float, weights: Array | None) -> Totals:
        groups, weights = (
            np.unique(values, return_inverse=True)[1],
            None if weights is None else weights / weights.mean(),
        )
        sizes = np.bincount(groups, weights)
        if len(sizes) > MAX_GROUPS:
            raise InputError(f"{self} sees {len(sizes)} groups, over the limit of {MAX_GROUPS}. Bin the column first.")
        return Totals(str(self), groups, np.eye(len(sizes)) - sizes / sizes.sum(), bound, summed=True, weights=weights)


@dataclass(frozen=True)
class ClassBalance(PopulationConstraint):
    """No class is predicted for more than ceil((1 + slack) · rows / classes) rows."""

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
        return self.measure_name, float(outputs.mean(axis=0).std()), max(0.0, totals.value(outputs) - totals.bound)
