"""Moving Targets (Detassis, Lombardi and Milano, 2021), with the thesis's extension to unlabelled rows."""

import copy
import dataclasses
import inspect
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any, ClassVar, Literal

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.constraints.monotonic import Monotonic, Ordered
from mt_bench.errors import InfeasibleError, InputError, UnsupportedError, require_choice, require_number
from mt_bench.estimators import learners
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.dense import DenseEstimator
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.support import Support
from mt_bench.estimators.table import Report
from mt_bench.methods.mt.master_setup import FEASIBLE, AugmentedData
from mt_bench.models import dense
from mt_bench.models.base import Encoded, Model
from mt_bench.objectives.choice import LOG_LINK, ObjectiveChoice
from mt_bench.schema.encoder import Encoder, encoder_for
from mt_bench.training import lookup_sizes
from mt_bench.training.data import TrainingData
from mt_bench.training.dense_inputs import Inputs, dense_encoder
from mt_bench.training.master.general import SOLVERS, require_capable
from mt_bench.training.master.problem import LOSSES, Loss, Solution
from mt_bench.training.master.step import Master
from mt_bench.training.numba.trainer import DenseTrainer
from mt_bench.training.stopping import EarlyStopping

NETWORK_OPTIONS = (
    "learner_loss",
    "hidden",
    "activation",
    "learning_rate",
    "weight_decay",
    "batch_size",
    "max_epochs",
    "patience",
    "min_delta",
    "min_delta_units",
    "inputs",
    "validation_fraction",
    "cosine_decay",
)
_CHOICES = {
    "initial_step": ("pretraining", "projection"),
    "weighting": ("pooled", "split"),
    "learner_weights": ("all", "infeasible"),
    "warm_start": (False, True),
    "pairs": ("ground", "group", "all"),
    "master_loss": ("auto", *LOSSES),
    "learner_loss": ("auto", "mse", "mae", "cross_entropy"),
    "cosine_decay": (False, True),
    "use_probabilities": (False, True),
    "solver": SOLVERS,
    "keep": ("auto", "last", "best"),
    "scaling": ("standard", "minmax", None),
    "min_delta_units": ("standardised", "labels"),
}
_FEEDBACK = 0.5
_GUARD_SECONDS = 60.0
_PATIENT_STEPS = 200
_VIOLATION_WEIGHT = 10.0  # what keep="best" charges for a unit of average violation, against a unit of loss


