"""Intervals: how a figure would vary over other rows, or other tasks, of the same kind.

Most come from the bootstrap. It can only redraw what it has seen, so with few cases or few events its interval is too
narrow, and may have no width at all. There a closed form widens it. A *case* is a row, or a group of rows.
"""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mt_bench._utils.arrays import Array

N_RESAMPLES = 2000
FEW = 30  # cases or events, under which the bootstrap alone is too narrow
Z = 1.959964  # standard errors to either side of a 95% interval
_MOST_UNITS = 1000
_MOST_EXTRA_DIGITS = 4
_ROUNDING = 1e-12  # of a figure, within which an interval has no width


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval, which is NaN where it has none."""

    value: float
    low: float = np.nan
    high: float = np.nan

    @classmethod
    def of(cls, value: float, draws: Array) -> "Estimate":
        """With the interval that holds the middle 95% of the finite `draws`."""
        draws = draws[np.isfinite(draws)]
        if not len(draws):
            return cls(float(value))
        low, high = np.percentile(draws, [2.5, 97.5])
        return cls(float(value), float(low), float(high))

    @property
    def has_interval(self) -> bool:
        """One of no width only says that the cases were all alike, so it does not count."""
        return bool(self.high - self.low > _ROUNDING * abs(self.value))

    def widened(self, low: float, high: float) -> "Estimate":
        """With an interval that takes in this one too."""
        return Estimate(self.value, float(np.fmin(self.low, low)), float(np.fmax(self.high, high)))

    def shown(self, form: str) -> str:
        """Such as "0.52 (0.48 to 0.57)" for the format ".2f"."""
        if np.isnan(self.value):
            return ""
        if not self.has_interval:
            return f"{self.value:{form}}"
        for _ in range(_MOST_EXTRA_DIGITS):  # so that rounding does not take a narrow interval's width
            if f"{self.low:{form}}" == f"{self.high:{form}}":
                form = re.sub(r"(?<=\.)\d+", lambda digits: str(int(digits[0]) + 1), form)
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"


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
    # Each class's weight at each distinct chance.
    seconds = np.add.reduceat(weights[:, order] * is_second[order], starts, axis=1)
    firsts = np.add.reduceat(weights[:, order] * ~is_second[order], starts, axis=1)
    firsts_below = np.cumsum(firsts, axis=1) - firsts / 2  # a tie counts half
    ordered_pairs = (seconds * firsts_below).sum(axis=1, dtype=float)
    with np.errstate(invalid="ignore"):
        return np.asarray(ordered_pairs / seconds.sum(axis=1) / firsts.sum(axis=1))


@dataclass(frozen=True)
class Resampled:
    """Resamples of one table's rows. The rows of a unit, which is a group or a block, are drawn together."""

    cases: Array  # each row's group, or its own number
    units: Array  # each row's unit: its case, or a block of cases if there are many
    counts: Array  # (1 + resamples, units). The first is the table as it is

    @classmethod
    def of(cls, n_rows: int, groups: Any = None) -> "Resampled":
        cases = np.arange(n_rows) if groups is None else pd.factorize(pd.Series(groups), use_na_sentinel=False)[0]
        units = blocks_of(cases, _MOST_UNITS) if cases.max() >= _MOST_UNITS else cases
        counts = np.pad(resample(units.max() + 1), [(1, 0), (0, 0)], constant_values=1)
        return cls(cases, units, counts.astype(float))

    def sums(self, values: Array, bins: Array | None = None) -> Array:
        """For each resample, the sum of `values`, or a sum for each bin."""
        n_bins = 1 if bins is None else bins.max() + 1
        n_units = self.counts.shape[1]
        cells = self.units if bins is None else self.units * n_bins + bins
        unit_sums = np.bincount(cells, values, n_units * n_bins).reshape(n_units, n_bins)
        sums = self.counts @ unit_sums
        return sums[:, 0] if bins is None else sums

    def ratios(self, numerators: Array, denominators: Array, bins: Array | None = None) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self.sums(numerators, bins) / self.sums(denominators, bins))

    def ratio(self, numerators: Array, denominators: Array, one_event: Array | None = None) -> Estimate:
        """`ratio_in_bins` for all rows together."""
        return self.ratio_in_bins(numerators, denominators, np.zeros(len(numerators), np.int64), one_event)[0]

    def ratio_in_bins(
        self, numerators: Array, denominators: Array, bins: Array, one_event: Array | None = None
    ) -> list[Estimate]:
        """For each bin, the sum of `numerators` over that of `denominators`. A weighted mean is such a ratio.

        If `numerators` count events, `one_event` is what one would add to each row. A table without any needs it.
        """
        event_size = self._event_size(numerators, one_event)
        draws = self.ratios(numerators, denominators, bins)
        case_numerators = self._by_case(numerators, bins)
        case_denominators = self._by_case(denominators, bins)
        estimates = []
        for number in range(len(case_numerators)):
            ratio = estimate(draws[:, number])
            estimates.append(_widened_where_few(ratio, case_numerators[number], case_denominators[number], event_size))
        return estimates

    def share_in_bins(self, is_hit: Array, weights: Array, bins: Array) -> list[Estimate]:
        """For each bin, the share of the weight that the hits have, with Wilson's interval."""
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = np.bincount(bins, is_hit * weights) / np.bincount(bins, weights)
        return list(map(wilson, shares, self.n_cases(weights, bins)))

    def actual_over_expected_in_bins(
        self, is_hit: Array, chances: Array, weights: Array, bins: Array
    ) -> list[Estimate]:
        """For each bin, the weight of the hits over what their predicted `chances` lead one to expect."""
        ratios = map(estimate, self.ratios(is_hit * weights, chances * weights, bins).T)
        shares = self.share_in_bins(is_hit, weights, bins)
        expected_shares = self.ratios(chances * weights, weights, bins)[0]
        counts = self.n_cases(weights, bins)
        estimates = []
        for ratio, share, expected, count in zip(ratios, shares, expected_shares, counts, strict=True):
            if expected > 0 and count * min(share.value, 1 - share.value) < FEW:
                estimates.append(ratio.widened(share.low / expected, share.high / expected))
            else:
                estimates.append(ratio)
        return estimates

    def n_cases(self, weights: Array, bins: Array) -> Array:
        """Kish's effective count in each bin, for which the rows of a group are taken to be all alike."""
        return np.array([_effective_count(case_weights) for case_weights in self._by_case(weights, bins)])

    def _by_case(self, values: Array, bins: Array) -> list[Array]:
        """For each bin, the sum of `values` in each case that has rows there."""
        n_cases = self.cases.max() + 1
        pairs, pair_of_row = np.unique(bins * n_cases + self.cases, return_inverse=True)
        starts = np.searchsorted(pairs, np.arange(1, bins.max() + 1) * n_cases)
        return np.split(np.bincount(pair_of_row, values), starts)

    def _event_size(self, numerators: Array, one_event: Array | None) -> float:
        """What one more event would typically add to the numerator. NaN if unknown, or if it can be negative."""
        if (numerators < 0).any():
            return np.nan
        totals = np.bincount(self.cases, numerators)
        if totals.any():
            return float(totals @ (totals / totals.sum()))
        return np.nan if one_event is None else float(one_event.max())


