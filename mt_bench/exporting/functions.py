"""Trees and networks in ONNX. Each takes the encoded inputs, and gives a line of scores for each output."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.exporting.graph import Graph, Value
from mt_bench.exporting.inputs import ramps
from mt_bench.models.dense import Networks
from mt_bench.models.lookup import Cells, LookupNetworks
from mt_bench.models.trees import Trees

_AT_MOST, _AMONG = 0, 6  # TreeEnsemble's modes


def trees(graph: Graph, inputs: Value, model: Trees) -> Value:
    """`model` comes from `together`, and each of its trees has one output."""
    assert model.sets is not None
    assert model.set_numbers is not None
    is_leaf, splits = model.features < 0, np.flatnonzero(model.features >= 0)
    places = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    baseline, stumps = model.baseline.copy(), is_leaf[model.roots]
    np.add.at(baseline, model.first_outputs[stumps], model.values[model.roots[stumps], 0])
    if not len(splits):
        return constant(graph, inputs, baseline)
    outputs = model.first_outputs[np.searchsorted(model.roots, np.flatnonzero(is_leaf), "right") - 1]
    numbers, (left, right) = model.set_numbers[splits], model.children[splits].T
    # No code is negative, so -1 keeps a set from being empty. NaN ends it.
    sets = [
        np.r_[np.flatnonzero(own), [-1] * (not own.any()), np.nan]
        for own in np.unpackbits(model.sets, axis=1, bitorder="little")
    ]
    members = (
        {"membership_values": np.concatenate([sets[at] for at in numbers[numbers >= 0]])}
        if (numbers >= 0).any()
        else {}
    )
    sums = graph.TreeEnsemble(
        graph.Transpose(inputs),
        n_targets=len(baseline),
        tree_roots=places[model.roots[~stumps]].tolist(),
        nodes_modes=np.where(numbers < 0, _AT_MOST, _AMONG).astype(np.uint8),
        nodes_featureids=model.features[splits].tolist(),
        nodes_splits=np.where(numbers < 0, model.thresholds[splits], 0.0),
        nodes_missing_value_tracks_true=model.gaps_go_left[splits].astype(int).tolist(),
        nodes_truenodeids=places[left].tolist(),
        nodes_trueleafs=is_leaf[left].astype(int).tolist(),
        nodes_falsenodeids=places[right].tolist(),
        nodes_falseleafs=is_leaf[right].astype(int).tolist(),
        leaf_targetids=outputs.tolist(),
        leaf_weights=model.values[is_leaf, 0].astype(float),
        **members,
    )
    return str(graph.Add(graph.Transpose(sums), baseline[:, None]))


def constant(graph: Graph, inputs: Value, scores: Array) -> Value:
    return str(graph.Expand(scores[:, None], graph.Shape(inputs, start=1)))


def dense(graph: Graph, inputs: Value, model: Networks, weight: float) -> list[Value]:
    found = []
    for activation, (*hidden, matrix, bias) in model.members:
        layer, share = inputs, weight / len(model.members)
        for own in zip(hidden[::2], hidden[1::2], strict=True):
            layer = graph.affine(layer, *own)
            layer = (
                graph.Mul(layer, graph.Sigmoid(layer))
                if activation == "silu"
                else getattr(graph, activation.title())(layer)
            )
        found.append(graph.affine(layer, share * matrix.astype(float), share * bias.astype(float)))
    return found


def lookup(graph: Graph, inputs: Value, model: LookupNetworks, weight: float, may_be_gap: Array) -> list[Value]:
    """The look-up becomes a product with ramps, which all members share."""
    cells, found = model.cells, []
    features = _ramps_and_gaps(graph, inputs, cells, may_be_gap)
    for member, share in zip(model.members, weight * model.shares, strict=True):
        table, bias, *later = (own.astype(float) for own in member.weights)
        table[cells.usual[cells.usual >= 0]] = 0
        firsts, gaps = cells.starts[:-1], cells.starts[1:] - 1
        steps = [np.diff(table[first:gap], axis=0) for first, gap in zip(firsts, gaps, strict=True)]
        matrix = np.concatenate([*steps, (table[gaps] - table[firsts])[may_be_gap | (cells.n_knots == 0)]])
        layer = first = graph.affine(
            features, matrix if len(matrix) else 0 * bias[None], bias + table[firsts].sum(axis=0)
        )
        n_outputs = len(later[-1])
        for number, (count, matrix, bias) in enumerate(zip(member.n_monotone, later[::2], later[1::2], strict=True)):
            layer = _activated(graph, layer, len(matrix), count, 0 if number else n_outputs, is_relu=member.is_relu)
            factor = share if number == len(member.n_monotone) - 1 else 1.0
            layer = graph.affine(layer, factor * matrix, factor * bias)
        found += [layer, graph.Mul(graph.Slice(first, [-n_outputs], [2**31], [0]), share)]
    return found


def _ramps_and_gaps(graph: Graph, inputs: Value, cells: Cells, may_be_gap: Array) -> Value:
    """A category's code is a number with a knot at each code, and counts as a gap beyond the last."""
    counts, is_code = np.diff(cells.starts) - 1, cells.n_knots == 0
    knots = [
        np.arange(count, dtype=float) if code else cells.knots[first : first + count]
        for first, count, code in zip(cells.starts, counts, is_code, strict=False)
    ]
    flags = []
    if (may_be_gap | is_code).any():
        is_gap = graph.Not(graph.LessOrEqual(inputs, np.where(is_code, counts - 0.5, np.inf)[:, None]))
        flags.append(graph.as_numbers(graph.Gather(is_gap, np.flatnonzero(may_be_gap | is_code))))
        inputs = graph.Where(is_gap, np.array([own[:1] for own in knots]), inputs)
    parts = [ramps(graph, inputs, np.arange(len(knots)), knots)] * bool((counts > 1).any()) + flags
    return graph.stacked(parts or [constant(graph, inputs, np.zeros(1))])


def _activated(graph: Graph, layer: Value, width: int, n_monotone: int, n_plain: int, *, is_relu: bool) -> Value:
    """As `kernels.mixed.activate`, with the very sigmoid that the network was trained with."""
    ends: Sequence[int] = (0, min(n_monotone, width - n_plain), width - n_plain, width)
    tanh, free, plain = (
        None if start == stop else layer if stop - start == width else graph.Slice(layer, [start], [stop], [0])
        for start, stop in pairwise(ends)
    )
    parts = [graph.Sub(_sigmoid(graph, tanh, 2.0, 2.0), 1.0)] if tanh else []
    parts += [graph.Relu(free) if is_relu else _sigmoid(graph, free, 1.0, free)] if free else []
    return graph.stacked(parts + [plain] * bool(plain))


def _sigmoid(graph: Graph, values: Value, gain: float, factor: float | Value) -> Value:
    """`factor` times `kernels.activations.sigmoid` of `gain` times the values."""
    t = graph.Clip(graph.Mul(values, gain / 8), -2.5, 2.5)
    square = graph.Mul(t, t)
    even, odd = graph.Add(graph.Mul(square, 12.0), 120.0), graph.Mul(t, graph.Add(square, 60.0))
    ratio = graph.Div(graph.Sub(even, odd), graph.Add(even, odd))
    for _ in range(3):
        ratio = graph.Mul(ratio, ratio)
    return str(graph.Div(factor, graph.Add(ratio, 1.0)))
