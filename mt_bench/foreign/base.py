"""What is read from another library's model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mt_bench.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.errors import InputError
from mt_bench.models.trees import Trees
from mt_bench.schema.columns import category_key
from mt_bench.schema.frames import as_table
from mt_bench.tables.conforming import known_categories
from mt_bench.tables.header import require_column


@dataclass(frozen=True)
class Copy:
    """Trees whose sum the model's output rises with. They read its inputs in order, with a category as its place.

    Any further inputs are flags that stand for splits which we cannot follow, and which may depend on `hidden` inputs.
    """

    trees: Trees
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    takes_gaps: bool = True
    hidden: frozenset[int] = frozenset()


class Reader:
    """One library's model, in its own form. A subclass says what it can, and answers for a raw model."""

    classes: ClassVar[tuple[str, ...]] = ()  # as module.Class, without inner modules. A subclass may predict otherwise
    names: list[str] | None = None  # of its inputs
    n_inputs: int
    n_classes = 0
    constraints: Sequence[Constraint] = ()  # in our own form

    def __init__(self, model: Any) -> None:
        self.model = model

    def signs(self) -> Mapping[Any, int]:
        """The directions that it was trained under, by an input's number or name."""
        return {}

    @property
    def declares(self) -> bool:
        return any(self.signs().values()) or bool(self.constraints)

    def meet(self, table: pd.DataFrame) -> None:
        """Learn from the user's whole table what the model has not kept."""

    def categories(self, inputs: pd.DataFrame) -> dict[int, Sequence[Any]]:
        return {}

    def copy(self, inputs: pd.DataFrame) -> Copy | None:
        """It may also raise a ValueError or a KeyError for a form of model that it does not know."""
        return None

    def answers(self, inputs: pd.DataFrame) -> Array:
        raise NotImplementedError

    def columns(self, table: pd.DataFrame) -> list[Any]:
        """Those of the table that are its inputs, in order."""
        if self.names and all(isinstance(name, str) for name in table.columns):
            return [require_column(name, list(table.columns)) for name in self.names]
        if table.shape[1] != self.n_inputs:
            raise InputError(
                f"The model takes {self.n_inputs} unnamed columns, but the table has {table.shape[1]}. Give just "
                "those, in the order of training; --target leaves one out."
            )
        return list(table.columns)

    def coded(self, inputs: pd.DataFrame) -> Array:
        """As numbers, with each category as its place, and NaN for an unknown one."""
        columns = [cells for _, cells in inputs.items()]
        for at, known in self.categories(inputs).items():
            text = columns[at].astype(object).map(category_key, "ignore")
            columns[at] = known_categories(text, known).map({category: code for code, category in enumerate(known)})
        return np.column_stack([cells.to_numpy(float, na_value=np.nan) for cells in columns])


class Predictor:
    """A raw model as one that predicts for a table."""

    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.feature_names_in_ = reader.names or []
        self.text_columns_ = getattr(reader, "text_columns", [])
        self.special_ = getattr(reader, "special", {})

    def _answers(self, X: Any) -> Array:
        self.reader.meet(table := as_table(X))
        return self.reader.answers(table[self.reader.columns(table)])

    def predict(self, X: Any) -> Array:
        return self._answers(X)


class ClassPredictor(Predictor):
    @property
    def classes_(self) -> Array:
        return np.array(getattr(self.reader, "labels", None) or range(self.reader.n_classes))

    def predict_proba(self, X: Any) -> Array:
        answers = self._answers(X).reshape(len(X), -1)
        return np.hstack([1 - answers, answers]) if answers.shape[1] == 1 else answers

    def predict(self, X: Any) -> Array:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])
