"""A user's fitted model, which reads the user's columns and answers in the user's labels, as a model of rows."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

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
        classes = None
        if is_classifier(fitted) != self.objective_.classifies:
            kind = "Classifier" if is_classifier(fitted) else "Regressor"
            raise InputError(f"The frozen {type(fitted).__name__} is a {kind.lower()}. Use {family}{kind}.")
        if self.objective_.classifies:
            ours, theirs = with_positive_last(self).classes_.tolist(), np.asarray(fitted.classes_).tolist()
            ours = list(self.class_names) if set(self.class_names) == set(theirs) else ours
            if set(ours) != set(theirs):
                raise InputError(f"The frozen model has the classes {theirs}, but y has {ours}. Pass its own labels.")
            classes = np.array([ours.index(label) for label in theirs])
        plain = tuple(c.name for c in self.schema_.columns if c.categories and c.name not in self._categoricals)
        decoder = Decoder(self.schema_, plain, as_array=not self._by_name)
        return Encoded(decoder, Learner(fitted, self.objective_, classes, in_labels=True))
