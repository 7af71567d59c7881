"""`mt-bench study`."""

import argparse

from mt_bench._utils import console
from mt_bench.cli import options
from mt_bench.cli.failures import FAILED
from mt_bench.tuning.studies.experiments import EXPERIMENTS
from mt_bench.workflows.options import Execution
from mt_bench.workflows.study import Study, run_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help=", ".join(EXPERIMENTS))
    parser.add_argument("--tasks", type=options.names, help="task names or task files (default: the thesis's)")
    parser.add_argument("--folds", type=int, metavar="N", help="run the first N of the five folds (default: 5)")
    parser.add_argument("--iterations", type=int, metavar="N", help="of Moving Targets (default: the thesis's)")
    parser.add_argument("--share", type=float, metavar="X", help="run a balanced share of the grid, such as 0.25")
    options.add_searching(parser, "results/NAME")


def execute(arguments: argparse.Namespace) -> int:
    request = options.from_flags(Study, arguments)
    execution = options.from_flags(Execution, arguments)
    n_failures = run_study(request, execution, console)
    return FAILED if n_failures else 0
