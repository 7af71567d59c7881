"""The methods of one task, compared by a paired bootstrap over its test rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.resampling import Estimate, blocks_of, resample, weighted_auc
from mt_bench.bench.job import Result
from mt_bench.tracking.reading import Logged

PUBLISHED_BLOCKS = 200
MISSES_BOUND = "misses a bound"
BOUND_UNKNOWN = "bound not recorded"
_MOST_UNITS = 10_000  # more rows are resampled in this many blocks

# For each ranking metric, the loss that goes with it: its name, and a + b · (the logged score).
_LOSSES = {
    "r2": ("mse", 0, 1, "mse"),
    "mse": ("mse", 0, 1, "mse"),
    "deviance": ("deviance", 0, 1, "deviance"),
    "pinball": ("pinball", 0, 1, "pinball"),
    "log_loss": ("log_loss", 0, 1, "log_loss"),
    "accuracy": ("error rate", 1, -1, "accuracy"),
    "auc": ("1 - auc", 1, -1, "auc"),
    "log_likelihood": ("-log_likelihood", 0, -1, "log_likelihood"),
}


def outside_bounds(rows: pd.DataFrame) -> dict[str, str]:
    """Among one task's finished jobs, the methods that in some fold are not known to meet a DIDI or balance bound.

    They rank after the others, since ignoring such a bound lowers the loss. Each comes with its standing.
    """
    n_missed = rows.reindex(columns=["train_bounds_missed"])["train_bounds_missed"]
    misses = (n_missed > 0) | (rows["reason"] != "")
    is_unknown = n_missed.isna() & n_missed.notna().any()  # an earlier release's scores, beside newer ones
    unknown = dict.fromkeys(rows["method"][is_unknown], BOUND_UNKNOWN)
    return unknown | dict.fromkeys(rows["method"][misses], MISSES_BOUND)


@dataclass(frozen=True)
class Comparison:
    """`losses` are means over `folds`, for each method of `planned` that finished all of them.

    They are in the order of rank: the lowest first, but those `outside` a bound after the others.

    `draws` has a row for each resample, and a column for each of those methods whose rows were logged.
    """

    task: str
    metric: str
    planned: list[str]
    folds: list[int | None]
    losses: pd.Series
    draws: pd.DataFrame
    jobs: pd.DataFrame  # the rows of results.csv behind `losses`

    @cached_property
    def outside(self) -> dict[str, str]:
        return outside_bounds(self.jobs)

    @property
    def loss_name(self) -> str:
        return _LOSSES[self.metric][0]

    @property
    def has_ratios(self) -> bool:
        return self.metric != "log_likelihood" and bool((self.losses > 0).all())

    def gap(self, method: str, other: str) -> Estimate:
        """The first one's loss less the second's."""
        return Estimate.of(self.losses[method] - self.losses[other], self._drawn(method) - self._drawn(other))

    def ratio(self, method: str, other: str) -> Estimate:
        if not (self.has_ratios and method in self.losses and other in self.losses):
            return Estimate(np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            draws = self._drawn(method) / self._drawn(other) if method != other else np.zeros(0)
        return Estimate.of(self.losses[method] / self.losses[other], draws)

    def _drawn(self, method: str) -> Array:
        return self.draws[method].to_numpy() if method in self.draws else np.full(len(self.draws), np.nan)

    def verdict(self, method: str, other: str) -> str:
        """As `loss_verdict`, except that a method that meets the bounds is ahead of one that misses them."""
        if method in self.losses and other in self.losses and (method in self.outside) != (other in self.outside):
            if BOUND_UNKNOWN in (self.outside.get(method), self.outside.get(other)):
                return "unclear"
            return "behind" if method in self.outside else "ahead"
        return self.loss_verdict(method, other)

    def loss_verdict(self, method: str, other: str) -> str:
        """Either "ahead" or "behind" where the interval supports it, and else "unclear"."""
        if method not in self.losses or other not in self.losses:
            return "unclear"
        gap = self.gap(method, other)
        return "ahead" if gap.high < 0 else "behind" if gap.low > 0 else "unclear"

    def standings(self) -> dict[str, str]:
        """Each method's standing, or nothing unless the rows of all were logged.

        A tie runs down from the leader, and ends at the first method that is "behind". A noisy method further down
        is "unclear": it cannot be level with the leader when a better one is not. The leader then only "leads".
        A method outside a bound takes no part in that.
        """
        if len(self.losses) < 2 or self.draws.shape[1] < len(self.losses):
            return {}
        contenders = [method for method in self.losses.index if method not in self.outside]
        if len(contenders) < 2:
            return dict.fromkeys(contenders, "alone within bounds") | self.outside
        leader, *others = contenders
        found = {method: "behind" if self.verdict(method, leader) == "behind" else "unclear" for method in others}
        tied = list(takewhile(lambda method: found[method] == "unclear", others))
        top = "tied" if tied else "leads" if "unclear" in found.values() else "best"
        return {leader: top, **found, **dict.fromkeys(tied, "tied"), **self.outside}


def compare(logged: Logged) -> dict[str, Comparison]:
    """For each task on which some method has a loss."""
    planned, comparisons = logged.jobs, {}
    for task in dict.fromkeys(job.task for job in planned):
        jobs = [job for job in planned if job.task == task]
        methods = list(dict.fromkeys(job.label for job in jobs))
        shared = set.intersection(*({job.fold for job in jobs if job.label == method} for method in methods))
        jobs = [job for job in jobs if job.fold in shared]
        results = [r for r in logged.results if r.job.task == task and r.job.fold in shared and np.isfinite(_loss(r))]
        lacking = {place[1] for place in {job.place for job in jobs} - {result.job.place for result in results}}
        if results := [result for result in results if result.job.label not in lacking]:
            table = pd.DataFrame([result.row() | {"loss": _loss(result)} for result in results])
            losses = table.groupby("method", sort=False)["loss"].mean().sort_values(kind="stable")
            losses = losses.iloc[np.argsort(losses.index.isin(outside_bounds(table)), kind="stable")]
            folds = sorted(shared, key=lambda fold: fold or 0)
            draws = _draws(results, logged)
            comparisons[task] = Comparison(task, results[0].job.metric, methods, folds, losses, draws, table)
    return comparisons


def _loss(result: Result) -> float:
    if result.status != "ok":
        return np.nan
    _, offset, sign, score = _LOSSES[result.job.metric]
    return offset + sign * result.metrics.get(f"test_{score}", np.nan)


def loss_shares(rows: pd.DataFrame, metric: str) -> Array:
    """What each row, or each published block of rows, adds to its fold's loss. An AUC is no such sum."""
    if "block" in rows:
        return rows["share"].to_numpy(float)
    return rows["wrong" if metric == "accuracy" else "loss"].to_numpy(float) / len(rows)


