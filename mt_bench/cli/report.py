"""`mt-bench report`."""

import argparse
from pathlib import Path

from mt_bench._utils import console
from mt_bench.cli import options
from mt_bench.workflows.benchmark import report_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_ids", nargs="*", metavar="RUN_ID", help="parent runs to join (default: the latest)")
    options.add_output(parser)
    options.add_against(parser)


def execute(arguments: argparse.Namespace) -> int:
    run_ids = [run_id for given in arguments.run_ids for run_id in given.replace(",", " ").split()]
    report_runs(run_ids, arguments.output or Path("results"), console, arguments.against)
    return 0
