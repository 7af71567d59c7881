"""Logged runs, as reports take them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from mt_bench.bench.job import Job, Place, Result
from mt_bench.errors import InputError
from mt_bench.tracking.jobs import logged_results
from mt_bench.tracking.joining import Origin, distinct_names
from mt_bench.tracking.parent import COMMAND_TAG, Parent
from mt_bench.tracking.recorder import DETAILS, ROWS
from mt_bench.tracking.store import Store


@dataclass(frozen=True)
class Logged:
    """Results in the order of their plan. `details` has the first fold's tables for each (task, method).

    `losses` has each job's test rows, where they were logged. `missing` jobs were planned, and have no result.
    """

    run_ids: list[str]
    results: list[Result]
    details: dict[tuple[str, str], dict[str, pd.DataFrame]]
    losses: dict[Place, pd.DataFrame] = field(default_factory=dict)
    origins: dict[Place, Origin] = field(default_factory=dict)
    missing: list[Job] = field(default_factory=list)

    @property
    def jobs(self) -> list[Job]:
        return [*(result.job for result in self.results), *self.missing]


def latest_run(store: Store, command: str = "run") -> str:
    runs = store.search(f"tags.`{COMMAND_TAG}` = '{command}'")
    if not runs:
        raise InputError(f"{store.shown_uri} holds no benchmark in this experiment. Run one, or give a run id.")
    return str(runs[-1].info.run_id)


def read_details(store: Store, run_id: str, prefix: str = "") -> dict[str, pd.DataFrame]:
    return {name: pd.DataFrame(rows) for name, rows in (store.load_json(run_id, prefix + DETAILS) or {}).items()}


def read_runs(store: Store, run_ids: Sequence[str]) -> Logged:
    """Join parent runs. Where they ran the very same job, the later one counts, unless only the earlier one worked."""
    run_ids = list(dict.fromkeys(run_ids))
    runs = [_read_run(store, run_id, f"run {number}") for number, run_id in enumerate(run_ids, 1)]
    names = distinct_names([(origin, jobs) for origin, jobs, _ in runs])
    results, origins, planned = dict[Place, Result](), dict[Place, Origin](), dict[Place, Job]()
    for (origin, jobs, found), renamed in zip(runs, names, strict=True):
        for job, new in zip(jobs, renamed, strict=True):
            result, earlier = found.get(job.place), results.get(new.place)
            planned[new.place] = new
            origins.setdefault(new.place, origin)
            if result and (result.status == "ok" or not earlier or earlier.status != "ok"):
                results[new.place], origins[new.place] = replace(result, job=new), origin
    worked = {place: result.run_id for place, result in results.items() if result.status == "ok"}
    details = {place[:2]: read_details(store, run_id) for place, run_id in worked.items() if not place[2]}
    losses = {place: rows for place, run_id in worked.items() if (rows := store.load_table(run_id, ROWS)) is not None}
    missing = [job for place, job in planned.items() if place not in results]
    return Logged(run_ids, list(results.values()), details, losses, origins, missing)


def _read_run(store: Store, run_id: str, name: str) -> tuple[Origin, list[Job], dict[Place, Result]]:
    found = logged_results(Parent(Store(store.uri, store.get(run_id).info.experiment_id), run_id))
    if not found:
        raise InputError(f"Run {run_id} has no finished job. Give the id of a benchmark's parent run.")
    request, results = store.load_json(run_id, "request.json") or {}, {r.job.place: r for r in found.values()}
    jobs = {job.place: job for job in (Job(**fields) for fields in request.get("jobs", ()))}
    jobs |= {place: result.job for place, result in results.items()}
    asked = request.get("parameters", {})
    return Origin(name, asked.get("profile", ""), asked.get("set", "")), list(jobs.values()), results
