"""CatBoost's models."""

import json
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.auditing.importers.base import Copy, NoProofError, Reader, as_numbers, require_known, several_labels_error
from mt_bench.errors import UnsupportedError
from mt_bench.models.sums import of_tables, together
from mt_bench.models.trees import Trees
from mt_bench.schema.columns import category_key

# Under these, each output rises with the sum of its trees.
_RISING_LOSSES = {
    *("RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "Lq", "LogCosh", "LogLinQuantile", "Poisson"),
    *("Tweedie", "Cox", "SurvivalAft", "MultiRMSE", "MultiRMSEWithMissingValues", "MultiQuantile"),
    *("RMSEWithUncertainty", "Logloss", "CrossEntropy", "Focal"),
    *("YetiRank", "YetiRankPairwise", "PairLogit", "PairLogitPairwise", "QueryRMSE", "QuerySoftMax", "LambdaMart"),
}
_KNOWN_ENTRIES = {
    *("ctr_data", "features_info", "model_info", "oblivious_trees", "scale_and_bias"),
    *("float_features", "categorical_features", "ctrs"),
}
_KNOWN_SPLITS = ("FloatFeature", "OneHotFeature", "OnlineCtr")
_KNOWN_GAP_RULES = ("AsIs", "AsFalse", "AsTrue")
_LINKS = {"Poisson": "Exponent", "Tweedie": "Exponent", "RMSEWithUncertainty": "RMSEWithUncertainty"}
_ROWS_AT_ONCE = 5000  # each takes a number for each tree
_UNSEEN = "\x1f no category has this name"


class CatBoost(Reader):
    classes = tuple(f"catboost.CatBoost{kind}" for kind in ("", "Regressor", "Classifier", "Ranker"))

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        if not model.is_fitted():
            raise ValueError("it is not fitted")
        if model.get_embedding_feature_indices():
            raise UnsupportedError("This CatBoost model takes embeddings, which a table's cells cannot hold.")
        names = model.feature_names_
        self.n_inputs = len(names)
        self.names = None if names[0] in ("0", "") else names
        metadata = dict(model.get_metadata())
        # A sum of models has kept no parameters of its own.
        self._parameters = model.get_all_params() if "tree_learner_options" in metadata.get("params", "") else {}
        trained = json.loads(metadata.get("params", "{}"))
        self._loss = trained.get("loss_function", {}).get("type", "that it has not recorded")
        self.has_log_link = _LINKS.get(self._loss) == "Exponent"
        if self._loss in ("MultiLogloss", "MultiCrossEntropy"):
            raise several_labels_error()
        self.labels = np.asarray(model.classes_).tolist()
        if not self.labels:
            self.n_outputs = np.size(model.get_scale_and_bias()[1])
        if len(self.labels) == 2 and "binclass_probability_threshold" in metadata:
            self.threshold = float(metadata["binclass_probability_threshold"])
        self.text_inputs = {*model.get_cat_feature_indices(), *model.get_text_feature_indices()}
        self._number_inputs = [position for position in range(len(names)) if position not in self.text_inputs]

    def signs(self) -> dict[int, int]:
        """CatBoost numbers them among the columns of numbers alone."""
        stored = self._parameters.get("monotone_constraints", {})
        return dict(sorted((self._number_inputs[int(number)], int(sign)) for number, sign in stored.items()))

    def _typed(self, inputs: pd.DataFrame) -> pd.DataFrame:
        columns = [
            _as_categories(cells) if position in self.text_inputs else as_numbers(cells)
            for position, (_, cells) in enumerate(inputs.items())
        ]
        return pd.DataFrame(dict(enumerate(columns))).set_axis(self.model.feature_names_, axis=1)

    def answers(self, inputs: pd.DataFrame) -> Array:
        link = "Probability" if self.labels else _LINKS.get(self._loss, "RawFormulaVal")
        return np.asarray(self.model.predict(self._typed(inputs), prediction_type=link))

    def tells_apart(self, inputs: pd.DataFrame, position: int) -> Array:
        """It keeps only hashes of its categories. One that it knows sends a row to other leaves than an unseen one."""
        differs = []
        for start in range(0, len(inputs), _ROWS_AT_ONCE):
            given = self._typed(inputs.iloc[start : start + _ROWS_AT_ONCE])
            unseen = given.assign(**{given.columns[position]: _UNSEEN})
            differs.append((self.model.calc_leaf_indexes(given) != self.model.calc_leaf_indexes(unseen)).any(axis=1))
        return np.concatenate(differs)

    @cached_property
    def _dumped(self) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.json"
            self.model.save_model(str(path), format="json")
            return dict(json.loads(path.read_bytes()))

    def _require_safe_options(self) -> None:
        require_known("CatBoost's loss", [self._loss], _RISING_LOSSES)
        require_known("CatBoost's grow_policy", [self._parameters.get("grow_policy")], ["SymmetricTree", None])
        if self.model.get_text_feature_indices():
            raise NoProofError("CatBoost's text features")
        features = self._dumped["features_info"]
        require_known("CatBoost's entry", [*self._dumped, *features], _KNOWN_ENTRIES)
        gap_rules = (feature["nan_value_treatment"] for feature in features.get("float_features", []))
        require_known("CatBoost's nan_value_treatment", gap_rules, _KNOWN_GAP_RULES)
        splits = (split for tree in self._dumped["oblivious_trees"] for split in tree["splits"] or ())
        require_known("CatBoost's split", (split["split_type"] for split in splits), _KNOWN_SPLITS)

    def copy(self, inputs: pd.DataFrame, output: int) -> Copy:
        self._require_safe_options()
        n_inputs = inputs.shape[1]
        leaves = self.model.calc_leaf_indexes(self._typed(inputs))
        scale = self._dumped["scale_and_bias"][0]
        flag_numbers: dict[int, int] = {}  # by CatBoost's number for a split on categories, or on their statistics
        flags: list[Array] = []
        tables = []
        for number, tree in enumerate(self._dumped["oblivious_trees"]):
            splits = []
            for level, split in enumerate(tree["splits"] or ()):
                if split["split_type"] == "FloatFeature":
                    splits.append(self._split_on_number(split))
                    continue
                if split["split_index"] not in flag_numbers:
                    flag_numbers[split["split_index"]] = len(flags)
                    flags.append((leaves[:, number] >> level) & 1)
                splits.append((n_inputs + flag_numbers[split["split_index"]], 0.5, True))
            values = scale * np.reshape(tree["leaf_values"], (2 ** len(splits), -1))[:, output]
            if not splits:  # a constant, as a stump with two equal leaves
                splits = [(self._number_inputs[0], 0.0, True)]
                values = np.repeat(values, 2)
            tables.append((splits, values))
        trees = _as_trees(tables, n_inputs + len(flags))
        return Copy(trees, hidden=self._hidden_inputs(), flags=np.column_stack(flags) if flags else None)

    def _split_on_number(self, split: dict[str, Any]) -> tuple[int, float, bool]:
        """Its input, its threshold, and whether a gap goes left."""
        feature = self._dumped["features_info"]["float_features"][split["float_feature_index"]]
        gaps_go_right = feature["has_nans"] and feature["nan_value_treatment"] == "AsTrue"
        return feature["flat_feature_index"], split["border"], not gaps_go_right

    def _hidden_inputs(self) -> frozenset[int]:
        """The categories, and the numbers that a statistic combines with them."""
        statistics = self._dumped["features_info"].get("ctrs", [])
        elements = [element for statistic in statistics for element in statistic["elements"]]
        combined = [element["float_feature_index"] for element in elements if "float_feature_index" in element]
        return frozenset({*self.text_inputs, *(self._number_inputs[number] for number in combined)})


def _as_categories(cells: pd.Series) -> Array:
    """CatBoost spells whole numbers and booleans in its own way. It refuses all else but text."""
    return np.array([cell if isinstance(cell, str | int) else category_key(cell) for cell in cells.tolist()], object)


def _as_trees(tables: list[tuple[list[tuple[int, float, bool]], Array]], n_inputs: int) -> Trees:
    """From each symmetric tree's splits and leaves."""
    terms = []
    for splits, values in tables:
        features, thresholds, gaps_go_left = (np.array([column]) for column in zip(*splits, strict=True))
        tree = of_tables(n_inputs, features, thresholds, gaps_go_left, values[None], baseline=np.zeros(1))
        terms.append((1.0, tree))
    trees = together(terms, n_inputs)
    borders = trees.thresholds.astype(np.float32).astype(float)
    return replace(trees, thresholds=borders, rounds_inputs=True)
