"""The effect of a factor with its noise, and the rule that turns it into a verdict on a claim."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from mt_bench._utils.arrays import Array
from mt_bench.bench.scores import LOWER_IS_BETTER
from mt_bench.tuning.studies.experiments import Expectation, Factor
from mt_bench.tuning.studies.grid import GridResult

# The verdicts on a claim.
HELD = "held"
FAILED = "did not hold"
UNTOLD = "could not be told"
RULE = (
    "All figures are from validation rows. The score and the violation of a run are means over the last third of "
    "its iterations, and its early score over the first third. Its fluctuation is the mean absolute change of the "
    "score between iterations in the second half. Violations are compared as log10, after adding a floor of 1e-5 "
    "label standard deviations (0.001 for a population measure). An effect is a difference between levels in an "
    "additive model of all factors, signed so that a positive one favours the first level, with a 95% t interval. "
    "On a full grid with several folds, the interval comes from the effect's variation over folds; otherwise it "
    "comes from the settings' scatter around the model, so interactions count as noise. "
    "'Better' held if the interval is above 0, and otherwise did not if it is below the margin. 'Different' held if "
    "the interval excludes 0, and otherwise did not if it is within the margin. 'Same' held if the interval is within "
    "the margin, and did not if it excludes 0 and the effect is beyond the margin; 'no worse' is its one-sided form. "
    "Anything else could not be told at this size. The intervals are not corrected for the number of claims."
)


@dataclass(frozen=True)
class Effect:
    """`noise` is half the width of the 95% interval. It is infinite if the runs allow no estimate of it."""

    size: float
    noise: float


def margin(outcome: str, metric: str) -> float:
    """The largest effect that counts as none."""
    if outcome == "violation":
        return math.log10(2)
    if outcome == "fluctuation":
        return 0.002
    return 0.02 if metric == "r2" else 0.01


def outcomes(result: GridResult) -> pd.DataFrame:
    """A row for each setting and fold. Each outcome is signed so that higher is better."""
    sign = -1 if result.job.metric in LOWER_IS_BETTER else 1
    floor = 1e-5 * result.spread if result.measure == "avg_violation" else 1e-3

    def summarise(run: pd.DataFrame) -> pd.Series:
        score = sign * run["score"].to_numpy()
        third = math.ceil(len(run) / 3)
        second_half = score[(len(run) - 1) // 2 :]
        return pd.Series(
            {
                "score": score[-third:].mean(),
                "early score": score[:third].mean(),
                "violation": -math.log10(run["violation"].to_numpy()[-third:].mean() + floor),
                "fluctuation": -np.abs(np.diff(second_half)).mean(),
            }
        )

    names = [factor.name for factor in result.factors]
    return result.curves.groupby([*names, "fold"]).apply(summarise).reset_index()


def effect(
    runs: pd.DataFrame, factors: Sequence[Factor], outcome: str, name: str, these: Sequence[str], those: Sequence[str]
) -> Effect:
    """The mean of the levels `these` of one factor, minus that of `those`, with the other factors held."""
    values = runs.pivot(index=[factor.name for factor in factors], columns="fold", values=outcome)
    levels = [(factor.name, level) for factor in factors for level in factor.levels]
    design = np.column_stack([values.index.get_level_values(factor) == level for factor, level in levels]).astype(float)
    contrast = np.zeros(len(levels))
    for position, (factor, level) in enumerate(levels):
        if factor == name:
            contrast[position] = (level in these) / len(these) - (level in those) / len(those)
    # The least-squares estimate of the contrast is this weighted sum of the settings' outcomes.
    weights = contrast @ np.linalg.pinv(design, rcond=1e-9)
    if not np.allclose(weights @ design, contrast):
        return Effect(math.nan, math.inf)  # these settings cannot separate the factor from the others
    by_fold = weights @ values.to_numpy()
    is_full_grid = len(values) == math.prod(len(factor.levels) for factor in factors)
    if is_full_grid and len(by_fold) > 1:
        noise = _half_width(stats.sem(by_fold), len(by_fold) - 1)
    else:
        noise = _noise_from_residuals(design, weights, values.to_numpy().mean(axis=1))
    return Effect(float(by_fold.mean()), noise)


def _noise_from_residuals(design: Array, weights: Array, means: Array) -> float:
    degrees_of_freedom = len(means) - int(np.linalg.matrix_rank(design))
    if not degrees_of_freedom:
        return math.inf
    residuals = means - design @ np.linalg.lstsq(design, means)[0]
    standard_error = np.linalg.norm(weights) * np.linalg.norm(residuals) / math.sqrt(degrees_of_freedom)
    return _half_width(float(standard_error), degrees_of_freedom)


def _half_width(standard_error: float, degrees_of_freedom: int) -> float:
    return float(stats.t.ppf(0.975, degrees_of_freedom) * standard_error)


def verdict(measured: Effect, expected: Expectation, margin: float) -> str:
    """Whether an effect bears out a claim, as `RULE` describes."""
    size = abs(measured.size) if expected in ("same", "different") else measured.size
    low = size - measured.noise
    high = size + measured.noise
    if expected == "same":
        is_confirmed = high < margin
        is_refuted = low > 0 and size > margin
    elif expected == "no worse":
        is_confirmed = low > -margin
        is_refuted = high < 0 and size < -margin
    else:
        is_confirmed = low > 0
        is_refuted = high < margin
    if is_confirmed:
        return HELD
    return FAILED if is_refuted else UNTOLD
