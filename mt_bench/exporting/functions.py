"""Trees and dense networks in ONNX. Each takes the encoded inputs, and gives a line of scores for each output."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.exporting.graph import Graph, Value
from mt_bench.exporting.inputs import Inputs
from mt_bench.models.dense import Activation, Networks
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
