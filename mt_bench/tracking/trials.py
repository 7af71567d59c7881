"""Trials as child runs. The folds of a trial share its run, each under its own prefix."""

import dataclasses
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mt_bench._utils.arrays import Array
from mt_bench.bench.evaluation import FIT_TIMES, clocks
from mt_bench.bench.job import Job, Result, Status
from mt_bench.bench.recording import Setup
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.selection.goal import loss_blocks
from mt_bench.tracking.describing import description, job_name, link
from mt_bench.tracking.jobs import guarded_evaluate
from mt_bench.tracking.parent import Parent, code_version
from mt_bench.tracking.recorder import RunRecorder
from mt_bench.tracking.store import DESCRIPTION_TAG, REASON_TAG, STATUS_TAG, Step, Store

STUDY_TAG = "optuna.study"
NUMBER_TAG = "optuna.trial"


@dataclass(frozen=True)
class FoldResult:
    """`blocks` are what fixed sets of the validation rows add to their loss, by which two trials can be paired."""

    result: Result
    curves: dict[str, list[float]]
    blocks: list[float]


class _FoldRecorder(RunRecorder):
    """Keeps some curves for the caller, and stops a fit that has used up its CPU time."""

    def __init__(self, store: Store, run_id: str, job: Job, curves: Sequence[str], max_seconds: float | None) -> None:
        parameters = None if job.fold else _parameters(job)
        super().__init__(store, run_id, job_name(job), parameters, prefix=f"fold{job.fold}/")
        self.curves: dict[str, list[float]] = {name: [] for name in curves}
        self.blocks: list[float] = []
        self._job = job
        self._max_seconds = max_seconds
        self._first_step_time: float | None = None
        self._setup_clocks: Array | None = None

    def setup(self, setup: Setup) -> None:
        if not self._job.fold:  # the folds differ in their seed, and a run's parameters cannot change
            super().setup(setup)
        self._setup_clocks = clocks()

    def step(self, step: int, metrics: Mapping[str, float], scores: Mapping[str, float]) -> None:
        super().step(step, metrics, scores)
        for name, values in self.curves.items():
            values.append(float(scores[name]))
        # The clock starts after the first step, so that a cold worker's imports and compilation cost nothing.
        if self._first_step_time is None:
            self._first_step_time = time.process_time()
        if self._max_seconds is not None and time.process_time() - self._first_step_time > self._max_seconds:
            raise UnsupportedError(f"A fold took more than {self._max_seconds:g} CPU seconds (--max-seconds).")

    def rows(self, columns: Mapping[str, Array]) -> None:
        losses = columns["loss"]
        if self._job.metric == "accuracy":
            losses = columns.get("wrong", losses)
        self.blocks = loss_blocks(losses)

    def time_since_setup(self) -> dict[str, float]:
        elapsed = [0.0, 0.0] if self._setup_clocks is None else (clocks() - self._setup_clocks).tolist()
        return dict(zip(FIT_TIMES, elapsed, strict=True))


def run_fold(store: Store, run_id: str, job: Job, curves: Sequence[str], max_seconds: float | None) -> FoldResult:
    """Evaluate one fold in a trial's run. This is what a worker calls. A fold that is too slow is skipped."""
    recorder = _FoldRecorder(store, run_id, job, curves, max_seconds)
    result = guarded_evaluate(job, recorder)
    # A fit that was cut short has no figures, but it has cost its search some time.
    metrics = result.metrics or recorder.time_since_setup()
    recorder.finish(result.metrics)
    return FoldResult(dataclasses.replace(result, metrics=metrics, run_id=run_id), recorder.curves, recorder.blocks)


def _parameters(job: Job) -> dict[str, Any]:
    parameters = {**job.parameters, "task": job.task, "method": job.label, "seed": job.seed}
    if job.outer_fold is not None:
        parameters["outer_fold"] = job.outer_fold
    return parameters


def start_trial(parent: Parent, job: Job, study: str, number: int) -> str:
    tags = {STUDY_TAG: study, NUMBER_TAG: str(number)}
    name = f"{job.label} trial {number} {job.task}"
    if job.outer_fold is not None:
        name = f"trial {number} {job.label} {job.task} fold {job.outer_fold}"  # it is listed under its job
    run_id = parent.store.start(name, parent.run_id, tags)
    # A worker may be on another commit, and a run's parameters cannot change, so the version is logged here alone.
    parent.store.log(run_id, parameters={**_parameters(job), "code_version": code_version()})
    return run_id


def end_trial(store: Store, run_id: str, status: Status, reason: str, figures: Mapping[str, float]) -> None:
    tags: dict[str, str] = {STATUS_TAG: status}
    if reason:
        tags[REASON_TAG] = reason
        tags[DESCRIPTION_TAG] = description(f"{status.capitalize()}: {reason}")
    store.log(run_id, [Step(0, figures)], tags=tags)
    store.end(run_id, "FAILED" if status == "failed" else "FINISHED")


def describe_trial(store: Store, run_id: str, sentences: Sequence[str], refit_run_id: str | None = None) -> None:
    """A trial keeps no model, so the chosen one leads to the run that does."""
    links = {"Open the refit, which holds its model": link(store, refit_run_id)} if refit_run_id else None
    with suppress(InputError):  # an earlier run of the study may have used another store
        store.get(run_id)
        store.log(run_id, tags={DESCRIPTION_TAG: description(" ".join(filter(None, sentences)), links=links)})


def abandon_trial(store: Store, run_id: str) -> None:
    """Close the run of an interrupted trial, if it is in this store."""
    with suppress(InputError):
        if store.get(run_id).info.status == "RUNNING":
            store.end(run_id, "KILLED")
