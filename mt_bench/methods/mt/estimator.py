"""Moving Targets (Detassis, Lombardi and Milano, 2021), with the thesis's extension to unlabelled rows.

The loop is here. Its two halves are in `master_step` and `learner_step`, and their rows in `master_setup`.
`iterates` chooses the model.
"""

from typing import Any

import numpy as np

from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.table import Report
from mt_bench.methods.mt.evaluation import evaluate
from mt_bench.methods.mt.iterates import Iterate, Iterates
from mt_bench.methods.mt.learner_step import EstimatorStep, LearnerStep, NetworkStep
from mt_bench.methods.mt.master_setup import AugmentedData
from mt_bench.methods.mt.master_step import MasterStep
from mt_bench.methods.mt.options import MovingTargetsOptions
from mt_bench.models.base import Model, Weighted
from mt_bench.training.data import TrainingData


@estimator_dataclass
class _MovingTargets(MovingTargetsOptions):
    """The algorithm.

    Attributes
    ----------
    targets_ : ndarray
        The last targets of the training rows: in the labels' units, or probabilities. A model file leaves them out.
    estimator_ : estimator
        The fitted learner, unless that is the network. Of a mix, it is the one with the most weight.
    solver_statuses_ : list of str
        The solver of each master step, and how it ended.
    n_iter_ : int
        The number of learner steps, the initial one included.
    kept_iteration_ : int
        The iteration that gave the model, or that has the most weight in a mix. The initial step is 0.
    """

    _unsaved = ("targets_",)  # they nearly are the labels

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        problem = self._augment(data, rng)
        master = MasterStep(self, problem)
        learner = NetworkStep(self, problem, rng) if self.estimator is None else EstimatorStep(self, problem, rng)
        self.solver_statuses_ = master.statuses
        # An unlabelled row may also join later, once it has been in a violated inequality.
        is_trained_on = problem.is_labelled | (self.learner_weights == "all")
        evaluation = None
        iterates = Iterates(problem, self._kept_iterates)

        for iteration in range(self.n_iter + 1):
            if iteration == 0 and self.initial_step == "pretraining":
                self.targets_ = master.labels
                scores = learner.fit(problem.is_labelled, self.targets_, iteration)
            else:
                self.targets_ = master.adjust_targets(evaluation)
                scores = learner.fit(is_trained_on, self.targets_, iteration)
            self._keep(learner.model, learner.fitted)

            evaluation = evaluate(problem, scores, on_scores=self._is_on_logit(data) or self._is_on_log)
            is_trained_on[evaluation.violating_rows] = True
            master.feed_back(evaluation.outputs, self.targets_)
            report({"loss": evaluation.loss, **master.figures, **learner.figures, **evaluation.figures})
            iterates.add(Iterate(iteration, learner.fitted, evaluation))
            if iterates.have_landed and not problem.has_probes:  # shapes go on gaining from every iteration
                break

        self.n_iter_ = iteration + 1
        self._keep_iterates(learner, iterates.kept)
        real_targets = self.targets_[: len(data)]
        self.targets_ = real_targets if data.objective.n_outputs > 1 else data.objective.labels(real_targets)

    def _augment(self, data: TrainingData, rng: np.random.Generator) -> AugmentedData:
        left_to_learner = self._shapes if self._gives_learner_directions else []
        return AugmentedData.build(
            data,
            self.schema_,
            [constraint for constraint in self.constraints_ if constraint not in left_to_learner],
            rng,
            n_copies=self.n_copies,
            n_random_rows=self.n_random_rows,
            pairs=self.pairs,
            keeps_states=self.learns_states,
        )

    def _keep_iterates(self, learner: LearnerStep, kept: list[tuple[Iterate, float]]) -> None:
        iterates, weights = zip(*kept, strict=True)
        models = tuple(learner.as_model(iterate.fitted) for iterate in iterates)
        heaviest = iterates[0]
        self._keep(models[0] if len(models) == 1 else Weighted(models, np.array(weights)), heaviest.fitted)
        self.kept_iteration_ = heaviest.iteration

    def _keep(self, model: Model, fitted: Any) -> None:
        self.model_ = model
        if self.estimator is not None:
            self.estimator_ = fitted


@estimator_dataclass
class MovingTargetsRegressor(Regressor, _MovingTargets):
    """Make any learner follow constraints, by alternating its training with a step that adjusts the labels.

    With y the labels and p the learner's predictions, the master step finds targets z that obey the constraints and
    minimise L(z, y) + L(z, p) / α. The learner is then fitted to z, and the two steps alternate. Any constraint is
    taken, but only `Bounded` is guaranteed, since a learner need not reach its targets.

    Examples
    --------
    The best rising line through falling labels is flat.

    >>> from mt_bench import MovingTargetsRegressor
    >>> from mt_bench.constraints import Increasing
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [3.0, 2.0, 1.0, 0.0]
    >>> model = MovingTargetsRegressor("linear", constraints=[Increasing(0)], pairs="all", n_copies=0).fit(X, y)
    >>> model.predict([[0.0], [3.0]]).round(6).tolist()
    [1.5, 1.5]
    """


@estimator_dataclass
class MovingTargetsClassifier(Classifier, _MovingTargets):
    """Make any classifier follow constraints, by alternating its training with a step that adjusts the labels.

    It works as `MovingTargetsRegressor` does. The labels y are classes, the learner's predictions p are probabilities,
    and the targets z may be either. Population constraints allow any number of classes. Under `scale="logit"` the
    master step projects the log-odds, weighted by the second-order form of the squared error.

    Examples
    --------
    The positive class gets rarer as the feature rises. Under `Increasing`, the best probability is the same for all.

    >>> from mt_bench import MovingTargetsClassifier
    >>> from mt_bench.constraints import Increasing
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [1, 0, 0, 0]
    >>> model = MovingTargetsClassifier("linear", constraints=[Increasing(0)], pairs="all", n_copies=0).fit(X, y)
    >>> model.predict_proba([[0.0], [3.0]])[:, 1].round(2).tolist()
    [0.25, 0.25]
    """
