"""Folds that keep a group's rows together, or that follow time. Every kind of held-out rows uses them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, GroupShuffleSplit

from mt_bench._utils.arrays import Array

Fold = tuple[Array, Array]  # the positions of its training rows and of its held-out ones

_VALIDATED = 1 / 3  # the latest share of the rows, which the folds of time divide among them


@dataclass(frozen=True)
class Ties:
    """A whole number for each row: its group or, if `is_time`, the rank of its time. Equal ones are never parted."""

    keys: Array
    is_time: bool = False

    @classmethod
    def of(cls, values: Any, *, is_time: bool) -> "Ties":
        return cls(pd.factorize(pd.Series(values), sort=is_time)[0], is_time)

    def take(self, index: Array) -> "Ties":
        return Ties(self.keys[index], self.is_time)

    @property
    def count(self) -> int:
        """How many distinct keys there are."""
        return len(np.unique(self.keys))

    @property
    def options(self) -> dict[str, Array]:
        """The keyword argument that passes the keys on to an estimator's `fit`."""
        return {"times" if self.is_time else "groups": self.keys}

    def hold_out(self, share: float, seed: int) -> Fold:
        """That share of the groups, or about that share of the rows from the end of time. It needs two keys."""
        if self.is_time:
            (start,) = self._starts(np.array([1 - share]))
            return np.flatnonzero(self.keys < start), np.flatnonzero(self.keys >= start)
        n_held_out = min(max(round(share * self.count), 1), self.count - 1)
        splitter = GroupShuffleSplit(1, test_size=n_held_out, random_state=seed)
        training, held_out = next(splitter.split(self.keys, groups=self.keys))
        return training, held_out

    def folds(self, count: int, seed: int) -> list[Fold]:
        """Make `count` folds. With few keys, a fold may come twice."""
        if self.is_time:
            folds = self._folds_of_time(count)
        else:
            splitter = GroupKFold(min(count, self.count), shuffle=True, random_state=seed)
            folds = list(splitter.split(self.keys, groups=self.keys))
        return [folds[number % len(folds)] for number in range(count)]

    def _folds_of_time(self, count: int) -> list[Fold]:
        """Each holds out one period, the latest first, and trains on all that came before it."""
        shares_before = 1 - _VALIDATED * np.arange(count, 0, -1) / count
        starts = np.unique(self._starts(shares_before))
        periods = np.searchsorted(starts, self.keys, "right")
        return [
            (np.flatnonzero(periods < period), np.flatnonzero(periods == period))
            for period in range(len(starts), 0, -1)
        ]

    def _starts(self, shares: Array) -> Array:
        """For each share, the time, after the first, that has most nearly that share of the rows before it."""
        times, counts = np.unique(self.keys, return_counts=True)
        before = counts.cumsum()[:-1] / counts.sum()
        return np.asarray(times[1:][np.abs(before - shares[:, None]).argmin(axis=1)])
