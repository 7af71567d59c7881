"""Exporting a model, and checking the file against it before it is kept."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.files import atomic_path, require_output_file
from mt_bench.auditing.importers.exported import ExportedClassifier, ExportedModel, answers_of
from mt_bench.auditing.importers.onnx_files import open_session
from mt_bench.auditing.proofs.cells import split_points
from mt_bench.errors import InputError, SolverError, UnsupportedError
from mt_bench.exporting.columns import category_values
from mt_bench.exporting.model import as_onnx
from mt_bench.exporting.scores import DISTIL
from mt_bench.models.adapters import as_predictor
from mt_bench.models.base import Encoded, states_of
from mt_bench.models.fitted import FittedClassifier, FittedModel
from mt_bench.models.plain_data import nested_values
from mt_bench.models.sums import TREE_KINDS, terms_of, together
from mt_bench.schema.columns import Column

TOLERANCE = 1e-9  # of the largest prediction
_N_MADE_UP_ROWS = 2000
_SHARE_OF_GAPS_AND_CODES = 0.08


@dataclass(frozen=True)
class Exported:
    """The file and the model were compared on `n_rows`, and differed by at most `difference`."""

    n_rows: int
    difference: float


def export(model: Any, path: str | os.PathLike[str], X: Any = None) -> Exported:
    """Write a fitted model as an ONNX file, which predicts with ONNX Runtime 1.24 or later alone.

    The file holds the scaling, the handling of gaps and codes, the categories, the link and any `Bounded`. It has an
    input for each raw column, under that column's name. Its output `prediction` is the number, the class, or a column
    for each quantile. A classifier also has `probability`: that of the positive class, or a column for each of three
    or more classes.

    The file is kept only if it agrees with the model, to 1e-9 of the largest prediction, on 2,000 made-up rows and on
    any `X`. The made-up rows have gaps, codes, unseen categories and values on the splits' thresholds.

    Parameters
    ----------
    model : estimator
        A fitted regressor or classifier of mt-bench's that is made of trees, dense networks or monotone networks.
    path : str or path-like
        The file to write. Its name must end in `.onnx`. An existing file is replaced only if it is ONNX too.
    X : DataFrame or array-like of shape (n_rows, n_features), default=None
        Further rows on which the file must agree with the model.

    Returns
    -------
    Exported
        Its `n_rows` is the number of rows that were compared, and its `difference` the largest difference on them.

    Raises
    ------
    UnsupportedError
        If the model has no ONNX form. Lattices, integral networks, `mt-guaranteed` and pickled learners have none.
        The method `mt-distilled` can learn a monotone copy that has one.
    InputError
        If the path is refused, or a column has the name of an output.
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
    require_onnx_file(Path(path))
    fitted = _fitted_model(model)
    content = as_onnx(fitted)
    rows = awkward_rows(fitted)
    if X is not None:
        rows = np.concatenate([rows, fitted.rows_of(X)])
    difference = _require_agreement(content, fitted, rows)
    with atomic_path(Path(path)) as temporary:
        temporary.write_bytes(content)
    return Exported(len(rows), difference)


def require_onnx_file(path: Path, *inputs: Path) -> None:
    """Refuse a name that promises another format, one of the `inputs`, and an existing file that is not ONNX."""
    if path.suffix.lower() != ".onnx":
        raise InputError(f"An export is an ONNX file, so its name must end in .onnx, which {path} does not.")
    require_output_file(path, *inputs)


def _fitted_model(model: Any) -> FittedModel:
    if isinstance(model, ExportedModel | ExportedClassifier):
        raise UnsupportedError("This model is an ONNX export already. Copy its file, or export its model file.")
    # What may be proved is plain data that predicts in our own way, and only that can be written as a graph.
    fitted = as_predictor(model).provable
    if fitted is None:
        raise UnsupportedError(f"Only a fitted model of mt-bench's own can be exported. {DISTIL}")
    return fitted


def _require_agreement(content: bytes, fitted: FittedModel, rows: Array) -> float:
    """Return the largest difference between the file and the model on the rows, if it is within the tolerance."""
    session = open_session(content)
    output = "probability" if isinstance(fitted, FittedClassifier) else "prediction"
    from_file = answers_of(session, output, fitted.schema_, rows)
    from_model = fitted.predict_rows(rows)
    if from_model.ndim > from_file.ndim:  # of two classes, the file gives only the second's probability
        from_model = from_model[:, 1]
    difference = float(np.abs(from_file - from_model).max())
    if not difference <= TOLERANCE * np.abs(from_model).max():  # a NaN fails too
        raise SolverError(
            f"The ONNX form of this model differs from it by up to {difference:.3g}, so no file was written. "
            "Upgrade onnxruntime, and if that does not help, please report this."
        )
    return difference


def awkward_rows(fitted: FittedModel) -> Array:
    """Unfilled rows from all over the columns' ranges, half of whose numbers lie on a threshold or just above one."""
    columns = fitted.schema_.columns
    thresholds: list[Array] = [np.zeros(0)] * len(columns)
    for value in nested_values(fitted.model_):
        if type(value) is Encoded:
            for position, points in enumerate(_thresholds_of(value, fitted)):
                thresholds[position] = np.union1d(thresholds[position], points)
    rng = np.random.default_rng(0)
    values = [_awkward_values(column, points, rng) for column, points in zip(columns, thresholds, strict=True)]
    return np.column_stack(values)


def _thresholds_of(member: Encoded, fitted: FittedModel) -> list[Array]:
    """For each column, the values at which the member's trees split it. Empty if the member has no trees."""
    trees = [(weight, function) for weight, function in terms_of(member.function) if type(function) in TREE_KINDS]
    if not trees:
        return []
    encoder: Any = member.encoder
    takes_gaps = bool(states_of(fitted.model_))

    def encode(rows: Array) -> Array:
        return np.asarray(encoder(rows if takes_gaps else fitted.schema_.impute(rows), float))

    return split_points(together(trees, len(encoder.sources)), fitted.schema_, encoder.sources, encode)


def _awkward_values(column: Column, thresholds: Array, rng: np.random.Generator) -> Array:
    if column.kind in ("category", "ordinal"):
        return rng.choice(category_values(column), _N_MADE_UP_ROWS)
    values = column.fill + rng.laplace(0, column.spread, _N_MADE_UP_ROWS)
    if len(thresholds):
        is_on_edge = rng.random(_N_MADE_UP_ROWS) < 0.5
        edges = np.append(thresholds, np.nextafter(thresholds, np.inf))
        values = np.where(is_on_edge, rng.choice(edges, _N_MADE_UP_ROWS), values)
    is_off_scale = rng.random(_N_MADE_UP_ROWS) < _SHARE_OF_GAPS_AND_CODES
    codes = column.special.codes if column.special else ()
    return np.where(is_off_scale, rng.choice([np.nan, *codes], _N_MADE_UP_ROWS), values)
