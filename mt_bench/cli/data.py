"""`mt-bench data`."""

import argparse

from mt_bench._utils import console
from mt_bench.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tasks", type=options.names, help="default: every built-in task")


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.workflows.inventory import fetch_data

    fetch_data(arguments.tasks, console)
    return 0
