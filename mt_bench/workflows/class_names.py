"""What a table calls a model's classes. A booster knows them only as 0 and 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mt_bench._utils.words import listed
from mt_bench.errors import InputError
from mt_bench.models.predictor import Predictor
from mt_bench.schema.columns import category_key
from mt_bench.tables.cells import CellReader
from mt_bench.tables.conforming import known_categories
from mt_bench.tables.header import require_column


@dataclass(frozen=True)
class ClassNames:
    """`names` has the table's name for each of the model's `classes`."""

    classes: list[Any]
    names: list[Any]

    @classmethod
    def of(cls, predictor: Predictor, given: Sequence[str] = ()) -> "ClassNames":
        classes = predictor.classes.tolist()
        if given and (len(given) != len(classes) or len(set(given)) < len(given)):
            has = f"the classes {listed(map(repr, classes), 10)}" if classes else "no classes"
            raise InputError(f"--classes names each of the model's classes once, in their order. The model has {has}.")
        return cls(classes, list(given) or classes)

    @property
    def notes(self) -> list[str]:
        pairs = [f"{own!r} is {name!r}" for own, name in zip(self.classes, self.names, strict=True) if own != name]
        return [f"Of the model's classes, {listed(pairs)}."] if pairs else []

    def models_class(self, name: Any) -> Any:
        """For the name of the favourable class, if one is given."""
        if name is None or not self.classes:
            return name
        (found,) = self._models_classes(pd.Series([category_key(name)]))
        if pd.isna(found):
            raise InputError(f"The favourable class is {name!r}, {self._what_to_do}")
        return found

    def read_labels(self, reader: CellReader, target: str) -> pd.Series:
        """As numbers, or as the model's classes."""
        column = require_column(target, reader.sheet.names)
        if not self.classes:
            return reader.values(column, "number")
        text = reader.values(column, "text")
        labels = self._models_classes(text)
        unknown = text[labels.isna() & text.notna()]
        if len(unknown):
            raise InputError(f"Row {unknown.index[0]} has the class {unknown.iloc[0]!r}, {self._what_to_do}")
        return labels

    def _models_classes(self, text: pd.Series) -> pd.Series:
        names = known_categories(text, self.names)
        return names.map(pd.Series(self.classes, self.names, dtype=object))

    @property
    def _what_to_do(self) -> str:
        text = f"which the model lacks. Choose from: {', '.join(map(str, self.names[:20]))}."
        if all(isinstance(name, int | float) for name in self.names):
            text += " If the table has names for those, give them to audit in that order, as in --classes good,bad."
        return text
