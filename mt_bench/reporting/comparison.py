"""The methods of one task, compared by a paired bootstrap over its test rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.resampling import Estimate, blocks_of, resample, weighted_auc
from mt_bench.bench.job import Job, Result
from mt_bench.tracking.logged import Logged

PUBLISHED_BLOCKS = 200
MISSES_BOUND = "misses a bound"
BOUND_UNKNOWN = "bound not recorded"
_MOST_UNITS = 10_000  # more rows are resampled in this many blocks


class _Loss(NamedTuple):
    """The loss that goes with a ranking metric: offset + sign · (the logged score)."""

    name: str
    score: str
    offset: int = 0
    sign: int = 1


_LOSSES = {
    "r2": _Loss("mse", "mse"),
    "mse": _Loss("mse", "mse"),
    "deviance": _Loss("deviance", "deviance"),
    "pinball": _Loss("pinball", "pinball"),
    "log_loss": _Loss("log_loss", "log_loss"),
    "accuracy": _Loss("error rate", "accuracy", offset=1, sign=-1),
    "auc": _Loss("1 - auc", "auc", offset=1, sign=-1),
    "log_likelihood": _Loss("-log_likelihood", "log_likelihood", sign=-1),
}


def outside_bounds(rows: pd.DataFrame) -> dict[str, str]:
    """Among one task's finished jobs, the methods that in some fold are not known to meet a population bound or a rule.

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
        return _LOSSES[self.metric].name

    @property
    def has_ratios(self) -> bool:
        return self.metric != "log_likelihood" and bool((self.losses > 0).all())

    def gap(self, method: str, other: str) -> Estimate:
        """The first one's loss less the second's."""
        return Estimate.of(self.losses[method] - self.losses[other], self._drawn(method) - self._drawn(other))

    def ratio(self, method: str, other: str) -> Estimate:
        if not (self.has_ratios and method in self.losses and other in self.losses):
            return Estimate(np.nan)
        draws = self.ratio_draws(method, other) if method != other else np.zeros(0)
        return Estimate.of(self.losses[method] / self.losses[other], draws)

    def ratio_draws(self, method: str, other: str) -> Array:
        """The first one's loss over the second's, in each resample."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(self._drawn(method) / self._drawn(other))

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
        if gap.high < 0:
            return "ahead"
        return "behind" if gap.low > 0 else "unclear"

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
        followers = {method: "behind" if self.verdict(method, leader) == "behind" else "unclear" for method in others}
        tied = list(takewhile(lambda method: followers[method] == "unclear", others))
        if tied:
            top = "tied"
        elif "unclear" in followers.values():
            top = "leads"
        else:
            top = "best"
        return {leader: top, **followers, **dict.fromkeys(tied, "tied"), **self.outside}


def compare(logged: Logged) -> dict[str, Comparison]:
    """For each task on which some method has a loss."""
    planned = logged.jobs
    comparisons = {}
    for task in dict.fromkeys(job.task for job in planned):
        comparison = _compare_on(task, [job for job in planned if job.task == task], logged)
        if comparison is not None:
            comparisons[task] = comparison
    return comparisons


def _compare_on(task: str, jobs: list[Job], logged: Logged) -> Comparison | None:
    """Over the folds that were planned for all methods, and among the methods that finished all of those."""
    methods = list(dict.fromkeys(job.label for job in jobs))
    shared_folds = set.intersection(*({job.fold for job in jobs if job.label == method} for method in methods))
    finished = [
        result
        for result in logged.results
        if result.job.task == task and result.job.fold in shared_folds and np.isfinite(_loss(result))
    ]
    finished_places = {result.job.place for result in finished}
    incomplete = {job.label for job in jobs if job.fold in shared_folds and job.place not in finished_places}
    results = [result for result in finished if result.job.label not in incomplete]
    if not results:
        return None
    table = pd.DataFrame([result.row() | {"loss": _loss(result)} for result in results])
    losses = table.groupby("method", sort=False)["loss"].mean().sort_values(kind="stable")
    is_outside = losses.index.isin(outside_bounds(table))
    losses = losses.iloc[np.argsort(is_outside, kind="stable")]
    folds = sorted(shared_folds, key=lambda fold: fold or 0)
    return Comparison(task, results[0].job.metric, methods, folds, losses, _draws(results, logged), table)


def _loss(result: Result) -> float:
    if result.status != "ok":
        return np.nan
    loss = _LOSSES[result.job.metric]
    return loss.offset + loss.sign * result.metrics.get(f"test_{loss.score}", np.nan)


def loss_shares(rows: pd.DataFrame, metric: str) -> Array:
    """What each row, or each published block of rows, adds to its fold's loss. An AUC is no such sum."""
    if "block" in rows:
        return rows["share"].to_numpy(float)
    return rows["wrong" if metric == "accuracy" else "loss"].to_numpy(float) / len(rows)


def _draws(results: Sequence[Result], logged: Logged) -> pd.DataFrame:
    """Each method's loss in each resample of the test rows."""
    unlogged = {result.job.label for result in results if result.job.place not in logged.losses}
    by_method: dict[str, list[pd.DataFrame]] = {}
    for result in results:
        if result.job.label not in unlogged:
            by_method.setdefault(result.job.label, []).append(logged.losses[result.job.place])
    if not by_method:
        return pd.DataFrame()
    bootstrap = _PairedBootstrap([rows for folds in by_method.values() for rows in folds])
    metric = results[0].job.metric
    return pd.DataFrame({method: bootstrap.losses(folds, metric) for method, folds in by_method.items()})


class _PairedBootstrap:
    """One set of resamples for all methods and folds. Its units are test rows, or blocks of them.

    A row that several folds test is drawn for all of them at once, as it is one piece of evidence.
    """

    def __init__(self, tables: list[pd.DataFrame]) -> None:
        if any("block" in rows for rows in tables):
            self._tested = np.zeros(0)
            self._n_units = PUBLISHED_BLOCKS
        else:
            self._tested = np.unique(np.concatenate([rows["row"] for rows in tables]))
            self._n_units = min(len(self._tested), _MOST_UNITS)
        self._counts = resample(self._n_units)

    def losses(self, folds: list[pd.DataFrame], metric: str) -> Array:
        """A method's mean loss over its folds, in each resample."""
        if metric == "auc":
            return np.asarray(1 - np.mean([self._auc(rows) for rows in folds], axis=0))
        sums = [np.bincount(self._units(rows), loss_shares(rows, metric), self._n_units) for rows in folds]
        return np.asarray(self._counts @ np.mean(sums, axis=0))

    def _auc(self, rows: pd.DataFrame) -> Array:
        weights = self._counts[:, self._units(rows)] * np.asarray(rows.get("weight", 1), np.float32)
        return weighted_auc(rows["chance"].to_numpy(), rows["is_second"].to_numpy(), weights)

    def _units(self, rows: pd.DataFrame) -> Array:
        if "block" in rows:
            return rows["block"].to_numpy()
        if self._n_units == len(self._tested):
            return np.searchsorted(self._tested, rows["row"])
        return blocks_of(rows["row"], self._n_units)
