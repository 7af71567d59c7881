"""`mt-bench report`."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mt_bench.cli import options
from mt_bench.files import require_writable_folder

if TYPE_CHECKING:
    from mt_bench.tracking.store import Store


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_ids", nargs="*", metavar="RUN_ID", help="parent runs to join (default: the latest)")
    options.add_output(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.cli.console import say
    from mt_bench.tracking.code import reuse_note
    from mt_bench.tracking.jobs import job_digests
    from mt_bench.tracking.reading import latest_run
    from mt_bench.tracking.store import open_store

    output = arguments.output or Path("results")
    require_writable_folder(output)
    store = open_store(create=False)
    run_ids = [run_id for given in arguments.run_ids for run_id in given.replace(",", " ").split()]
    run_ids = run_ids or [latest_run(store)]
    if note := reuse_note(job_digests(store, run_ids), "jobs", "For this version's results, run them again."):
        say(note)
    publish(store, run_ids, output, log_to=os.environ.get("MLFLOW_RUN_ID"))
    return 0


def publish(store: "Store", run_ids: Sequence[str], output: Path, log_to: str | None = None) -> int:
    """Write and print the report of logged runs. Return how many of their jobs failed."""
    from mt_bench.cli.console import say, show_table
    from mt_bench.reporting import benchmark, tables
    from mt_bench.tracking.reading import read_runs

    logged = read_runs(store, run_ids)
    paths = benchmark.write_report(logged, output)
    if log_to:
        store.save_files(log_to, paths)
    if len(closing := tables.closing_table(logged.results)):
        show_table(closing)
    for line in tables.problems(logged.results):
        say(line)
    say(f"Report: {output / 'report.html'}")
    return sum(result.status == "failed" for result in logged.results)
