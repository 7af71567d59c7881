"""scikit-learn's trees, forests and boosters, and its wrapper for several outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import tree as sklearn_trees
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from mt_bench._utils.arrays import Array
from mt_bench.auditing.importers.base import (
    Copy,
    NoProofError,
    Reader,
    require_known,
    several_labels_error,
    trees_of_output,
)
from mt_bench.models.trees import Trees
from mt_bench.training.sklearn_import import boosted_trees, forest_trees

_FAMILIES = ("DecisionTree", "ExtraTree", "RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting")
_TREES = ("DecisionTreeRegressor", "DecisionTreeClassifier", "ExtraTreeRegressor", "ExtraTreeClassifier")
# Under these, a prediction rises with the sum of the trees.
_RISING_LOSSES = (
    *("squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma"),
    *("log_loss", "exponential"),
)
# The known parameters. All but loss, init, learning_rate and categorical_features only shape the trees.
_KNOWN_PARAMETERS = {
    *("loss", "init", "learning_rate", "categorical_features", "alpha", "bootstrap", "ccp_alpha", "class_weight"),
    *("criterion", "early_stopping", "interaction_cst", "l2_regularization", "max_bins", "max_depth", "max_features"),
    *("max_iter", "max_leaf_nodes", "max_samples", "min_impurity_decrease", "min_samples_leaf", "min_samples_split"),
    *("min_weight_fraction_leaf", "monotonic_cst", "n_estimators", "n_iter_no_change", "n_jobs", "oob_score"),
    *("quantile", "random_state", "scoring", "splitter", "subsample", "tol", "validation_fraction", "verbose"),
    "warm_start",
}


class ScikitTrees(Reader):
    classes = tuple(f"sklearn.{family}{kind}" for family in _FAMILIES for kind in ("Regressor", "Classifier"))

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        check_is_fitted(model)
        self.n_inputs = model.n_features_in_
        self.names = list(getattr(model, "feature_names_in_", ())) or None
        self.n_outputs = getattr(model, "n_outputs_", 1)
        if is_classifier(model) and self.n_outputs > 1:
            raise several_labels_error()
        self._is_histogram = type(model).__name__.startswith("HistGradientBoosting")
        self.has_log_link = self._is_histogram and model.loss in ("poisson", "gamma")

    def signs(self) -> Mapping[Any, int]:
        given = getattr(self.model, "monotonic_cst", None)
        if given is None:
            return {}
        return given if isinstance(given, dict) else dict(enumerate(given))

    def categories(self, inputs: pd.DataFrame) -> dict[int, Sequence[Any]]:
        if not self._is_histogram or self.model.is_categorical_ is None:
            return {}
        encoder = self.model._preprocessor.named_transformers_["encoder"]  # it has no public view of them
        lists = [[category for category in known.tolist() if not pd.isna(category)] for known in encoder.categories_]
        return dict(zip(np.flatnonzero(self.model.is_categorical_).tolist(), lists, strict=True))

    def _require_safe_options(self) -> None:
        parameters = {name: value for name, value in self.model.get_params(deep=False).items() if value is not None}
        if not self._is_histogram and "categorical_features" in parameters:
            raise NoProofError("scikit-learn's option categorical_features")
        require_known("scikit-learn's option", parameters, _KNOWN_PARAMETERS)
        loss = parameters.get("loss", "squared_error")
        require_known("scikit-learn's loss", [loss if isinstance(loss, str) else "custom"], _RISING_LOSSES)
        start = getattr(self.model, "init_", "zero")
        if start != "zero" and type(start).__name__ != "DummyRegressor" and getattr(start, "strategy", "") != "prior":
            raise NoProofError(f"scikit-learn's option init={type(start).__name__}")
        if is_classifier(self.model) and len(self.model.classes_) != 2:
            raise NoProofError(f"{len(self.model.classes_)} classes")

    def copy(self, inputs: pd.DataFrame, output: int) -> Copy:
        self._require_safe_options()
        model = self.model
        if self._is_histogram:
            return Copy(_histogram_trees(model), self.categories(inputs))
        members: Any = getattr(model, "estimators_", [model])
        is_booster = isinstance(members, np.ndarray)
        members = members.ravel() if is_booster else members
        plain_trees = [getattr(sklearn_trees, name) for name in _TREES]
        require_known("a member of the kind", map(type, members), plain_trees)
        trees = forest_trees(SimpleNamespace(estimators_=members, n_features_in_=self.n_inputs))
        if is_booster:  # it applies its learning rate at each prediction
            trees = replace(trees, values=trees.values * model.learning_rate)
        elif is_classifier(model):
            output = 1  # the second class's share
        return Copy(trees_of_output(trees, output), takes_gaps=get_tags(model).input_tags.allow_nan)


def _histogram_trees(model: Any) -> Trees:
    trees = boosted_trees(model)
    if model.is_categorical_ is None:
        return trees
    members = [tree for step in model._predictors for tree in step]
    set_numbers = []
    first_set = 0
    for member in members:
        splits_on_set = member.nodes["is_categorical"].astype(bool) & ~member.nodes["is_leaf"].astype(bool)
        set_numbers.append(np.where(splits_on_set, first_set + member.nodes["bitset_idx"].astype(int), -1))
        first_set += len(member.raw_left_cat_bitsets)
    numbers = np.concatenate(set_numbers)
    sets = np.concatenate([member.raw_left_cat_bitsets for member in members]).astype("<u4").view(np.uint8)
    positions = np.argsort(~model.is_categorical_, stable=True)  # inside it, the categories come first
    features = np.where(trees.features < 0, -1, positions[trees.features])
    thresholds = np.where(numbers < 0, trees.thresholds, -np.inf)
    return replace(trees, features=features, thresholds=thresholds, set_numbers=numbers, sets=sets)


class OnePerOutput(Reader):
    """A MultiOutputRegressor, whose `members` are the readers of its clones."""

    classes = ("sklearn.MultiOutputRegressor",)

    def __init__(self, model: Any, members: Sequence[Reader]) -> None:
        super().__init__(model)
        self._members = members
        self._first = members[0]  # all were trained on the same table, under the same options
        self.names = self._first.names
        self.n_inputs = self._first.n_inputs
        self.n_outputs = len(members)
        self.text_inputs = self._first.text_inputs
        self.reads_absent_as_gap = self._first.reads_absent_as_gap
        self.refuses_unseen = self._first.refuses_unseen

    def signs(self) -> Mapping[Any, int]:
        return self._first.signs()

    def learn_categories(self, table: pd.DataFrame) -> None:
        for member in self._members:
            member.learn_categories(table)

    def categories(self, inputs: pd.DataFrame) -> dict[int, Sequence[Any]]:
        return self._first.categories(inputs)

    def is_ordered(self, position: int) -> bool:
        return self._first.is_ordered(position)

    def tells_apart(self, inputs: pd.DataFrame, position: int) -> Array:
        return np.asarray(np.any([member.tells_apart(inputs, position) for member in self._members], axis=0))

    def copy(self, inputs: pd.DataFrame, output: int) -> Copy:
        return self._members[output].copy(inputs, 0)
