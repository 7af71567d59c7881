"""Exporting a model, and checking the file against it before it is kept."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.files import atomic_path, require_output_file, write_text
from mt_bench.auditing.importers.exported import ExportedClassifier, ExportedModel, answers_of
from mt_bench.auditing.importers.onnx_files import open_session
from mt_bench.errors import InputError, SolverError, UnsupportedError
from mt_bench.exporting.awkward_rows import awkward_rows
from mt_bench.exporting.model import as_onnx
from mt_bench.exporting.scores import DISTIL
from mt_bench.exporting.sql.inputs import SOURCE
from mt_bench.exporting.sql.model import Query
from mt_bench.models.adapters import as_predictor
from mt_bench.models.card import Card, PointScale
from mt_bench.models.fitted import FittedModel

TOLERANCE = 1e-9  # of the largest prediction
_SQL_MARGIN = 1e-12  # around a threshold, as SQLite may misread the last digit of a long number
_SECONDS_A_DAY = 86_400
# The options that each format takes.
_OPTIONS = {".onnx": (), ".sql": ("table", "keep"), ".xlsx": ("base_score", "base_odds", "points_to_double")}


@dataclass(frozen=True)
class Exported:
    """The file and the model were compared on `n_rows`, and differed by at most `difference`."""

    n_rows: int
    difference: float


def export(
    model: Any,
    path: str | os.PathLike[str],
    X: Any = None,
    *,
    table: str | None = None,
    keep: Sequence[str] = (),
    base_score: float | None = None,
    base_odds: float | None = None,
    points_to_double: float | None = None,
) -> Exported:
    """Write a fitted model as an ONNX file, as an SQL query or as a workbook. The name's ending chooses.

    - `.onnx` predicts with ONNX Runtime 1.24 or later alone.
    - `.sql` is one SELECT that runs in SQLite, DuckDB and PostgreSQL. It is for `additive` and other small models.
    - `.xlsx` is the card of an `additive` model: points for a classifier, or relativities under a log link.

    The first two hold the scaling, the handling of gaps and codes, the categories, the link and any `Bounded`. They
    read each raw column under its name. Their output `prediction` is the number, the class, or a column for each
    quantile. A classifier also has `probability`: that of the positive class, or a column for each of three or more.

    The file is kept only if it agrees with the model, to 1e-9 of the largest prediction, on 2,000 made-up rows and on
    any `X`. The made-up rows have gaps, codes, unseen categories and values at the splits' thresholds.

    Parameters
    ----------
    model : estimator
        A fitted regressor or classifier of mt-bench's that is made of tables, trees, dense networks or monotone
        networks.
    path : str or path-like
        The file to write. An existing file is replaced only if it is an export of the same kind.
    X : DataFrame or array-like of shape (n_rows, n_features), default=None
        Further rows on which the file must agree with the model.
    table : str, default="data"
        For SQL, the table that the query reads. A dot parts it from its schema.
    keep : list of str, default=()
        For SQL, columns of that table to give beside the outputs, such as its key.
    base_score : float, default=600
        For a classifier's card, the points of a row whose odds are `base_odds`.
    base_odds : float, default=50
        Those odds, of the favourable class. Without one, they are the odds against the positive class.
    points_to_double : float, default=20
        The points that double the odds.

    Returns
    -------
    Exported
        Its `n_rows` is the number of rows that were compared, and its `difference` the largest difference on them.

    Raises
    ------
    UnsupportedError
        If the model has no such form, or is too large for SQL. Lattices, integral networks, `mt-guaranteed` and
        pickled learners have none at all. The method `mt-distilled` can learn a monotone copy that has one.
    InputError
        If the path is refused, an option is for another format, or a column has the name of an output.
    SolverError
        If the file disagrees with the model. Nothing is written then.

    Examples
    --------
    >>> import numpy as np
    >>> import onnxruntime
    >>> import pandas as pd
    >>> from mt_bench import TreesRegressor, export
    >>> X = pd.DataFrame({"age": np.arange(200.0)})
    >>> model = TreesRegressor(random_state=0).fit(X, np.where(X["age"] < 100, 10.0, 20.0))
    >>> export(model, "model.onnx", X).n_rows
    2200
    >>> session = onnxruntime.InferenceSession("model.onnx")
    >>> session.run(["prediction"], {"age": np.array([30.0, 150.0])})[0].round()
    array([10., 20.])
    """
    path = Path(path)
    require_export_file(path)
    scale = {"base_score": base_score, "base_odds": base_odds, "points_to_double": points_to_double}
    scale_given = {name: value for name, value in scale.items() if value is not None}
    keep = [keep] if isinstance(keep, str) else list(keep)
    _require_options_of(path, {**scale, "table": table, "keep": keep or None})

    fitted = _fitted_model(model)
    is_sql = path.suffix.lower() == ".sql"
    rows = awkward_rows(fitted, _SQL_MARGIN if is_sql else 0.0)
    if X is not None:
        rows = np.concatenate([rows, fitted.rows_of(X)])
    if is_sql:
        difference = _write_query(fitted, path, rows, SOURCE if table is None else table, keep)
    elif path.suffix.lower() == ".xlsx":
        difference = _write_card(Card.of(fitted, PointScale(**scale_given) if scale_given else None), path, rows)
    else:
        difference = _write_onnx(fitted, path, rows)
    return Exported(len(rows), difference)


def require_export_file(path: Path, *inputs: Path) -> None:
    """Refuse a name that promises another format, one of the `inputs`, and an existing file of another kind."""
    if path.suffix.lower() not in _OPTIONS:
        raise InputError(f"The name of an export must end in .onnx, .sql or .xlsx, which {path} does not.")
    require_output_file(path, *inputs)


def _require_options_of(path: Path, options: dict[str, Any]) -> None:
    for option, value in options.items():
        if value is not None and option not in _OPTIONS[path.suffix.lower()]:
            ending = next(ending for ending, own in _OPTIONS.items() if option in own)
            raise InputError(f"--{option.replace('_', '-')} is for a {ending} file, which {path} is not. Leave it out.")


def _fitted_model(model: Any) -> FittedModel:
    if isinstance(model, ExportedModel | ExportedClassifier):
        raise UnsupportedError("This model is an ONNX export already. Copy its file, or export its model file.")
    # What may be proved is plain data that predicts in our own way, and only that can be written as a graph.
    fitted = as_predictor(model).provable
    if fitted is None:
        raise UnsupportedError(f"Only a fitted model of mt-bench's own can be exported. {DISTIL}")
    return fitted


def _write_onnx(fitted: FittedModel, path: Path, rows: Array) -> float:
    content = as_onnx(fitted)
    output = "probability" if fitted.classifies else "prediction"
    answers = answers_of(open_session(content), output, fitted.schema_, rows)
    difference = _require_agreement(answers, fitted.predict_rows(rows), "ONNX form", "Upgrade onnxruntime")
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)
    return difference


def _write_query(fitted: FittedModel, path: Path, rows: Array, table: str, keep: list[str]) -> float:
    query = Query.of(fitted)
    text = query.text(table, keep)
    is_date = [column.kind == "date" for column in fitted.schema.columns]
    days, seconds = np.divmod(np.round(rows[:, is_date] * _SECONDS_A_DAY), _SECONDS_A_DAY)
    rows[:, is_date] = days + seconds / _SECONDS_A_DAY  # the query reads no fraction of a second
    answers = query.answers_in_sqlite(rows)
    difference = _require_agreement(answers, fitted.predict_rows(rows), "SQL form", "Export it as .onnx")
    write_text(path, text)
    return difference


def _write_card(card: Card, path: Path, rows: Array) -> float:
    from mt_bench.exporting.workbook import write_card  # slow to import

    predictions = card.fitted.predict_rows(rows)
    if card.fitted.classifies:
        predictions = predictions[:, 1:].sum(axis=1)
    difference = _require_agreement(card.predict_rows(rows), predictions, "card", "Export it as .onnx")
    with atomic_path(path) as temporary:
        write_card(card, temporary)
    return difference


def _require_agreement(from_file: Array, from_model: Array, form: str, advice: str) -> float:
    """Return the largest difference between the two, if it is within the tolerance."""
    from_file = from_file.reshape(len(from_file), -1)
    # Of two classes, a file gives only the second's probability.
    from_model = from_model.reshape(len(from_model), -1)[:, -from_file.shape[1] :]
    difference = float(np.abs(from_file - from_model).max())
    if not difference <= TOLERANCE * np.abs(from_model).max():  # a NaN fails too
        raise SolverError(
            f"The {form} of this model differs from it by up to {difference:.3g}, so no file was written. "
            f"{advice}, and please report this."
        )
    return difference
