"""Opening a MODEL argument, and reading the rows that it is to be asked about."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from mt_bench.errors import InputError
from mt_bench.models.adapters import as_predictor
from mt_bench.models.file import load_predictor
from mt_bench.models.fitted import FittedModel
from mt_bench.models.predictor import Predictor
from mt_bench.tables.cells import CellReader
from mt_bench.tables.conforming import conform
from mt_bench.tables.header import find_column, require_column
from mt_bench.tables.options import ReadingOptions
from mt_bench.tables.reading import read_sheet
from mt_bench.tables.side_columns import read_scores


def open_predictor(source: str, *, allow_pickle: bool) -> Predictor:
    """`open_model`, behind its adapter."""
    model = open_model(source, allow_pickle=allow_pickle)
    predictor = as_predictor(model)
    if predictor.schema is not None:
        return predictor
    from mt_bench.auditing.importers.opening import import_model  # slow to import, and only for other libraries

    return import_model(model)


def open_model(source: str, *, allow_pickle: bool) -> Any:
    """The model in a file that `fit` or another library saved, or behind an MLflow model's URI or folder."""
    is_uri = re.match(r"[a-z][\w+.-]+:/", source) and not Path(source).is_file()
    if is_uri or Path(source).is_dir():
        from mt_bench.tracking.models import load_logged

        model = load_logged(source, allow_pickle=allow_pickle)
    else:
        model = _foreign_model(Path(source)) or _our_model(Path(source), allow_pickle=allow_pickle)
    if not hasattr(model, "predict"):
        raise InputError(f"{source} holds a {type(model).__name__}, which does not predict. Use it from Python.")
    return model


def _our_model(path: Path, *, allow_pickle: bool) -> Any:
    if not allow_pickle:
        return load_predictor(path)
    from mt_bench.estimators.storage import load_model  # it imports scikit-learn, as a pickle will

    return load_model(path, allow_pickle=True)


def _foreign_model(path: Path) -> Predictor | None:
    try:
        with path.open("rb") as file:
            head = file.read(1000)
    except OSError:
        return None  # `load_predictor` says why
    if b"mt_bench_model" in head:
        return None
    from mt_bench.auditing.importers.opening import open_foreign

    return open_foreign(path, head)


def read_inputs(
    predictor: Predictor,
    path: Path,
    options: ReadingOptions,
    *,
    expected: Collection[str] = (),
    target: str | None = None,
    side_columns: Collection[str] = (),
) -> tuple[CellReader, pd.DataFrame]:
    """The file, and the model's columns from it.

    A model that does not name its columns gets all but the `target` and the `side_columns`, such as weights.
    """
    names = list(map(str, predictor.input_names))
    sheet = read_sheet(path, options, [*names, *expected])
    origin = predictor.origin
    reader = origin.reader(sheet, options) if origin else CellReader(sheet, options)
    schema = predictor.schema
    if schema is None:
        skipped = [name for name in (target, *side_columns) if name]
        return reader, _foreign_inputs(predictor, reader, names, skipped)
    with_states = [schema.columns[states.position].name for states in predictor.states]
    inputs = conform(reader, schema, with_states)
    if isinstance(predictor, FittedModel) and predictor.offset:  # so that a gap is refused with its row
        read_scores(reader, require_column(str(predictor.offset.column.name), sheet.names), "offset")
    return reader, inputs


def _foreign_inputs(predictor: Predictor, reader: CellReader, names: list[str], skipped: list[str]) -> pd.DataFrame:
    from mt_bench.auditing.importers.adapters import reader_of
    from mt_bench.auditing.importers.base import first_line
    from mt_bench.auditing.importers.reading import read_for_any_model, read_for_library

    in_file = reader.sheet.names
    library_model = reader_of(predictor)
    if library_model:
        names = library_model.names or []
        if library_model.may_be_unnamed and not find_column(names[0], in_file):
            names = []
    if names:
        columns = {name: require_column(name, in_file) for name in names}
    else:
        skipped = [require_column(name, in_file) for name in skipped]
        columns = {name: name for name in in_file if name not in skipped}
    reader.used = list(columns.values())
    if library_model:
        inputs = read_for_library(library_model, reader, columns)
    else:
        inputs = read_for_any_model(predictor, reader, columns)
    try:
        predictor.predict(inputs)
    except InputError:
        raise
    except Exception as error:  # another library's model may raise anything
        raise InputError(
            f"The model refuses the rows of {reader.sheet.path} ({first_line(error)}). Give it rows as in training."
        ) from None
    return inputs
