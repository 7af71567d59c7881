"""XGBoost's boosters and estimators."""

import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from mt_bench._utils.arrays import Array
from mt_bench._utils.libraries import library
from mt_bench.auditing.importers.base import (
    Copy,
    NoProofError,
    Reader,
    holds_codes,
    require_known,
    several_labels_error,
    trees_of_output,
    with_plain_codes,
)
from mt_bench.errors import InputError
from mt_bench.training.booster_import import xgboost_trees

# Under these, each output rises with the sum of its trees.
_RISING_OBJECTIVES = {
    *("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror"),
    *("reg:logistic", "reg:gamma", "reg:tweedie", "count:poisson", "survival:cox", "survival:aft"),
    *("binary:logistic", "binary:logitraw", "binary:hinge", "rank:pairwise", "rank:ndcg", "rank:map"),
}
_LOG_LINK_OBJECTIVES = {"reg:gamma", "reg:tweedie", "count:poisson", "survival:cox", "survival:aft"}
# The entries of a model's JSON that are known to be safe: of the learner, its parameters, the ensemble and a tree.
_KNOWN_ENTRIES = {
    *("attributes", "feature_names", "feature_types", "gradient_booster", "learner_model_param", "objective"),
    *("base_score", "boost_from_average", "num_class", "num_feature", "num_target"),
    *("name", "model", "cats", "gbtree_model_param", "iteration_indptr", "tree_info", "trees"),
    *("base_weights", "categories", "categories_nodes", "categories_segments", "categories_sizes", "default_left"),
    *("id", "left_children", "loss_changes", "parents", "right_children", "split_conditions", "split_indices"),
    *("split_type", "sum_hessian", "tree_param"),
}
_ESTIMATORS = ("XGBRegressor", "XGBClassifier", "XGBRFRegressor", "XGBRFClassifier", "XGBRanker")


