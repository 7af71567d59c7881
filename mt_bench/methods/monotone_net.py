"""Networks that are monotone by the signs of their weights, and so need no grid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.dense import check_layers
from mt_bench.estimators.folds import FoldEstimator
from mt_bench.estimators.method import Method, Parameters, Situation
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.space import Dimension
from mt_bench.estimators.support import FAIR_SHAPE_GUARANTEES
from mt_bench.objectives.choice import FURTHER_OBJECTIVES
from mt_bench.training import lookup_sizes
from mt_bench.training.budget import ComputeBudget, check_threads
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit
from mt_bench.training.lockstep import Stage, StoppingSchedule, train_together
from mt_bench.training.lookup_cells import cells_for
from mt_bench.training.lookup_extrapolation import Extrapolation
from mt_bench.training.lookup_folds import NetworkTrainer, mean_with_head
from mt_bench.training.mixing import mix_weights, mixed
from mt_bench.training.numba.heads import head_for
from mt_bench.training.numba.lookup_trainer import Batches, Design, LookupTrainer, load_kernels
from mt_bench.training.stopping import IS_KEPT

# `lookup_sizes.width` scales their layers.
RECIPES = {
    "compact": Design(
        (64, 32),
        ramp_scale=0.17,
        weight_decay=0.03,
        rank_scale=0.4,
        gain=1.25,
        activation="relu",
        beta_2=0.95,
        free_ramp_factor=2.0,
        waves=1.5,
    ),
    "stiff": Design(
        (32, 16), ramp_scale=0.03, weight_decay=0.3, rank_scale=0.2, gain=2.0, activation="relu", beta_2=0.95
    ),
    "smooth": Design((32, 32), ramp_scale=0.1, weight_decay=0.3),
    "fine": Design((64, 64, 64), ramp_scale=0.25, weight_decay=0.05, gain=1.5, dropout=0.05),
    "sharp": Design((64, 64), ramp_scale=0.3, weight_decay=0.01, gain=1.5),
    "plain": Design((64, 64), ramp_scale=0.0, weight_decay=0.5, rank_scale=0.0, gain=2.0, activation="relu"),
}
# Each of these goes further than another in one direction, so it is skipped where that one got little weight.
_GOES_BEYOND = {"sharp": "fine", "plain": "smooth"}
_LITTLE_WEIGHT = 0.25
_HOPELESS_WEIGHT = 0.12


@estimator_dataclass
class MonotoneNetwork(FoldEstimator):
    """What `MonotoneNetworkRegressor` and `MonotoneNetworkClassifier` share.

    Parameters
    ----------
    recipes : list of str, default=("smooth", "fine", "sharp", "plain", "compact")
        The kinds of network to train, in this order. Their layers are given for 10,000 rows.

        - "compact" has layers of 64 and 32 units with ReLU, ramps and a weight decay of 0.03. The curves of its free
          columns start as random waves. A blend takes this one.
        - "stiff" has layers of 32 and 16 units with ReLU, nearly straight curves and a weight decay of 0.3. On a small
          table, a blend takes it if it does better than "compact".
        - "smooth" has layers of 32 and 32 units, weak ramps and a weight decay of 0.3.
        - "fine" has three layers of 64 units, ramps, a dropout of 0.05 and a weight decay of 0.05.
        - "sharp" has two layers of 64 units, ramps and a weight decay of 0.01. It is skipped if "fine" has got under
          a quarter of the weight.
        - "plain" has two layers of 64 units with ReLU, straight lines in place of curves, and a weight decay of 0.5.
          It is skipped if "smooth" has got under a quarter of the weight.
    keep : {"mix", "best"}, default="mix"
        Whether the model is a weighted mean of the recipes, or only the one with the lowest held-out loss.
    hidden : list of int, optional
        The units of each hidden layer, for all recipes. By default each has its own, which widen with the rows.
    n_ramps : int, optional
        About how many straight pieces make up the curve of each number. The default grows with the rows.
    learning_rate : float, default=0.01
        Adam's step size.
    weight_decay : float, optional
        The decoupled decay of the weights, for all recipes. By default each has its own.
    dropout : float, optional
        The share of hidden units that a training step leaves out, up to 0.9. By default each recipe has its own.
    batch_size : int, optional
        The rows of a training step. The default grows with the rows.
    max_steps : int, optional
        The most steps for each network. The held-out rows usually stop it sooner. The default grows with the rows.

    Attributes
    ----------
    recipes_ : list of dict
        For each recipe that was trained: its name as "recipe", its "steps", its "held_out_loss" and its "weight".
    """

    support = FAIR_SHAPE_GUARANTEES
    objectives = FURTHER_OBJECTIVES
    shrinks_rare_states = True

    recipes: Sequence[str] = ("smooth", "fine", "sharp", "plain", "compact")
    keep: Literal["mix", "best"] = "mix"
    hidden: Sequence[int] | None = None
    n_ramps: int | None = None
    learning_rate: float = 0.01
    weight_decay: float | None = None
    dropout: float | None = None
    batch_size: int | None = None
    max_steps: int | None = None
    objective: str | None = None
    tweedie_power: float | None = None
    quantiles: float | Sequence[float] | None = None
    n_threads: int | None = None

    def _check(self, data: TrainingData) -> None:
        if not isinstance(self.recipes, list | tuple) or not self.recipes:
            raise InputError(f"recipes must be a list such as [smooth, fine], not {self.recipes!r}.")
        for name in self.recipes:
            require_choice("recipes", name, RECIPES)
        if len(set(self.recipes)) < len(self.recipes):
            raise InputError(f"recipes names one twice: {self.recipes!r}. Name each once.")
        require_choice("keep", self.keep, ("mix", "best"))
        check_network(self)
        if self.weight_decay is not None:
            require_number("weight_decay", self.weight_decay, 0, 0.99 / self.learning_rate)
        if self.dropout is not None:
            require_number("dropout", self.dropout, 0, 0.9)
        check_threads(self.n_threads)
        super()._check(data)

    def _budget(self) -> ComputeBudget:
        return ComputeBudget.of(self.n_threads)

    def _design(self, recipe: str, n_rows: int) -> Design:
        """The recipe, with the options that the user gave in place of its own."""
        design = RECIPES[recipe]
        hidden = self.hidden or [lookup_sizes.width(width, n_rows) for width in design.hidden]
        return replace(
            design,
            hidden=tuple(hidden),
            learning_rate=self.learning_rate,
            weight_decay=design.weight_decay if self.weight_decay is None else self.weight_decay,
            dropout=design.dropout if self.dropout is None else self.dropout,
        )

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        data = problem.data
        n_rows = len(problem.folds[0].train)
        rng = np.random.default_rng(problem.seed)
        n_ramps = self.n_ramps or lookup_sizes.n_ramps_for_labels(n_rows, len(problem.signs))
        batch_size = self.batch_size or lookup_sizes.batch_size(n_rows)
        most_steps = self.max_steps or lookup_sizes.most_steps(n_rows)
        gives_up = partial(_can_earn_no_weight, problem, most_steps)
        schedule = StoppingSchedule(most_steps, stride=1 / 6, patience=0.6, gives_up=gives_up)
        cells, shapes = cells_for(problem.inputs, problem.encoder.coded, n_ramps, rng)
        entries = cells.locate(problem.inputs)
        extrapolation = Extrapolation.of(cells, problem.inputs, problem.signs)
        head = head_for(problem.heights)
        targets = data.targets.astype(np.float32)
        row_weights = data.weights.astype(np.float32)
        stages: dict[str, Stage] = {}  # the best one of each recipe so far
        weight_of: dict[str, float] = {}

        def new_trainer(design: Design, fold: int) -> NetworkTrainer:
            train = problem.folds[fold].train
            (fold_rng,) = rng.spawn(1)
            intercept = data.objective.intercept(data.targets[train], data.weights[train])
            loss = data.objective.kernel_loss
            trainer = LookupTrainer(design, shapes, problem.signs, intercept, loss, fold_rng, head, problem.groups)
            batches = Batches(train, batch_size, fold_rng)
            return NetworkTrainer(trainer, batches, entries, targets, row_weights, problem.validation_rows[fold])

        def on_check(best: Stage, latest: Stage) -> None:
            leader = min([*stages.values(), best], key=lambda stage: stage.loss)
            fit = problem.as_fit(mean_with_head(cells, [leader], np.ones(1), head, extrapolation))
            figures = {"recipe": len(stages), "steps": latest.steps, "held_out_loss": latest.loss}
            on_step(fit, figures | {IS_KEPT: latest is leader})

        for number, recipe in enumerate(self.recipes):
            if _is_unpromising(recipe, weight_of) or (stages and problem.budget.is_spent()):
                continue
            design = self._design(recipe, n_rows)
            trainers = [new_trainer(design, fold) for fold in range(len(problem.folds))]
            budget = problem.budget.share(1 / (len(self.recipes) - number))
            stages[recipe] = train_together(trainers, problem.validation, schedule, budget, on_check)
            weights = self._weights(problem, list(stages.values()))
            weight_of = dict(zip(stages, weights.tolist(), strict=True))

        self.recipes_ = [
            {"recipe": recipe, "steps": stage.steps, "held_out_loss": stage.loss, "weight": weight_of[recipe]}
            for recipe, stage in stages.items()
        ]
        networks = mean_with_head(cells, list(stages.values()), weights, head, extrapolation)
        return problem.as_result(networks, mixed([stage.scores for stage in stages.values()], weights))

    def _weights(self, problem: FoldProblem, stages: list[Stage]) -> Array:
        if self.keep == "mix":
            return mix_weights(problem.validation, [stage.scores for stage in stages])
        best = np.argmin([stage.loss for stage in stages])
        return np.asarray(np.eye(len(stages))[best])


def _can_earn_no_weight(problem: FoldProblem, most_steps: int, steps_done: int, best: Stage) -> bool:
    """Whether it is a third of the way through, and still of next to no use to a blend's earlier members."""
    if problem.partner_scores is None or steps_done < most_steps / 3:
        return False
    weight, _ = mix_weights(problem.validation, [best.scores, problem.partner_scores])
    return bool(weight < _HOPELESS_WEIGHT)


