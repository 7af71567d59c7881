"""The bootstrap: how a figure would vary over other rows, or other tasks, of the same kind."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.arrays import Array

N_RESAMPLES = 2000
_MOST_UNITS = 1000


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval, which is NaN where it has none."""

    value: float
    low: float = np.nan
    high: float = np.nan

    @classmethod
    def of(cls, value: float, draws: Array) -> "Estimate":
        draws = draws[np.isfinite(draws)]
        return cls(float(value), *(np.percentile(draws, [2.5, 97.5]).tolist() if len(draws) else ()))

    def shown(self, form: str) -> str:
        if np.isnan(self.value):
            return ""
        return f"{self.value:{form}}" + ("" if np.isnan(self.low) else f" ({self.low:{form}} to {self.high:{form}})")


def resample(n_units: int) -> Array:
    """How often each unit is drawn, with a row for each resample. Equal sizes give equal draws, which pairs them."""
    rng = np.random.default_rng(0)
    counts = np.empty((N_RESAMPLES, n_units), np.float32)
    for row in counts:
        row[:] = np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)
    return counts


def blocks_of(rows: Array, n_blocks: int) -> Array:
    """A block for each row number, as if at random. In a sorted table, every nth row would make blocks too alike."""
    return np.asarray(pd.util.hash_array(np.asarray(rows, np.int64)) % n_blocks, np.int64)


def weighted_auc(chance: Array, is_second: Array, weights: Array) -> Array:
    """The area under the ROC curve for each row of `weights`, or NaN where that row leaves one class."""
    order = np.argsort(chance)
    starts = np.unique(chance[order], return_index=True)[1]
    seconds, firsts = (
        np.add.reduceat(weights[:, order] * chosen[order], starts, axis=1) for chosen in (is_second, ~is_second)
    )
    beaten = np.cumsum(firsts, axis=1) - firsts / 2
    with np.errstate(invalid="ignore"):
        return np.asarray((seconds * beaten).sum(axis=1, dtype=float) / seconds.sum(axis=1) / firsts.sum(axis=1))


@dataclass(frozen=True)
class Resampled:
    """Resamples of one table's rows. The rows of a unit, which is a group or a block, are drawn together."""

    units: Array
    counts: Array  # (1 + resamples, units). The first is the table as it is

    @classmethod
    def of(cls, n_rows: int, groups: Any = None) -> "Resampled":
        units = np.arange(n_rows) if groups is None else pd.factorize(pd.Series(groups), use_na_sentinel=False)[0]
        units = blocks_of(units, _MOST_UNITS) if units.max() >= _MOST_UNITS else units
        return cls(units, np.pad(resample(units.max() + 1), [(1, 0), (0, 0)], constant_values=1).astype(float))

    def sums(self, values: Array, bins: Array | None = None) -> Array:
        """For each resample, the sum of `values`, or a sum for each bin."""
        n_bins, n_units = 1 if bins is None else bins.max() + 1, self.counts.shape[1]
        places = self.units if bins is None else self.units * n_bins + bins
        found = self.counts @ np.bincount(places, values, n_units * n_bins).reshape(n_units, n_bins)
        return found[:, 0] if bins is None else found

    def ratios(self, above: Array, below: Array, bins: Array | None = None) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.sums(above, bins) / self.sums(below, bins))

    def ratio(self, above: Array, below: Array) -> Estimate:
        return estimate(self.ratios(above, below))


def estimate(draws: Array) -> Estimate:
    """From a figure for each row of `Resampled.counts`."""
    return Estimate.of(draws[0], draws[1:]) if np.isfinite(draws[0]) else Estimate(np.nan)
