"""`mt-bench predict`."""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mt_bench.cli import table_options
from mt_bench.errors import InputError
from mt_bench.files import atomic_path

if TYPE_CHECKING:
    import pandas as pd

    from mt_bench.tables.cells import CellReader

_TYPED_FORMATS = (".xlsx", ".parquet")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that `fit` saved, or an MLflow model URI")
    parser.add_argument("data", type=Path, metavar="DATA", help="a CSV, TSV, xlsx or Parquet file")
    parser.add_argument(
        "--output", type=Path, metavar="FILE", help=".csv, .tsv, .xlsx or .parquet (default: print CSV)"
    )
    parser.add_argument(
        "--like-input", action="store_true", help="write text with DATA's separator, decimal mark and encoding"
    )
    table_options.add_reading(parser)


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.cli.predictors import open_model, read_inputs
    from mt_bench.tables.answers import answer_columns
    from mt_bench.tables.writing import require_format, write_table

    output, options = arguments.output, table_options.reading_options(arguments)
    suffix = output.suffix.lower() if output else ".csv"
    if output:
        table_options.require_output_file(output, arguments.data, Path(arguments.model))
        require_format(output)
    if arguments.like_input and suffix in _TYPED_FORMATS:
        raise InputError(f"--like-input is for text output, which {output} is not. Leave it out.")
    model = open_model(arguments.model)
    reader, inputs = read_inputs(model, arguments.data, options)
    if arguments.like_input and reader.sheet.text_form is None:
        raise InputError(f"--like-input is for a text file, which {arguments.data} is not. Leave it out.")
    if output:
        require_format(output, len(inputs))
    table = reader.sheet.cells.copy()
    formats: dict[str, str] = {}
    if suffix == ".xlsx" and reader.sheet.text_form:
        table, formats = _with_numbers(model, reader, inputs)
    for name, answers in answer_columns(model, inputs).items():
        free = name
        while free in table:
            free = f"new_{free}"
        if free != name:
            reader.notes.append(f"The table already has a column {name!r}, so the new one is {free!r}.")
        table[free] = answers
    if suffix in _TYPED_FORMATS:
        reader.notes += write_table(table, output, formats)
    else:
        _write(_as_text(table, model, reader, arguments), output)
    for note in reader.notes:
        print(f"Note: {note}", file=sys.stderr)
    if output:
        print(f"Wrote {len(table):,} rows to {output}", file=sys.stderr)
    return 0


def _decimal_mark(model: Any, reader: "CellReader") -> str:
    from mt_bench.tables.retyping import decimal_mark

    habits = getattr(getattr(model, "origin_", None), "habits", None)
    return decimal_mark(reader, habits.decimal if habits and habits.separator == reader.sheet.separator else None)


def _with_numbers(model: Any, reader: "CellReader", inputs: "pd.DataFrame") -> "tuple[pd.DataFrame, dict[str, str]]":
    from mt_bench.tables.header import require_column
    from mt_bench.tables.retyping import with_numbers

    is_number = {require_column(name, reader.sheet.names): cells.dtype == float for name, cells in inputs.items()}
    numeric = {name for name in is_number if is_number[name]}
    return with_numbers(reader, _decimal_mark(model, reader), numeric, set(is_number) - numeric)


def _as_text(table: "pd.DataFrame", model: Any, reader: "CellReader", arguments: argparse.Namespace) -> bytes:
    from mt_bench.tables.writing import as_text, plain_form, without_formulas

    table, count = without_formulas(table)
    if count:
        reader.notes.append(f"{count:,} cell(s) would run as spreadsheet formulas, and got a leading apostrophe.")
    plain, given = plain_form(arguments.output), reader.sheet.text_form
    if given and arguments.like_input:
        return as_text(table, given, _decimal_mark(model, reader))
    if given and (given.separator != plain.separator or _decimal_mark(model, reader) == ","):
        reader.notes.append(
            f"The output has {plain.separator!r} between cells, and decimal points in its new columns. "
            f"Give --like-input to write it as {reader.sheet.path} is written."
        )
    return as_text(table, plain)


def _write(content: bytes, output: Path | None) -> None:
    """Printed text is the same bytes as a written file, whatever the locale."""
    if output:
        with atomic_path(output) as temporary:
            temporary.write_bytes(content)
        return
    try:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
