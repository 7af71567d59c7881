"""Copying LightGBM's and XGBoost's trees into arrays of our own."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.trees import Trees
from mt_bench.training.sklearn_import import joined

_CATEGORICAL, _GAPS_GO_LEFT, _ZERO_IS_A_GAP, _KNOWS_GAPS = 1, 2, 4, 8  # the bits of LightGBM's decision_type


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
    head, *blocks = booster.model_to_string().partition("\nend of trees")[0].split("\nTree=")
    per_step = int(_entries(head)["num_tree_per_iteration"])
    trees = [_lightgbm_tree(_entries(block), number % per_step) for number, block in enumerate(blocks)]
    return _together(trees, booster.num_feature(), np.zeros(per_step), rounds_inputs=False)


def _entries(block: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in block.splitlines() if "=" in line)


def _lightgbm_tree(entries: dict[str, str], output: int) -> _Tree:
    def numbers(name: str, kind: type = np.int64) -> Array:
        return np.array(entries.get(name, "").split(), kind)

    kinds, thresholds, leaves = numbers("decision_type"), numbers("threshold", float), numbers("leaf_value", float)
    if (kinds & _ZERO_IS_A_GAP).any() or entries.get("is_linear", "0") != "0":
        raise ValueError("Trees with linear leaves, or that take zero for a gap, cannot be copied.")
    children = np.column_stack([numbers("left_child"), numbers("right_child")])
    children = np.where(children < 0, len(kinds) + ~children, children)  # the leaves follow the splits
    # A split that training showed no gap reads one as 0.
    gaps_go_left = np.where(kinds & _KNOWS_GAPS, kinds & _GAPS_GO_LEFT, thresholds >= 0).astype(bool)
    ends, words, left_codes = numbers("cat_boundaries"), numbers("cat_threshold").astype("<u4"), {}
    for node in np.flatnonzero(kinds & _CATEGORICAL).tolist():
        own = words[ends[int(thresholds[node])] : ends[int(thresholds[node]) + 1]]
        left_codes[node], gaps_go_left[node] = (
            np.flatnonzero(np.unpackbits(own.view(np.uint8), bitorder="little")),
            False,
        )

    def padded(splits: Array, fill: float = 0) -> Array:
        return np.concatenate([splits, np.full((len(leaves), *splits.shape[1:]), fill, splits.dtype)])

    values = np.concatenate([np.zeros(len(kinds)), leaves])
    splits = padded(numbers("split_feature"), -1), padded(thresholds), padded(children), padded(gaps_go_left)
    return _Tree(output, *splits, values, left_codes)


def xgboost_trees(booster: Any, baseline: Array) -> Trees:
    """The margins of all of a booster's trees, added to `baseline`."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    trees = [_xgboost_tree(tree, output) for tree, output in zip(model["trees"], model["tree_info"], strict=True)]
    return _together(trees, booster.num_features(), baseline, rounds_inputs=True)


def _xgboost_tree(tree: dict[str, Any], output: int) -> _Tree:
    children = np.column_stack([tree["left_children"], tree["right_children"]])
    numbers, gaps_go_left = np.array(tree["split_conditions"], np.float32), np.array(tree["default_left"], bool)
    is_leaf, left_codes = children[:, 0] < 0, {}
    for node, start, size in zip(*(tree[f"categories_{n}"] for n in ("nodes", "segments", "sizes")), strict=True):
        left_codes[node] = np.array(tree["categories"][start : start + size], int)
        children[node], gaps_go_left[node] = children[node, ::-1], not gaps_go_left[node]  # there, those go right
    thresholds = np.nextafter(numbers, -np.inf, dtype=np.float32).astype(float)  # there, a row goes left if below
    features, values = np.where(is_leaf, -1, tree["split_indices"]), np.where(is_leaf, numbers, 0).astype(float)
    return _Tree(output, features, thresholds, children, gaps_go_left, values, left_codes)


def _together(trees: Sequence[_Tree], n_inputs: int, baseline: Array, *, rounds_inputs: bool) -> Trees:
    roots, children = joined([tree.children for tree in trees])
    features, thresholds, gaps_go_left, values = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("features", "thresholds", "gaps_go_left", "values")
    )
    codes = {root + node: own for root, tree in zip(roots, trees, strict=True) for node, own in tree.left_codes.items()}
    set_numbers = sets = None
    if codes:
        # One byte more than the codes need, so that `Trees.breaks` knows of the codes that are in no set.
        goes_left = np.zeros((len(codes), max(own.max(initial=0) for own in codes.values()) + 9), bool)
        for row, own in zip(goes_left, codes.values(), strict=True):
            row[own] = True
        set_numbers, sets = np.full(len(features), -1, np.int32), np.packbits(goes_left, axis=1, bitorder="little")
        set_numbers[list(codes)], thresholds[list(codes)] = np.arange(len(codes)), -np.inf
    outputs = np.array([tree.output for tree in trees], np.int32)
    arrays = (roots, outputs, features.astype(np.int32), thresholds, children, gaps_go_left, values[:, None], baseline)
    return Trees(n_inputs, *arrays, rounds_inputs=rounds_inputs, set_numbers=set_numbers, sets=sets)
