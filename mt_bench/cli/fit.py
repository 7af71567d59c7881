"""`mt-bench fit`."""

import argparse
import shlex
from pathlib import Path

from mt_bench._utils import console
from mt_bench._utils.files import require_output_file
from mt_bench.cli import options, table_options
from mt_bench.errors import InputError

_REPORT = Path("results", "fit.html")
_PASSED_ON = (
    "increasing",
    "decreasing",
    "method",
    "profile",
    "seed",
    "problem",
    "positive",
    "features",
    "ignore",
    "categorical",
    "special",
    "objective",
    "tweedie_power",
    "quantiles",
    "order",
    "weight",
    "exposure",
    "protected",
    "favourable",
    "threshold",
    "group",
    "time",
    "cutoff",
    "test_values",
    "test_size",
    "register",
)


def _levels(text: str) -> list[float]:
    try:
        return [float(word[:-1]) / 100 if word.endswith("%") else float(word) for word in options.names(text)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write the quantiles as 0.1,0.5,0.9, not as {text!r}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a CSV, TSV, xlsx or Parquet file, or a task file")
    parser.add_argument("--target", metavar="COLUMN", help="the column to predict")
    table_options.add_directions(parser)
    table_options.add_limits(parser)
    parser.add_argument(
        "--method", help="one from `mt-bench list`, or a plug-in (default: the best that can do the job)"
    )
    parser.add_argument("--model", type=Path, metavar="PATH", help="save the model here, as well as in MLflow")
    parser.add_argument("--register", metavar="NAME", help="register it in MLflow, to serve as models:/NAME/latest")
    parser.add_argument("--problem", choices=("regression", "classification"), help="default: inferred")
    parser.add_argument("--positive", metavar="CLASS", help="of two classes, the one whose probability is constrained")
    table_options.add_columns(parser, "--features", "use only these (default: all but ids and constants)")
    table_options.add_columns(parser, "--ignore", "leave these out")
    table_options.add_columns(parser, "--categorical", "these hold categories, even if they look like numbers")
    table_options.add_special(parser)
    meaning = "squared_error (the default for numbers), poisson, gamma, tweedie, quantile or ordinal"
    parser.add_argument("--objective", metavar="NAME", help=meaning)
    parser.add_argument("--tweedie-power", type=float, metavar="P", help="between 1 and 2 (default: 1.5)")
    parser.add_argument("--quantiles", type=_levels, metavar="LEVELS", help="default: 0.1,0.5,0.9")
    table_options.add_columns(parser, "--order", "the ordered classes, lowest first", "CLASSES")
    table_options.add_beside(parser)
    parser.add_argument("--time", metavar="COLUMN", help="hold out the latest rows, by this column")
    parser.add_argument("--cutoff", metavar="TIME", help="the first time that is held out, such as 2024-01-01")
    table_options.add_columns(parser, "--test-values", "the times that are held out, such as 2023,2024", "TIMES")
    parser.add_argument("--test-size", type=float, metavar="SHARE", help="the share of rows held out (default: 0.2)")
    parser.add_argument("--profile", choices=("quick", "standard", "thesis"), default="standard")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="seeds training, never the split")
    options.add_settings(parser)
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--report", type=Path, metavar="FILE", help=f"the HTML report (default: {_REPORT})")
    where.add_argument("--no-report", action="store_true", help="write none")
    table_options.add_reading(parser)


def _usual_report() -> Path | None:
    """A report that nobody asked for must not stop a fit."""
    try:
        require_output_file(_REPORT)
    except InputError as error:
        console.say(f"Note: there will be no report, unless --report names another place. {error}")
        return None
    return _REPORT


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.workflows.fit.table import fit

    result = fit(
        arguments.data,
        arguments.target,
        **{name: getattr(arguments, name) for name in _PASSED_ON},
        constraints=table_options.limits(arguments),
        settings=arguments.set,
        reading=table_options.reading_options(arguments),
        save_to=arguments.model,
        report_to=arguments.report or (None if arguments.no_report else _usual_report()),
        command=shlex.join(["mt-bench", *arguments.words]),
        track=True,
        listener=console,
    )
    console.say(f"Serve it with: mlflow models serve --env-manager local -m {shlex.quote(result.uri)}")
    return 0
