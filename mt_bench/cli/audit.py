"""`mt-bench audit`."""

import argparse
from pathlib import Path

from mt_bench._utils import console
from mt_bench.cli import options, table_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    table_options.add_model(parser, "a file of `fit`, LightGBM, XGBoost, CatBoost or ONNX, or any MLflow model URI")
    parser.add_argument("data", type=Path, metavar="DATA", help="a table, or a task file with constraints to audit")
    parser.add_argument(
        "--max-violation", type=float, metavar="X", help="exit with status 1 if any violation that is found is above X"
    )
    parser.add_argument("--require-proof", action="store_true", help="exit with status 1 unless all are proved")
    meaning = "for the proof of each constraint (default: 60)"
    parser.add_argument("--time-limit", type=float, default=60.0, metavar="SECONDS", help=meaning)
    table_options.add_directions(parser)
    table_options.add_limits(parser)
    table_options.add_special(parser)
    table_options.add_beside(parser)
    parser.add_argument(
        "--target", metavar="COLUMN", help="for fairness, or to hide from a model that names no columns"
    )
    parser.add_argument("--rows", type=int, default=5000, metavar="N", help="probe around at most N (default: 5000)")
    parser.add_argument("--top", type=int, default=3, metavar="N", help="violations listed a constraint (default: 3)")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="seeds the sample and the probes")
    options.add_output(parser)
    table_options.add_reading(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.workflows.audit import audit_file
    from mt_bench.workflows.audited import Audit

    arguments.limits = table_options.limits(arguments)
    return int(not audit_file(options.filled(Audit, arguments), table_options.reading_options(arguments), console))
