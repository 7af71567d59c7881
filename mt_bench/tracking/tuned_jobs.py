"""The run of a job that has a search. It is opened before the first trial, and the trials are its children."""

import dataclasses
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mt_bench.bench.evaluation import FIT_TIMES
from mt_bench.bench.job import Job, Result
from mt_bench.errors import InputError
from mt_bench.tracking.jobs import finish_job, guarded_evaluate, job_parameters, recorder_of_open_run, start_job
from mt_bench.tracking.parent import Parent
from mt_bench.tracking.store import REASON_TAG, STATUS_TAG, Store
from mt_bench.tracking.trials import STUDY_TAG

_TAGS_OF_A_FAILURE = (STATUS_TAG, REASON_TAG, "mt_bench.traceback")


@dataclass(frozen=True)
class SearchOutcome:
    """`parameters` are all of the chosen trial's, and `chosen` those that were searched."""

    parameters: dict[str, Any]
    chosen: dict[str, Any]
    figures: dict[str, float]
    trial: int


def open_tuned_job(parent: Parent, job: Job, study: str, earlier_run_id: str | None) -> str:
    """Go on with the run that has the study's earlier trials, or start one. Return its id."""
    store = parent.store
    if earlier_run_id and _reopen(store, earlier_run_id):
        return earlier_run_id
    run_id = start_job(parent, job)
    assert job.search is not None
    search = {f"search_{name}": value for name, value in job.search.items() if value not in (None, [])}
    store.log(run_id, parameters=job_parameters(job) | search, tags={STUDY_TAG: study})
    return run_id


def _reopen(store: Store, run_id: str) -> bool:
    """False if the run has been deleted."""
    with suppress(InputError):
        run = store.get(run_id)
        if run.info.lifecycle_stage == "active":
            store.client.update_run(run_id, status="RUNNING")
            for tag in run.data.tags.keys() & _TAGS_OF_A_FAILURE:
                store.client.delete_tag(run_id, tag)
            return True
    return False


def fit_chosen_setting(store: Store, run_id: str, job: Job, outcome: SearchOutcome) -> Result:
    """Evaluate the job with the setting that its search chose. This is what a worker calls."""
    started = time.perf_counter()
    final = dataclasses.replace(job, parameters=outcome.parameters, search=None)
    store.log(run_id, tags={"optuna.refit_of_trial": str(outcome.trial)})
    recorder = recorder_of_open_run(store, run_id, final)
    recorder.seconds = time.perf_counter() - started
    result = guarded_evaluate(final, recorder)
    metrics = {**result.metrics, **outcome.figures}
    if result.status == "ok":
        for name in FIT_TIMES:
            metrics[name] += outcome.figures[f"search_{name}"]
    result = dataclasses.replace(result, job=job, metrics=metrics, chosen=outcome.chosen)
    return finish_job(store, run_id, recorder, result)
