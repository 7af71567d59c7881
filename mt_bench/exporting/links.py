"""The objectives' links in ONNX: from scores to predictions or probabilities."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mt_bench.errors import UnsupportedError
from mt_bench.exporting.graph import Graph, Value
from mt_bench.objectives import BinaryLogLoss, MulticlassLogLoss, Objective, Ordinal, Quantiles, SquaredError, Tweedie
from mt_bench.objectives.ordinal import FAR
from mt_bench.objectives.tweedie import REACH


def export_link(graph: Graph, scores: Value, objective: Objective) -> Value:
    """A line for each quantile or class, but of two classes only the second's."""
    kind = type(objective)
    if kind not in LINK_EXPORTS:
        raise UnsupportedError(f"The export does not know the objective {kind.__name__}. Use a built-in one.")
    return LINK_EXPORTS[kind](graph, scores, objective)


def _linear(graph: Graph, scores: Value, objective: SquaredError) -> Value:
    return graph.Add(graph.Mul(scores, objective.spread), objective.mean)


def _exponential(graph: Graph, scores: Value, objective: Tweedie) -> Value:
    return graph.Mul(graph.Exp(graph.Clip(scores, -REACH, REACH)), objective.mean)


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