def _is_unpromising(recipe: str, weight_of: Mapping[str, float]) -> bool:
    milder = _GOES_BEYOND.get(recipe)
    if milder is None or milder not in weight_of:
        return False
    return weight_of[milder] < _LITTLE_WEIGHT


def check_network(estimator: Any) -> None:
    """Refuse bad values of the options that `mt-distilled` has too. One that is None follows the data."""
    require_number("learning_rate", estimator.learning_rate, 0, 1, above=True)
    if estimator.hidden is not None:
        check_layers(estimator.hidden)
        if not estimator.hidden:
            raise InputError("hidden needs at least one layer, such as [32].")
    if estimator.n_ramps is not None:
        require_number("n_ramps", estimator.n_ramps, 1, 1000, whole=True)
    if estimator.batch_size is not None:
        require_number("batch_size", estimator.batch_size, 1, 100_000, whole=True)
    if estimator.max_steps is not None:
        require_number("max_steps", estimator.max_steps, 1, 10**8, whole=True)


@estimator_dataclass
class MonotoneNetworkRegressor(Regressor, MonotoneNetwork):
    """Networks that are monotone for all inputs, at the cost of one forward pass however many columns are constrained.

    Each of `recipes` trains a network on each inner fold. The held-out rows say how long to train, and how much
    weight each recipe gets. The response has no steps; trees do better where the target follows sharp rules.

    Examples
    --------
    The labels fall from 3 to 1 where the model must rise, so both get their mean.

    >>> import numpy as np
    >>> from mt_bench import MonotoneNetworkRegressor
    >>> from mt_bench.constraints import Increasing
    >>> X = np.arange(4.0).repeat(20)[:, None]
    >>> y = np.repeat([1.0, 3.0, 1.0, 4.0], 20)
    >>> model = MonotoneNetworkRegressor(constraints=[Increasing(0)], random_state=0).fit(X, y)
    >>> model.predict([[0.0], [1.0], [2.0], [3.0]]).round().tolist()
    [1.0, 2.0, 2.0, 4.0]
    """


