"""scikit-learn's trees, forests and boosters."""

from collections.abc import Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from mt_bench.foreign.base import Copy, Reader
from mt_bench.methods.common.copying import boosted_trees, forest_trees

_FAMILIES = ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting")


class ScikitTrees(Reader):
    classes = tuple(f"sklearn.{family}{kind}" for family in _FAMILIES for kind in ("Regressor", "Classifier"))

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.n_inputs, self.names = model.n_features_in_, list(getattr(model, "feature_names_in_", ())) or None

    def signs(self) -> Mapping[Any, int]:
        given = getattr(self.model, "monotonic_cst", None)
        return given if isinstance(given, dict) else {} if given is None else dict(enumerate(given))

    def copy(self, inputs: pd.DataFrame) -> Copy | None:
        model = self.model
        if hasattr(model, "_predictors"):
            return _histogram_booster(model)
        if getattr(model, "init", None) not in (None, "zero") or getattr(model, "n_outputs_", 1) > 1:
            return None
        members = (
            np.ravel(model.estimators_)
            if isinstance(getattr(model, "estimators_", None), np.ndarray)
            else getattr(model, "estimators_", [model])
        )
        trees = forest_trees(SimpleNamespace(estimators_=members, n_features_in_=self.n_inputs))
        trees = replace(trees, values=trees.values[:, -1:], baseline=trees.baseline[-1:])  # the second class's share
        return Copy(trees, takes_gaps=get_tags(model).input_tags.allow_nan)


def _histogram_booster(model: Any) -> Copy:
    trees = boosted_trees(model)
    if model.is_categorical_ is None:
        return Copy(trees)
    # Inside it, the categories come first, as their places in sorted lists. It has no public view of that.
    order = np.argsort(~model.is_categorical_, stable=True)
    lists = [
        [own for own in known.tolist() if not pd.isna(own)]
        for known in model._preprocessor.named_transformers_["encoder"].categories_
    ]
    members = [tree for step in model._predictors for tree in step]
    firsts = np.cumsum([0, *(len(tree.raw_left_cat_bitsets) for tree in members)])
    numbers = [
        np.where(
            tree.nodes["is_categorical"] & ~tree.nodes["is_leaf"].astype(bool),
            first + tree.nodes["bitset_idx"].astype(int),
            -1,
        )
        for tree, first in zip(members, firsts, strict=False)
    ]
    sets = np.concatenate([tree.raw_left_cat_bitsets for tree in members]).astype("<u4").view(np.uint8)
    set_numbers, features = np.concatenate(numbers), np.where(trees.features < 0, -1, order[trees.features])
    thresholds = np.where(set_numbers < 0, trees.thresholds, -np.inf)
    trees = replace(trees, features=features, thresholds=thresholds, set_numbers=set_numbers, sets=sets)
    return Copy(trees, dict(zip(order.tolist(), lists, strict=False)))