class XGBoost(Reader):
    """A file answers as the object that saved it: an estimator stops at its best iteration, and a Booster does not."""

    classes = tuple(f"xgboost.{name}" for name in ("Booster", *_ESTIMATORS))
    reads_absent_as_gap = True
    refuses_unseen = True

    def __init__(self, model: Any, *, from_file: bool = False) -> None:
        super().__init__(model)
        xgboost = library("xgboost")
        self._is_estimator = not isinstance(model, xgboost.Booster)
        self._booster = model.get_booster() if self._is_estimator else model
        self._config = self._booster.save_config()
        self.names = self._booster.feature_names
        self.n_inputs = self._booster.num_features()
        learner = json.loads(self._config)["learner"]
        self._objective = learner["objective"]["name"]
        self.has_log_link = self._objective in _LOG_LINK_OBJECTIVES
        self._kind = learner["gradient_booster"]["name"]
        saved_by = json.loads(self._booster.attr("scikit_learn") or "{}") if from_file else {}
        is_classifier = isinstance(model, xgboost.XGBClassifier) or saved_by.get("_estimator_type") == "classifier"
        self._read_outputs(learner["learner_model_param"], is_classifier=is_classifier)
        self._n_rounds = self._rounds_in_use(stops_early=self._is_estimator or bool(saved_by))
        self._categories = self._stored_categories()

    def _read_outputs(self, sizes: dict[str, str], *, is_classifier: bool) -> None:
        n_targets = int(sizes["num_target"])
        if self._objective.startswith("multi:"):
            self.labels = list(range(int(sizes["num_class"])))
        elif n_targets > 1 and is_classifier:
            raise several_labels_error()
        elif n_targets == 1 and (is_classifier or self._objective == "binary:logistic"):
            self.labels = [0, 1]
        else:
            self.n_outputs = max(n_targets, int(sizes["num_class"]))

    def _rounds_in_use(self, *, stops_early: bool) -> int:
        """0 stands for all."""
        best_iteration = self._booster.attr("best_iteration")
        if best_iteration is None or self._kind == "gblinear":
            return 0
        n_best = int(best_iteration) + 1
        n_all = self._booster.num_boosted_rounds()
        if not stops_early and n_best < n_all:
            self.notes = [
                f"A Booster saved this file, so all {n_all} rounds count, as in Booster.predict. To stop at the best "
                f"iteration, save the estimator, or booster[:{n_best}]."
            ]
        return n_best if stops_early else 0

    def _stored_categories(self) -> dict[int, Sequence[Any]]:
        if "c" not in (self._booster.feature_types or ()):
            return {}
        stored = self._booster.get_categories(export_to_arrow=True)
        return {
            position: (names.view("binary") if names.type == "string" else names).to_pylist()
            for position, (_, names) in enumerate(stored.to_arrow() or ())
            if names is not None
        }

    def signs(self) -> dict[int, int]:
        """Its files leave them out."""
        match = re.search(r'"monotone_constraints": ?"(.*?)"', self._config)
        return dict(enumerate(map(int, re.findall(r"-?\d+", match[1])))) if match else {}

    def learn_categories(self, table: pd.DataFrame) -> None:
        if holds_codes(table):
            return
        columns = self.columns(table)
        for position, stored in self._categories.items():
            if stored and isinstance(stored[0], bytes):
                self._categories[position] = _category_names(stored, table[columns[position]])

    def categories(self, inputs: pd.DataFrame) -> dict[int, Sequence[Any]]:
        if holds_codes(inputs):
            return {}
        # Where it has kept no list, XGBoost takes the codes of the table's own categories.
        of_table = {
            position: list(dtype.categories)
            for position, dtype in enumerate(inputs.dtypes)
            if isinstance(dtype, pd.CategoricalDtype)
        }
        return of_table | self._categories

    def copy(self, inputs: pd.DataFrame, output: int) -> Copy:
        require_known("XGBoost's booster", [self._kind], ["gbtree"])
        booster = self._booster[: self._n_rounds] if self._n_rounds else self._booster
        self._require_safe_options(json.loads(booster.save_raw("json"))["learner"])
        trees = trees_of_output(xgboost_trees(booster, np.zeros(self.n_outputs)), output)
        return Copy(trees, with_plain_codes(trees, self.categories(inputs)))

    def _require_safe_options(self, learner: dict[str, Any]) -> None:
        require_known("XGBoost's objective", [self._objective], _RISING_OBJECTIVES)
        if self._is_estimator and callable(self.model.objective):
            raise NoProofError("XGBoost's objective custom")
        if self._is_estimator and self.model.missing is not None and not np.isnan(self.model.missing):
            raise NoProofError(f"XGBoost's option missing={self.model.missing:g}")
        ensemble = learner["gradient_booster"]["model"]
        if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in ensemble["trees"]):
            raise NoProofError("XGBoost's option multi_strategy=multi_output_tree")
        sections = (learner, learner["learner_model_param"], learner["gradient_booster"], ensemble, *ensemble["trees"])
        for section in sections:
            require_known("XGBoost's entry", section, _KNOWN_ENTRIES)

    def answers(self, inputs: pd.DataFrame) -> Array:
        matrix = library("xgboost").DMatrix(self.coded(inputs))
        gives_classes = self._objective == "multi:softmax"
        answers = self._booster.predict(
            matrix, output_margin=gives_classes, validate_features=False, iteration_range=(0, self._n_rounds)
        )
        return np.asarray(softmax(answers, axis=1) if gives_classes else answers)


def _category_names(stored: Sequence[bytes], cells: pd.Series) -> list[str]:
    """XGBoost 3.2 cuts their bytes by their lengths in letters, so that Köln and Rio come back as Köl and nRi."""
    joined = b"".join(stored)
    if joined.isascii():
        return [name.decode() for name in stored]
    names = list(map(str, cells.astype("category").cat.categories))
    if list(map(len, names)) != list(map(len, stored)) or not "".join(names).encode().startswith(joined):
        raise InputError(
            f"XGBoost has not kept the names of the categories of {cells.name!r} whole, as some are not ASCII. Give a "
            f"table that has just those {len(stored)}. If they were not sorted, pass the training DataFrame in Python."
        )
    return names
