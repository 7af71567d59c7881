"""Adding a model's predictions to a user's table."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mt_bench._utils import file_kinds
from mt_bench._utils.files import atomic_path, require_output_file
from mt_bench.errors import InputError, require_number
from mt_bench.models.answers import answer_columns
from mt_bench.models.predictor import Predictor
from mt_bench.tables.cells import CellReader
from mt_bench.tables.header import find_column, require_column
from mt_bench.tables.options import ReadingOptions
from mt_bench.tables.retyping import decimal_mark, with_numbers
from mt_bench.tables.side_columns import read_exposures
from mt_bench.tables.writing import as_text, plain_form, require_format, without_formulas, write_table
from mt_bench.workflows.predictors import open_predictor, read_inputs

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
    """Write the table in `data`, with the answers of the model at `source` as new columns."""
    suffix = output.suffix.lower() if output else ".csv"
    if output:
        require_output_file(output, data, Path(source), kind=_TYPED_FORMATS.get(suffix, file_kinds.TEXT_TABLE))
        require_format(output)
    if like_input and suffix in _TYPED_FORMATS:
        raise InputError(f"--like-input is for text output, which {output} is not. Leave it out.")
    if n_reasons is not None:
        require_number("--reasons", n_reasons, 1, whole=True)

    predictor = open_predictor(source, allow_pickle=allow_pickle)
    reader, inputs = read_inputs(predictor, data, options)
    if like_input and reader.sheet.text_form is None:
        raise InputError(f"--like-input is for a text file, which {data} is not. Leave it out.")
    if output:
        require_format(output, len(inputs))

    table = reader.sheet.cells.copy()
    formats: dict[str, str] = {}
    if suffix == ".xlsx" and reader.sheet.text_form:
        table, formats = _with_numbers(predictor, reader, inputs)
    _add_columns(table, _answers(predictor, reader, inputs, exposure, n_reasons), reader.notes)

    if output and suffix in _TYPED_FORMATS:
        reader.notes += write_table(table, output, formats)
        return Predicted(len(table), reader.notes)
    text = _as_text(table, predictor, reader, output, like_input=like_input)
    if output is None:
        return Predicted(len(table), reader.notes, text)
    with atomic_path(output) as temporary:
        temporary.write_bytes(text)
    return Predicted(len(table), reader.notes)


def _answers(
    predictor: Predictor, reader: CellReader, inputs: pd.DataFrame, exposure: str | None, n_reasons: int | None
) -> pd.DataFrame:
    answers = answer_columns(predictor, inputs, _exposures(predictor, reader, exposure))
    if not n_reasons:
        return answers
    from mt_bench.auditing.reasons import reasons, score_name

    answers = pd.concat([answers, reasons(predictor, inputs, n_reasons)], axis=1)
    reader.notes.append(f"The score is the {score_name(predictor)}, and base_score that of a typical row.")
    return answers


def _add_columns(table: pd.DataFrame, answers: pd.DataFrame, notes: list[str]) -> None:
    """Put each answer under a name that the table does not have yet."""
    for name, column in answers.items():
        free_name = name
        while free_name in table:
            free_name = f"new_{free_name}"
        if free_name != name:
            notes.append(f"The table already has a column {name!r}, so the new one is {free_name!r}.")
        table[free_name] = column


def _exposures(predictor: Predictor, reader: CellReader, given: str | None) -> pd.Series | None:
    """From the column that is `given`, or else from the one that the model was trained with."""
    if given:
        if not predictor.has_log_link:
            raise InputError("--exposure is for a model with the objective poisson, gamma or tweedie. Leave it out.")
        return read_exposures(reader, require_column(given, reader.sheet.names))
    trained = predictor.origin.exposure if predictor.origin else None
    if not trained:
        return None
    name = find_column(trained, reader.sheet.names)
    if name:
        return read_exposures(reader, name)
    reader.notes.append(f"There is no column {trained!r}, so the prediction is for one unit of it. See --exposure.")
    return None


def _decimal_mark(predictor: Predictor, reader: CellReader) -> str:
    """The training file's mark is a hint only for a file with the same separator."""
    origin = predictor.origin
    if origin and origin.habits.separator == reader.sheet.separator:
        return decimal_mark(reader, origin.habits.decimal)
    return decimal_mark(reader, None)


def _with_numbers(
    predictor: Predictor, reader: CellReader, inputs: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, str]]:
    """A text file's cells for a workbook, with their formats. The model says which of its inputs are numbers."""
    is_number = {require_column(name, reader.sheet.names): cells.dtype == float for name, cells in inputs.items()}
    numeric = {name for name in is_number if is_number[name]}
    return with_numbers(reader, _decimal_mark(predictor, reader), numeric, set(is_number) - numeric)


def _as_text(
    table: pd.DataFrame, predictor: Predictor, reader: CellReader, output: Path | None, *, like_input: bool
) -> bytes:
    table, n_formulas = without_formulas(table)
    if n_formulas:
        reader.notes.append(f"{n_formulas:,} cell(s) would run as spreadsheet formulas, and got a leading apostrophe.")
    plain = plain_form(output)
    input_form = reader.sheet.text_form
    if input_form and like_input:
        return as_text(table, input_form, _decimal_mark(predictor, reader))
    if input_form and (input_form.separator != plain.separator or _decimal_mark(predictor, reader) == ","):
        reader.notes.append(
            f"The output has {plain.separator!r} between cells, and decimal points in its new columns. "
            f"Give --like-input to write it as {reader.sheet.path} is written."
        )
    return as_text(table, plain)
