"""Networks that are monotone by the signs of their weights, and so need no grid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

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
from mt_bench.estimators.support import FAIR_MONOTONE_GUARANTEES
from mt_bench.models.lookup import Cells, Entries, LookupNetwork, LookupNetworks
from mt_bench.objectives.choice import FURTHER_OBJECTIVES
from mt_bench.training import lookup_sizes
from mt_bench.training.budget import ComputeBudget, check_threads
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit
from mt_bench.training.lockstep import Stage, StoppingSchedule, train_together
from mt_bench.training.lookup_cells import cells_for
from mt_bench.training.mixing import mix_weights, mixed
from mt_bench.training.numba.lookup_trainer import Batches, Design, LookupTrainer, load_kernels

# `lookup_sizes.width` scales their layers.
RECIPES = {
    "smooth": Design((32, 32), ramp_scale=0.1, weight_decay=0.3),
    "fine": Design((64, 64, 64), ramp_scale=0.25, weight_decay=0.05, gain=1.5, dropout=0.05),
    "sharp": Design((64, 64), ramp_scale=0.3, weight_decay=0.01, gain=1.5),
    "plain": Design((64, 64), ramp_scale=0.0, weight_decay=0.5, rank_scale=0.0, gain=2.0, activation="relu"),
}
# Each of these goes further than another in one direction, so it is skipped where that one got little weight.
_BEYOND, _LITTLE = {"sharp": "fine", "plain": "smooth"}, 0.25


@dataclass
class NetworkTrainer:
    """One network on its way."""

    trainer: LookupTrainer
    batches: Batches
    entries: Entries
    targets: Array
    weights: Array
    checked: Array

    def advance(self, steps: int) -> tuple[LookupNetwork, Array]:
        self.trainer.step(self.entries, self.targets, self.weights, self.batches.take(steps))
        network = self.trainer.network()
        return network, network.scores(self.entries, self.checked, np.float32)


@estimator_dataclass
class MonotoneNetwork(FoldEstimator):
    support = FAIR_MONOTONE_GUARANTEES
    objectives = FURTHER_OBJECTIVES

    recipes: Sequence[str] = tuple(RECIPES)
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
        check_network(self)
        check_threads(self.n_threads)
        super()._check(data)

    def _budget(self) -> ComputeBudget:
        return ComputeBudget.of(self.n_threads)

    def _design(self, recipe: str, n_rows: int) -> Design:
        given = {name: value for name in ("weight_decay", "dropout") if (value := getattr(self, name)) is not None}
        hidden = self.hidden or [lookup_sizes.width(width, n_rows) for width in RECIPES[recipe].hidden]
        return replace(RECIPES[recipe], hidden=tuple(hidden), learning_rate=self.learning_rate, **given)

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        data, n_rows, rng = problem.data, len(problem.folds[0][0]), np.random.default_rng(problem.seed)
        n_ramps = self.n_ramps or lookup_sizes.n_ramps(n_rows, len(problem.signs))
        cells, shapes = cells_for(problem.inputs, problem.encoder.coded, n_ramps, rng)
        rows = cells.locate(problem.inputs), data.targets.astype(np.float32), data.weights.astype(np.float32)
        pace, stages = (
            StoppingSchedule(self.max_steps or lookup_sizes.most_steps(n_rows), stride=1 / 6, patience=0.6),
            list[Stage](),
        )

        def course(design: Design, fold: int) -> NetworkTrainer:
            train, (own,) = problem.folds[fold][0], rng.spawn(1)
            start = data.objective.intercept(data.targets[train], data.weights[train])
            trainer = LookupTrainer(design, shapes, problem.signs, start, data.objective.kernel_loss, own)
            batches = Batches(train, self.batch_size or lookup_sizes.batch(n_rows), own)
            return NetworkTrainer(trainer, batches, *rows, problem.validation_rows[fold])

        def on_check(best: Stage, latest: Stage) -> None:
            leader = min([*stages, best], key=lambda stage: stage.loss)
            on_step(
                problem.as_fit(_mean(cells, [leader], np.ones(1))),
                {"recipe": len(stages), "steps": latest.steps, "held_out_loss": latest.loss},
            )

        weights = dict[str, float]()
        for number, recipe in enumerate(self.recipes):
            if weights.get(_BEYOND.get(recipe, ""), 1) < _LITTLE or (stages and problem.budget.is_spent()):
                continue
            courses = [course(self._design(recipe, n_rows), fold) for fold in range(len(problem.folds))]
            budget = problem.budget.share(1 / (len(self.recipes) - number))
            stages.append(train_together(courses, problem.validation, pace, budget, on_check))
            shares = mix_weights(problem.validation, [stage.scores for stage in stages])
            weights = dict(zip([*weights, recipe], shares.tolist(), strict=True))
        self.recipes_ = [
            {"recipe": recipe, "steps": stage.steps, "held_out_loss": stage.loss, "weight": weight}
            for (recipe, weight), stage in zip(weights.items(), stages, strict=True)
        ]
        return problem.as_result(_mean(cells, stages, shares), mixed([stage.scores for stage in stages], shares))


def _mean(cells: Cells, stages: Sequence[Stage], weights: Array) -> LookupNetworks:
    kept = [(m, w / len(stage.members)) for stage, w in zip(stages, weights, strict=True) if w for m in stage.members]
    return LookupNetworks(cells, tuple(member for member, _ in kept), np.array([share for _, share in kept]))


def check_network(options: Any) -> None:
    """The options of a lookup network. One that is None follows the data."""
    require_number("learning_rate", options.learning_rate, 0, 1, above=True)
    if options.hidden is not None:
        check_layers(options.hidden)
        if not options.hidden:
            raise InputError("hidden needs at least one layer, such as [32].")
    for name, most in (("n_ramps", 1000), ("batch_size", 100_000), ("max_steps", 10**8)):
        if getattr(options, name) is not None:
            require_number(name, getattr(options, name), 1, most, whole=True)
    for name, limit in (("weight_decay", 0.99 / options.learning_rate), ("dropout", 0.9)):
        if getattr(options, name, None) is not None:
            require_number(name, getattr(options, name), 0, limit)


@estimator_dataclass
class MonotoneNetworkRegressor(Regressor, MonotoneNetwork):
    """Networks that are monotone for all inputs, at the cost of one forward pass however many columns are constrained.

    Each of `recipes` trains a network on each inner fold. The held-out rows say how long, and how much of each recipe
    to take; `recipes_` has what they said. docs/blend.md explains the design.

    >>> from mt_bench.constraints import Increasing
    >>> X = np.linspace(0, 9, 200)[:, None]
    >>> y = np.sin(X[:, 0]) + X[:, 0] / 3
    >>> model = MonotoneNetworkRegressor(constraints=[Increasing(0)], random_state=0).fit(X, y)
    >>> bool(np.diff(model.predict(np.linspace(-50, 50, 999)[:, None])).min() > -1e-12)
    True
    """


@estimator_dataclass
class MonotoneNetworkClassifier(Classifier, MonotoneNetwork):
    """The classifier that matches `MonotoneNetworkRegressor`. It averages the log-odds."""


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
