"""A method's curve of test loss against test disparity, and the ratio of two curves at equal disparity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.resampling import N_RESAMPLES, Estimate
from mt_bench.constraints.checks import population_constraints
from mt_bench.datasets.catalogue import find_task
from mt_bench.datasets.curves import BOUNDS, CURVES
from mt_bench.errors import InputError
from mt_bench.reporting.comparison import Comparison, compare
from mt_bench.reporting.published import chosen
from mt_bench.tracking.logged import Logged

METHOD = "mt-boosting"
RIVAL = "exponentiated-gradient"
UNCONSTRAINED = "boosting"

_N_DISPARITIES = 101  # at which two curves are read
_LEAST_SECONDS = 1e-6  # a clock may not tick during a short fit


@dataclass(frozen=True)
class Point:
    """A method at one bound. Its figures are means over the folds, and `draws` has its loss in each resample."""

    bound: float
    disparity: float
    loss: float
    draws: Array
    jobs: pd.DataFrame  # a row for each fold

    @property
    def fit_seconds(self) -> float:
        """The median, since a process's first fold may also pay for imports and compiling."""
        return max(float(self.jobs["fit_cpu_seconds"].median()), _LEAST_SECONDS)


Curve = Sequence[Point]


def measure_of(curve: str) -> str:
    """The name of its disparity in the scores."""
    (constraint,) = population_constraints(find_task(CURVES[curve][0]).constraints)
    return constraint.measure_name


def curves_of(scores: Logged) -> dict[str, dict[str, list[Point]]]:
    """For each curve and method, a point at each bound where all its folds finished."""
    comparisons = compare(chosen(scores, lambda job: any(job.task in tasks for tasks in CURVES.values())))
    curves: dict[str, dict[str, list[Point]]] = {}
    for curve, tasks in CURVES.items():
        if len({job.digest for job in scores.jobs if job.task in tasks and job.digest}) > 1:
            raise InputError(
                f"The scores of {curve} come from different data or folds, so they cannot be paired. "
                f"Run every method again, with --tasks {curve}."
            )
        curves[curve] = {}
        for task, bound in zip(tasks, BOUNDS[curve], strict=True):
            if task in comparisons:
                for method in comparisons[task].losses.index:
                    point = _point(comparisons[task], method, bound, measure_of(curve))
                    curves[curve].setdefault(method, []).append(point)
    return curves


def _point(comparison: Comparison, method: str, bound: float, measure: str) -> Point:
    jobs = comparison.jobs[comparison.jobs["method"] == method]
    draws = comparison.draws[method].to_numpy() if method in comparison.draws else np.full(N_RESAMPLES, np.nan)
    return Point(bound, float(jobs[measure].mean()), float(comparison.losses[method]), draws, jobs)


@dataclass(frozen=True)
class Match:
    """One curve's mean loss over another's, between the disparities `low` and `high`.

    Where the curves share no disparity, the fairer one `is_extended` to the nearest point of the other.
    """

    low: float
    high: float
    is_extended: bool
    value: float
    draws: Array
    time_ratio: float

    @classmethod
    def of(cls, ours: Curve, theirs: Curve, unconstrained: Curve = ()) -> "Match":
        low = max(min(point.disparity for point in curve) for curve in (ours, theirs))
        high = min(max(point.disparity for point in curve) for curve in (ours, theirs))
        disparities = np.linspace(low, max(low, high), _N_DISPARITIES)
        our_loss, our_draws = _mean_loss(ours, disparities, unconstrained)
        their_loss, their_draws = _mean_loss(theirs, disparities, unconstrained)
        time_ratio = typical_seconds(ours) / typical_seconds(theirs)
        return cls(low, max(low, high), high < low, our_loss / their_loss, our_draws / their_draws, time_ratio)

    @property
    def ratio(self) -> Estimate:
        return Estimate.of(self.value, self.draws)


def _mean_loss(curve: Curve, disparities: Array, unconstrained: Curve) -> tuple[float, Array]:
    """The mean height of the straight lines between the points, as measured and in each resample.

    Past its last point, a curve leads to the unconstrained model if that is less fair, and otherwise stays level.
    """
    points = sorted(curve, key=lambda point: point.disparity)
    points += [point for point in unconstrained if point.disparity > points[-1].disparity]
    places = [point.disparity for point in points]
    # Interpolation is linear in the losses, so each point has a fixed share in the mean.
    shares = np.array([np.interp(disparities, places, unit).mean() for unit in np.eye(len(points))])
    return float(shares @ [point.loss for point in points]), shares @ np.array([point.draws for point in points])


def typical_seconds(curve: Curve) -> float:
    """The CPU time of a fit, as a geometric mean over the bounds."""
    return _geometric_mean([point.fit_seconds for point in curve])


def mean_ratio(matches: Mapping[str, Match]) -> Estimate:
    """The geometric mean. Its interval resamples the test rows, and alike for the curves that share a table."""
    draws = np.exp(np.log([match.draws for match in matches.values()]).mean(axis=0))
    return Estimate.of(_geometric_mean([match.value for match in matches.values()]), draws)


def mean_time_ratio(matches: Mapping[str, Match]) -> float:
    return _geometric_mean([match.time_ratio for match in matches.values()])


def _geometric_mean(values: Sequence[float]) -> float:
    return float(np.exp(np.log(values).mean()))
