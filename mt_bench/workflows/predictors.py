"""Opening a MODEL argument, and reading the rows that it is to be asked about."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from mt_bench.errors import InputError
from mt_bench.models.base import states_of
from mt_bench.models.file import load_predictor
from mt_bench.tables.cells import CellReader
from mt_bench.tables.conforming import conform
from mt_bench.tables.header import find_column, require_column
from mt_bench.tables.options import ReadingOptions
from mt_bench.tables.reading import read_sheet


def open_model(source: str, *, allow_pickle: bool) -> Any:
    """A file that `fit` or another library saved, or an MLflow model's URI or folder."""
    if Path(source).is_dir() or (re.match(r"[a-z][\w+.-]+:/", source) and not Path(source).is_file()):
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


def _foreign_model(path: Path) -> Any:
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
    model: Any,
    path: Path,
    options: ReadingOptions,
    *,
    expected: Collection[str] = (),
    target: str | None = None,
    beside: Collection[str] = (),
) -> tuple[CellReader, pd.DataFrame]:
    """The file, and the model's columns from it. A model that does not name its columns gets all but `target` and
    those `beside` it.
    """
    schema = getattr(model, "schema_", None)
    origin = getattr(model, "origin_", None)
    names = list(map(str, schema.names if schema else getattr(model, "feature_names_in_", ())))
    sheet = read_sheet(path, options, [*names, *expected])
    reader = origin.reader(sheet, options) if origin else CellReader(sheet, options)
    if schema:
        learnt = [schema.columns[states.position].name for states in states_of(getattr(model, "model_", None))]
        return reader, conform(reader, schema, learnt)
    return reader, _foreign_inputs(model, reader, names, skipped=list(filter(None, [target, *beside])))


def _foreign_inputs(model: Any, reader: CellReader, names: list[str], skipped: list[str]) -> pd.DataFrame:
    from mt_bench.auditing.importers.base import first_line
    from mt_bench.auditing.importers.opening import reader_of
    from mt_bench.auditing.importers.reading import read_for_any_model, read_for_library

    in_file = reader.sheet.names
    library_model = reader_of(model)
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
        inputs = read_for_any_model(model, reader, columns)
    try:
        model.predict(inputs)
    except InputError:
        raise
    except Exception as error:  # another library's model may raise anything
        raise InputError(
            f"The model refuses the rows of {reader.sheet.path} ({first_line(error)}). Give it rows as in training."
        ) from None
    return inputs
