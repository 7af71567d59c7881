"""What each cut-off on a classifier's probability would do: how many rows it accepts, how many go bad, and whom."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.resampling import Estimate, Resampled
from mt_bench.auditing.fairness import LEAST_REFERENCE, group_codes

_ACCEPTANCE_RATES = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])  # that the cut-offs aim at


@dataclass(frozen=True)
class CutOff:
    """`impact_ratios` and `opportunity_gaps` have a figure for each protected column."""

    threshold: float
    is_own: bool  # whether the model decides by it
    acceptance_rate: float
    bad_rate: Estimate  # among the accepted rows
    share_of_bads_refused: float
    impact_ratios: Mapping[str, float]
    opportunity_gaps: Mapping[str, float]


@dataclass(frozen=True)
class Decisions:
    """The labelled rows. `chances` and `is_positive` are about the positive class."""

    chances: Array
    is_positive: Array
    weights: Array
    resampled: Resampled
    protected: pd.DataFrame
    positive_is_good: bool

    def cut_offs(self, own_threshold: float | None) -> list[CutOff]:
        """From the strictest. The thresholds are round, and the model's own is among them."""
        levels = 1 - _ACCEPTANCE_RATES if self.positive_is_good else _ACCEPTANCE_RATES
        at_levels = np.quantile(self.chances, levels, weights=self.weights, method="inverted_cdf")
        own = 0.5 if own_threshold is None else own_threshold
        thresholds = sorted({own, *map(_rounded, at_levels)}, reverse=self.positive_is_good)
        groups = {str(name): group_codes(cells) for name, cells in self.protected.items()}
        return [self._at(threshold, threshold == own, groups) for threshold in thresholds]

    def _at(self, threshold: float, is_own: bool, groups: Mapping[str, Array]) -> CutOff:
        is_accepted = (self.chances >= threshold) == self.positive_is_good
        is_bad = self.is_positive != self.positive_is_good
        (bad_rate,) = self.resampled.share_in_bins(is_bad, self.weights * is_accepted, np.zeros(len(is_bad), np.int64))
        impact_ratios = {}
        opportunity_gaps = {}
        with np.errstate(divide="ignore", invalid="ignore"):
            for name, codes in groups.items():
                rates = self._rates(is_accepted, codes, among=np.ones(len(codes), bool))
                impact_ratios[name] = float(rates.min() / rates.max())
                opportunity_gaps[name] = float(np.ptp(self._rates(is_accepted, codes, among=~is_bad)))
            refused = float(self.weights @ (is_bad & ~is_accepted) / (self.weights @ is_bad))
        acceptance_rate = float(np.average(is_accepted, weights=self.weights))
        return CutOff(threshold, is_own, acceptance_rate, bad_rate, refused, impact_ratios, opportunity_gaps)

    def _rates(self, is_accepted: Array, codes: Array, among: Array) -> Array:
        """The share that is accepted, in each group that has enough such rows. It is NaN unless two groups have."""
        weights = self.weights * among
        is_large = np.bincount(codes, among) >= LEAST_REFERENCE
        if is_large.sum() < 2:
            return np.array([np.nan])
        return np.asarray((np.bincount(codes, weights * is_accepted) / np.bincount(codes, weights))[is_large])


def _rounded(chance: float) -> float:
    """To two digits of the smaller of it and its complement."""
    if chance <= 0.5:
        return float(f"{chance:.2g}")
    return round(1 - float(f"{1 - chance:.2g}"), 15)
