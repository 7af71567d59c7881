"""`make leaderboard`, `population` and `reproduction`: run what is missing, then report from the logged runs.

Each has an MLflow experiment of its own. The same command again finishes interrupted runs and repeats no job.
"""

import argparse
import os
import shlex
import sys
from pathlib import Path

from benchmarks import leaderboard, population, reproduction
from mt_bench.cli import main as mt_bench
from mt_bench.tracking.parent import COMMAND_TAG
from mt_bench.tracking.reading import read_runs
from mt_bench.tracking.store import Store, open_store

REPORTS = {"leaderboard": leaderboard, "population": population, "reproduction": reproduction}
_FLAGS_TAG = "mt_bench.reference_flags"


def _parents(store: Store) -> list[str]:
    return [run.info.run_id for run in store.search(f"tags.`{COMMAND_TAG}` = 'run'")]


def _run_missing(store: Store, commands: list[str], extra: list[str]) -> None:
    for flags in commands:
        earlier = [run for run in map(store.get, _parents(store)) if run.data.tags.get(_FLAGS_TAG) == flags]
        if not earlier:
            # The run is created here, and adopted as under `mlflow run`, so that its tag is there from the start.
            os.environ["MLFLOW_RUN_ID"] = store.start("mt-bench run", tags={_FLAGS_TAG: flags})
            status = mt_bench(["run", *shlex.split(flags), *extra])
        elif earlier[-1].info.status != "FINISHED":
            status = mt_bench(["run", "--resume", earlier[-1].info.run_id, *extra])
        else:
            continue
        if status:
            sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=REPORTS)
    parser.add_argument("--jobs", default="2")
    parser.add_argument("--report-only", action="store_true", help="report on the runs that the experiment holds")
    parser.add_argument("--output", type=Path, default=Path("reports"))
    arguments = parser.parse_args()
    os.environ["MLFLOW_EXPERIMENT_NAME"] = arguments.name
    store, report = open_store(), REPORTS[arguments.name]
    if not arguments.report_only:
        _run_missing(store, report.COMMANDS, ["--jobs", arguments.jobs, "--output", f"results/{arguments.name}"])
    runs = [store.get(run_id) for run_id in _parents(store)]
    minutes = sum((run.info.end_time or run.info.start_time) - run.info.start_time for run in runs) / 60_000
    report.write(read_runs(store, [run.info.run_id for run in runs]), minutes, arguments.output / arguments.name)


if __name__ == "__main__":
    main()
