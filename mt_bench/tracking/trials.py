"""Trials as child runs. The folds of a trial share its run, each under its own prefix."""

import dataclasses
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from mt_bench.bench.job import Job, Result, Status
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.tracking.jobs import guarded_evaluate
from mt_bench.tracking.parent import Parent, code_version
from mt_bench.tracking.recorder import RunRecorder
from mt_bench.tracking.store import Store

STUDY_TAG, NUMBER_TAG = "optuna.study", "optuna.trial"


@dataclass(frozen=True)
class FoldResult:
    result: Result
    curves: dict[str, list[float]]


class _FoldRecorder(RunRecorder):
    """Keeps some curves for the caller, and stops a fit that has used up its CPU time."""

    def __init__(self, store: Store, run_id: str, prefix: str, curves: Sequence[str], limit: float | None) -> None:
        super().__init__(store, run_id, prefix)
        self.curves: dict[str, list[float]] = {name: [] for name in curves}
        self._limit = limit
        self._first_step: float | None = None

    def step(self, step: int, metrics: Mapping[str, float]) -> None:
        super().step(step, metrics)
        for name, values in self.curves.items():
            values.append(float(metrics[name]))
        # The clock starts after the first step, so that a cold worker's imports and compilation cost nothing.
        self._first_step = self._first_step or time.process_time()
        if self._limit is not None and time.process_time() - self._first_step > self._limit:
            raise UnsupportedError(f"A fold took more than {self._limit:g} CPU seconds (--max-seconds).")


def run_fold(store: Store, run_id: str, job: Job, curves: Sequence[str], max_seconds: float | None) -> FoldResult:
    """Evaluate one fold in a trial's run. This is what a worker calls. A fold that is too slow is skipped."""
    recorder = _FoldRecorder(store, run_id, f"fold{job.fold}/", curves, max_seconds)
    result = guarded_evaluate(job, recorder)
    recorder.finish(result.metrics)
    return FoldResult(dataclasses.replace(result, run_id=run_id), recorder.curves)


def start_trial(parent: Parent, job: Job, study: str, number: int) -> str:
    run_id = parent.store.start(f"{study} trial {number}", parent.run_id, {STUDY_TAG: study, NUMBER_TAG: str(number)})
    identity = {"task": job.task, "method": job.label, "seed": job.seed, "code_version": code_version()}
    parent.store.log(run_id, parameters=dict(job.parameters) | identity)
    return run_id


def end_trial(store: Store, run_id: str, status: Status, reason: str, figures: Mapping[str, float]) -> None:
    tags = {"mt_bench.status": status} | ({"mt_bench.reason": reason} if reason else {})
    store.log(run_id, [(0, figures)], tags=tags)
    store.end(run_id, "FAILED" if status == "failed" else "FINISHED")


def abandon_trial(store: Store, run_id: str) -> None:
    """Close the run of an interrupted trial, if it is in this store."""
    with suppress(InputError):
        if store.get(run_id).info.status == "RUNNING":
            store.end(run_id, "KILLED")
