"""Reading logged runs from the store."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from mt_bench.bench.job import Job, Place, Result
from mt_bench.errors import InputError
from mt_bench.tracking.jobs import logged_results
from mt_bench.tracking.joining import Origin, distinct_names
from mt_bench.tracking.logged import Logged
from mt_bench.tracking.parent import COMMAND_TAG, REQUEST_FILE, Parent
from mt_bench.tracking.recorder import DETAILS, ROWS
from mt_bench.tracking.store import Store


def latest_run(store: Store, command: str = "run") -> str:
    runs = store.search(f"tags.`{COMMAND_TAG}` = '{command}'")
    if not runs:
        raise InputError(f"{store.shown_uri} holds no benchmark in this experiment. Run one, or give a run id.")
    return str(runs[-1].info.run_id)


class _ParentRun(NamedTuple):
    origin: Origin
    jobs: list[Job]  # all that were planned
    results: dict[Place, Result]


def read_runs(store: Store, run_ids: Sequence[str]) -> Logged:
    """Join parent runs. Where they ran the very same job, the later one counts, unless only the earlier one worked."""
    run_ids = list(dict.fromkeys(run_ids))
    runs = [_read_run(store, run_id, f"run {number}") for number, run_id in enumerate(run_ids, 1)]
    renamed_jobs = distinct_names([(run.origin, run.jobs) for run in runs])
    planned: dict[Place, Job] = {}
    results: dict[Place, Result] = {}
    origins: dict[Place, Origin] = {}
    for run, jobs in zip(runs, renamed_jobs, strict=True):
        for as_logged, job in zip(run.jobs, jobs, strict=True):
            planned[job.place] = job
            origins.setdefault(job.place, run.origin)
            result = run.results.get(as_logged.place)
            if result and _supersedes(result, results.get(job.place)):
                results[job.place] = replace(result, job=job)
                origins[job.place] = run.origin
    succeeded = [result for result in results.values() if result.status == "ok"]
    return Logged(
        run_ids=run_ids,
        results=list(results.values()),
        details=_read_details(store, succeeded),
        losses=_read_losses(store, succeeded),
        origins=origins,
        missing=[job for place, job in planned.items() if place not in results],
    )


def _read_run(store: Store, run_id: str, name: str) -> _ParentRun:
    by_key = logged_results(Parent(store.in_experiment_of(run_id), run_id))
    if not by_key:
        raise InputError(f"Run {run_id} has no finished job. Give the id of a benchmark's parent run.")
    results = {result.job.place: result for result in by_key.values()}
    request = store.load_json(run_id, REQUEST_FILE) or {}
    planned = [Job(**fields) for fields in request.get("jobs", ())]
    jobs = {job.place: job for job in planned}
    jobs |= {place: result.job for place, result in results.items()}
    parameters = request.get("parameters", {})
    origin = Origin(name, parameters.get("profile", ""), parameters.get("set", ""))
    return _ParentRun(origin, list(jobs.values()), results)


def _supersedes(result: Result, earlier: Result | None) -> bool:
    return result.status == "ok" or earlier is None or earlier.status != "ok"


def _read_details(store: Store, results: Sequence[Result]) -> dict[tuple[str, str], dict[str, pd.DataFrame]]:
    details = {}
    for result in results:
        job = result.job
        if job.fold in (0, None):
            tables = store.load_json(result.run_id, DETAILS) or {}
            details[job.task, job.label] = {name: pd.DataFrame(rows) for name, rows in tables.items()}
    return details


def _read_losses(store: Store, results: Sequence[Result]) -> dict[Place, pd.DataFrame]:
    losses = {}
    for result in results:
        rows = store.load_table(result.run_id, ROWS)
        if rows is not None:
            losses[result.job.place] = rows
    return losses
