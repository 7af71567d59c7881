"""A user's fitted model, which reads the user's columns and answers in the user's labels, as a model of rows."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.fit_metadata import FitMetadata
from mt_bench.models.base import Encoded
from mt_bench.models.fitted import with_positive_last
from mt_bench.models.learner import Learner
from mt_bench.schema.encoder import Decoder
from mt_bench.schema.frames import as_table
from mt_bench.training.data import TrainingData


class TakesFittedModel(ConstrainedEstimator):
    """An estimator that can build on such a model."""

    _categoricals: tuple[Any, ...] | list[Any] = ()
    class_names: tuple[Any, ...] = ()  # what the labels stand for, where `fit` has numbered a table's classes

    def _prepare(self, X: Any, y: Any, metadata: FitMetadata) -> TrainingData:
        self._categoricals = [name for name, dtype in as_table(X).dtypes.items() if dtype == "category"]
        return super()._prepare(X, y, metadata)

    def _frozen_model(self, fitted: Any, family: str) -> Encoded:
        """`family` is how the names of this estimator's regressor and classifier start."""
        if is_classifier(fitted) != self.objective_.classifies:
            kind = "Classifier" if is_classifier(fitted) else "Regressor"
            raise InputError(f"The frozen {type(fitted).__name__} is a {kind.lower()}. Use {family}{kind}.")
        classes = self._positions_of_classes(fitted) if self.objective_.classifies else None
        # The model gets each column in the type that the user's table had.
        text_columns = tuple(
            column.name
            for column in self.schema_.columns
            if column.categories and column.name not in self._categoricals
        )
        decoder = Decoder(self.schema_, text_columns, as_array=not self._by_name)
        return Encoded(decoder, Learner(fitted, self.objective_, classes, in_labels=True))

    def _positions_of_classes(self, fitted: Any) -> Array:
        """Where each of the fitted model's classes stands among ours."""
        theirs = np.asarray(fitted.classes_).tolist()
        if set(self.class_names) == set(theirs):
            ours = list(self.class_names)
        else:
            ours = with_positive_last(self).classes_.tolist()
        if set(ours) != set(theirs):
            raise InputError(f"The frozen model has the classes {theirs}, but y has {ours}. Pass its own labels.")
        return np.array([ours.index(label) for label in theirs])
