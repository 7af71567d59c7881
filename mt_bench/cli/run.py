"""`mt-bench run`."""

import argparse

from mt_bench._utils import console
from mt_bench.cli import options
from mt_bench.cli.failures import FAILED
from mt_bench.workflows.benchmark import Benchmark, run_benchmark
from mt_bench.workflows.options import Execution


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tasks", type=options.names, help=f"{options.TASKS} (default: the six datasets)")
    parser.add_argument("--methods", type=options.names, help=f"{options.METHODS} (default: those that suit each task)")
    parser.add_argument("--profile", choices=("quick", "standard", "thesis"), help="default: quick")
    parser.add_argument("--folds", type=int, metavar="N", help="run only the first N folds of each task")
    parser.add_argument("--seed", type=int, metavar="S", help="seeds training, never the splits (default: 0)")
    options.add_settings(parser)
    parser.add_argument(
        "--tune",
        type=int,
        metavar="N",
        help="in each fold, first try N settings of each method that has a space",
    )
    parser.add_argument(
        "--inner-folds",
        type=int,
        metavar="N",
        help="score a trial on N of five inner folds (default: 3)",
    )
    options.add_max_violation(parser)
    parser.add_argument(
        "--max-seconds", type=float, metavar="S", help="CPU time after which a fit prunes its trial (default: no limit)"
    )
    options.add_storage(parser)
    options.add_execution(parser)
    options.add_output(parser)
    options.add_against(parser)


def execute(arguments: argparse.Namespace) -> int:
    request = options.from_flags(Benchmark, arguments)
    execution = options.from_flags(Execution, arguments)
    results = run_benchmark(request, execution, console)
    return FAILED if any(result.status == "failed" for result in results) else 0
