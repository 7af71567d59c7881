"""The `Predictor`s of other libraries' models that we can see into."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mt_bench._utils.arrays import Array
from mt_bench.auditing.importers.base import Reader
from mt_bench.models.adapters import ForeignModel
from mt_bench.models.predictor import Predictor
from mt_bench.objectives.decision import predicted_classes
from mt_bench.schema.frames import as_table


class LibraryModel(ForeignModel):
    """An estimator, which is asked through its own `predict`. The `reader` knows its trees and its categories."""

    def __init__(self, model: Any, reader: Reader) -> None:
        super().__init__(model)
        self.reader = reader

    def in_training_order(self, table: pd.DataFrame) -> pd.DataFrame:
        """LightGBM's estimators would read the columns by position."""
        return table[self.reader.columns(table)]


class RawModel(LibraryModel):
    """A booster or an ONNX graph. It has no `predict` for a table, so its reader answers for it."""

    def __init__(self, reader: Reader) -> None:
        self.model = reader.model
        self.reader = reader
        self.classifies = bool(reader.labels)
        self.classes = np.array(reader.labels)
        self.threshold = reader.threshold
        self.input_names = reader.names or []
        self.special = reader.special

    def outputs(self, X: Any) -> Array:
        inputs = self._inputs(X)
        answers = self.reader.answers(inputs)
        if not self.classifies:
            return answers
        answers = answers.reshape(len(inputs), -1)
        return np.hstack([1 - answers, answers]) if answers.shape[1] == 1 else answers

    def predict(self, X: Any) -> Array:
        if not self.classifies:
            return self.outputs(X)
        labels = self.reader.predicted_labels(self._inputs(X))
        if labels is not None:
            return labels
        return np.asarray(self.classes[predicted_classes(self.outputs(X), self.threshold)])

    def in_training_order(self, table: pd.DataFrame) -> pd.DataFrame:
        return table

    def _inputs(self, X: Any) -> pd.DataFrame:
        if sparse.issparse(X):
            X = X.toarray()
            if self.reader.reads_absent_as_gap:
                X = np.where(X == 0, np.nan, X)
        table = as_table(X)
        self.reader.learn_categories(table)
        return table[self.reader.columns(table)]


def predicts_through_log_link(predictor: Predictor) -> bool:
    """Whether a model of ours, or a booster that we can see into, is known to have a log link."""
    reader = reader_of(predictor)
    return reader.has_log_link if reader else predictor.has_log_link


def reader_of(predictor: Predictor) -> Reader | None:
    """None for a model of ours, and for one that we cannot see into."""
    return predictor.reader if isinstance(predictor, LibraryModel) else None
