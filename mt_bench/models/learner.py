"""A fitted scikit-learn learner, or a copy of one as arrays, as a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.base import Model
from mt_bench.objectives import Objective


@dataclass(frozen=True)
class Learner:
    """The scores of anything with `predict`. Unless `learner` is one of our own kinds, saving it takes a pickle.

    For a classifier, `classes` has our number for each of its classes. A regressor predicts the objective's targets,
    on which it was trained, or with `in_labels` the labels in the user's units.
    """

    learner: Any
    objective: Objective
    classes: Array | None = None
    in_labels: bool = False

    def predict(self, inputs: Any) -> Array:
        return self._regressor_scores(inputs) if self.classes is None else self._classifier_scores(inputs)

    def _regressor_scores(self, inputs: Any) -> Array:
        predictions = np.asarray(self.learner.predict(inputs), dtype=float).reshape(len(inputs), -1)
        targets = self.objective.targets(predictions[:, 0]) if self.in_labels else predictions
        return self.objective.scores(targets)

    def _classifier_scores(self, inputs: Any) -> Array:
        learner = self.learner
        n_outputs = self.objective.n_outputs
        probabilities = np.zeros((len(inputs), max(n_outputs, 2)))
        if hasattr(learner, "predict_proba"):
            probabilities[:, self.classes] = learner.predict_proba(inputs)
        elif hasattr(learner, "decision_function") and n_outputs == 1:
            return np.asarray(learner.decision_function(inputs), dtype=float)[:, None]
        else:
            probabilities[:, self.classes] = np.asarray(learner.predict(inputs))[:, None] == learner.classes_
        return self.objective.scores(self.objective.from_per_class(probabilities))


@dataclass(frozen=True)
class Shares:
    """A classifier as arrays. `function` gives the scores of `link` or, without one, the probabilities themselves."""

    function: Model
    link: Objective | None = None

    def predict_proba(self, inputs: Array) -> Array:
        scores = self.function.predict(inputs)
        if self.link is None:
            return scores
        return self.link.per_class(self.link.outputs(scores))
