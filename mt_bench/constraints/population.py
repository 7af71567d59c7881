"""Fairness and class balance (Detassis, Lombardi and Milano, "Teaching the Old Dog New Tricks", 2021)."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import PopulationConstraint
from mt_bench.constraints.totals import Totals
from mt_bench.errors import InputError, UnsupportedError, require_choice, require_number
from mt_bench.schema.columns import Feature, Schema

MAX_GROUPS = 1000


@dataclass(frozen=True)
class DIDI(PopulationConstraint):
    """The outputs' disparate impact index is at most `ratio` times the training labels'.

    DIDI stands for disparate impact discrimination index.
    It is the sum of `abs(group mean - overall mean)` over the groups, and in classification over the classes
    too, of which there may be any number. The means follow the rows' weights. It binds the training rows, so `tune`
    allows validation rows a ratio that is 0.1 higher. An audit reports it as `didi_ratio`, against the labels of the
    audited rows. Quantiles and ordered classes do not take it.

    Parameters
    ----------
    protected : str, int or sequence of those
        The column whose values form the groups, of which there may be up to 1,000. Several columns stand for their
        intersection. The rows with a gap are a group of their own. It may be a column that the model never sees,
        given to `fit` as `protected=`.
    ratio : float, default=0.2
        The share of the labels' index that the outputs may keep. 0 asks for equal means.
    scale : {"class", "probability"}, default="class"
        Whether a classifier's index counts its predicted classes, at its own threshold, or its probabilities.

    Examples
    --------
    The labels of the two groups differ by 10, and the predictions by 5.

    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import DIDI
    >>> X = pd.DataFrame({"group": [0, 0, 1, 1]})
    >>> table = audit(lambda X: 5.0 * X["group"], X, [DIDI("group", ratio=0.2)], y=[9.5, 10.5, 19.5, 20.5])
    >>> table["value"].item()
    0.5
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
            names = tuple(dict.fromkeys(self.protected))
            if not names:
                raise InputError("DIDI needs a protected column. Name one.")
            object.__setattr__(self, "protected", names if len(names) > 1 else names[0])

    @property
    def features(self) -> tuple[Feature, ...]:
        return self.protected if isinstance(self.protected, tuple) else (self.protected,)

    def compile(self, rows: Array, schema: Schema, labels: Array) -> Totals:
        return self._compiled(rows, schema, labels, None)

    def compile_weighted(self, rows: Array, schema: Schema, labels: Array, weights: Array) -> Totals:
        if np.ptp(weights) == 0:
            return self.compile(rows, schema, labels)
        return self._compiled(rows, schema, labels, weights)

    def _compiled(self, rows: Array, schema: Schema, labels: Array, weights: Array | None) -> Totals:
        groups = np.zeros(len(rows), np.int64)
        for feature in self.features:
            distinct, codes = np.unique(rows[:, schema.position(feature)], return_inverse=True, equal_nan=True)
            groups = _renumbered(groups * len(distinct) + codes)
        bound = self.ratio * self._index_of_labels(groups, labels, weights)
        return self._totals(groups, bound, weights)

    def measure(self, totals: Totals, outputs: Array, labels: Array) -> tuple[str, float, float]:
        index = totals.value(outputs)
        index_of_labels = self._index_of_labels(totals.groups, labels, totals.weights)
        if index_of_labels > 0:
            ratio = round(index / index_of_labels, 12)
        elif index == 0:
            ratio = 0.0
        else:
            ratio = math.inf
        return self.measure_name, ratio, max(0.0, ratio - self.ratio)

    def _index_of_labels(self, groups: Array, labels: Array, weights: Array | None) -> float:
        is_known = ~np.isnan(labels[:, 0])
        known_weights = None if weights is None else weights[is_known]
        return self._totals(groups[is_known], 0.0, known_weights).value(labels[is_known])

    def _totals(self, groups: Array, bound: float, weights: Array | None) -> Totals:
        groups = _renumbered(groups)
        if weights is not None:
            weights = weights / weights.mean()
        sizes = np.bincount(groups, weights)
        if len(sizes) > MAX_GROUPS:
            raise InputError(f"{self} sees {len(sizes)} groups, over the limit of {MAX_GROUPS}. Bin the column first.")
        less_overall_mean = np.eye(len(sizes)) - sizes / sizes.sum()
        return Totals(str(self), groups, less_overall_mean, bound, summed=True, weights=weights)


def _renumbered(groups: Array) -> Array:
    """The same groups, numbered from 0 with no number skipped."""
    return np.unique(groups, return_inverse=True)[1]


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
