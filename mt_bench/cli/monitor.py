"""`mt-bench monitor`."""

import argparse
from pathlib import Path

from mt_bench._utils import console
from mt_bench.cli import options, table_flags
from mt_bench.cli.failures import FAILED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    table_flags.add_model(parser, "a file that `fit` saved, or an MLflow model URI")
    parser.add_argument("data", type=Path, metavar="DATA", help="a table of later rows, with or without labels")
    parser.add_argument(
        "--target", metavar="COLUMN", help="the labels (default: the column of the fit, if it is there)"
    )
    parser.add_argument(
        "--max-psi",
        type=float,
        default=0.25,
        metavar="X",
        help="exit with status 1 if a stability index is above X, and beyond chance (default: 0.25)",
    )
    parser.add_argument("--reference", type=Path, metavar="FILE", help="compare with this table, and not with the fit")
    options.add_output(parser)
    options.add_no_track(parser)
    table_flags.add_reading(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.workflows.monitor import Monitor, monitor_file

    is_stable = monitor_file(options.from_flags(Monitor, arguments), table_flags.reading_options(arguments), console)
    return 0 if is_stable else FAILED
