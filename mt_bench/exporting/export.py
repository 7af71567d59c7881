"""Exporting a model, and checking the file against it before it is kept."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.files import atomic_path, require_output_file
from mt_bench.auditing.importers.exported import ExportedClassifier, ExportedModel, feed_of
from mt_bench.auditing.importers.onnx_files import open_session
from mt_bench.auditing.proofs.cells import last_lefts
from mt_bench.errors import InputError, SolverError, UnsupportedError
from mt_bench.exporting.model import DISTIL, as_onnx
from mt_bench.models.base import Encoded, states_of
from mt_bench.models.fitted import FittedModel
from mt_bench.models.sums import terms_of, together
from mt_bench.models.symmetric import SymmetricTrees
from mt_bench.models.trees import Trees
from mt_bench.schema.columns import NO_CATEGORY, Column

TOLERANCE = 1e-9  # of the largest prediction
_N_ROWS, _AT_ONCE = 2000, 1000


@dataclass(frozen=True)
class Exported:
    """The file and the model were compared on `n_rows`, and differed by at most `difference`."""

    n_rows: int
    difference: float


def export(model: Any, path: str | os.PathLike[str], X: Any = None) -> Exported:
    """Write a fitted model as an ONNX file, with all its encoding inside. docs/shipping.md describes the file.

    It is kept only if it agrees with the model on made-up rows, which have gaps, codes, unseen categories and values
    on the splits' thresholds, and on the rows of any X.
    """
    require_onnx_file(Path(path))
    fitted = _fitted(model)
    content = as_onnx(fitted)
    rows = awkward_rows(fitted)
    if X is not None:
        rows = np.concatenate([rows, fitted.rows_of(X)])
    session = open_session(content)
    output = "probability" if hasattr(fitted, "classes_") else "prediction"
    batches = np.array_split(rows, len(rows) // _AT_ONCE + 1)
    from_file = np.concatenate([session.run([output], feed_of(fitted.schema_, batch))[0] for batch in batches])
    from_model = fitted.predict_rows(rows)
    if from_model.ndim > from_file.ndim:  # of two classes, the file gives only the second's probability
        from_model = from_model[:, 1]
    difference = float(np.abs(from_file - from_model).max())
    if not difference <= TOLERANCE * np.abs(from_model).max():
        raise SolverError(
            f"The ONNX form of this model differs from it by up to {difference:.3g}, so no file was written. "
            "Upgrade onnxruntime, and if that does not help, please report this."
        )
    with atomic_path(Path(path)) as temporary:
        temporary.write_bytes(content)
    return Exported(len(rows), difference)


def require_onnx_file(path: Path, *inputs: Path) -> None:
    """Refuse a name that promises another format, one of the `inputs`, and an existing file that is not ONNX."""
    if path.suffix.lower() != ".onnx":
        raise InputError(f"An export is an ONNX file, so its name must end in .onnx, which {path} does not.")
    require_output_file(path, *inputs)


def _fitted(model: Any) -> FittedModel:
    if isinstance(model, ExportedModel | ExportedClassifier):
        raise UnsupportedError("This model is an ONNX export already. Copy its file, or export its model file.")
    if isinstance(model, FittedModel):
        return model
    fitted: FittedModel | None = model.frozen() if hasattr(model, "frozen") and hasattr(model, "model_") else None
    if fitted is not None:
        return fitted
    raise UnsupportedError(f"Only a fitted model of mt-bench's own can be exported. {DISTIL}")


def awkward_rows(fitted: FittedModel) -> Array:
    """Unfilled rows from all over the columns' ranges, half of whose numbers lie on a threshold or just above one."""
    schema, rng = fitted.schema_, np.random.default_rng(0)
    edges: list[Array] = [np.zeros(0)] * len(schema.columns)
    for own in _encoded_parts(fitted.model_):
        if trees := [term for term in terms_of(own.function) if isinstance(term[1], Trees | SymmetricTrees)]:

            def encode(rows: Array, encoder: Any = own.encoder) -> Array:
                return np.asarray(encoder(rows if states_of(fitted.model_) else schema.impute(rows), float))

            sources = own.encoder.sources  # type: ignore[union-attr]
            edges = list(map(np.union1d, edges, last_lefts(together(trees, len(sources)), schema, sources, encode)))
    return np.column_stack(
        [_awkward_values(column, own, rng) for column, own in zip(schema.columns, edges, strict=True)]
    )


def _encoded_parts(model: Any) -> Iterator[Encoded]:
    if isinstance(model, Encoded):
        yield model
    for part in getattr(model, "members", ()) or filter(None, [getattr(model, "model", None)]):
        yield from _encoded_parts(part)


def _awkward_values(column: Column, edges: Array, rng: np.random.Generator) -> Array:
    if column.kind in ("category", "ordinal"):
        return rng.choice(
            [*range(len(column.categories)), NO_CATEGORY if column.kind == "category" else np.nan], _N_ROWS
        )
    values = column.fill + rng.laplace(0, column.spread, _N_ROWS)
    if len(edges):
        values = np.where(
            rng.random(_N_ROWS) < 0.5, rng.choice(np.append(edges, np.nextafter(edges, np.inf)), _N_ROWS), values
        )
    states = [np.nan, *(column.special.codes if column.special else ())]
    return np.where(rng.random(_N_ROWS) < 0.08, rng.choice(states, _N_ROWS), values)
