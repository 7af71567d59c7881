"""`mt-bench predict`."""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from mt_bench.cli import table_options

if TYPE_CHECKING:
    import pandas as pd


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that `fit` saved, or an MLflow model URI")
    parser.add_argument("data", type=Path, metavar="DATA", help="a CSV, TSV, xlsx or Parquet file")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help=".csv, .tsv, .xlsx or .parquet (default: print CSV)"
    )
    table_options.add_reading(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.cli.predictors import open_model, read_inputs
    from mt_bench.tables.answers import answer_columns
    from mt_bench.tables.writing import require_format, without_formulas, write_table

    output, options = arguments.output, table_options.reading_options(arguments)
    if output:
        table_options.require_output_file(output, arguments.data, Path(arguments.model))
        require_format(output)
    model = open_model(arguments.model)
    reader, inputs = read_inputs(model, arguments.data, options)
    if output:
        require_format(output, len(inputs))
    table, notes = reader.sheet.cells.copy(), reader.notes
    for name, answers in answer_columns(model, inputs).items():
        free = name
        while free in table:
            free = f"new_{free}"
        if free != name:
            notes.append(f"The table already has a column {name!r}, so the new one is {free!r}.")
        table[free] = answers
    if not output or output.suffix.lower() not in (".xlsx", ".parquet"):
        table, count = without_formulas(table)
        if count:
            notes.append(f"{count:,} cell(s) would run as spreadsheet formulas, and got a leading apostrophe.")
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
    if output:
        write_table(table, output)
        print(f"Wrote {len(table):,} rows to {output}", file=sys.stderr)
    else:
        _print(table)
    return 0


def _print(table: "pd.DataFrame") -> None:
    """As UTF-8 whatever the locale, like a written file."""
    try:
        sys.stdout.buffer.write(table.to_csv(index=False, lineterminator="\n").encode())
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
