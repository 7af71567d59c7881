"""The objectives' links in ONNX: from scores to predictions or probabilities."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from mt_bench.errors import UnsupportedError
from mt_bench.exporting.graph import Graph, Value
from mt_bench.objectives import BinaryLogLoss, MulticlassLogLoss, Objective, Ordinal, Quantiles, SquaredError, Tweedie
from mt_bench.objectives.ordinal import FAR
from mt_bench.objectives.tweedie import REACH


def export_link(graph: Graph, scores: Value, objective: Objective) -> Value:
    """A line for each quantile or class, but of two classes only the second's."""
    _require_known(objective, LINK_EXPORTS)
    return LINK_EXPORTS[type(objective)](graph, scores, objective)


def export_outputs(graph: Graph, scores: Value, objective: Objective) -> Value:
    """As `objective.outputs`, for a probability or a rate."""
    _require_known(objective, (BinaryLogLoss, Tweedie))
    return graph.Sigmoid(scores) if objective.classifies else graph.Exp(graph.Clip(scores, -REACH, REACH))


def export_scores_of_outputs(graph: Graph, outputs: Value, objective: Objective) -> Value:
    """As `objective.scores`: the inverse of `export_outputs`."""
    lowest, highest = objective.scores(np.array([0.0, np.inf]))
    ratios = graph.Max(outputs, 0.0)
    if objective.classifies:
        ratios = graph.Div(ratios, graph.Max(graph.Sub(1.0, outputs), 0.0))
    return graph.Clip(graph.Log(ratios), lowest, highest)


def _require_known(objective: Objective, kinds: Collection[type]) -> None:
    kind = type(objective)
    if kind not in kinds:
        raise UnsupportedError(f"The export does not know the objective {kind.__name__}. Use a built-in one.")


def _linear(graph: Graph, scores: Value, objective: SquaredError) -> Value:
    return graph.Add(graph.Mul(scores, objective.spread), objective.mean)


def _exponential(graph: Graph, scores: Value, objective: Tweedie) -> Value:
    return graph.Mul(export_outputs(graph, scores, objective), objective.mean)


def _sigmoid(graph: Graph, scores: Value, objective: BinaryLogLoss) -> Value:
    return graph.Sigmoid(scores)


def _softmax(graph: Graph, scores: Value, objective: MulticlassLogLoss) -> Value:
    return graph.Softmax(scores, axis=0)


def _sorted_quantiles(graph: Graph, scores: Value, objective: Quantiles) -> Value:
    shifted = graph.Add(scores, np.array(objective.shifts)[:, None])
    ordered = graph.TopK(shifted, [len(objective.levels)], axis=0, largest=0, n_results=2)
    return graph.Add(graph.Mul(ordered, objective.spread), objective.centre)


def _ordered_classes(graph: Graph, scores: Value, objective: Ordinal) -> Value:
    cuts = np.array([-FAR, *objective.cuts, FAR])[:, None]
    above_cut = graph.Sigmoid(graph.Sub(graph.Mul(scores, objective.slope), cuts))
    return graph.Sub(graph.lines(above_cut, 0, -1), graph.lines(above_cut, 1, len(cuts)))


# Looked up by the exact class, since a subclass may have another link.
LINK_EXPORTS: dict[type, Callable[[Graph, Value, Any], Value]] = {
    BinaryLogLoss: _sigmoid,
    MulticlassLogLoss: _softmax,
    Ordinal: _ordered_classes,
    Quantiles: _sorted_quantiles,
    SquaredError: _linear,
    Tweedie: _exponential,
}
