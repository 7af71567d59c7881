"""Logged runs, as reports take them."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from mt_bench.bench.job import Result
from mt_bench.errors import InputError
from mt_bench.tracking.jobs import logged_results
from mt_bench.tracking.parent import COMMAND_TAG, Parent
from mt_bench.tracking.recorder import DETAILS
from mt_bench.tracking.store import Store


@dataclass(frozen=True)
class Logged:
    """Results in the order of their plan. `details` has the first fold's tables for each (task, method)."""

    run_ids: list[str]
    results: list[Result]
    details: dict[tuple[str, str], dict[str, pd.DataFrame]]


def latest_run(store: Store, command: str = "run") -> str:
    runs = store.search(f"tags.`{COMMAND_TAG}` = '{command}'")
    if not runs:
        raise InputError(f"{store.shown_uri} holds no benchmark in this experiment. Run one, or give a run id.")
    return str(runs[-1].info.run_id)


def read_details(store: Store, run_id: str, prefix: str = "") -> dict[str, pd.DataFrame]:
    return {name: pd.DataFrame(rows) for name, rows in (store.load_json(run_id, prefix + DETAILS) or {}).items()}


def read_runs(store: Store, run_ids: Sequence[str]) -> Logged:
    """Join parent runs. Where they share a task, method, fold and seed, the later one counts."""
    results = {}
    for run_id in run_ids:
        found = logged_results(Parent(Store(store.uri, store.get(run_id).info.experiment_id), run_id))
        if not found:
            raise InputError(f"Run {run_id} has no finished job. Give the id of a benchmark's parent run.")
        request = store.load_json(run_id, "request.json") or {}
        order = {(j["task"], j["label"], j["fold"]): at for at, j in enumerate(request.get("jobs", ()))}
        for result in sorted(found.values(), key=lambda r: order.get((r.job.task, r.job.label, r.job.fold), 0)):
            results[result.job.task, result.job.label, result.job.fold, result.job.seed] = result
    first = {(r.job.task, r.job.label): r.run_id for r in results.values() if r.status == "ok" and not r.job.fold}
    return Logged(list(run_ids), list(results.values()), {key: read_details(store, run) for key, run in first.items()})
