"""Which method is best over many tasks. Intervals come from resampling the tasks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from mt_bench._utils.resampling import Estimate, resample
from mt_bench._utils.words import number
from mt_bench.estimators.registry import all_methods, suite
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

    @property
    def unconstrained(self) -> list[str]:
        """The built-in baselines among the methods, which were not told the constraints that they are audited for."""
        baselines = [name for name, method in all_methods().items() if not method.constrained]
        return [name for name in self.losses if name in baselines and len(self._audited_jobs(name))]

    def mean_rank(self, method: str) -> Estimate:
        return _mean(self.ranks[method])

    def loss_ratio(self, method: str, others: Iterable[str] = ()) -> Estimate:
        """The geometric mean, against the yardstick or the lowest of `others`, over the tasks that both finished."""
        losses = self.losses[[comparison.has_ratios for comparison in self.comparisons]]
        reference = losses[list(others) or [self.yardstick]].min(axis=1)
        logarithm = _mean(np.log(losses[method] / reference))
        return Estimate(*np.exp([logarithm.value, logarithm.low, logarithm.high]).tolist())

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

    def _audited_jobs(self, method: str) -> pd.DataFrame:
        """A method's jobs on the tasks that have shapes."""
        jobs = self._jobs("max_violation", "share_proved")
        return jobs[(jobs["method"] == method) & jobs["max_violation"].notna()]

    def with_violations(self, method: str) -> str:
        """Such as "3 of 14": the tasks on which some fold's model broke a shape."""
        worst = self._audited_jobs(method).groupby("task")["max_violation"].max()
        return f"{(worst > 0).sum()} of {len(worst)}" if len(worst) else ""

    def proved_on(self, method: str) -> str:
        """Such as "3 of 14": the tasks on which every fold's model was proved. Early releases logged no verdicts."""
        jobs = self._audited_jobs(method)
        if jobs.empty:
            return ""
        is_proved = (jobs["share_proved"] == 1).groupby(jobs["task"]).all()
        n_unrecorded = jobs["task"][jobs["share_proved"].isna()].nunique()
        if jobs["share_proved"].isna().all():
            return "not recorded"
        count = f"{is_proved.sum()} of {len(is_proved)}"
        return f"{count} ({n_unrecorded} not recorded)" if n_unrecorded else count

    def answer(self) -> str:
        """Who is first over all tasks, and who is first of those with no violation."""
        first, second, *_ = self.losses
        text = f"Over {len(self.losses)} tasks, {first} has the best mean rank"
        lead = _mean(self.ranks[second] - self.ranks[first])
        if lead.has_interval and lead.low > 0:
            text += f", and is clearly ahead of {second}."
        else:
            text += f", but is not clearly ahead of {second}."
        if not self.with_violations(first):
            return text
        clean = [name for name in self.losses if self.with_violations(name).startswith("0 ")]
        if first in clean:
            return f"{text} No violation of its shapes was found."
        text += f" It violates its shapes on {self.with_violations(first)} tasks"
        clean = [name for name in clean if name not in suite("floor")]
        return (
            f"{text}; the best with no violation is {clean[0]}." if clean else f"{text}, and so do its rivals on some."
        )

    def table(self) -> pd.DataFrame:
        costs = self.costs()
        has_verdicts = self._jobs("share_proved")["share_proved"].notna().any()
        lines = []
        for method in self.losses:
            line = {"method": method, "mean rank": self.mean_rank(method).shown(".1f")}
            line |= self._against_yardstick(method)
            line["tasks done"] = f"{self.losses[method].count()} of {len(self.losses)}"
            line["with violations"] = self.with_violations(method)
            if has_verdicts:
                line["proved on"] = self.proved_on(method)
            line["fit, CPU s"] = number(costs["fit"][method], 2)
            line["predict, µs a row"] = number(costs["predict"][method], 2)
            lines.append(line)
        return pd.DataFrame(lines)

    def _against_yardstick(self, method: str) -> dict[str, str]:
        if method == self.yardstick:
            return {"loss ratio": "1", "win rate": "", "clear wins, losses": ""}
        verdicts = [comparison.verdict(method, self.yardstick) for comparison in self.comparisons]
        return {
            "loss ratio": self.loss_ratio(method).shown(".3f"),
            "win rate": self.win_rate(method).shown(".0%"),
            "clear wins, losses": f"{verdicts.count('ahead')}, {verdicts.count('behind')}",
        }


def rank(comparisons: Iterable[Comparison]) -> Ranking | None:
    """Over the tasks that planned every method or, if there are not two of those, the methods that every task planned.

    None unless that leaves two tasks and two methods.
    """
    ranked = list(comparisons)
    methods = list(dict.fromkeys(method for comparison in ranked for method in comparison.losses.index))
    with_every_method = [comparison for comparison in ranked if set(methods) <= set(comparison.planned)]
    if len(with_every_method) >= 2:
        ranked = with_every_method
    losses = pd.DataFrame({comparison.task: comparison.losses for comparison in ranked}).T
    methods = [name for name in methods if name in losses and all(name in task.planned for task in ranked)]
    if len(ranked) < 2 or len(methods) < 2:
        return None
    order = _ranks(losses[methods], ranked).mean().sort_values(kind="stable").index
    return Ranking(ranked, losses[order], yardstick_among(order))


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


def least_tasks_for_diagram(n_methods: int) -> int:
    """The tasks with which Nemenyi's test could tell a method that always ranks first from one of average rank.

    With fewer, a critical-difference diagram joins nearly all methods, whatever the results.
    """
    first_to_average = (n_methods - 1) / 2
    # The critical difference falls with the square root of the tasks.
    return math.ceil((critical_difference(n_methods, 1) / first_to_average) ** 2)


def _mean(by_task: pd.Series) -> Estimate:
    values = by_task.dropna().to_numpy(float)
    if len(values) < LEAST_TASKS_FOR_INTERVALS:
        return Estimate(float(values.mean()) if len(values) else np.nan)
    return Estimate.of(values.mean(), resample(len(values)) @ values / len(values))
