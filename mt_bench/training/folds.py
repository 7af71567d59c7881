"""Fold learners: rows, targets and inner folds go in, and a model and its out-of-fold scores come out.

That is all that one does. Quantiles, ordered classes, fairness, slope limits and blending are in `wrappers`, where each
is a fold learner around another.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.models.base import Encoded, Model
from mt_bench.models.shaped import Shaped, Shaping
from mt_bench.objectives import Objective
from mt_bench.schema.columns import Schema
from mt_bench.schema.native import NativeEncoder
from mt_bench.training.budget import ComputeBudget
from mt_bench.training.data import TrainingData
from mt_bench.training.directions import native_encoder
from mt_bench.training.shaping.candidates import learner_signs
from mt_bench.training.shaping.groups import Groups

_MOST_VALIDATION_ROWS = 10_000  # in one fold; more would only cost time


class Fold(NamedTuple):
    """Positions among the labelled rows."""

    train: Array
    held_out: Array


@dataclass(frozen=True)
class Fit:
    """A model of unfilled rows, and the objective that turns its scores into predictions."""

    model: Model
    objective: Objective


@dataclass(frozen=True)
class OutOfFoldFit(Fit):
    """With the scores of the problem's `validation` rows, each from a member that did not train on that row."""

    scores: Array


OnStep = Callable[[Fit, dict[str, float]], None]  # gets the fit so far, and figures for the history


def ignore_steps(fit: Fit, figures: dict[str, float]) -> None:
    """An `OnStep` for a fit that nobody watches."""


@dataclass(frozen=True)
class FoldProblem:
    """All labelled rows as a booster takes them. `signs` has 1 or -1 for each input in which it must rise or fall.

    Shapes beyond that come as a `shaping`: their columns are blanked in `inputs`, derived inputs follow the encoder's,
    and `heights` has the basis functions whose coefficients are to be learnt, as (functions, rows).
    """

    data: TrainingData
    encoder: NativeEncoder
    inputs: Any  # an array, unless `with_table_inputs` has made it a table
    signs: Array
    folds: list[Fold]
    seed: int
    budget: ComputeBudget
    shaping: Shaping | None
    heights: Array
    groups: Groups
    cache: dict[str, Any] = field(default_factory=dict)  # what a library makes of `data` once, for all its members
    partner_scores: Array | None = None  # in a blend, the out-of-fold scores of the members so far

    @classmethod
    def of(
        cls,
        data: TrainingData,
        schema: Schema,
        constraints: Sequence[Constraint],
        shaping: Shaping | None,
        n_folds: int,
        rng: np.random.Generator,
        budget: ComputeBudget,
    ) -> "FoldProblem":
        labelled = _labelled(data)
        encoder, signs = native_encoder(schema, constraints, labelled.unfilled)
        inputs = encoder(labelled.unfilled)
        heights = np.zeros((0, len(inputs)), np.float32)
        if shaping:
            numbers = shaping.numbers(inputs)
            inputs = shaping.learner_inputs(numbers)
            heights = shaping.linear.heights(numbers, np.float32)
            signs = learner_signs(shaping, signs, constraints, schema)
        groups = Groups.of(constraints, encoder, shaping)
        folds = [Fold(train, held_out) for train, held_out in labelled.folds(n_folds, rng)]
        seed = int(rng.integers(2**31 - 100))  # libraries add the fold's number to it
        return cls(labelled, encoder, inputs, signs, folds, seed, budget, shaping, heights, groups)

    @cached_property
    def validation_rows(self) -> list[Array]:
        """For each fold, the held-out rows by which members are compared."""
        rng = np.random.default_rng(self.seed)
        picked = []
        for fold in self.folds:
            if len(fold.held_out) <= _MOST_VALIDATION_ROWS:
                picked.append(fold.held_out)
            else:
                picked.append(np.sort(rng.choice(fold.held_out, _MOST_VALIDATION_ROWS, replace=False)))
        return picked

    @cached_property
    def validation(self) -> TrainingData:
        """The `validation_rows` of all folds."""
        return self.data.take(np.concatenate(self.validation_rows))

    def with_objective(self, objective: Objective) -> "FoldProblem":
        return replace(self, data=replace(self.data, objective=objective))

    def with_table_inputs(self) -> "FoldProblem":
        """For a library that takes a DataFrame, with whole numbers for the categories."""
        encoder = replace(self.encoder, as_table=True)
        return replace(self, encoder=encoder, inputs=encoder(self.data.unfilled))

    def with_share_of_time(self, fraction: float) -> "FoldProblem":
        return replace(self, budget=self.budget.share(fraction))

    def budget_for(self, fold: int) -> ComputeBudget:
        """A fold's share of the time that is left, when folds are trained in order."""
        n_rounds_left = math.ceil((len(self.folds) - fold) / self.budget.n_threads)
        return self.budget.share(1 / n_rounds_left)

    def validation_scores(self, member: Model, fold: int) -> Array:
        """`member` is a model of `inputs`."""
        return member.predict(self.inputs.take(self.validation_rows[fold], axis=0))

    def as_fit(self, function: Model) -> Fit:
        """`function` is a model of `inputs`."""
        return Fit(self._as_model(function), self.data.objective)

    def as_result(self, function: Model, scores: Array) -> OutOfFoldFit:
        """`function` is a model of `inputs`."""
        return OutOfFoldFit(self._as_model(function), self.data.objective, scores)

    def _as_model(self, function: Any) -> Encoded:
        return Encoded(self.encoder, Shaped(self.shaping, function) if self.shaping else function)


class FoldLearner(Protocol):
    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        """Train. A fit that goes to `on_step` keeps the learner's guarantees, since training may end there."""


def _labelled(data: TrainingData) -> TrainingData:
    """As `data.labelled()`, but it shares the rows if all have a label. A copy would be held for the whole fit.

    `data.labelled()` itself always copies, since users' own methods call it and may write to the rows.
    """
    if data.is_labelled.all():
        return replace(data, weights=data.weights / data.weights.mean())
    return data.labelled()
