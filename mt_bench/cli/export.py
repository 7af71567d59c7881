"""`mt-bench export`."""

import argparse
from pathlib import Path

from mt_bench._utils import console
from mt_bench.cli import table_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    table_flags.add_model(parser, "a file that `fit` saved, or an MLflow model URI")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help="the .onnx file to write")


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.exporting.export import export, require_onnx_file
    from mt_bench.workflows.predictors import open_model

    require_onnx_file(arguments.output, Path(arguments.model))
    model = open_model(arguments.model, allow_pickle=arguments.pickle)
    checked = export(model, arguments.output)
    console.say(
        f"Wrote {arguments.output}. On {checked.n_rows:,} made-up rows, it differs from the model by at most "
        f"{checked.difference:.1g}."
    )
    return 0
