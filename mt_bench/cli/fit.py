"""`mt-bench fit`."""

import argparse
import shlex
from pathlib import Path

from mt_bench import console
from mt_bench.cli import options, table_options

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
    "test_size",
    "register",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a CSV, TSV, xlsx or Parquet file, or a task file")
    parser.add_argument("--target", metavar="COLUMN", help="the column to predict")
    table_options.add_directions(parser)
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
    parser.add_argument("--test-size", type=float, metavar="SHARE", help="the share of rows held out (default: 0.2)")
    parser.add_argument("--profile", choices=("quick", "standard", "thesis"), default="standard")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="seeds training, never the split")
    options.add_settings(parser)
    table_options.add_reading(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.fitting.table import fit

    result = fit(
        arguments.data,
        arguments.target,
        **{name: getattr(arguments, name) for name in _PASSED_ON},
        settings=arguments.set,
        reading=table_options.reading_options(arguments),
        save_to=arguments.model,
        track=True,
        listener=console,
    )
    console.say(f"Serve it with: mlflow models serve --env-manager local -m {shlex.quote(result.uri)}")
    return 0
