"""LightGBM, XGBoost and CatBoost."""

import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.arrays import Array
from mt_bench.errors import InputError
from mt_bench.foreign.base import Copy, Reader
from mt_bench.methods.common.boosters import lightgbm_trees, xgboost_trees
from mt_bench.models.sums import of_tables, together
from mt_bench.models.trees import Trees


def _numbered(text: str) -> dict[int, int]:
    return dict(enumerate(map(int, re.findall(r"-?\d+", text))))


def _with_plain_codes(trees: Trees, categories: Mapping[int, Sequence[Any]]) -> dict[int, Sequence[Any]]:
    """An input of categories that has no list of them was given as their codes. One more stands for all others."""
    if trees.sets is None or trees.set_numbers is None:
        return dict(categories)
    codes = range(8 * trees.sets.shape[1])
    return {int(at): codes for at in np.unique(trees.features[trees.set_numbers >= 0])} | dict(categories)


class LightGBM(Reader):
    classes = ("lightgbm.Booster", "lightgbm.LGBMRegressor", "lightgbm.LGBMClassifier", "lightgbm.LGBMRanker")

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._booster = getattr(model, "booster_", model)
        self._text, names = self._booster.model_to_string(num_iteration=1), self._booster.feature_name()
        self.n_inputs, self.names = len(names), None if names[0] == "Column_0" else names
        objective = self._entry(r"objective=(\w+)")
        self.n_classes = 2 if objective in ("binary", "cross_entropy") else int(self._entry(r"num_class=(\d+)"))
        self.n_classes *= self.n_classes > 1
        self.text_columns = [names[at] for at in self._categorical() if self._booster.pandas_categorical]

    def _entry(self, pattern: str) -> str:
        return found[1] if (found := re.search(f"(?m)^{pattern}", self._text)) else ""

    def _categorical(self) -> list[int]:
        ranges = self._entry("feature_infos=(.*)").split()
        listed = re.findall(r"\d+", self._entry(r"\[categorical_feature: ([\d,]*)\]"))
        return sorted({*map(int, listed), *(at for at, own in enumerate(ranges) if own != "none" and own[0] != "[")})

    def signs(self) -> dict[int, int]:
        return _numbered(self._entry(r"\[monotone_constraints: (.*)\]"))

    def categories(self, inputs: pd.DataFrame) -> dict[int, Sequence[Any]]:
        """It lists those of the columns that were pandas categoricals, without saying which these were."""
        if not (lists := self._booster.pandas_categorical):
            return {}
        texts = [at for at, kind in enumerate(inputs.dtypes) if kind.kind not in "biuf"]
        for places in (texts, self._categorical(), sorted({*texts, *self._categorical()})):
            if len(places) == len(lists):
                return dict(zip(places, lists, strict=True))
        raise ValueError(f"it was trained on {len(lists)} columns of categories, and the table has {len(texts)}")

    def copy(self, inputs: pd.DataFrame) -> Copy:
        return Copy(trees := lightgbm_trees(self._booster), _with_plain_codes(trees, self.categories(inputs)))

    def answers(self, inputs: pd.DataFrame) -> Array:
        return np.asarray(self._booster.predict(self.coded(inputs)))


def _category_names(stored: list[bytes], cells: pd.Series) -> list[str]:
    """XGBoost 3.2 cuts their bytes by their lengths in letters, so that Köln and Rio come back as Köl and nRi."""
    if (joined := b"".join(stored)).isascii():
        return [name.decode() for name in stored]
    names = list(map(str, cells.astype("category").cat.categories))
    if len(names) != len(stored) or not "".join(names).encode().startswith(joined):
        raise InputError(
            f"XGBoost has not kept the names of the categories of {cells.name!r} whole, as some are not ASCII. Give a "
            f"table that has just those {len(stored)}. If they were not sorted, pass the training DataFrame in Python."
        )
    return names


