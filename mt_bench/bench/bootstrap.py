"""The bootstrap: how a figure would vary over other rows, or other tasks, of the same kind."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mt_bench.arrays import Array

N_RESAMPLES = 2000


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
