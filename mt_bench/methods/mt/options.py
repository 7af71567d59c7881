"""The options of Moving Targets: what they mean, which values are refused, and what "auto" stands for."""

import math
from collections.abc import Sequence
from dataclasses import field
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from mt_bench.constraints import Constraint, FairnessConstraint, Interactions, Rule
from mt_bench.constraints.monotonic import Monotonic, Ordered
from mt_bench.errors import InputError, UnsupportedError, require_choice, require_number
from mt_bench.estimators import learners
from mt_bench.estimators.dense import DenseEstimator
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.support import SupportTable
from mt_bench.methods.mt.iterates import Keep
from mt_bench.methods.mt.rule_checks import check_rules
from mt_bench.models.dense import Activation
from mt_bench.objectives.choice import LOG_LINK, ObjectiveChoice
from mt_bench.training.data import TrainingData
from mt_bench.training.dense_inputs import Inputs
from mt_bench.training.directions import shaped_positions
from mt_bench.training.master.general import SOLVERS, require_capable
from mt_bench.training.master.problem import LOSSES, Loss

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
    "n_initial_fits",
    "cosine_decay",
)
_CHOICES = {
    "initial_step": ("pretraining", "projection"),
    "weighting": ("pooled", "split"),
    "learner_weights": ("all", "infeasible"),
    "warm_start": (False, True),
    "pairs": ("ground", "group", "all"),
    "directions": ("auto", "probes", "learner"),
    "master_loss": ("auto", *LOSSES),
    "learner_loss": ("auto", "mse", "mae", "cross_entropy"),
    "cosine_decay": (False, True),
    "use_probabilities": (False, True),
    "solver": SOLVERS,
    "keep": ("auto", "last", "best", "mix"),
    "scaling": ("standard", "minmax", None),
    "min_delta_units": ("standardised", "labels"),
}
_DEFAULT_TIME_LIMIT = 60.0  # seconds


