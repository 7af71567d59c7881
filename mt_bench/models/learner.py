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

    For a classifier, `classes` has our number of each of its classes. A regressor answers with targets, as it was
    taught, or else `in_labels`: in the user's units.
    """

    learner: Any
    objective: Objective
    classes: Array | None = None
    in_labels: bool = False

    def predict(self, inputs: Any) -> Array:
        learner, objective = self.learner, self.objective
        if self.classes is None:
            answers = np.asarray(learner.predict(inputs), dtype=float).reshape(len(inputs), -1)
            return objective.scores(objective.targets(answers[:, 0]) if self.in_labels else answers)
        shares = np.zeros((len(inputs), max(objective.n_outputs, 2)))
        if hasattr(learner, "predict_proba"):
            shares[:, self.classes] = learner.predict_proba(inputs)
        elif hasattr(learner, "decision_function") and objective.n_outputs == 1:
            return np.asarray(learner.decision_function(inputs), dtype=float)[:, None]
        else:
            shares[:, self.classes] = np.asarray(learner.predict(inputs))[:, None] == learner.classes_
        return objective.scores(objective.from_per_class(shares))


@dataclass(frozen=True)
class Shares:
    """A classifier as arrays. `function` gives the scores of `link` or, without one, the probabilities themselves."""

    function: Model
    link: Objective | None = None

    def predict_proba(self, inputs: Array) -> Array:
        answers = self.function.predict(inputs)
        return answers if self.link is None else self.link.per_class(self.link.outputs(answers))
