"""The ratios of the shapes suite: the default model on a task, over itself on the twin or over a rival."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mt_bench._utils.resampling import Estimate
from mt_bench.bench.job import Job
from mt_bench.datasets.catalogue import TWINS
from mt_bench.errors import InputError
from mt_bench.reporting.comparison import Comparison
from mt_bench.reporting.ranking import Ranking
from mt_bench.tracking.logged import Logged

METHOD = "blend"  # it alone runs on both a task and its twin
BASELINE = "lightgbm"  # it takes no shape, and so runs on the twins

_TASK_OF_TWIN = {twin: task for task, twin in TWINS.items()}


def on_twin(method: str) -> str:
    """The name under which a method's results on a twin stand among those of the task."""
    return f"{method} (directions)"


def with_twins_as_methods(scores: Logged) -> Logged:
    """Each twin's results, moved to its task. They test the same rows, so they can be paired like any two methods."""
    _require_same_folds(scores.jobs)
    moved = {job.place: _moved(job) for job in scores.jobs}
    return replace(
        scores,
        results=[replace(result, job=moved[result.job.place]) for result in scores.results],
        missing=[moved[job.place] for job in scores.missing],
        losses={moved[place].place: rows for place, rows in scores.losses.items()},
        origins={job.place: scores.origins[place] for place, job in moved.items()},
    )


def _moved(job: Job) -> Job:
    if job.task not in _TASK_OF_TWIN:
        return job
    return replace(job, task=_TASK_OF_TWIN[job.task], label=on_twin(job.label))


def _require_same_folds(jobs: Iterable[Job]) -> None:
    digests = {job.task: job.digest for job in jobs if job.digest}
    for task, twin in TWINS.items():
        if task in digests and twin in digests and digests[task] != digests[twin]:
            raise InputError(
                f"The scores of {task} and of {twin} come from different data or folds, so they cannot be paired. "
                f"Run every method again, with --tasks {task}."
            )


@dataclass(frozen=True)
class Pairing:
    """`METHOD` against `other`, on the tasks that both finished. A ratio under 1 favours `METHOD`."""

    other: str
    comparisons: list[Comparison]

    @classmethod
    def of(cls, other: str, tasks: Iterable[str], comparisons: Mapping[str, Comparison]) -> "Pairing":
        found = [comparisons[task] for task in tasks if task in comparisons]
        return cls(other, [comparison for comparison in found if {METHOD, other} <= set(comparison.losses.index)])

    @property
    def ratios(self) -> dict[str, Estimate]:
        """The ratio of the losses on each task."""
        return {comparison.task: comparison.ratio(METHOD, self.other) for comparison in self.comparisons}

    @property
    def mean(self) -> Estimate:
        """Their geometric mean. Its interval resamples each task's test rows, and so speaks of these tables only."""
        if not self.comparisons:
            return Estimate(np.nan)
        values = [ratio.value for ratio in self.ratios.values()]
        draws = [comparison.ratio_draws(METHOD, self.other) for comparison in self.comparisons]
        return Estimate.of(np.exp(np.log(values).mean()), np.exp(np.log(draws).mean(axis=0)))

    @property
    def mean_over_tables(self) -> Estimate:
        """The same mean. Its interval resamples the tasks, and so speaks of other tables of their kind."""
        losses = pd.DataFrame([comparison.losses for comparison in self.comparisons])
        return Ranking(self.comparisons, losses, self.other).loss_ratio(METHOD)


def side_of_one(ratio: Estimate) -> str:
    """Either "lower" or "higher" where the whole interval says so, and else "unclear"."""
    if ratio.high < 1:
        return "lower"
    return "higher" if ratio.low > 1 else "unclear"
