"""What fairlearn's methods share: a learner as Moving Targets builds it, and an answer that is drawn at random."""

import dataclasses
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from mt_bench.constraints import Constraint, FairnessConstraint, PopulationConstraint
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators import learners
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.models.base import Encoded
from mt_bench.schema.encoder import Encoder
from mt_bench.training.data import TrainingData, require_one_output
from mt_bench.training.directions import directed_encoder, input_directions, require_whole_ranges


@estimator_dataclass
class FairlearnClassifier(Classifier):
    """The base of the two methods from fairlearn.

    Parameters
    ----------
    estimator : {"boosting", "forest", "linear"} or classifier, default="boosting"
        The learner, as for Moving Targets. Any directions go to its `monotonic_cst`.
    """

    randomises = True

    estimator: Any = field(default="boosting", kw_only=False)
    constraints: Sequence[Constraint] | None = None
    random_state: int | None = None

    @property
    def _populations(self) -> list[PopulationConstraint]:
        """The expected share of a class is the mean of its chances."""
        return [
            dataclasses.replace(constraint, scale="probability")  # type: ignore[type-var]
            for constraint in self.constraints_
            if isinstance(constraint, FairnessConstraint)
        ]

    def _check(self, data: TrainingData) -> None:
        require_one_output(data, self._name)
        if np.ptp(data.weights) > 0:
            raise UnsupportedError(f"{self._name} counts each row once. Leave the weights out, or use Moving Targets.")
        if self.threshold is not None:
            raise UnsupportedError(f"{self._name} sets its own thresholds. Leave the threshold out.")
        require_whole_ranges(self.constraints_, f"{self._name} is")
        self._new_learner(data, np.random.default_rng(0))

    @property
    def _encoder(self) -> Encoder:
        return directed_encoder(self.schema_, self.constraints_)

    def _new_learner(self, data: TrainingData, rng: np.random.Generator) -> Any:
        learner = learners.new_learner(self.estimator, data.objective, rng, has_ties=bool(data.ties))
        name = type(learner).__name__
        if not is_classifier(learner):
            raise InputError(f"{self._name} needs a classifier as its estimator, and {name} is none.")
        if not self._shapes:
            return learner
        if "monotonic_cst" not in learner.get_params():
            raise UnsupportedError(f"{name} has no monotonic_cst to take {self._shapes[0]}. Use estimator='boosting'.")
        return learner.set_params(monotonic_cst=input_directions(self._encoder, self.constraints_))

    def _as_model(self, fitted: Any) -> Encoded:
        is_named = isinstance(self.estimator, str)
        return Encoded(self._encoder, learners.as_model(fitted, self.objective_, named=is_named))
