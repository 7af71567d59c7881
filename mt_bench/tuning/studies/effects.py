"""The effect of a factor with its noise, and the rule that turns it into a verdict on a claim."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from mt_bench.bench.scores import LOWER_IS_BETTER
from mt_bench.tuning.studies.experiments import Expectation, Factor
from mt_bench.tuning.studies.grid import GridResult

HELD, FAILED, UNTOLD = "held", "did not hold", "could not be told"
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
    return {"violation": math.log10(2), "fluctuation": 0.002}.get(outcome, 0.02 if metric == "r2" else 0.01)


def outcomes(result: GridResult) -> pd.DataFrame:
    """A row for each setting and fold. Each outcome is signed so that higher is better."""
    sign = -1 if result.job.metric in LOWER_IS_BETTER else 1
    floor = 1e-5 * result.spread if result.measure == "avg_violation" else 1e-3

    def summarise(run: pd.DataFrame) -> pd.Series:
        third, score = math.ceil(len(run) / 3), sign * run["score"].to_numpy()
        return pd.Series(
            {
                "score": score[-third:].mean(),
                "early score": score[:third].mean(),
                "violation": -math.log10(run["violation"].to_numpy()[-third:].mean() + floor),
                "fluctuation": -np.abs(np.diff(score[(len(run) - 1) // 2 :])).mean(),
            }
        )

    return result.curves.groupby([*(factor.name for factor in result.factors), "fold"]).apply(summarise).reset_index()


def effect(
    runs: pd.DataFrame, factors: Sequence[Factor], outcome: str, name: str, these: Sequence[str], those: Sequence[str]
) -> Effect:
    """The mean of the levels `these` of one factor, minus that of `those`, with the other factors held."""
    values = runs.pivot(index=[factor.name for factor in factors], columns="fold", values=outcome)
    levels = [(factor.name, level) for factor in factors for level in factor.levels]
    design = np.column_stack([values.index.get_level_values(factor) == level for factor, level in levels]).astype(float)
    contrast = np.array([(f == name) * ((v in these) / len(these) - (v in those) / len(those)) for f, v in levels])
    weights = contrast @ np.linalg.pinv(design, rcond=1e-9)
    if not np.allclose(weights @ design, contrast):
        return Effect(math.nan, math.inf)  # these settings cannot separate the factor from the others
    by_fold, means = weights @ values.to_numpy(), values.to_numpy().mean(axis=1)
    if len(by_fold) > 1 and len(values) == math.prod(len(factor.levels) for factor in factors):
        freedom, error = len(by_fold) - 1, stats.sem(by_fold)
    else:
        freedom = len(values) - np.linalg.matrix_rank(design)
        residuals = means - design @ np.linalg.lstsq(design, means)[0]
        error = np.linalg.norm(weights) * np.linalg.norm(residuals) / math.sqrt(max(freedom, 1))
    return Effect(float(by_fold.mean()), float(stats.t.ppf(0.975, freedom) * error) if freedom else math.inf)


def verdict(found: Effect, expected: Expectation, margin: float) -> str:
    size = abs(found.size) if expected in ("same", "different") else found.size
    low, high = size - found.noise, size + found.noise
    held, failed = {
        "better": (low > 0, high < margin),
        "different": (low > 0, high < margin),
        "same": (high < margin, low > 0 and size > margin),
        "no worse": (low > -margin, high < 0 and size < -margin),
    }[expected]
    return HELD if held else FAILED if failed else UNTOLD