@estimator_dataclass
class MovingTargetsOptions(DenseEstimator):
    """In these descriptions, y stands for the labels, p for the learner's predictions and z for the targets.

    Parameters
    ----------
    estimator : estimator or {"linear", "forest", "boosting"}, optional
        The learner, which may be any scikit-learn estimator. The default is a dense network. The network's options,
        which are `learner_loss` and those from `hidden` to `cosine_decay`, are refused beside any other learner.
        A classifier gets each row once for each class, weighted by z. A learner that takes no `sample_weight` gets
        rows resampled in proportion to their weights.
    alpha : float, default=1.0
        The α step minimises L(z, y) + L(z, p) / α. A small α keeps the targets near what the learner can fit.
    beta : float, optional
        With it, the β step minimises L(z, y) subject to L(z, p) ≤ β, on standardised labels. It replaces the α step
        whenever p is feasible and such a z exists. Feasible means that no row or probe breaks a constraint by more
        than 1e-6, in standardised labels or probability. "beta_step" in `history_` says which step ran.
    n_iter : int, default=10
        The number of iterations after the initial step. With a mix (see `keep`) and no probes, training
        ends one iteration after the mix first meets its bounds.
    initial_step : {"pretraining", "projection"}, default="pretraining"
        What the first fit learns: the labels as they are, or their projection on the constraints. In a projection, a
        probe leans towards its row's label.
    omega_learner : float, default=1.0
        The learner weighs unlabelled rows and probes by 1 / ω.
    omega_master : float, default=1.0
        L(z, p) weighs unlabelled rows and probes by ω.
    weighting : {"pooled", "split"}, default="pooled"
        With "pooled", L(z, p) is one mean over all rows, as in the tables of Giuliani's thesis. "split" adds the means
        of the labelled and of the unlabelled rows, as in its text.
    learner_weights : {"all", "infeasible"}, default="all"
        With "infeasible", the learner leaves out the unlabelled rows that were never in a violated inequality.
    warm_start : bool, default=False
        Whether the learner continues from its last fit.
    pairs : {"ground", "group", "all"}, default="group"
        What a probe is compared with: its own row, that row's other probes too, or all rows that differ from it in
        the constrained feature alone. "all" widens monotonicity and `Ordered`, and ties identical rows together.
    directions : {"auto", "probes", "learner"}, default="auto"
        Who sees to directions and orders. With "learner", they go to the `monotonic_cst` of scikit-learn's booster,
        and need no probes. There may then be no other shape. "auto" is that under feedback, where it is possible.
    n_copies : int, default=5
        The number of probes for each row and shape constraint. A probe is an unlabelled copy of the row with other
        values in the constrained features.
    n_random_rows : int, default=0
        The number of further unlabelled rows, which are drawn from the constraints' bounds and get probes too.
    master_loss : str, default="auto"
        The loss L: "mse", "mae", "hamming", "cross_entropy", "reversed_cross_entropy" or "symmetric_cross_entropy".
        "hamming" and "cross_entropy" give whole classes. Logarithms are clipped at 1e-3. For two
        classes under feedback, "auto" is "mse" with more weight on the rows whose class is not in doubt, and under
        fairness alone it also keeps each class's share. Otherwise it is "cross_entropy" where the constraints only
        count classes and the rows have no weights, and else "mse".
    learner_loss : {"auto", "mse", "mae", "cross_entropy"}, default="auto"
        The network's loss. "auto" is that of the objective.
    use_probabilities : bool, default=True
        If False, p is rounded to classes before the master step sees it.
    feedback : float or "auto", default="auto"
        From 0 to 1, for population constraints and rules. A learner follows its targets only in part. With feedback,
        the master step chooses the targets that should make its predictions meet the constraints, and this is the
        share of that correction that one step makes. "auto" is 1 under such a constraint. With 0, as in the thesis and
        the "thesis" profile, only the targets meet them.
    solver : {"auto", "gurobi", "highs", "clarabel", "osqp"}, default="auto"
        A name forces one solver on the whole master problem, and "auto" picks the fastest exact way. The two
        continuous cross-entropies need Clarabel, and whole classes need HiGHS or Gurobi.
    time_limit : float or "auto", default="auto"
        The seconds that all solver calls of one master step share. "auto" sets no limit, so that the result does not
        depend on the machine. But a `solver` or a `master_loss` of your choice may search without end, and gets 60.
    keep : {"auto", "last", "best", "mix"}, default="auto"
        Which iterate becomes the model. The "best" exceeds the population constraints and rules least and, among
        equals, has the lowest training loss plus 10 times the average violation. The "mix" is the best weighted mean
        of the iterates' scores, by the same order. "auto" is "mix" under feedback, and else "last".
    scaling : {"standard", "minmax"} or None, default="standard"
        How numbers are scaled for the learner. None hands your own pipeline the DataFrame.
    max_epochs : int, default=200
        The most epochs of one fit of the network.
    patience : int, default=10
        A fit of the network stops once its training loss has not fallen by `min_delta` for this many epochs.
    min_delta : float, default=1e-4
        The least fall of the training loss that counts as progress.
    min_delta_units : {"standardised", "labels"}, default="standardised"
        The scale of `min_delta`. The thesis counts it in the labels' units.
    validation_fraction : float, default=0.0
        The network's first fit holds out this share of the rows, and trains for as long as their loss falls,
        whatever `max_epochs` says.
    n_initial_fits : int, default=1
        The number of networks in the initial step, each with its own start and its own held-out rows. The first master
        step sees the mean of their scores, and from then on one network learns. If iteration 0 is kept, the model is
        that mean, and `weights_` are those of its first network.
    cosine_decay : bool, default=False
        Whether the learning rate falls from iteration to iteration.
    """

    support: ClassVar[SupportTable] = {Constraint: "encouraged", Rule: "encouraged", Interactions: "unsupported"}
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
    directions: Literal["auto", "probes", "learner"] = "auto"
    n_copies: int = 5
    n_random_rows: int = 0
    master_loss: Loss | Literal["auto"] = "auto"
    learner_loss: Literal["auto", "mse", "mae", "cross_entropy"] = "auto"
    use_probabilities: bool = True
    feedback: float | Literal["auto"] = "auto"
    solver: str = "auto"
    time_limit: float | Literal["auto"] = "auto"
    keep: Keep | Literal["auto"] = "auto"
    scaling: Literal["standard", "minmax"] | None = "standard"
    hidden: Sequence[int] = (128, 128)
    activation: Activation = "relu"
    learning_rate: float = 1e-3
    weight_decay: float = 0.0
    batch_size: int = 32
    max_epochs: int = 200
    patience: int = 10
    min_delta: float = 1e-4
    min_delta_units: Literal["standardised", "labels"] = "standardised"
    inputs: Inputs = "robust"
    validation_fraction: float = 0.0
    n_initial_fits: int = 1
    cosine_decay: bool = False
    objective: str | None = None
    tweedie_power: float | None = None
    random_state: int | None = None

    # What follows from the options.

    @property
    def learns_states(self) -> bool:  # type: ignore[override]
        return self.estimator is None and self.inputs != "plain"

    def _chosen_objective(self) -> ObjectiveChoice:
        return learners.objective_for(self)

    @property
    def _feedback_rate(self) -> float:
        if self.feedback != "auto":
            return self.feedback
        return 1.0 if self._populations or self._rules else 0.0

    @property
    def _seconds_for_a_step(self) -> float:
        if self.time_limit != "auto":
            return self.time_limit
        return math.inf if self.master_loss == self.solver == "auto" else _DEFAULT_TIME_LIMIT

    @property
    def _kept_iterates(self) -> Keep:
        """Under feedback the iterates swing around a bound, so the last is as likely to lie outside it as inside."""
        if self.keep != "auto":
            return self.keep
        return "mix" if self._feedback_rate else "last"

    @property
    def _gives_learner_directions(self) -> bool:
        if self.directions != "auto":
            return self.directions == "learner"
        return self._feedback_rate > 0 and self._learner_can_take_shapes

    @property
    def _learner_can_take_shapes(self) -> bool:
        """Whether it is scikit-learn's booster, with no directions of its own, and a sign is enough for each shape."""
        if self.scaling is None or not self._shapes or shaped_positions(self._shapes, self.schema_):
            return False
        if not all(isinstance(shape, Monotonic | Ordered) for shape in self._shapes):
            return False
        if isinstance(self.estimator, HistGradientBoostingClassifier | HistGradientBoostingRegressor):
            return self.estimator.monotonic_cst is None
        return isinstance(self.estimator, str) and self.estimator == "boosting"

    def _moves_probabilities(self, data: TrainingData) -> bool:
        """Whether the automatic loss is the one for two classes under feedback."""
        return self.master_loss == "auto" and data.n_classes == 2 and self._feedback_rate > 0

    def _keeps_class_shares(self, data: TrainingData) -> bool:
        """Fairness is about differences between groups. Any other constraint may be meant to move the overall rate."""
        only_fairness = all(isinstance(constraint, FairnessConstraint) for constraint in self._populations)
        return self._moves_probabilities(data) and only_fairness and not self._rules

    def _is_on_logit(self, data: TrainingData) -> bool:
        return data.objective.classifies and any(shape.on_logit for shape in self._shapes)

    @property
    def _is_on_log(self) -> bool:
        return any(shape.on_log for shape in self._shapes)

    def _chosen_master_loss(self, data: TrainingData) -> Loss:
        if self.master_loss != "auto":
            return self.master_loss
        if self._moves_probabilities(data):
            return "mse"
        counts_classes = any(constraint.on_classes for constraint in self._populations)
        if not data.objective.classifies or self._shapes or self._rules or not counts_classes:
            return "mse"
        # Whole classes can be assigned fast only where every row counts the same.
        is_weighted = any(data.totals(constraint, self.schema_).weights is not None for constraint in self._populations)
        return "mse" if is_weighted else "cross_entropy"

    # The checks before training.

    def _check(self, data: TrainingData) -> None:
        super()._check(data)
        for name, choices in _CHOICES.items():
            require_choice(name, getattr(self, name), choices)
        self._check_numbers()
        if not self._populations and not self._rules:
            self._refuse_options_for_bounds()
        if self.directions == "learner" and not self._learner_can_take_shapes:
            raise InputError(
                "directions='learner' needs scikit-learn's histogram booster with encoded input and no monotonic_cst, "
                "and directions or orders over whole columns as the only shapes. Leave it out."
            )
        only_orders = all(isinstance(shape, Monotonic | Ordered) for shape in self._shapes)
        needs_probes = self._shapes and not self._gives_learner_directions
        if self.n_copies == 0 and needs_probes and not (self.pairs == "all" and only_orders):
            raise InputError(
                "n_copies=0 leaves nothing to compare, except for monotonicity with pairs='all'. Raise it."
            )
        self._check_losses(data)
        self._check_learner(data)
        loss = self._chosen_master_loss(data)
        check_rules(self.constraints_, self.schema_, data, loss=loss, solver=self.solver, pairs=self.pairs)

    def _refuse_options_for_bounds(self) -> None:
        if self._feedback_rate:
            raise InputError("feedback acts on population constraints and rules, and there is neither. Leave it at 0.")
        if self.keep == "mix":
            raise InputError("keep='mix' is for population constraints and rules, and there is neither. Use 'best'.")

    def _check_numbers(self) -> None:
        require_number("alpha", self.alpha, 0, above=True)
        require_number("omega_learner", self.omega_learner, 0, above=True)
        require_number("omega_master", self.omega_master, 0, above=True)
        if self.beta is not None:
            require_number("beta", self.beta, 0, above=True)
        if self.time_limit != "auto":
            require_number("time_limit", self.time_limit, 0, above=True)
        require_number("n_iter", self.n_iter, 0, whole=True)
        require_number("n_copies", self.n_copies, 0, 1000, whole=True)
        require_number("n_random_rows", self.n_random_rows, 0, 10**7, whole=True)
        require_number("validation_fraction", self.validation_fraction, 0, 0.9)
        require_number("n_initial_fits", self.n_initial_fits, 1, 100, whole=True)
        require_number("min_delta", self.min_delta, 0)
        require_number("feedback", self._feedback_rate, 0, 1)

    def _check_losses(self, data: TrainingData) -> None:
        loss = self._chosen_master_loss(data)
        if not data.objective.classifies:
            if loss not in ("mse", "mae") or self.learner_loss == "cross_entropy" or not self.use_probabilities:
                raise InputError("Regression has no classes: use the mse or mae losses, and use_probabilities=True.")
            if data.objective.has_log_link and self.learner_loss != "auto":
                raise InputError(f"The objective {data.objective.name} is the learner's loss. Leave learner_loss out.")
        elif self.learner_loss == "mae":
            raise InputError("A classifier's learner_loss is cross_entropy or mse, not mae.")
        require_capable(self.solver, loss)
        # An order has no scale, as it holds on both at once. Anything else must be on the same scale as the rest.
        is_on_probability = any(getattr(shape, "scale", None) == "probability" for shape in self._shapes)
        is_mixed = is_on_probability or self._populations or self._rules or loss != "mse"
        if self._is_on_log and (is_mixed or any(shape.on_logit for shape in self._shapes)):
            raise UnsupportedError(
                "Moving Targets takes scale='log' only with the mse master loss, and not beside constraints on the "
                "prediction itself or on populations. Put all constraints on one scale, or use SBR."
            )
        if self._is_on_logit(data) and is_mixed:
            raise UnsupportedError(
                "Moving Targets takes scale='logit' only with the mse master loss, and not beside constraints on "
                "probabilities or populations. Put all constraints on one scale, or use SBR."
            )

    def _check_learner(self, data: TrainingData) -> None:
        if self.scaling is None and (self.estimator is None or isinstance(self.estimator, str)):
            learner_name = "The network" if self.estimator is None else f"The learner {self.estimator!r}"
            raise InputError(f"{learner_name} needs encoded input. Set scaling to 'standard' or 'minmax'.")
        if self.estimator is None:
            return
        defaults = MovingTargetsOptions()
        changed = [name for name in NETWORK_OPTIONS if not np.array_equal(getattr(self, name), getattr(defaults, name))]
        if changed:
            raise InputError(
                f"{', '.join(changed)} can only be set for the built-in network. Configure your estimator."
            )
        learner = learners.new_learner(self.estimator, data.objective, np.random.default_rng(0))
        if self.warm_start:
            learners.enable_warm_start(learner)
