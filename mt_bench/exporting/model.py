"""A whole fitted model as an ONNX graph."""

import json
from typing import Any

import numpy as np

from mt_bench.constraints import KINDS, ShapeConstraint
from mt_bench.constraints.limits import Bounded, output_range
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.exporting import functions
from mt_bench.exporting.graph import Graph, Value
from mt_bench.exporting.inputs import Columns, encoded
from mt_bench.foreign.onnx_files import METADATA_FORMAT, METADATA_KEY
from mt_bench.models.base import Constant, Encoded, Filled, Stacked, states_of
from mt_bench.models.codec import Writer
from mt_bench.models.dense import Networks
from mt_bench.models.fitted import FittedModel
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
    graph, classes = Graph(), getattr(fitted, "classes_", None)
    names = list(map(str, fitted.schema_.names))
    if clash := {"prediction", "probability" if classes is not None else "", ""} & set(names):
        raise InputError(
            f"An ONNX input cannot be called {clash.pop()!r}, as that is taken. Rename the column, and fit again."
        )
    scores = _Scores(graph, Columns.read(graph, fitted)).of(fitted.model_, fills=not states_of(fitted.model_))
    answers, (low, high) = _answers(graph, scores, fitted.objective_), output_range(fitted.constraints_)
    if np.isfinite([low, high]).any():
        answers = graph.Clip(answers, low, high)
    like = fitted.predict_rows(np.array([[column.fill for column in fitted.schema_.columns]], float))
    is_single = like.ndim == 1 or type(fitted.objective_) is BinaryLogLoss
    answers = graph.Reshape(answers, [-1]) if is_single else graph.Transpose(answers)
    if classes is None:
        graph.give("prediction", answers, like)
    else:
        labels = np.array(classes.tolist())
        labels = labels if labels.dtype.kind in "if" or labels.dtype == bool else labels.astype(str).astype(object)
        winners = (
            graph.as_places(graph.Greater(answers, 0.5)) if is_single else graph.ArgMax(answers, axis=1, keepdims=0)
        )
        graph.give("prediction", graph.Gather(labels, winners), labels)
        graph.give("probability", answers, like[:, 1] if is_single else like)
    return graph.finished({METADATA_KEY: _metadata(fitted)}, producer_name="mt-bench", producer_version=__version__)


def _metadata(fitted: FittedModel) -> str:
    """For an audit of the file."""
    kept = [
        c
        for c in fitted.constraints_
        if type(c) in KINDS and isinstance(c, ShapeConstraint | Bounded) and fitted.by_name
    ]
    described = {
        "format": METADATA_FORMAT,
        "constraints": kept,
        "special": {str(n): s for n, s in fitted.schema_.special.items()},
    }
    described["classes"] = np.asarray(getattr(fitted, "classes_", ())).tolist()
    return json.dumps(Writer(None, lambda _: None).write(described))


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
