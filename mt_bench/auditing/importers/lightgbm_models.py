"""LightGBM's boosters and estimators."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.libraries import library
from mt_bench._utils.words import listed
from mt_bench.auditing.importers.base import Copy, NoProofError, Reader, holds_codes, require_known, with_plain_codes
from mt_bench.auditing.importers.categories import typed_value
from mt_bench.errors import InputError
from mt_bench.objectives.choice import LOG_LINK
from mt_bench.training.booster_import import lightgbm_trees

# Under these, a prediction rises with the sum of the trees.
_RISING_OBJECTIVES = {
    *("regression", "regression_l1", "huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie"),
    *("binary", "cross_entropy", "cross_entropy_lambda", "lambdarank", "rank_xendcg"),
}
# The entries of a model's text that are known to be safe, before its trees and in them.
_KNOWN_ENTRIES = {
    *("tree", "version", "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx", "objective"),
    *("average_output", "feature_names", "monotone_constraints", "feature_infos", "tree_sizes"),
    *("Tree", "num_leaves", "num_cat", "split_feature", "split_gain", "threshold", "decision_type", "left_child"),
    *("right_child", "leaf_value", "leaf_weight", "leaf_count", "internal_value", "internal_weight"),
    *("internal_count", "cat_boundaries", "cat_threshold", "is_linear", "shrinkage"),
}
_HARMLESS_PARAMETERS = {"class_weight", "importance_type", "predict_disable_shape_check"}


class LightGBM(Reader):
    classes = ("lightgbm.Booster", "lightgbm.LGBMRegressor", "lightgbm.LGBMClassifier", "lightgbm.LGBMRanker")

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        is_booster = isinstance(model, library("lightgbm").Booster)
        self._booster = model if is_booster else model.booster_
        self._text = self._booster.model_to_string(num_iteration=1)
        names = self._booster.feature_name()
        self.n_inputs = len(names)
        self.names = None if names[0] == "Column_0" else names
        n_scores = int(self._entry(r"num_class=(\d+)"))
        objective = self._entry(r"objective=(\w+)")
        self.has_log_link = objective in LOG_LINK
        if objective in ("binary", "cross_entropy"):
            self.labels = [0, 1]
        elif objective in ("multiclass", "multiclassova"):
            self.labels = list(range(n_scores))
        else:
            self.n_outputs = n_scores
        self._ranges = self._entry("feature_infos=(.*)").split()  # [low:high], or the codes of categories, or none
        declared = map(int, re.findall(r"\d+", self._entry(r"\[categorical_feature: ([\d,]*)\]")))
        with_codes = (
            position for position, seen in enumerate(self._ranges) if seen != "none" and not seen.startswith("[")
        )
        self._unordered = {*declared, *with_codes}
        self._lists: list[list[Any]] = self._booster.pandas_categorical or []
        self._categories: dict[int, Sequence[Any]] | None = None

    def _entry(self, pattern: str) -> str:
        match = re.search(f"(?m)^{pattern}", self._text)
        return match[1] if match else ""

    def signs(self) -> dict[int, int]:
        signs = re.findall(r"-?\d+", self._entry(r"\[monotone_constraints: (.*)\]"))
        return dict(enumerate(map(int, signs)))

    def learn_categories(self, table: pd.DataFrame) -> None:
        """It lists the categories of the columns that were pandas categoricals, without saying which these were."""
        if not self._lists or holds_codes(table):
            return
        inputs = table[self.columns(table)]
        typed = [position for position, dtype in enumerate(inputs.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
        if len(typed) == len(self._lists):  # LightGBM's own rule
            self._categories = dict(zip(typed, self._lists, strict=True))
        elif self._categories is None:
            self._categories = self._place_lists(inputs)

    def _place_lists(self, inputs: pd.DataFrame) -> dict[int, Sequence[Any]]:
        """Find each list's column from the codes seen in training and, if that leaves a choice, from the cells."""
        is_text = np.array([dtype.kind not in "biuf" for dtype in inputs.dtypes])
        fits = np.array([[_may_be_codes(seen, len(known)) for seen in self._ranges] for known in self._lists])
        possible = _possible_places(fits, is_text)
        if not possible.any():
            raise InputError(
                f"The model was trained on {len(self._lists)} column(s) of categories, which do not match the "
                f"table's columns of text ({listed(map(repr, inputs.columns[is_text]), 8) or 'none'}). "
                "Give each column as it was in training."
            )
        for is_enough in (np.any, np.all):  # first one known cell will do, then all must be known
            if possible.sum() == len(self._lists):
                break
            for number, position in np.argwhere(possible):
                values = set(map(typed_value, self._lists[number]))
                cells = inputs.iloc[:, position].dropna().unique()
                fits[number, position] = not len(cells) or is_enough([typed_value(cell) in values for cell in cells])
            narrowed = _possible_places(fits, is_text)
            possible = narrowed if narrowed.any() else possible
        categories: dict[int, Sequence[Any]] = {}
        for known, row in zip(self._lists, possible, strict=True):
            positions = np.flatnonzero(row).tolist()
            if len(positions) == 1:
                categories[positions[0]] = known
            elif not _are_their_own_codes(known, inputs.iloc[:, positions]):
                raise InputError(
                    f"LightGBM has not kept which column has the categories {listed(map(repr, known), 5)}, and these "
                    f"rows do not settle it between {listed(map(repr, inputs.columns[positions]), 8)}. Give more "
                    "rows, or in Python a DataFrame with the types of training."
                )
        return categories

    def categories(self, inputs: pd.DataFrame) -> dict[int, Sequence[Any]]:
        return {} if holds_codes(inputs) else dict(self._categories or {})

    def is_ordered(self, position: int) -> bool:
        return position not in self._unordered

    def copy(self, inputs: pd.DataFrame, output: int) -> Copy:
        self._require_safe_options()
        trees = lightgbm_trees(self._booster)
        return Copy(trees, with_plain_codes(trees, self.categories(inputs)))

    def _require_safe_options(self) -> None:
        objective, *settings = self._entry("objective=(.+)").split() or ["custom"]
        require_known("LightGBM's objective", [objective], _RISING_OBJECTIVES)
        for setting in settings:
            name, _, value = setting.partition(":")
            if setting != "sqrt" and not (name == "sigmoid" and float(value) > 0):
                raise NoProofError(f"LightGBM's option {setting}")
        text = self._booster.model_to_string().partition("\nend of trees")[0]
        if "\nis_linear=1" in text:
            raise NoProofError("LightGBM's option linear_tree")
        if self._entry(r"\[zero_as_missing: (\d)") == "1":
            raise NoProofError("LightGBM's option zero_as_missing")
        require_known("LightGBM's entry", re.findall(r"(?m)^\w+", text), _KNOWN_ENTRIES)
        if self.model is self._booster:
            return
        # An estimator hands all of its parameters to each prediction. Those that the text lists are for training.
        aliases = library("lightgbm").basic._ConfigAliases
        for_training = aliases.get(*re.findall(r"(?m)^\[(\w+): ", self._text))
        given = [name for name, value in self.model.get_params().items() if value is not None and value is not False]
        require_known("LightGBM's option", given, for_training | _HARMLESS_PARAMETERS)

    def answers(self, inputs: pd.DataFrame) -> Array:
        return np.asarray(self._booster.predict(self.coded(inputs)))