def estimate(draws: Array) -> Estimate:
    """An estimate from a figure for each row of `Resampled.counts`."""
    if not np.isfinite(draws[0]):
        return Estimate(np.nan)
    bootstrapped = Estimate.of(draws[0], draws[1:])
    return bootstrapped if bootstrapped.has_interval else Estimate(bootstrapped.value)


def wilson(share: float, count: float) -> Estimate:
    """Unlike the bootstrap's, this interval has a width at a share of 0 or 1.

    >>> wilson(0.0, 300).shown(".4f")
    '0.0000 (0.0000 to 0.0126)'
    """
    if not np.isfinite(share):
        return Estimate(np.nan)
    share = min(float(share), 1.0)
    shrinkage = Z**2 / count
    centre = share + shrinkage / 2
    half_width = np.sqrt(shrinkage * share * (1 - share) + shrinkage**2 / 4)
    low = 0.0 if share == 0 else (centre - half_width) / (1 + shrinkage)
    high = 1.0 if share == 1 else (centre + half_width) / (1 + shrinkage)
    return Estimate(share, float(low), float(high))


def _effective_count(case_weights: Array) -> float:
    return float(case_weights.sum() ** 2 / (case_weights**2).sum()) if case_weights.any() else 0.0


def _widened_where_few(ratio: Estimate, numerators: Array, denominators: Array, event_size: float) -> Estimate:
    """`ratio` is the sum of the cases' `numerators` over that of their `denominators`."""
    if np.isnan(ratio.value):
        return ratio
    is_counted = (numerators != 0) | (denominators != 0)
    numerators = numerators[is_counted]
    denominators = denominators[is_counted]
    n_events = np.count_nonzero(numerators)
    if np.isfinite(event_size) and n_events < FEW and n_events <= len(numerators) / 2:
        low, high = _total_of_rare_events(numerators, event_size)
        return ratio.widened(low / denominators.sum(), high / denominators.sum())
    if ratio.has_interval and len(numerators) < FEW:
        # Student's interval, with the standard error of a ratio.
        residuals = numerators - ratio.value * denominators
        error = np.sqrt(len(numerators)) * residuals.std(ddof=1) / abs(denominators.sum())
        half_width = special.stdtrit(len(numerators) - 1, 0.975) * error
        floor = 0.0 if np.isfinite(event_size) else -np.inf
        return ratio.widened(max(ratio.value - half_width, floor), ratio.value + half_width)
    return ratio


def _total_of_rare_events(amounts: Array, event_size: float) -> tuple[float, float]:
    """The gamma interval of Fay and Feuer (1997). For events of one size it is the exact Poisson interval."""

    def quantile(level: float, mean: float, variance: float) -> float:
        return float(special.gammaincinv(mean**2 / variance, level) * variance / mean) if mean else 0.0

    total = float(amounts.sum())
    variance = float(amounts @ amounts)
    return quantile(0.025, total, variance), quantile(0.975, total + event_size, variance + event_size**2)
