"""Adding a model's predictions to a user's table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mt_bench._utils import file_kinds
from mt_bench._utils.files import atomic_path, require_output_file
from mt_bench.errors import InputError, require_number
from mt_bench.models.answers import answer_columns
from mt_bench.tables.cells import CellReader
from mt_bench.tables.header import find_column, require_column
from mt_bench.tables.options import ReadingOptions
from mt_bench.tables.retyping import decimal_mark, with_numbers
from mt_bench.tables.side_columns import read_exposures
from mt_bench.tables.writing import as_text, plain_form, require_format, without_formulas, write_table
from mt_bench.workflows.predictors import open_model, read_inputs

_TYPED_FORMATS = {".xlsx": file_kinds.PREDICTIONS_WORKBOOK, ".parquet": file_kinds.PARQUET}


@dataclass(frozen=True)
class Predicted:
    """`text` is the table as CSV, if it was not written to a file."""

    n_rows: int
    notes: list[str]
    text: bytes = b""


def predict_file(
    source: str,
    data: Path,
    output: Path | None,
    options: ReadingOptions,
    *,
    like_input: bool,
    allow_pickle: bool,
    n_reasons: int | None = None,
    exposure: str | None = None,
) -> Predicted:
    suffix = output.suffix.lower() if output else ".csv"
    if output:
        require_output_file(output, data, Path(source), kind=_TYPED_FORMATS.get(suffix, file_kinds.TEXT_TABLE))
        require_format(output)
    if like_input and suffix in _TYPED_FORMATS:
        raise InputError(f"--like-input is for text output, which {output} is not. Leave it out.")
    if n_reasons is not None:
        require_number("--reasons", n_reasons, 1, whole=True)
    model = open_model(source, allow_pickle=allow_pickle)
    reader, inputs = read_inputs(model, data, options)
    if like_input and reader.sheet.text_form is None:
        raise InputError(f"--like-input is for a text file, which {data} is not. Leave it out.")
    if output:
        require_format(output, len(inputs))
    table = reader.sheet.cells.copy()
    formats: dict[str, str] = {}
    if suffix == ".xlsx" and reader.sheet.text_form:
        table, formats = _with_numbers(model, reader, inputs)
    added = answer_columns(model, inputs, _exposures(model, reader, exposure))
    if n_reasons:
        from mt_bench.auditing.reasons import reasons, score_name

        added = pd.concat([added, reasons(model, inputs, n_reasons)], axis=1)
        reader.notes.append(f"The score is the {score_name(model)}, and base_score that of a typical row.")
    for name, answers in added.items():
        free = name
        while free in table:
            free = f"new_{free}"
        if free != name:
            reader.notes.append(f"The table already has a column {name!r}, so the new one is {free!r}.")
        table[free] = answers
    if output is None:
        text = _as_text(table, model, reader, output, like_input=like_input)
        return Predicted(len(table), reader.notes, text)
    if suffix in _TYPED_FORMATS:
        reader.notes += write_table(table, output, formats)
    else:
        with atomic_path(output) as temporary:
            temporary.write_bytes(_as_text(table, model, reader, output, like_input=like_input))
    return Predicted(len(table), reader.notes)


def _exposures(model: Any, reader: CellReader, given: str | None) -> pd.Series | None:
    if given:
        if not getattr(getattr(model, "objective_", None), "has_log_link", False):
            raise InputError("--exposure is for a model with the objective poisson, gamma or tweedie. Leave it out.")
        return read_exposures(reader, require_column(given, reader.sheet.names))
    if trained := getattr(getattr(model, "origin_", None), "exposure", None):
        if name := find_column(trained, reader.sheet.names):
            return read_exposures(reader, name)
        reader.notes.append(f"There is no column {trained!r}, so the prediction is for one unit of it. See --exposure.")
    return None


def _decimal_mark(model: Any, reader: CellReader) -> str:
    habits = getattr(getattr(model, "origin_", None), "habits", None)
    return decimal_mark(reader, habits.decimal if habits and habits.separator == reader.sheet.separator else None)


def _with_numbers(model: Any, reader: CellReader, inputs: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    is_number = {require_column(name, reader.sheet.names): cells.dtype == float for name, cells in inputs.items()}
    numeric = {name for name in is_number if is_number[name]}
    return with_numbers(reader, _decimal_mark(model, reader), numeric, set(is_number) - numeric)


def _as_text(table: pd.DataFrame, model: Any, reader: CellReader, output: Path | None, *, like_input: bool) -> bytes:
    table, count = without_formulas(table)
    if count:
        reader.notes.append(f"{count:,} cell(s) would run as spreadsheet formulas, and got a leading apostrophe.")
    plain, given = plain_form(output), reader.sheet.text_form
    if given and like_input:
        return as_text(table, given, _decimal_mark(model, reader))
    if given and (given.separator != plain.separator or _decimal_mark(model, reader) == ","):
        reader.notes.append(
            f"The output has {plain.separator!r} between cells, and decimal points in its new columns. "
            f"Give --like-input to write it as {reader.sheet.path} is written."
        )
    return as_text(table, plain)
