"""`mt-bench audit`."""

import argparse
from pathlib import Path

from mt_bench._utils import console
from mt_bench.cli import options, table_flags
from mt_bench.cli.failures import FAILED


def add_arguments(parser: argparse.ArgumentParser) -> None:
    table_flags.add_model(parser, "a file of `fit`, LightGBM, XGBoost, CatBoost or ONNX, or any MLflow model URI")
    parser.add_argument("data", type=Path, metavar="DATA", help="a table, or a task file with constraints to audit")
    parser.add_argument(
        "--max-violation", type=float, metavar="X", help="exit with status 1 if any violation that is found is above X"
    )
    parser.add_argument("--require-proof", action="store_true", help="exit with status 1 unless all are proved")
    parser.add_argument(
        "--time-limit",
        type=float,
        default=60.0,
        metavar="SECONDS",
        help="for the proof of each constraint (default: 60)",
    )
    table_flags.add_constraints(parser)
    table_flags.add_table_options(
        parser, ["special", "weight", "exposure", "group", "protected", "favourable", "threshold"]
    )
    parser.add_argument(
        "--target", metavar="COLUMN", help="for fairness, or to hide from a model that names no columns"
    )
    table_flags.add_list(parser, "--classes", "the table's names for a model's classes 0, 1 and so on", "NAMES")
    parser.add_argument("--rows", type=int, default=5000, metavar="N", help="probe around at most N (default: 5000)")
    parser.add_argument("--top", type=int, default=3, metavar="N", help="violations listed a constraint (default: 3)")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="seeds the sample and the probes")
    options.add_output(parser)
    table_flags.add_reading(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.workflows.audit import audit_file
    from mt_bench.workflows.audited import Audit

    arguments.limits = table_flags.other_constraints(arguments)
    request = options.from_flags(Audit, arguments)
    passed = audit_file(request, table_flags.reading_options(arguments), console)
    return 0 if passed else FAILED
