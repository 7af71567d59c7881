"""`make field`, `shapes`, `tuning` and the other published reports: run what is missing, then report on it.

Each has an MLflow experiment of its own. The same command again finishes interrupted runs and repeats no job,
unless the code has changed since. Then all jobs run again, or with --reuse the older results are kept.
"""

import argparse
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from benchmarks import fairness, field, leaderboard, population, reproduction, shapes, tuning
from mt_bench._utils import interrupts
from mt_bench._utils.words import listed
from mt_bench.cli import main as mt_bench
from mt_bench.cli.failures import exit_status
from mt_bench.cli.options import names
from mt_bench.tracking.code import CODE_TAG, code_digest, reuse_note
from mt_bench.tracking.jobs import job_digests
from mt_bench.tracking.parent import COMMAND_TAG
from mt_bench.tracking.reading import read_runs
from mt_bench.tracking.store import Store, open_store

# These keep a scores.csv, so some of their methods or tasks can run again alone.
RUN_IN_PARTS = {"field": field, "shapes": shapes, "fairness": fairness, "tuning": tuning}
REPORTS = {**RUN_IN_PARTS, "leaderboard": leaderboard, "population": population, "reproduction": reproduction}
_FLAGS_TAG = "mt_bench.reference_flags"


def _parents(store: Store) -> list[Any]:
    """The latest run of each command, and any runs that were started by hand, oldest first."""
    runs = store.search(f"tags.`{COMMAND_TAG}` = 'run'")
    latest = {run.data.tags.get(_FLAGS_TAG, run.info.run_id): run.info.run_id for run in runs}
    return [run for run in runs if run.info.run_id in latest.values()]


def _run_missing(store: Store, flags: str, extra: list[str], *, reuse: bool) -> None:
    earlier = next((run for run in _parents(store) if run.data.tags.get(_FLAGS_TAG) == flags), None)
    if (
        earlier
        and not reuse
        and {earlier.data.tags.get(CODE_TAG), *job_digests(store, [earlier.info.run_id])} != {code_digest()}
    ):
        print(f"Another version of mt-bench made run {earlier.info.run_id}, so it is repeated. --reuse would keep it.")
        earlier = None
    if earlier and earlier.info.status == "FINISHED":
        return
    with interrupts.held():  # the command lets them through again, and reports them
        if earlier:
            status = mt_bench(["run", "--resume", earlier.info.run_id, *extra])
        else:
            # The run is created here, and adopted as under `mlflow run`, so that its tag is there from the start.
            os.environ["MLFLOW_RUN_ID"] = store.start("mt-bench run", tags={_FLAGS_TAG: flags})
            status = mt_bench(["run", *shlex.split(flags), *extra])
            never_adopted = os.environ.pop("MLFLOW_RUN_ID", None)
            if never_adopted:
                store.end(never_adopted, "KILLED")
        if status > 1:  # a failed job is for the report to state
            sys.exit(status)


def main() -> None:
    in_parts = listed(RUN_IN_PARTS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=REPORTS)
    parser.add_argument("--jobs", default="2")
    parser.add_argument("--methods", type=names, help=f"{in_parts} only: run these, and keep the others' scores")
    parser.add_argument("--tasks", type=names, help=f"{in_parts} only: likewise, for a table that has changed")
    parser.add_argument("--report-only", action="store_true", help="report on the runs that the experiment holds")
    parser.add_argument("--reuse", action="store_true", help="keep the results that other code made")
    parser.add_argument("--output", type=Path, default=Path("reports"))
    arguments = parser.parse_args()
    if (arguments.methods or arguments.tasks) and arguments.name not in RUN_IN_PARTS:
        parser.error(f"only {in_parts} take --methods and --tasks")
    status = exit_status(lambda: _run_and_report(arguments))
    if status:
        sys.exit(status)


def _run_and_report(arguments: argparse.Namespace) -> int:
    os.environ["MLFLOW_EXPERIMENT_NAME"] = arguments.name
    store = open_store()
    report = REPORTS[arguments.name]
    extra = ["--jobs", arguments.jobs, "--output", f"results/{arguments.name}"]
    is_part = arguments.methods or arguments.tasks
    commands = report.commands(arguments.methods, arguments.tasks) if is_part else report.COMMANDS
    for flags in [] if arguments.report_only else commands:
        _run_missing(store, flags, extra, reuse=arguments.reuse)
    runs = [run for run in _parents(store) if not is_part or run.data.tags.get(_FLAGS_TAG) in commands]
    run_ids = [run.info.run_id for run in runs]
    afresh = "To replace them, drop --reuse and --report-only, and delete in MLflow any runs of other commands."
    note = reuse_note(job_digests(store, run_ids), "jobs", afresh)
    if note:
        print(note)
    minutes = sum((run.info.end_time or run.info.start_time) - run.info.start_time for run in runs) / 60_000
    logged = read_runs(store, run_ids)
    report.write(logged, arguments.output / arguments.name)
    print(f"These runs took {minutes:.0f} minutes. The report is in {arguments.output / arguments.name}.")
    return int(any(result.status == "failed" for result in logged.results))


if __name__ == "__main__":
    main()
