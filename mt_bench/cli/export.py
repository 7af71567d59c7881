"""`mt-bench export`."""

import argparse
from pathlib import Path

from mt_bench._utils import console
from mt_bench.cli import table_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    table_flags.add_model(parser, "a file that `fit` saved, or an MLflow model URI")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="a .onnx, .sql or .xlsx file")
    query = parser.add_argument_group("for .sql")
    query.add_argument("--table", metavar="NAME", help="the table that the query reads (default: data)")
    table_flags.add_list(query, "--keep", "columns to give beside the outputs, such as the table's key", "COLUMNS")
    card = parser.add_argument_group("for the .xlsx card of a classifier")
    card.add_argument("--base-score", type=float, metavar="POINTS", help="the score at the base odds (default: 600)")
    card.add_argument("--base-odds", type=float, metavar="ODDS", help="good outcomes for each bad one (default: 50)")
    card.add_argument("--points-to-double", type=float, metavar="POINTS", help="that double the odds (default: 20)")


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.exporting.export import export, require_export_file
    from mt_bench.workflows.predictors import open_model

    require_export_file(arguments.output, Path(arguments.model))
    model = open_model(arguments.model, allow_pickle=arguments.pickle)
    checked = export(
        model,
        arguments.output,
        table=arguments.table,
        keep=arguments.keep,
        base_score=arguments.base_score,
        base_odds=arguments.base_odds,
        points_to_double=arguments.points_to_double,
    )
    console.say(
        f"Wrote {arguments.output}. On {checked.n_rows:,} made-up rows, it differs from the model by at most "
        f"{checked.difference:.1g}."
    )
    return 0