@estimator_dataclass
class _MovingTargets(DenseEstimator):
    support: ClassVar[Mapping[type[Constraint], Support]] = {Constraint: "encouraged"}
    _unsaved = ("targets_",)  # they nearly are the labels
    objectives = LOG_LINK

    estimator: Any = field(default=None, kw_only=False)
    constraints: Sequence[Constraint] | None = None
    alpha: float = 1.0
    beta: float | None = None
    n_iter: int = 10
    initial_step: Literal["pretraining", "projection"] = "pretraining"
    omega_learner: float = 1.0
    omega_master: float = 1.0
    weighting: Literal["pooled", "split"] = "pooled"
    learner_weights: Literal["all", "infeasible"] = "all"
    warm_start: bool = False
    pairs: Literal["ground", "group", "all"] = "group"
    n_copies: int = 5
    n_random_rows: int = 0
    master_loss: Loss | Literal["auto"] = "auto"
    learner_loss: Literal["auto", "mse", "mae", "cross_entropy"] = "auto"
    use_probabilities: bool = True
    feedback: float | Literal["auto"] = "auto"
    solver: str = "auto"
    time_limit: float | Literal["auto"] = "auto"
    keep: Literal["auto", "last", "best"] = "auto"
    scaling: Literal["standard", "minmax"] | None = "standard"
    hidden: Sequence[int] = (128, 128)
    activation: dense.Activation = "relu"
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    batch_size: int = 32
    max_epochs: int = 200
    patience: int = 10
    min_delta: float = 1e-4
    min_delta_units: Literal["standardised", "labels"] = "standardised"
    inputs: Inputs = "robust"
    validation_fraction: float = 0.0
    cosine_decay: bool = False
    objective: str | None = None
    tweedie_power: float | None = None
    random_state: int | None = None

    def _chosen_objective(self) -> ObjectiveChoice:
        return learners.objective_for(self)

    def _check(self, data: TrainingData) -> None:
        super()._check(data)
        for name, options in _CHOICES.items():
            require_choice(name, getattr(self, name), options)
        for name in ("alpha", "omega_learner", "omega_master", *(["beta"] * (self.beta is not None))):
            require_number(name, getattr(self, name), 0, above=True)
        if self.time_limit != "auto":
            require_number("time_limit", self.time_limit, 0, above=True)
        require_number("n_iter", self.n_iter, 0, whole=True)
        require_number("n_copies", self.n_copies, 0, 1000, whole=True)
        require_number("n_random_rows", self.n_random_rows, 0, 10**7, whole=True)
        require_number("validation_fraction", self.validation_fraction, 0, 0.9)
        require_number("min_delta", self.min_delta, 0)
        require_number("feedback", self._feedback, 0, 1)
        if self._feedback and not self._populations:
            raise InputError("feedback acts on DIDI and ClassBalance, and there is neither. Leave it at 0.")
        if self.n_copies == 0 and self._shapes and (self.pairs != "all" or not self._orders_only()):
            raise InputError(
                "n_copies=0 leaves nothing to compare, except for monotonicity with pairs='all'. Raise it."
            )
        self._check_losses(data)
        self._check_learner(data)

    def _check_losses(self, data: TrainingData) -> None:
        loss = self._master_loss(data)
        if not data.objective.classifies:
            if loss not in ("mse", "mae") or self.learner_loss == "cross_entropy" or not self.use_probabilities:
                raise InputError("Regression has no classes: use the mse or mae losses, and use_probabilities=True.")
            if data.objective.has_log_link and self.learner_loss != "auto":
                raise InputError(f"The objective {data.objective.name} is the learner's loss. Leave learner_loss out.")
        elif self.learner_loss == "mae":
            raise InputError("A classifier's learner_loss is cross_entropy or mse, not mae.")
        require_capable(self.solver, loss)
        # An order holds on both scales at once, but anything else must be on the same scale as the rest.
        on_probability = [c for c in self._shapes if getattr(c, "scale", None) == "probability"]
        if self._on_logit(data) and (on_probability or self._populations or loss != "mse"):
            raise UnsupportedError(
                "Moving Targets takes scale='logit' only with the mse master loss, and not beside constraints on "
                "probabilities or populations. Put all constraints on one scale, or use SBR."
            )

    def _check_learner(self, data: TrainingData) -> None:
        if self.estimator is None:
            if self.scaling is None:
                raise InputError("The network needs encoded input. Set scaling to 'standard' or 'minmax'.")
            return
        defaults = inspect.signature(_MovingTargets.__init__).parameters
        if changed := [
            name for name in NETWORK_OPTIONS if not np.array_equal(getattr(self, name), defaults[name].default)
        ]:
            raise InputError(
                f"{', '.join(changed)} can only be set for the built-in network. Configure your estimator."
            )
        learner = learners.new_learner(self.estimator, data.objective, np.random.default_rng(0))
        if self.warm_start:
            learners.keep_warm(learner)

    @property
    def learns_states(self) -> bool:  # type: ignore[override]
        return self.estimator is None and self.inputs != "plain"

    @property
    def _feedback(self) -> float:
        return _FEEDBACK * bool(self._populations) if self.feedback == "auto" else self.feedback

    @property
    def _seconds_for_a_step(self) -> float:
        """By default the clock has no say. But a loss or a solver of the user's choice may search without end."""
        if self.time_limit != "auto":
            return self.time_limit
        return math.inf if self.master_loss == self.solver == "auto" else _GUARD_SECONDS

    @property
    def _keeps_best(self) -> bool:
        """Under feedback the iterates swing around a bound, so the last is as likely to lie outside it as inside."""
        return bool(self._feedback) if self.keep == "auto" else self.keep == "best"

    def _orders_only(self) -> bool:
        return all(isinstance(constraint, Monotonic | Ordered) for constraint in self._shapes)

    def _on_logit(self, data: TrainingData) -> bool:
        return data.objective.classifies and any(constraint.on_logit for constraint in self._shapes)

    def _master_loss(self, data: TrainingData) -> Loss:
        if self.master_loss != "auto":
            return self.master_loss
        counts_classes = data.objective.classifies and not self._shapes and any(c.on_classes for c in self._populations)
        # Whole classes are dealt out fast only where every row counts the same.
        is_weighted = any(data.totals(constraint, self.schema_).weights is not None for constraint in self._populations)
        return "cross_entropy" if counts_classes and not is_weighted else "mse"

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        options = {"n_copies": self.n_copies, "n_random_rows": self.n_random_rows, "pairs": self.pairs}
        problem = AugmentedData.build(data, self.schema_, self.constraints_, rng, **options, apart=self.learns_states)  # type: ignore[arg-type]
        labels, labelled, inequalities = problem.labels(), problem.is_labelled, problem.augmented.inequalities
        master = Master(
            problem.feasible_set,
            labels,
            problem.prediction_weights(self.omega_master, self.weighting),
            self._master_loss(data),
            solver=self.solver,
            time_limit=self._seconds_for_a_step,
            on_logit=self._on_logit(data),
        )
        encoder: Any = encoder_for(self.schema_, self.scaling)
        if self.estimator is None:
            encoder = dense_encoder(self.schema_, data.labelled().unfilled, self._shapes, self.inputs, encoder.scaling)
        inputs = encoder(problem.augmented.rows, np.float32 if self.estimator is None else float)
        weights, unit = problem.row_weights(1 / self.omega_learner), data.objective.unit
        self.solver_statuses_ = list[str]()
        ever_violated = np.zeros(len(labelled), bool)
        outputs, feasible, best, offsets = None, False, None, [np.zeros(())] * len(problem.populations)
        for iteration in range(self.n_iter + 1):
            record, started = {}, time.perf_counter()
            if outputs is None and self.initial_step == "pretraining":
                self.targets_, taught = labels.reference, labelled
            else:
                solution = self._master_step(
                    master, data, labels.reference if outputs is None else outputs, iteration, feasible
                )
                self.targets_ = data.objective.feasible(solution.targets)
                taught = labelled | ever_violated | (self.learner_weights == "all")
                self.solver_statuses_.append(f"{solution.solver}: {solution.status}")
                record = {
                    "beta_step": float(solution.step == "beta"),
                    "solver_stopped_early": float(solution.status not in ("optimal", "rounded_lp")),
                    "target_shift": unit * float(np.abs(self.targets_ - labels.reference)[labelled].mean()),
                    "master_seconds": time.perf_counter() - started,
                }
            started = time.perf_counter()
            record |= self._learn(data, encoder, inputs, np.flatnonzero(taught), weights, iteration, rng)
            scores = self.model_.function.predict(inputs)
            record["learner_seconds"] = time.perf_counter() - started

            outputs = data.outputs(scores)
            if self._feedback and self.solver_statuses_:
                biases = problem.learner_bias(outputs, self.targets_)
                offsets = [old + self._feedback * (bias - old) for old, bias in zip(offsets, biases, strict=True)]
                master.set_offsets(offsets)
            bound = (scores if self._on_logit(data) else outputs)[:, 0]
            violations = np.maximum(inequalities @ bound - problem.augmented.limits, 0)
            ever_violated[inequalities[violations > FEASIBLE].indices] = True
            figures, loss = problem.population_excess(outputs), data.loss(scores[: len(data)])
            excess, violation = figures.pop("excess"), float(violations.mean()) if len(violations) else 0.0
            feasible = excess <= FEASIBLE and not (violations > FEASIBLE).any()
            if len(violations):
                figures |= {
                    "avg_violation": violation * unit,
                    "pct_violation": (violations > FEASIBLE).mean(),
                }
            report({"loss": loss, **record, **{f"train_{name}": float(value) for name, value in figures.items()}})
            merit = (excess, loss + _VIOLATION_WEIGHT * violation)
            if self._keeps_best and (best is None or merit < best[0]):
                best = merit, iteration, copy.deepcopy(self.weights_ if self.estimator is None else self.estimator_)
        self.n_iter_ = self.n_iter + 1
        self.kept_iteration_ = self.n_iter if best is None else best[1]
        if best is not None:
            self._keep(encoder, best[2])
        real = self.targets_[: len(data)]
        self.targets_ = real if data.objective.n_outputs > 1 else data.objective.labels(real)

    def _master_step(
        self, master: Master, data: TrainingData, outputs: Array, iteration: int, feasible: bool
    ) -> Solution:
        if iteration == 0:
            return master.projection(outputs)
        if not self.use_probabilities:
            outputs = data.objective.from_per_class(data.per_class(outputs, rounded=True))
        try:
            near = master.beta_step(outputs, self.beta) if self.beta is not None and feasible else None
            return near or master.alpha_step(outputs, self.alpha)
        except InfeasibleError:
            if not self._feedback:
                raise
        # On few rows, whole classes cannot make up for every offset. That is no fault of the constraints.
        master.set_offsets([np.zeros(())] * len(self._populations))
        return master.alpha_step(outputs, self.alpha)

    def _learn(
        self,
        data: TrainingData,
        encoder: Any,
        inputs: Any,
        taught: Array,
        weights: Array,
        iteration: int,
        rng: np.random.Generator,
    ) -> dict[str, float]:
        warm = self.warm_start and iteration > 0
        inputs, targets, weights = inputs.take(taught, axis=0), self.targets_[taught], weights[taught]
        if self.estimator is not None:
            targets, has_ties = learners.as_taught(targets, self.estimator, data.objective), bool(data.ties)
            learner = (
                self.estimator_
                if warm
                else learners.new_learner(self.estimator, data.objective, rng, has_ties=has_ties)
            )
            if self.warm_start:
                learners.keep_warm(learner)
            self._keep(encoder, learners.teach(learner, inputs, targets, weights, rng))
            return {"learner_rows": len(taught)}
        loss = data.objective.kernel_loss if self.learner_loss == "auto" else self.learner_loss
        trainer = DenseTrainer(
            self.weights_ if warm else self._initial_weights(encoder, data, rng),
            self.activation,
            "brier" if data.objective.classifies and loss == "mse" else loss,
            rng,
            batch_size=self.batch_size,
            rate=self.learning_rate * (1 + math.cos(math.pi * self.cosine_decay * iteration / (self.n_iter + 1))) / 2,
            decays=self.weight_decay,
        )
        if self.validation_fraction and iteration == 0:
            held = data.held_rows(self.validation_fraction, rng)
            kept = ~np.isin(taught, held)
            lesson = inputs[kept], targets[kept], weights[kept] / weights[kept].mean()
            aims = dataclasses.replace(data, targets=self.targets_[: len(data)])
            epochs = self._first_fit(trainer, encoder, lesson, aims.take(held if len(held) else data.is_labelled))
            return {"learner_rows": kept.sum(), "learner_epochs": epochs}
        unit = data.objective.unit ** (1 if loss == "mae" else 2) if self.min_delta_units == "labels" else 1.0
        stopping = EarlyStopping(None, self.patience, self.min_delta / unit)
        weights, epochs = weights / weights.mean(), 0
        while epochs < self.max_epochs:
            epochs += 1
            if stopping.should_stop(trainer.epoch(inputs, targets, weights), None):
                break
        self._keep(encoder, trainer.parameters)
        return {"learner_rows": len(taught), "learner_epochs": epochs}

    def _first_fit(
        self,
        trainer: DenseTrainer,
        encoder: Encoder,
        lesson: tuple[Array, Array, Array],
        held: TrainingData,
    ) -> int:
        """Train for as long as held-out rows gain, whatever `max_epochs`. Return the epochs taken."""
        held_inputs, n_rows, lowest, best_epoch = encoder(self._seen(held)), len(lesson[0]), math.inf, 0
        steps_per_epoch = math.ceil(n_rows / self.batch_size)
        for epoch in range(1, math.ceil(4 * lookup_sizes.most_steps(n_rows) / steps_per_epoch) + 1):
            trainer.epoch(*lesson)
            if (loss := held.loss(dense.predict(weights := trainer.parameters, held_inputs, self.activation))) < lowest:
                lowest, best_epoch = loss, epoch
                self._keep(encoder, weights)
            elif epoch > 1.5 * best_epoch + _PATIENT_STEPS / steps_per_epoch:
                break
        return epoch

    def _keep(self, encoder: Any, state: Any) -> None:
        """Make the model from the network's weights, or from the fitted learner."""
        function: Model
        if self.estimator is None:
            function = dense.Networks(((self.activation, state),))
        else:
            self.estimator_: Any = state
            function = learners.as_model(state, self.objective_, named=isinstance(self.estimator, str))
        self.model_ = Encoded(encoder, function)


@estimator_dataclass
class MovingTargetsRegressor(Regressor, _MovingTargets):
    """Teach any learner a constraint by alternating its training with a step that adjusts the labels.

    With y the labels and p the learner's predictions, the master step finds targets z that obey the constraints
    and minimise L(z, y) + L(z, p) / `alpha`. If `beta` is set and p is feasible, it minimises L(z, y) subject
    to L(z, p) ≤ `beta` instead. The learner is then fitted to z. `estimator` is any scikit-learn estimator,
    "linear", "forest", "boosting", or None for a dense network. docs/moving-targets.md explains every option.

    >>> from mt_bench.constraints import Increasing
    >>> X, y = [[0.0], [1.0], [2.0], [3.0]], [3.0, 2.0, 1.0, 0.0]
    >>> model = MovingTargetsRegressor("linear", constraints=[Increasing(0)], pairs="all", n_copies=0).fit(X, y)
    >>> model.predict([[0.0], [3.0]]).round(6).tolist()
    [1.5, 1.5]
    """


@estimator_dataclass
class MovingTargetsClassifier(Classifier, _MovingTargets):
    """The classifier that matches `MovingTargetsRegressor`. Population constraints allow any number of classes."""
