"""A whole fitted model as an ONNX graph."""

from typing import Any

import numpy as np

from mt_bench.auditing.importers.exported import METADATA_KEY, metadata_of
from mt_bench.constraints.limits import output_range
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.exporting import functions
from mt_bench.exporting.graph import Graph, Value
from mt_bench.exporting.inputs import Columns, encoded
from mt_bench.models.base import Constant, Encoded, Filled, Stacked, states_of
from mt_bench.models.dense import Networks
from mt_bench.models.fitted import FittedClassifier, FittedModel
from mt_bench.models.lookup import LookupNetworks
from mt_bench.models.sloped import SlopeLimited
from mt_bench.models.sums import terms_of, together
from mt_bench.models.symmetric import SymmetricTrees
from mt_bench.models.trees import Trees
from mt_bench.objectives import BinaryLogLoss, MulticlassLogLoss, Ordinal, Quantiles, SquaredError, Tweedie
from mt_bench.objectives.ordinal import FAR
from mt_bench.objectives.tweedie import REACH
from mt_bench.schema.encoder import Encoder
from mt_bench.schema.native import NativeEncoder
from mt_bench.version import __version__

DISTIL = (
    "Teach it to a network that can be exported: "
    "mt-bench fit ... --method mt-distilled --set mt-distilled.teacher=MODEL.mtb"
)


def as_onnx(fitted: FittedModel) -> bytes:
    taken = {"", "prediction", "probability"} if isinstance(fitted, FittedClassifier) else {"", "prediction"}
    clashes = taken.intersection(map(str, fitted.schema_.names))
    if clashes:
        raise InputError(
            f"An ONNX input cannot be called {clashes.pop()!r}, as that is taken. Rename the column, and fit again."
        )
    graph = Graph()
    scores = _Scores(graph, Columns.read(graph, fitted)).of(fitted.model_, fills=not states_of(fitted.model_))
    answers = _answers(graph, scores, fitted.objective_)
    low, high = output_range(fitted.constraints_)
    if np.isfinite([low, high]).any():
        answers = graph.Clip(answers, low, high)
    example = fitted.predict_rows(np.array([[column.fill for column in fitted.schema_.columns]], float))
    is_single = example.ndim == 1 or type(fitted.objective_) is BinaryLogLoss
    answers = graph.Reshape(answers, [-1]) if is_single else graph.Transpose(answers)
    if isinstance(fitted, FittedClassifier):
        labels = np.array(fitted.classes_.tolist())
        if labels.dtype.kind not in "bif":
            labels = labels.astype(str).astype(object)
        winners = _predicted_classes(graph, answers, fitted.threshold, is_single=is_single)
        graph.give("prediction", graph.Gather(labels, winners), labels)
        graph.give("probability", answers, example[:, 1] if is_single else example)
    else:
        graph.give("prediction", answers, example)
    return graph.finished({METADATA_KEY: metadata_of(fitted)}, producer_name="mt-bench", producer_version=__version__)


def _predicted_classes(graph: Graph, probabilities: Value, threshold: float | None, *, is_single: bool) -> Value:
    """As `objectives.decision.predicted_classes`. With `is_single`, `probabilities` has only the second class's."""
    if threshold is not None:
        second = probabilities if is_single else graph.Gather(probabilities, 1, axis=1)
        return graph.as_places(graph.GreaterOrEqual(second, float(threshold)))
    if is_single:
        return graph.as_places(graph.Greater(probabilities, 0.5))
    return str(graph.ArgMax(probabilities, axis=1, keepdims=0))


class _Scores:
    def __init__(self, graph: Graph, columns: Columns) -> None:
        self._graph, self._columns = graph, columns

    def of(self, model: Any, *, fills: bool) -> Value:
        graph = self._graph
        if type(model) is Stacked:
            return graph.stacked([self.of(member, fills=fills) for member in model.members])
        if type(model) is SlopeLimited:
            raise UnsupportedError(
                "The export cannot hold a guaranteed Slope. Serve this model with MLflow, or leave that out."
            )
        parts = []
        for weight, own in terms_of(model):
            if type(own) is Filled:
                parts.append(graph.Mul(self.of(own.model, fills=True), weight))
            elif type(own) is Constant and parts:  # the other parts give it a column for each row
                parts.append(graph.Mul(own.scores[:, None], weight))
            elif type(own) is Encoded and type(own.encoder) in (Encoder, NativeEncoder):
                parts += self._encoded(own, weight, fills=fills)
            else:
                raise UnsupportedError(f"The export has no form for this kind of model. {DISTIL}")
        return parts[0] if len(parts) == 1 else str(graph.Sum(*parts))

    def _encoded(self, model: Encoded, weight: float, *, fills: bool) -> list[Value]:
        graph, encoder, parts, trees = self._graph, model.encoder, [], []
        assert isinstance(encoder, Encoder | NativeEncoder)
        inputs = encoded(graph, self._columns, encoder, fills=fills)
        odd = [at for at, column in enumerate(encoder.schema.columns) if column.kind == "category"]
        may_be_gap = np.isin(encoder.sources, odd + [states.position for states in encoder.states])
        for share, own in terms_of(model.function, weight):
            if type(own) is SymmetricTrees or (type(own) is Trees and own.values.shape[1] == 1):
                trees.append((share, own))
            elif type(own) is LookupNetworks:
                parts += functions.lookup(graph, inputs, own, share, may_be_gap)
            elif type(own) is Networks:
                parts += functions.dense(graph, inputs, own, share)
            else:
                raise UnsupportedError(f"The export has no form for this model's learner. {DISTIL}")
        return parts + ([functions.trees(graph, inputs, together(trees, len(encoder.sources)))] if trees else [])


def _answers(graph: Graph, scores: Value, objective: Any) -> Value:
    """A line for each quantile or class, but of two classes only the second's."""
    kind = type(objective)
    if kind is SquaredError:
        return str(graph.Add(graph.Mul(scores, objective.spread), objective.mean))
    if kind is Tweedie:
        return str(graph.Mul(graph.Exp(graph.Clip(scores, -REACH, REACH)), objective.mean))
    if kind is BinaryLogLoss:
        return str(graph.Sigmoid(scores))
    if kind is MulticlassLogLoss:
        return str(graph.Softmax(scores, axis=0))
    if kind is Quantiles:
        shifted = graph.Add(scores, np.array(objective.shifts)[:, None])
        ordered = graph.TopK(shifted, [len(objective.levels)], axis=0, largest=0, n_results=2)
        return str(graph.Add(graph.Mul(ordered, objective.spread), objective.centre))
    if kind is Ordinal:
        ends = np.array([-FAR, *objective.cuts, FAR])[:, None]
        tails = graph.Sigmoid(graph.Sub(graph.Mul(scores, objective.slope), ends))
        return str(graph.Sub(graph.Slice(tails, [0], [-1], [0]), graph.Slice(tails, [1], [len(ends)], [0])))
    raise UnsupportedError(f"The export does not know the objective {kind.__name__}. Use a built-in one.")
