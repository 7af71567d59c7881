"""Copying LightGBM's and XGBoost's trees into arrays of our own."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.trees import Trees
from mt_bench.training.sklearn_import import renumber_nodes

# The bits of LightGBM's decision_type.
_CATEGORICAL = 1
_GAPS_GO_LEFT = 2
_ZERO_IS_A_GAP = 4
_KNOWS_GAPS = 8


class _Tree(NamedTuple):
    """As the fields of `Trees`. `left_codes` maps a node that splits on categories to those that go left."""

    output: int
    features: Array
    thresholds: Array
    children: Array
    gaps_go_left: Array
    values: Array
    left_codes: dict[int, Array]


def lightgbm_trees(booster: Any) -> Trees:
    """The raw scores of a booster, up to its best iteration."""
    text, _, _ = booster.model_to_string().partition("\nend of trees")
    header, *blocks = text.split("\nTree=")
    n_outputs = int(_entries(header)["num_tree_per_iteration"])
    trees = [_lightgbm_tree(_entries(block), number % n_outputs) for number, block in enumerate(blocks)]
    return _as_model(trees, booster.num_feature(), np.zeros(n_outputs), rounds_inputs=False)


def _entries(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.splitlines() if "=" in line)


def _lightgbm_tree(entries: dict[str, str], output: int) -> _Tree:
    """LightGBM numbers its splits and its leaves apart. Here, the leaves follow the splits."""

    def numbers(name: str, dtype: type = np.int64) -> Array:
        return np.array(entries.get(name, "").split(), dtype)

    decisions = numbers("decision_type")
    if (decisions & _ZERO_IS_A_GAP).any() or entries.get("is_linear", "0") != "0":
        raise ValueError("Trees with linear leaves, or that take zero for a gap, cannot be copied.")
    n_splits = len(decisions)
    thresholds = numbers("threshold", float)
    leaf_values = numbers("leaf_value", float)
    children = np.column_stack([numbers("left_child"), numbers("right_child")])
    children = np.where(children < 0, n_splits + ~children, children)
    # A split that training showed no gap reads one as 0.
    gaps_go_left = np.where(decisions & _KNOWS_GAPS, decisions & _GAPS_GO_LEFT, thresholds >= 0).astype(bool)

    bitset_starts = numbers("cat_boundaries")
    bitsets = numbers("cat_threshold").astype("<u4")
    left_codes = {}
    for node in np.flatnonzero(decisions & _CATEGORICAL).tolist():
        number = int(thresholds[node])  # of its bitset
        bitset = bitsets[bitset_starts[number] : bitset_starts[number + 1]]
        left_codes[node] = np.flatnonzero(np.unpackbits(bitset.view(np.uint8), bitorder="little"))
        gaps_go_left[node] = False

    def with_leaves(of_splits: Array, fill: float = 0) -> Array:
        of_leaves = np.full((len(leaf_values), *of_splits.shape[1:]), fill, of_splits.dtype)
        return np.concatenate([of_splits, of_leaves])

    return _Tree(
        output=output,
        features=with_leaves(numbers("split_feature"), fill=-1),
        thresholds=with_leaves(thresholds),
        children=with_leaves(children),
        gaps_go_left=with_leaves(gaps_go_left),
        values=np.concatenate([np.zeros(n_splits), leaf_values]),
        left_codes=left_codes,
    )


def xgboost_trees(booster: Any, baseline: Array) -> Trees:
    """The margins of all of a booster's trees, added to `baseline`."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    trees = [_xgboost_tree(tree, output) for tree, output in zip(model["trees"], model["tree_info"], strict=True)]
    return _as_model(trees, booster.num_features(), baseline, rounds_inputs=True)


def _xgboost_tree(tree: dict[str, Any], output: int) -> _Tree:
    children = np.column_stack([tree["left_children"], tree["right_children"]])
    is_leaf = children[:, 0] < 0
    conditions = np.array(tree["split_conditions"], np.float32)  # a split's threshold, or a leaf's value
    gaps_go_left = np.array(tree["default_left"], bool)

    left_codes = {}
    segments = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    for node, start, size in segments:
        left_codes[node] = np.array(tree["categories"][start : start + size], int)
        # XGBoost sends the listed categories right, so the sides are swapped.
        children[node] = children[node, ::-1]
        gaps_go_left[node] = not gaps_go_left[node]

    return _Tree(
        output=output,
        features=np.where(is_leaf, -1, tree["split_indices"]),
        # XGBoost sends a row left if it is below the threshold, and `Trees` if it is at most that.
        thresholds=np.nextafter(conditions, -np.inf, dtype=np.float32).astype(float),
        children=children,
        gaps_go_left=gaps_go_left,
        values=np.where(is_leaf, conditions, 0).astype(float),
        left_codes=left_codes,
    )


def _as_model(trees: Sequence[_Tree], n_inputs: int, baseline: Array, *, rounds_inputs: bool) -> Trees:
    roots, children = renumber_nodes([tree.children for tree in trees])
    thresholds = np.concatenate([tree.thresholds for tree in trees])
    left_codes = {}
    for root, tree in zip(roots, trees, strict=True):
        for node, codes in tree.left_codes.items():
            left_codes[root + node] = codes

    set_numbers = None
    sets = None
    if left_codes:
        nodes = list(left_codes)
        thresholds[nodes] = -np.inf
        set_numbers = np.full(len(thresholds), -1, np.int32)
        set_numbers[nodes] = np.arange(len(nodes))
        sets = _bitsets(list(left_codes.values()))
    return Trees(
        n_inputs=n_inputs,
        roots=roots,
        first_outputs=np.array([tree.output for tree in trees], np.int32),
        features=np.concatenate([tree.features for tree in trees]).astype(np.int32),
        thresholds=thresholds,
        children=children,
        gaps_go_left=np.concatenate([tree.gaps_go_left for tree in trees]),
        values=np.concatenate([tree.values for tree in trees])[:, None],
        baseline=baseline,
        rounds_inputs=rounds_inputs,
        set_numbers=set_numbers,
        sets=sets,
    )


def _bitsets(code_sets: list[Array]) -> Array:
    highest = max(codes.max(initial=0) for codes in code_sets)
    # One byte more than the codes need, so that `Trees.breaks` knows of the codes that are in no set.
    is_member = np.zeros((len(code_sets), highest + 9), bool)
    for row, codes in zip(is_member, code_sets, strict=True):
        row[codes] = True
    return np.packbits(is_member, axis=1, bitorder="little")
