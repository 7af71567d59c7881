"""`mt-bench fit`. Each flag goes to the keyword of `mt_bench.fit` that has its name."""

import argparse
import shlex
from pathlib import Path

from mt_bench._utils import console
from mt_bench._utils.files import require_output_file
from mt_bench.cli import options, table_flags
from mt_bench.errors import InputError

_DEFAULT_REPORT = Path("results", "fit.html")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a CSV, TSV, xlsx or Parquet file, or a task file")
    parser.add_argument("--target", metavar="COLUMN", help="the column to predict")
    table_flags.add_constraints(parser)
    parser.add_argument(
        "--method", help="one from `mt-bench list`, or a plug-in (default: blend, and never one that loses a guarantee)"
    )
    parser.add_argument("--model", type=Path, metavar="PATH", help="save the model here, as well as in MLflow")
    parser.add_argument("--register", metavar="NAME", help="register it in MLflow, to serve as models:/NAME/latest")
    options.add_no_track(parser)
    parser.add_argument("--refit", action="store_true", help="after the scores, train on all rows and keep that model")
    table_flags.add_table_options(parser)
    parser.add_argument("--time", metavar="COLUMN", help="hold out the latest rows, by this column")
    parser.add_argument("--cutoff", metavar="TIME", help="the first time that is held out, such as 2024-01-01")
    table_flags.add_list(parser, "--test-values", "the times that are held out, such as 2023,2024", "TIMES")
    parser.add_argument("--test-size", type=float, metavar="SHARE", help="the share of rows held out (default: 0.2)")
    parser.add_argument("--profile", choices=("quick", "standard", "thesis"), default="standard")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="seeds training, never the split")
    options.add_settings(parser)
    parser.add_argument(
        "--no-shape-cost",
        dest="shape_cost",
        action="store_false",
        help="skip the second fit, without the shapes, that measures what they cost",
    )
    report = parser.add_mutually_exclusive_group()
    report.add_argument("--report", type=Path, metavar="FILE", help=f"the HTML report (default: {_DEFAULT_REPORT})")
    report.add_argument("--no-report", action="store_true", help="write none")
    table_flags.add_reading(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.workflows.fit.table import fit

    if arguments.register and not arguments.track:
        raise InputError("--register needs MLflow, which --no-track leaves out. Give one of the two.")
    if not (arguments.track or arguments.model):
        console.say("Note: with --no-track and no --model, the model is not kept.")
    keywords = options.flags_named_like(fit, arguments)
    keywords.update(
        constraints=table_flags.other_constraints(arguments),
        settings=arguments.set,
        reading=table_flags.reading_options(arguments),
        save_to=arguments.model,
        report_to=_report_path(arguments),
        command=shlex.join(["mt-bench", *arguments.words]),
        listener=console,
    )
    result = fit(**keywords)
    if result.uri:
        console.say(f"Serve it with: mlflow models serve --env-manager local -m {shlex.quote(result.uri)}")
    return 0


def _report_path(arguments: argparse.Namespace) -> Path | None:
    if arguments.no_report:
        return None
    if arguments.report:
        return Path(arguments.report)
    try:
        require_output_file(_DEFAULT_REPORT)
    except InputError as error:  # a report that nobody asked for must not stop a fit
        console.say(f"Note: there will be no report, unless --report names another place. {error}")
        return None
    return _DEFAULT_REPORT