@estimator_dataclass
class MonotoneNetworkClassifier(Classifier, MonotoneNetwork):
    """The classifier that matches `MonotoneNetworkRegressor`. It averages the networks' log-odds.

    Examples
    --------
    The chance of the second class is told to rise, so the dip in the labels is levelled out.

    >>> import numpy as np
    >>> from mt_bench import MonotoneNetworkClassifier
    >>> from mt_bench.constraints import Increasing
    >>> X = np.arange(4.0).repeat(20)[:, None]
    >>> y = np.repeat(["no", "yes", "yes", "yes"], 20)
    >>> y[40:45] = "no"
    >>> model = MonotoneNetworkClassifier(constraints=[Increasing(0)], random_state=0).fit(X, y)
    >>> model.predict([[0.0], [3.0]]).tolist()
    ['no', 'yes']
    >>> model.predict_proba([[1.0], [2.0]])[:, 1].round(1).tolist()
    [0.9, 0.9]
    """


def _settings(situation: Situation) -> Parameters:
    return {"recipes": ["smooth", "sharp"], "n_folds": 3} if situation.profile == "quick" else {}


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("hidden", ([32, 32], [64, 64], [128, 128], [64, 64, 64]))
    yield Dimension("n_ramps", low=2, high=64)
    yield Dimension("learning_rate", low=2e-3, high=3e-2)
    yield Dimension("weight_decay", low=3e-3, high=2.0)
    yield Dimension("dropout", (0.0, 0.05, 0.2))


METHOD = Method(
    "monotone-net",
    "Networks that are monotone by their weights' signs",
    regressor=MonotoneNetworkRegressor,
    classifier=MonotoneNetworkClassifier,
    settings=_settings,
    space=_space,
    warm_up=lambda _: load_kernels(),
    suites=("field",),
    position=102,
)
