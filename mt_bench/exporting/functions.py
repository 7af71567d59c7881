"""Trees and networks in ONNX. Each takes the encoded inputs, and gives a line of scores for each output."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.exporting.graph import Graph, Value
from mt_bench.exporting.inputs import Inputs, ramps
from mt_bench.models.dense import Activation, Networks
from mt_bench.models.lookup import Cells, LookupNetwork, LookupNetworks
from mt_bench.models.trees import Trees

# TreeEnsemble's modes of splitting
_AT_MOST = 0
AMONG = 6


def export_trees(graph: Graph, inputs: Inputs, trees: Trees) -> Value:
    """`trees` comes from `together`, and each of its trees has one output."""
    assert trees.set_numbers is not None
    is_leaf = trees.features < 0
    # ONNX has no tree without a split, so those go into the baseline.
    is_lone_leaf = is_leaf[trees.roots]
    baseline = trees.baseline.copy()
    np.add.at(baseline, trees.first_outputs[is_lone_leaf], trees.values[trees.roots[is_lone_leaf], 0])
    splits = np.flatnonzero(~is_leaf)
    if not len(splits):
        return constant(graph, inputs.values, baseline)

    node_ids = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1  # leaves and splits are counted apart
    tree_of_leaf = np.searchsorted(trees.roots, np.flatnonzero(is_leaf), "right") - 1
    left, right = trees.children[splits].T
    set_numbers = trees.set_numbers[splits]
    is_categorical = set_numbers >= 0
    sums = graph.TreeEnsemble(
        graph.Transpose(inputs.values),
        n_targets=len(baseline),
        tree_roots=node_ids[trees.roots[~is_lone_leaf]].tolist(),
        nodes_modes=np.where(is_categorical, AMONG, _AT_MOST).astype(np.uint8),
        nodes_featureids=trees.features[splits].tolist(),
        nodes_splits=np.where(is_categorical, 0.0, trees.thresholds[splits]),
        nodes_missing_value_tracks_true=trees.gaps_go_left[splits].astype(int).tolist(),
        nodes_truenodeids=node_ids[left].tolist(),
        nodes_trueleafs=is_leaf[left].astype(int).tolist(),
        nodes_falsenodeids=node_ids[right].tolist(),
        nodes_falseleafs=is_leaf[right].astype(int).tolist(),
        leaf_targetids=trees.first_outputs[tree_of_leaf].tolist(),
        leaf_weights=trees.values[is_leaf, 0].astype(float),
        membership_values=_membership_values(trees, set_numbers[is_categorical]),
    )
    return graph.Add(graph.Transpose(sums), baseline[:, None])


def _membership_values(trees: Trees, set_numbers: Array) -> Array | None:
    """The codes in each of these sets, with a NaN after each set. None leaves the attribute out."""
    if not len(set_numbers):
        return None
    assert trees.sets is not None
    sets = []
    for is_member in np.unpackbits(trees.sets, axis=1, bitorder="little"):
        codes = np.flatnonzero(is_member).tolist() or [-1]  # a set may not be empty, and no code is negative
        sets.append(np.array([*codes, np.nan]))
    return np.concatenate([sets[number] for number in set_numbers])


def constant(graph: Graph, values: Value, scores: Array) -> Value:
    """The same scores for each row of `values`."""
    return graph.Expand(scores[:, None], graph.Shape(values, start=1))


def export_dense(graph: Graph, inputs: Inputs, networks: Networks, weight: float) -> list[Value]:
    share = weight / len(networks.members)
    terms = []
    for activation, weights in networks.members:
        *hidden_layers, (last_matrix, last_bias) = zip(weights[::2], weights[1::2], strict=True)
        layer = inputs.values
        for matrix, bias in hidden_layers:
            layer = _dense_activation(graph, graph.affine(layer, matrix, bias), activation)
        terms.append(graph.affine(layer, share * last_matrix.astype(float), share * last_bias.astype(float)))
    return terms


def _dense_activation(graph: Graph, layer: Value, activation: Activation) -> Value:
    if activation == "silu":
        return graph.Mul(layer, graph.Sigmoid(layer))
    return graph.Relu(layer) if activation == "relu" else graph.Tanh(layer)


def export_lookup(graph: Graph, inputs: Inputs, networks: LookupNetworks, weight: float) -> list[Value]:
    def scores_of(values: Value) -> Value:
        all_outputs = lookup_outputs(graph, replace(inputs, values=values), networks)
        weighted = zip(all_outputs, weight * networks.shares, strict=True)
        return graph.Sum(*(graph.Mul(outputs, share) for outputs, share in weighted))

    return [graph.in_blocks(inputs.values, scores_of)]


def lookup_outputs(graph: Graph, inputs: Inputs, networks: LookupNetworks) -> list[Value]:
    """Each member's outputs. The look-up becomes a product with ramps and flags for gaps, which they all share."""
    cells = networks.cells
    has_flag = inputs.may_be_gap | (cells.n_knots == 0)
    features = _ramps_and_flags(graph, inputs.values, cells, has_flag)
    outputs = []
    for network in networks.members:
        first_layer = graph.affine(features, *_table_as_affine(network, cells, has_flag))
        linear_units = graph.lines(first_layer, -network.n_outputs, 2**31)
        outputs.append(graph.Add(_later_layers(graph, first_layer, network), linear_units))
    return outputs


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


def _later_layers(graph: Graph, layer: Value, network: LookupNetwork) -> Value:
    """From the first layer's sums to the last layer's."""
    layers = zip(network.n_monotone, network.weights[2::2], network.weights[3::2], strict=True)
    for depth, (n_monotone, matrix, bias) in enumerate(layers):
        n_linear = network.n_outputs if depth == 0 else 0
        layer = _mixed_activation(graph, layer, len(matrix), n_monotone, n_linear, is_relu=network.is_relu)
        layer = graph.affine(layer, matrix, bias)
    return layer


def _mixed_activation(
    graph: Graph, layer: Value, width: int, n_monotone: int, n_linear: int, *, is_relu: bool
) -> Value:
    """As `kernels.mixed.activate`, with the very sigmoid that the network was trained with."""

    def units(start: int, stop: int) -> Value | None:
        if start == stop:
            return None
        return layer if stop - start == width else graph.lines(layer, start, stop)

    n_activated = width - n_linear
    edges = (0, min(n_monotone, n_activated), n_activated, width)
    monotone, free, linear = (units(start, stop) for start, stop in pairwise(edges))
    activated = []
    if monotone:
        activated.append(graph.Sub(_sigmoid(graph, monotone, gain=2.0, factor=2.0), 1.0))  # tanh
    if free:
        activated.append(graph.Relu(free) if is_relu else _sigmoid(graph, free, gain=1.0, factor=free))
    if linear:
        activated.append(linear)
    return graph.stacked(activated)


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
