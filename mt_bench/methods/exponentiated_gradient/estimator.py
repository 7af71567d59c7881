"""fairlearn's `ExponentiatedGradient`, behind our reading of tables and our constraints."""

from typing import ClassVar

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from mt_bench.constraints import DIDI, EqualizedOdds, EqualOpportunity, GeDI
from mt_bench.errors import InputError, require_number
from mt_bench.estimators.fairlearn_base import FairlearnClassifier
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.support import MONOTONE_ENCOURAGED, SupportTable
from mt_bench.estimators.table import Report
from mt_bench.models.random_classifiers import Lottery
from mt_bench.training.data import TrainingData


@estimator_dataclass
class ExponentiatedGradientClassifier(FairlearnClassifier):
    """fairlearn's reduction, which fits the learner to reweighted labels and mixes the fits at random.

    It takes two classes. `predict_proba` gives the chances with which the mix answers each class, and the bounds are
    about those. They are not the classes' probabilities. `predict` gives the likelier answer, which need not be fair.

    Parameters
    ----------
    eps : float, default=0.01
        The multipliers of the bounds add up to at most 1 / `eps`. It is not added to any bound.
    max_iter : int, default=50
        The most iterations. Each fits the learner several times.
    nu : float, optional
        The duality gap at which it stops. fairlearn's default is half a standard error of the error rate.
    eta0 : float, default=2.0
        The multipliers' first learning rate.

    Attributes
    ----------
    n_learner_fits_ : int
        How often the learner was fitted.
    """

    support: ClassVar[SupportTable] = {
        **MONOTONE_ENCOURAGED,
        **dict.fromkeys((DIDI, GeDI, EqualOpportunity, EqualizedOdds), "encouraged"),
    }

    eps: float = 0.01
    max_iter: int = 50
    nu: float | None = None
    eta0: float = 2.0

    def _check(self, data: TrainingData) -> None:
        from mt_bench.methods.exponentiated_gradient.moments import moment_for  # it imports fairlearn

        super()._check(data)
        require_number("eps", self.eps, 0, above=True)
        require_number("max_iter", self.max_iter, 1, whole=True)
        require_number("eta0", self.eta0, 0, above=True)
        if self.nu is not None:
            require_number("nu", self.nu, 0, above=True)
        learner = self._new_learner(data, np.random.default_rng(0))
        if not has_fit_parameter(learner, "sample_weight"):
            raise InputError(f"The fit of {type(learner).__name__} takes no sample_weight. Choose another estimator.")
        if self._populations:
            moment_for(self._populations, self.schema_, data.labelled())

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        from fairlearn.reductions import ExponentiatedGradient

        from mt_bench.methods.exponentiated_gradient.moments import moment_for

        data = data.labelled()
        learner = self._new_learner(data, rng)
        inputs = self._encoder(data.rows, float)
        labels = data.learner_labels.astype(int)
        if not self._populations:
            self.n_learner_fits_ = 1
            self.model_ = Lottery((self._as_model(learner.fit(inputs, labels)),), np.ones(1))
            return

        moment, groups = moment_for(self._populations, self.schema_, data)
        options = {"eps": self.eps, "max_iter": self.max_iter, "nu": self.nu, "eta0": self.eta0}
        reduction = ExponentiatedGradient(learner, moment, **options).fit(inputs, labels, sensitive_features=groups)
        weights = reduction.weights_[reduction.weights_ > 0]
        members = tuple(self._as_model(reduction.predictors_[number]) for number in weights.index)
        self.n_learner_fits_ = reduction.n_oracle_calls_
        self.model_ = Lottery(members, weights.to_numpy())
        report({"learner_fits": self.n_learner_fits_, "duality_gap": reduction.best_gap_})
