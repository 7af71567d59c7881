"""Which method is best over many tasks. Intervals come from resampling the tasks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from mt_bench._utils.resampling import Estimate, resample
from mt_bench._utils.words import number
from mt_bench.estimators.registry import suite
from mt_bench.reporting.comparison import Comparison

LEAST_TASKS_FOR_INTERVALS = 5  # resampling fewer would only find the best and the worst of them


@dataclass(frozen=True)
class Ranking:
    """`losses` has a row for each of `comparisons` and a column for each method, with NaN where it has no result."""

    comparisons: list[Comparison]
    losses: pd.DataFrame
    yardstick: str

    @property
    def ranks(self) -> pd.DataFrame:
        return _ranks(self.losses, self.comparisons)

    def mean_rank(self, method: str) -> Estimate:
        return _mean(self.ranks[method])

    def loss_ratio(self, method: str, others: Iterable[str] = ()) -> Estimate:
        """The geometric mean, against the yardstick or the lowest of `others`, over the tasks that both finished."""
        losses = self.losses[[comparison.has_ratios for comparison in self.comparisons]]
        found = _mean(np.log(losses[method] / losses[list(others) or [self.yardstick]].min(axis=1)))
        return Estimate(*np.exp([found.value, found.low, found.high]).tolist())

    def win_rate(self, method: str) -> Estimate:
        """The share of tasks on which it ranks above the yardstick. A draw counts as half."""
        return _mean((1 + np.sign(self.ranks[self.yardstick] - self.ranks[method])) / 2)

    def costs(self) -> pd.DataFrame:
        """CPU seconds for a fit, as a geometric mean over tasks, and microseconds for a row, over all test rows."""
        jobs = self._jobs("fit_cpu_seconds", "predict_cpu_seconds", "predicted_rows")
        logs = np.log(jobs.groupby(["method", "task"])["fit_cpu_seconds"].mean().clip(lower=1e-3))
        totals = jobs.groupby("method")[["predict_cpu_seconds", "predicted_rows"]].sum(min_count=1)
        per_row = 1e6 * totals["predict_cpu_seconds"] / totals["predicted_rows"]
        return pd.DataFrame({"fit": np.exp(logs.groupby("method").mean()), "predict": per_row})

    def _jobs(self, *columns: str) -> pd.DataFrame:
        jobs = pd.concat([comparison.jobs for comparison in self.comparisons], ignore_index=True)
        return jobs.reindex(columns=["task", "method", *columns])

    def table(self) -> pd.DataFrame:
        costs, lines = self.costs(), []
        worst = self._jobs("max_violation").groupby(["method", "task"])["max_violation"].max().dropna()
        shares = self._jobs("share_proved").groupby(["method", "task"])["share_proved"].min().dropna()
        for method in self.losses:
            decided = shares.get(method, pd.Series(dtype=float))
            verdicts = [comparison.verdict(method, self.yardstick) for comparison in self.comparisons]
            against = {
                "loss ratio": self.loss_ratio(method).shown(".3f"),
                "win rate": self.win_rate(method).shown(".0%"),
                "clear wins, losses": f"{verdicts.count('ahead')}, {verdicts.count('behind')}",
            }
            audited = worst.get(method, pd.Series(dtype=float))
            line = {
                "method": method,
                "mean rank": self.mean_rank(method).shown(".1f"),
                **(dict.fromkeys(against, "") | {"loss ratio": "1"} if method == self.yardstick else against),
                "tasks done": f"{self.losses[method].count()} of {len(self.losses)}",
                "with violations": f"{(audited > 0).sum()} of {len(audited)}" if len(audited) else "",
                **(
                    {"proved on": f"{(decided == 1).sum()} of {len(decided)}" if len(decided) else ""}
                    if len(shares)
                    else {}
                ),
                "fit, CPU s": number(costs["fit"][method], 2),
                "predict, µs a row": number(costs["predict"][method], 2),
            }
            lines.append(line)
        return pd.DataFrame(lines)

    def losses_table(self) -> pd.DataFrame:
        """Each task's loss for the yardstick, and the others' as ratios to it. A star marks a clear difference."""
        lines = []
        for found in self.comparisons:
            line = {"task": found.task, self.yardstick: number(found.losses.get(self.yardstick, np.nan))}
            for method in self.losses.columns.drop(self.yardstick):
                ratio = Estimate(found.ratio(method, self.yardstick).value).shown(".3f")
                is_clear = found.loss_verdict(method, self.yardstick) != "unclear"
                line[method] = f"{ratio}*" if ratio and is_clear else ratio
            lines.append(line)
        return pd.DataFrame(lines)


def rank(comparisons: Iterable[Comparison]) -> Ranking | None:
    """Over the tasks that planned every method or, if there are not two of those, the methods that every task planned.

    None unless that leaves two tasks and two methods.
    """
    found = list(comparisons)
    methods = list(dict.fromkeys(method for comparison in found for method in comparison.losses.index))
    if len(whole := [comparison for comparison in found if set(methods) <= set(comparison.planned)]) >= 2:
        found = whole
    losses = pd.DataFrame({comparison.task: comparison.losses for comparison in found}).T
    methods = [name for name in methods if name in losses and all(name in each.planned for each in found)]
    if len(found) < 2 or len(methods) < 2:
        return None
    order = _ranks(losses[methods], found).mean().sort_values(kind="stable").index
    return Ranking(found, losses[order], yardstick_among(order))


def _ranks(losses: pd.DataFrame, comparisons: list[Comparison]) -> pd.DataFrame:
    """On each task by loss: first the methods within its bounds, then those outside, and last those with no result."""
    is_outside = np.array([losses.columns.isin(comparison.outside) for comparison in comparisons])
    places = losses.rank(axis=1) + losses.shape[1] * is_outside
    return places.rank(axis=1, na_option="bottom")


def yardstick_among(methods: Iterable[str]) -> str:
    """The method that others are measured against: the usual one if it is there, or else the first."""
    names = list(methods)
    return next((name for name in suite("yardstick") if name in names), names[0])


def critical_difference(n_methods: int, n_tasks: int) -> float:
    """The least gap in mean rank that Nemenyi's test calls real at the 5% level (Demšar, 2006)."""
    quantile = stats.studentized_range.ppf(0.95, n_methods, np.inf) / math.sqrt(2)
    return float(quantile * math.sqrt(n_methods * (n_methods + 1) / (6 * n_tasks)))


def _mean(by_task: pd.Series) -> Estimate:
    values = by_task.dropna().to_numpy(float)
    if len(values) < LEAST_TASKS_FOR_INTERVALS:
        return Estimate(float(values.mean()) if len(values) else np.nan)
    return Estimate.of(values.mean(), resample(len(values)) @ values / len(values))
