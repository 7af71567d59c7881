"""Symmetric trees in ONNX, as tables that are looked up. That is many times as fast as walking them."""

import numpy as np
import onnx

from mt_bench._utils.arrays import Array
from mt_bench.exporting.graph import Graph, Value
from mt_bench.exporting.inputs import Inputs
from mt_bench.models.symmetric import N_BINS, Binning, SymmetricTrees

_AT_ONCE = 1024  # trees, whose leaves for one block of rows stay in the cache


def export_symmetric(graph: Graph, inputs: Inputs, trees: SymmetricTrees, weight: float) -> list[Value]:
    def scores_of(values: Value) -> Value:
        answers, questions = _answers(graph, values, trees)
        sums = []
        for start in range(0, len(questions), _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            leaves = _leaves(graph, answers, questions[some])
            tables = graph.as_floats(graph.exact_constant(trees.leaf_values[some]))
            sums.append(graph.ReduceSum(graph.GatherElements(tables, leaves, axis=1), [0]))
        return graph.Sum(*sums)

    total = graph.Add(graph.in_blocks(inputs.values, scores_of), float(trees.baseline))
    return [graph.Mul(total, weight)]


def _leaves(graph: Graph, answers: Value, questions: Array) -> Value:
    """A line for each tree. The last level gives the highest bit, so the number doubles as the levels go down."""
    last, *earlier = questions.T[::-1]
    leaves = graph.Gather(answers, last)
    for of_level in earlier:
        leaves = graph.Add(graph.Add(leaves, leaves), graph.Gather(answers, of_level))
    return graph.Cast(leaves, to=onnx.TensorProto.INT32)


def _answers(graph: Graph, values: Value, trees: SymmetricTrees) -> tuple[Value, Array]:
    """A line of bytes for each distinct split, with 1 for a row above it. Then the line of each tree's levels."""
    binning = trees.binning
    splits, questions = np.unique(trees.features.astype(int) * N_BINS + trees.thresholds, return_inverse=True)
    features, bins = np.divmod(splits, N_BINS)
    is_categorical = binning.are_codes[features].astype(bool)
    has_gaps_above = binning.gap_bins[features] > bins
    kinds = {
        _above_with_gaps_below: ~is_categorical & ~has_gaps_above,
        _above_with_gaps_above: ~is_categorical & has_gaps_above,
        _categories_above: is_categorical,
    }
    blocks = [ask(graph, values, binning, features[are], bins[are]) for ask, are in kinds.items() if are.any()]
    line_of_split = np.argsort(np.concatenate([np.flatnonzero(are) for are in kinds.values()]))
    answers = graph.Cast(graph.stacked(blocks), to=onnx.TensorProto.UINT8)
    return answers, line_of_split[questions].reshape(trees.features.shape)


def _upper_edges(binning: Binning, features: Array, bins: Array) -> Array:
    return np.where(bins < N_BINS - 1, binning.tables[features, bins], np.inf)[:, None]


def _above_with_gaps_below(graph: Graph, values: Value, binning: Binning, features: Array, bins: Array) -> Value:
    """Any comparison with NaN is false."""
    return graph.Greater(graph.Gather(values, binning.sources[features]), _upper_edges(binning, features, bins))


def _above_with_gaps_above(graph: Graph, values: Value, binning: Binning, features: Array, bins: Array) -> Value:
    lines = graph.Gather(values, binning.sources[features])
    return graph.Not(graph.LessOrEqual(lines, _upper_edges(binning, features, bins)))


def _categories_above(graph: Graph, values: Value, binning: Binning, features: Array, bins: Array) -> Value:
    """Each split has a table with an answer for each code, and a last one for a gap."""
    sources, source_numbers = np.unique(binning.sources[features], return_inverse=True)
    codes = graph.Gather(values, sources)
    is_code = graph.And(graph.GreaterOrEqual(codes, 0.0), graph.Less(codes, float(N_BINS)))
    places = graph.Cast(graph.Where(is_code, codes, float(N_BINS)), to=onnx.TensorProto.INT32)
    is_above = np.column_stack([binning.tables[features], binning.gap_bins[features]]) > bins[:, None]
    return graph.GatherElements(is_above, graph.Gather(places, source_numbers), axis=1)