def _may_be_codes(seen: str, n_categories: int) -> bool:
    """Whether what training saw in a column can be the codes of that many categories."""
    if seen == "none":
        return True
    numbers = [float(number) for number in seen.strip("[]").split(":")]
    least = 0 if seen.startswith("[") else -1  # a list of codes starts with -1
    return all(number.is_integer() and least <= number < n_categories for number in numbers)


def _are_their_own_codes(known: list[Any], candidates: pd.DataFrame) -> bool:
    """Categories such as 0, 1, 2 or False, True read the same as plain numbers, so their column does not matter."""
    is_known = all(set(cells.dropna()) <= set(known) for _, cells in candidates.items())
    return is_known and known == list(range(len(known)))


def _possible_places(fits: Array, needs_list: Array) -> Array:
    """Where each list can be, (lists, columns), if they keep their order and no column that needs one lacks it."""

    def reachable(fits: Array, needs_list: Array) -> Array:
        """[i, j] says whether the first i lists can be placed among the first j columns."""
        table = np.zeros((fits.shape[0] + 1, fits.shape[1] + 1), bool)
        table[0, 0] = True
        for column in range(fits.shape[1]):
            table[:, column + 1] = table[:, column] & ~needs_list[column]
            table[1:, column + 1] |= table[:-1, column] & fits[:, column]
        return table

    before = reachable(fits, needs_list)
    after = reachable(fits[::-1, ::-1], needs_list[::-1])[::-1, ::-1]
    return np.asarray(before[:-1, :-1] & fits & after[1:, 1:])
