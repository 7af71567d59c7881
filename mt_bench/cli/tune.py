"""`mt-bench tune`."""

import argparse

from mt_bench._utils import console
from mt_bench.cli import options
from mt_bench.cli.failures import FAILED
from mt_bench.workflows.options import Execution
from mt_bench.workflows.tuning import OUTPUT, Tuning, tune


def _yes_or_no(text: str) -> bool:
    if text.lower() not in ("true", "yes", "1", "false", "no", "0"):
        raise argparse.ArgumentTypeError("give true or false")
    return text.lower() in ("true", "yes", "1")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tasks", type=options.names, help=f"{options.TASKS} (default: synthetic)")
    parser.add_argument("--methods", type=options.names, help=f"{options.METHODS} (default: SBR and Moving Targets)")
    parser.add_argument("--trials", type=int, metavar="N", help="trials to add to each study (default: 20)")
    parser.add_argument(
        "--folds", type=int, metavar="N", help="cross-validate on the first N of the five folds (default: 3)"
    )
    options.add_max_violation(parser)
    parser.add_argument(
        "--max-seconds",
        type=float,
        metavar="S",
        help="CPU time after which a fold prunes its trial (default: 15, or 1 for every 100 training rows if more)",
    )
    parser.add_argument(
        "--pareto", type=_yes_or_no, nargs="?", const=True, metavar="BOOL", help="minimise both loss and violation"
    )
    parser.add_argument(
        "--profile", choices=("quick", "standard"), help="the default setting to search around (default: standard)"
    )
    options.add_searching(parser, OUTPUT)


def execute(arguments: argparse.Namespace) -> int:
    request = options.from_flags(Tuning, arguments)
    execution = options.from_flags(Execution, arguments)
    n_failures = tune(request, execution, console)
    return FAILED if n_failures else 0