def _draws(results: Sequence[Result], logged: Logged) -> pd.DataFrame:
    """A row that several folds test is drawn for all of them at once, as it is one piece of evidence."""
    metric, by_method = results[0].job.metric, dict[str, list[pd.DataFrame]]()
    unlogged = {result.job.label for result in results if result.job.place not in logged.losses}
    for result in (result for result in results if result.job.label not in unlogged):
        by_method.setdefault(result.job.label, []).append(logged.losses[result.job.place])
    if not (tables := [rows for own in by_method.values() for rows in own]):
        return pd.DataFrame()
    in_blocks = any("block" in rows for rows in tables)
    tested = np.zeros(0) if in_blocks else np.unique(np.concatenate([rows["row"] for rows in tables]))
    n_units = PUBLISHED_BLOCKS if in_blocks else min(len(tested), _MOST_UNITS)

    def units(rows: pd.DataFrame) -> Array:
        if "block" in rows:
            return rows["block"].to_numpy()
        return np.searchsorted(tested, rows["row"]) if n_units == len(tested) else blocks_of(rows["row"], n_units)

    counts = resample(n_units)

    def drawn(folds: list[pd.DataFrame]) -> Array:
        if metric == "auc":
            parts = (
                (
                    rows["chance"].to_numpy(),
                    rows["is_second"].to_numpy(),
                    counts[:, units(rows)] * np.asarray(rows.get("weight", 1), "f"),
                )
                for rows in folds
            )
            return np.asarray(1 - np.mean([weighted_auc(*part) for part in parts], axis=0))
        sums = [np.bincount(units(rows), loss_shares(rows, metric), n_units) for rows in folds]
        return np.asarray(counts @ np.mean(sums, axis=0))

    return pd.DataFrame({method: drawn(folds) for method, folds in by_method.items()})