class XGBoost(Reader):
    classes = tuple(
        f"xgboost.{name}" for name in ("Booster", "XGBRegressor", "XGBClassifier", "XGBRFRegressor", "XGBRFClassifier")
    )

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._booster = model.get_booster() if hasattr(model, "get_booster") else model
        self._config, self.names = self._booster.save_config(), self._booster.feature_names
        self.n_inputs, learner = self._booster.num_features(), json.loads(self._config)["learner"]
        objective, count = learner["objective"]["name"], int(learner["learner_model_param"]["num_class"])
        self.n_classes = 2 if objective == "binary:logistic" else count * (objective == "multi:softprob")
        stored = (
            []
            if "c" not in (self._booster.feature_types or ())
            else self._booster.get_categories(export_to_arrow=True).to_arrow()
        )
        self._categories = {
            at: (own.view("binary") if own.type == "string" else own).to_pylist()
            for at, (_, own) in enumerate(stored or ())
            if own is not None
        }
        self.text_columns = [self.names[at] for at in self._categories if self.names]

    def signs(self) -> dict[int, int]:
        """Its files leave them out."""
        return _numbered(found[1]) if (found := re.search(r'"monotone_constraints": ?"(.*?)"', self._config)) else {}

    def meet(self, table: pd.DataFrame) -> None:
        for at, stored in self._categories.items():
            if stored and isinstance(stored[0], bytes):
                self._categories[at] = _category_names(stored, table[self.columns(table)[at]])

    def categories(self, inputs: pd.DataFrame) -> dict[int, Sequence[Any]]:
        return dict(self._categories)

    def copy(self, inputs: pd.DataFrame) -> Copy | None:
        booster = self._booster
        if self.model is not booster:
            if not np.isnan(self.model.missing):
                return None
            booster = booster[: booster.best_iteration + 1] if booster.attr("best_iteration") else booster
        trees = xgboost_trees(booster, np.zeros(1))
        return Copy(trees, _with_plain_codes(trees, self._categories))

    def answers(self, inputs: pd.DataFrame) -> Array:
        return np.asarray(self._booster.inplace_predict(self.coded(inputs), validate_features=False))


class CatBoost(Reader):
    classes = ("catboost.CatBoost", "catboost.CatBoostRegressor", "catboost.CatBoostClassifier")

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        names, self._parameters = model.feature_names_, model.get_all_params()
        self.n_inputs, self.names = len(names), None if names[0] == "0" else names
        self.labels = np.asarray(model.classes_).tolist()
        self.n_classes = len(self.labels)
        self.text_columns = [names[at] for at in model.get_cat_feature_indices()]

    def signs(self) -> dict[int, int]:
        return dict(
            sorted((int(at), int(sign)) for at, sign in self._parameters.get("monotone_constraints", {}).items())
        )

    def copy(self, inputs: pd.DataFrame) -> Copy | None:
        with tempfile.TemporaryDirectory() as folder:
            self.model.save_model(path := str(Path(folder) / "model.json"), format="json")
            dumped = json.loads(Path(path).read_bytes())
        described, flags, terms = dumped["features_info"], dict[int, int](), []
        numbers = described.get("float_features", [])
        for tree in (tree for tree in dumped["oblivious_trees"] if tree["splits"]):
            splits = []
            for split in tree["splits"]:
                if split["split_type"] == "FloatFeature":
                    own = numbers[split["float_feature_index"]]
                    splits.append((own["flat_feature_index"], split["border"], own["nan_value_treatment"] != "AsTrue"))
                else:  # a split on categories, or on a statistic of them
                    splits.append((self.n_inputs + flags.setdefault(split["split_index"], len(flags)), 0.5, True))
            terms.append((splits, np.array([tree["leaf_values"]]) * dumped["scale_and_bias"][0]))
        if any(values.size != 2 ** len(splits) for splits, values in terms) or not terms:
            return None
        size = self.n_inputs + len(flags)
        parts = []
        for splits, values in terms:
            features, thresholds, gaps_go_left = (np.array([own]) for own in zip(*splits, strict=True))
            parts.append((1.0, of_tables(size, features, thresholds, gaps_go_left, values, baseline=np.zeros(1))))
        borders = (trees := together(parts, size)).thresholds.astype(np.float32).astype(float)
        mixed = [
            own
            for statistic in described.get("ctrs", [])
            for own in statistic["elements"]
            if "float_feature_index" in own
        ]
        hidden = {
            *self.model.get_cat_feature_indices(),
            *(numbers[own["float_feature_index"]]["flat_feature_index"] for own in mixed),
        }
        return Copy(replace(trees, thresholds=borders, rounds_inputs=True), hidden=frozenset(hidden))

    def answers(self, inputs: pd.DataFrame) -> Array:
        inputs = inputs.set_axis(self.model.feature_names_, axis=1)
        inputs = inputs.assign(**{name: inputs[name].astype(object).map(str) for name in self.text_columns})
        is_count = self._parameters["loss_function"].startswith(("Poisson", "Tweedie"))
        kind = "Probability" if self.n_classes else "Exponent" if is_count else "RawFormulaVal"
        return np.asarray(self.model.predict(inputs, prediction_type=kind))
