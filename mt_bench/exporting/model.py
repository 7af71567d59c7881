"""A whole fitted model as an ONNX graph: columns, scores, the link, clipping and the outputs."""

import numpy as np

from mt_bench.auditing.importers.exported import METADATA_KEY, metadata_of
from mt_bench.constraints.limits import output_range
from mt_bench.errors import InputError
from mt_bench.exporting.columns import read_columns
from mt_bench.exporting.graph import Graph, Value
from mt_bench.exporting.links import export_link
from mt_bench.exporting.scores import export_scores
from mt_bench.models.base import states_of
from mt_bench.models.fitted import FittedClassifier, FittedModel
from mt_bench.objectives import BinaryLogLoss
from mt_bench.version import __version__


def as_onnx(fitted: FittedModel) -> bytes:
    """The content of the model's ONNX file."""
    _require_free_names(fitted)
    graph = Graph()
    columns = read_columns(graph, fitted, fills=not states_of(fitted.model_))
    add_answers(graph, export_scores(graph, columns, fitted.model_), fitted)
    return graph.to_bytes({METADATA_KEY: metadata_of(fitted)}, producer_name="mt-bench", producer_version=__version__)


def add_answers(graph: Graph, scores: Value, fitted: FittedModel) -> None:
    """Give the graph its outputs: the scores after the link and any clipping."""
    predictions = export_link(graph, scores, fitted.objective_)
    low, high = output_range(fitted.constraints_)
    if np.isfinite([low, high]).any():
        predictions = graph.Clip(predictions, low, high)
    _add_outputs(graph, predictions, fitted)


def _require_free_names(fitted: FittedModel) -> None:
    reserved = {"", "prediction", "probability"} if isinstance(fitted, FittedClassifier) else {"", "prediction"}
    for name in map(str, fitted.schema_.names):
        if name in reserved:
            raise InputError(
                f"An ONNX input cannot be called {name!r}, as that is taken. Rename the column, and fit again."
            )


def _add_outputs(graph: Graph, predictions: Value, fitted: FittedModel) -> None:
    """Turn the lines of predictions into outputs that have the rows first."""
    usual_row = np.array([[column.fill for column in fitted.schema_.columns]], float)
    example = fitted.predict_rows(usual_row)
    is_one_line = example.ndim == 1 or type(fitted.objective_) is BinaryLogLoss
    predictions = graph.Reshape(predictions, [-1]) if is_one_line else graph.Transpose(predictions)
    if not isinstance(fitted, FittedClassifier):
        graph.add_output("prediction", predictions, example)
        return
    labels = np.array(fitted.classes_.tolist())
    if labels.dtype.kind not in "bif":
        labels = labels.astype(str).astype(object)
    classes = _predicted_classes(graph, predictions, fitted.threshold, is_one_line=is_one_line)
    graph.add_output("prediction", graph.Gather(labels, classes), labels)
    graph.add_output("probability", predictions, example[:, 1] if is_one_line else example)


def _predicted_classes(graph: Graph, probabilities: Value, threshold: float | None, *, is_one_line: bool) -> Value:
    """As `objectives.decision.predicted_classes`. With `is_one_line`, `probabilities` has only the second class's."""
    if threshold is not None:
        second = probabilities if is_one_line else graph.Gather(probabilities, 1, axis=1)
        return graph.as_integers(graph.GreaterOrEqual(second, float(threshold)))
    if is_one_line:
        return graph.as_integers(graph.Greater(probabilities, 0.5))
    return graph.ArgMax(probabilities, axis=1, keepdims=0)
