"""Copying the trees of an ONNX graph that is one classic tree ensemble, with splits on numbers alone."""

from typing import Any

import numpy as np
import pandas as pd

from mt_bench.auditing.importers.base import NoProofError, require_known
from mt_bench.models.trees import Trees

_ENSEMBLES = ("TreeEnsembleRegressor", "TreeEnsembleClassifier")
_KNOWN_ATTRIBUTES = {
    *("aggregate_function", "base_values", "n_targets", "post_transform", "classlabels_int64s", "classlabels_strings"),
    *(f"nodes_{name}" for name in ("treeids", "nodeids", "featureids", "modes", "values", "hitrates")),
    *(f"nodes_{name}" for name in ("truenodeids", "falsenodeids", "missing_value_tracks_true")),
    *(f"{kind}_{name}" for kind in ("target", "class") for name in ("treeids", "nodeids", "ids", "weights")),
}


def _attributes(node: Any) -> dict[str, Any]:
    import onnx

    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}


def _ensemble_behind(graph: Any, output_name: str) -> tuple[Any, str]:
    """The ensemble and its result, if that reaches the output unchanged."""
    import onnx

    makers = {name: node for node in graph.node for name in node.output}
    name = output_name
    while True:
        node = makers[name]
        require_known("the ONNX domain", [node.domain], ("", "ai.onnx", "ai.onnx.ml"))
        if node.op_type in _ENSEMBLES:
            return node, name
        require_known("the ONNX operator", [node.op_type], ("Identity", "Cast", "ZipMap"))
        if node.op_type == "Cast":
            cast_to = onnx.TensorProto.DataType.Name(_attributes(node)["to"])
            require_known("an ONNX Cast to", [cast_to], ("FLOAT", "DOUBLE"))
        name = node.input[0]


def ensemble_trees(graph: Any, output_name: str, matrix: Any, n_inputs: int, output: int) -> Trees:
    """The trees that one column of the graph's output rises with. `matrix` is the session's one input."""
    node, result = _ensemble_behind(graph, output_name)
    attributes = _attributes(node)
    _require_safe_options(node, result, matrix, attributes)
    kind = "class" if node.op_type == "TreeEnsembleClassifier" else "target"
    modes = np.char.decode(attributes["nodes_modes"])

    tree_ids = np.array(attributes["nodes_treeids"])
    places = pd.MultiIndex.from_arrays([tree_ids, attributes["nodes_nodeids"]])

    def find(trees: Any, nodes: Any) -> Any:
        return places.get_indexer(list(zip(trees, nodes, strict=True)))

    children = np.column_stack([find(tree_ids, attributes[f"nodes_{side}nodeids"]) for side in ("true", "false")])
    leaves = find(attributes[f"{kind}_treeids"], attributes[f"{kind}_nodeids"])
    targets = np.array(attributes[f"{kind}_ids"])
    if len(set(zip(leaves, targets, strict=True))) < len(leaves):
        raise NoProofError("an ONNX leaf with several weights for one target")
    values = np.bincount(leaves, np.where(targets == output, attributes[f"{kind}_weights"], 0.0), len(tree_ids))
    thresholds = np.array(attributes["nodes_values"], np.float32)
    thresholds = np.where(modes == "BRANCH_LT", np.nextafter(thresholds, np.float32(-np.inf)), thresholds)
    roots = np.sort(np.unique(tree_ids, return_index=True)[1])
    features = np.where(modes == "LEAF", -1, attributes["nodes_featureids"])
    reached = np.sort(np.concatenate([roots, children[features >= 0].ravel()]))
    if not np.array_equal(reached, np.arange(len(features))) or np.count_nonzero(np.diff(tree_ids)) >= len(roots):
        raise NoProofError("ONNX nodes that are shared, unused or out of order")
    gaps_go_left = np.array(attributes.get("nodes_missing_value_tracks_true", np.zeros(len(features))), bool)
    return Trees(
        n_inputs=n_inputs,
        roots=roots,
        first_outputs=np.zeros_like(roots),
        features=features,
        thresholds=thresholds.astype(float),
        children=children,
        gaps_go_left=gaps_go_left,
        values=values[:, None],
        baseline=np.zeros(1),
        rounds_inputs=True,
    )


def _require_safe_options(node: Any, result: str, matrix: Any, attributes: dict[str, Any]) -> None:
    if node.input[0] != matrix.name:
        raise NoProofError("an ONNX graph that changes its input before the trees")
    require_known("an ONNX input of the type", [matrix.type], ["tensor(float)"])
    require_known("the ONNX attribute", attributes, _KNOWN_ATTRIBUTES)
    post_transform = attributes.get("post_transform", b"NONE").decode()
    require_known("the ONNX post_transform", [post_transform], ("NONE", "LOGISTIC"))
    aggregate = attributes.get("aggregate_function", b"SUM").decode()
    require_known("the ONNX aggregate_function", [aggregate], ("SUM", "AVERAGE"))
    modes = np.unique(np.char.decode(attributes["nodes_modes"]))
    require_known("the ONNX split", modes, ("LEAF", "BRANCH_LEQ", "BRANCH_LT"))
    if node.op_type == "TreeEnsembleClassifier":
        _require_one_score(attributes, is_score=result == node.output[1])
    elif attributes.get("n_targets", 1) > 1 and post_transform != "NONE":
        raise NoProofError("an ONNX post_transform on several targets")


def _require_one_score(attributes: dict[str, Any], *, is_score: bool) -> None:
    """Converters write two classes as one score under the class id 0, which ONNX Runtime gives to the second class."""
    labels = attributes.get("classlabels_int64s") or attributes["classlabels_strings"]
    if not is_score or len(labels) != 2 or any(attributes["class_ids"]) or len(attributes.get("base_values", ())) > 1:
        raise NoProofError("an ONNX classifier that is more than one score for two classes")
