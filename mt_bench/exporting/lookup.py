"""Lookup networks in ONNX.

One row costs little more than the starting of each operator. So networks of the same layout share their operators,
and a layer's values are (networks, units, rows).
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.exporting.functions import constant
from mt_bench.exporting.graph import Graph, Value
from mt_bench.exporting.inputs import Inputs, ramps
from mt_bench.models.dense import layer_sizes
from mt_bench.models.lookup import Cells, LookupNetwork, LookupNetworks


def export_lookup(graph: Graph, inputs: Inputs, networks: LookupNetworks, weight: float) -> list[Value]:
    weighted_mean = np.kron(weight * networks.shares, np.eye(networks.members[0].n_outputs))

    def scores_of(values: Value) -> Value:
        return graph.MatMul(weighted_mean, lookup_outputs(graph, replace(inputs, values=values), networks))

    return [graph.in_blocks(inputs.values, scores_of)]


def lookup_outputs(graph: Graph, inputs: Inputs, networks: LookupNetworks) -> Value:
    """A line for each output of the first member, then of the second, and so on."""
    cells = networks.cells
    has_flag = inputs.may_be_gap | (cells.n_knots == 0)
    # The look-up becomes a product with ramps and flags for gaps, which all members share.
    features = _ramps_and_flags(graph, inputs.values, cells, has_flag)
    outputs = []
    for _, group in groupby(networks.members, _layout):
        alike = list(group)
        matrices, biases = zip(*(_table_as_affine(network, cells, has_flag) for network in alike), strict=True)
        side_by_side = graph.affine(features, np.hstack(matrices), np.hstack(biases))
        first_layers = graph.Reshape(side_by_side, [len(alike), len(biases[0]), -1])
        outputs.append(_from_first_layers(graph, first_layers, alike))
    return graph.stacked(outputs)


def _layout(network: LookupNetwork) -> tuple[object, ...]:
    return layer_sizes(network.weights), network.n_monotone, network.is_relu


def _ramps_and_flags(graph: Graph, values: Value, cells: Cells, has_flag: Array) -> Value:
    """A category's code is a number with a knot at each code, and counts as a gap beyond the last."""
    counts = np.diff(cells.starts) - 1
    is_categorical = cells.n_knots == 0
    knots_by_input = [
        np.arange(count, dtype=float) if categorical else cells.knots[start : start + count]
        for start, count, categorical in zip(cells.starts[:-1], counts, is_categorical, strict=True)
    ]
    features = []
    if has_flag.any():
        highest = np.where(is_categorical, counts - 0.5, np.inf)[:, None]
        is_gap = graph.Not(graph.LessOrEqual(values, highest))  # true of NaN too
        features.append(graph.as_floats(graph.Gather(is_gap, np.flatnonzero(has_flag))))
        values = graph.Where(is_gap, np.array([knots[:1] for knots in knots_by_input]), values)
    if (counts > 1).any():
        features.insert(0, ramps(graph, values, np.arange(len(counts)), knots_by_input))
    return graph.stacked(features) if features else constant(graph, values, np.zeros(1))


def _table_as_affine(network: LookupNetwork, cells: Cells, has_flag: Array) -> tuple[Array, Array]:
    """The matrix and the bias that give the first layer from `_ramps_and_flags`."""
    table = network.weights[0].astype(float)
    bias = network.weights[1].astype(float)
    table[cells.usual[cells.usual >= 0]] = 0
    first_cells = cells.starts[:-1]
    gap_cells = cells.starts[1:] - 1
    ramp_weights = [np.diff(table[first:gap], axis=0) for first, gap in zip(first_cells, gap_cells, strict=True)]
    flag_weights = (table[gap_cells] - table[first_cells])[has_flag]
    matrix = np.concatenate([*ramp_weights, flag_weights])
    if not len(matrix):
        matrix = np.zeros((1, len(bias)))
    return matrix, bias + table[first_cells].sum(axis=0)


def _from_first_layers(graph: Graph, first_layers: Value, alike: Sequence[LookupNetwork]) -> Value:
    """From the first layers' sums to the lines of the outputs."""
    example = alike[0]
    weights = [np.array(arrays, float) for arrays in zip(*(network.weights[2:] for network in alike), strict=True)]
    layers = first_layers
    for depth, (matrices, biases) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
        activated = _mixed_activation(graph, layers, example, depth)
        layers = graph.Add(graph.MatMul(matrices.transpose(0, 2, 1), activated), biases[:, :, None])
    linear_units = graph.Slice(first_layers, [-example.n_outputs], [2**31], [1])
    return graph.Reshape(graph.Add(layers, linear_units), [len(alike) * example.n_outputs, -1])


def _mixed_activation(graph: Graph, layers: Value, network: LookupNetwork, depth: int) -> Value:
    """As `kernels.mixed.activate`, with the very sigmoid that the network was trained with."""
    width = layer_sizes(network.weights)[depth + 1]

    def units(start: int, stop: int) -> Value | None:
        if start == stop:
            return None
        return layers if stop - start == width else graph.Slice(layers, [start], [stop], [1])

    n_activated = width - network.n_outputs if depth == 0 else width
    edges = (0, min(network.n_monotone[depth], n_activated), n_activated, width)
    monotone, free, linear = (units(start, stop) for start, stop in pairwise(edges))
    activated = []
    if monotone:
        activated.append(graph.Sub(_sigmoid(graph, monotone, gain=2.0, factor=2.0), 1.0))  # tanh
    if free:
        activated.append(graph.Relu(free) if network.is_relu else _sigmoid(graph, free, gain=1.0, factor=free))
    if linear:
        activated.append(linear)
    return activated[0] if len(activated) == 1 else graph.Concat(*activated, axis=1)


def _sigmoid(graph: Graph, values: Value, gain: float, factor: float | Value) -> Value:
    """`factor` times `kernels.activations.sigmoid` of `gain` times the values."""
    eighth = graph.Clip(graph.Mul(values, gain / 8), -2.5, 2.5)
    square = graph.Mul(eighth, eighth)
    even = graph.Add(graph.Mul(square, 12.0), 120.0)
    odd = graph.Mul(eighth, graph.Add(square, 60.0))
    ratio = graph.Div(graph.Sub(even, odd), graph.Add(even, odd))
    for _ in range(3):
        ratio = graph.Mul(ratio, ratio)
    return graph.Div(factor, graph.Add(ratio, 1.0))
