"""Today's score or premium as a rival.

It may be on any scale, such as points or euros. So it is rescaled on the training rows, which leaves its ranking as it
is. Where it is on the target's own scale, it is also judged as it stands.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import logit, ndtri

from mt_bench._utils.arrays import Array
from mt_bench.bench.evaluation import FoldEvaluator, Part
from mt_bench.bench.judging import Judged
from mt_bench.bench.scores import rates_and_weights
from mt_bench.objectives import Objective, Ordinal, Quantiles
from mt_bench.workflows.fit.held_out import HELD_OUT, HeldOutResult

_MOST_ROWS = 50_000  # that the rescaling is fitted to
_WORST_ON_SCALE = 1.25  # times a constant's loss. A column that does worse as it stands is on another scale
_SMALLEST = 1e-9

Transform = Callable[[Array], Array]


@dataclass(frozen=True)
class Incumbent:
    """`explanation` says how the column was read."""

    results: list[HeldOutResult]
    explanation: str


@dataclass(frozen=True)
class _Reading:
    """One way to turn the column into scores, with its loss on the training rows."""

    is_per_exposure: bool
    to_predictions: Transform
    loss: float


def judge_incumbent(model: Any, evaluator: FoldEvaluator) -> Incumbent | None:
    """`model` lends its objective and its classes."""
    name = evaluator.task.roles.incumbent
    if name is None:
        return None
    training = _labelled(evaluator.parts["train"]).sample(_MOST_ROWS)
    held_out = _labelled(evaluator.rows_to_score("test", HELD_OUT))
    fitter = _Rescaler.of(model, training)
    divisions = [False, True] if evaluator.task.roles.exposure else [False]

    def result(label: str, reading: _Reading) -> HeldOutResult:
        predictions = reading.to_predictions(_values(held_out, reading.is_per_exposure))
        return HeldOutResult(label, Judged.of(model, held_out, predictions), pd.DataFrame())

    rescaled = min((reading for per in divisions for reading in fitter.rescalings(per)), key=lambda each: each.loss)
    results = [result(f"{name}, rescaled", rescaled)]
    explanation = (
        f"The incumbent {name!r} is rescaled by a line that was fitted to the training rows, which keeps its ranking."
    )
    if rescaled.is_per_exposure:
        explanation += " It is read as an amount for the row's exposure."
    elif len(divisions) > 1:
        explanation += " It is read as a rate."
    as_it_stands = fitter.as_it_stands(rescaled.is_per_exposure)
    if as_it_stands:
        results.insert(0, result(name, as_it_stands))
        return Incumbent(results, f"{explanation} It is on the target's scale, and so is also judged as it stands.")
    return Incumbent(results, f"{explanation} As it stands, it does not predict the target.")


def _labelled(rows: Part) -> Part:
    return rows.take(np.flatnonzero(rows.y.notna()))


def _values(rows: Part, is_per_exposure: bool) -> Array:
    values = rows.table[rows.roles.incumbent].to_numpy(float)
    return np.asarray(values / rows.weighing["exposure"]) if is_per_exposure else values


@dataclass(frozen=True)
class _Rescaler:
    rows: Part
    objective: Objective
    targets: Array
    weights: Array

    @classmethod
    def of(cls, model: Any, rows: Part) -> "_Rescaler":
        objective = model.objective_
        labels, weights = rates_and_weights(rows.y, **rows.weighing)
        if objective.classifies:
            labels = (labels[:, None] == model.classes_).argmax(axis=1)
        targets = objective.targets(labels if objective.classifies else labels.astype(float))
        return cls(rows, objective, targets, np.ones(len(labels)) if weights is None else weights)

    def rescalings(self, is_per_exposure: bool) -> list[_Reading]:
        """A line in the column, in its normal scores and, where they exist, in its logarithm and its log-odds."""
        values = _values(self.rows, is_per_exposure)
        ascending = np.sort(values)

        def normal_scores(new: Array) -> Array:
            ranks = np.searchsorted(ascending, new, "left") + np.searchsorted(ascending, new, "right")
            return np.asarray(ndtri((ranks / 2 + 0.5) / (len(ascending) + 1)))

        transforms: list[Transform] = [np.asarray, normal_scores]
        if values.min() > 0:
            transforms.append(lambda new: np.log(new.clip(min=values.min() / 2)))
        if values.min() >= 0 and values.max() <= 1:
            transforms.append(lambda new: logit(new.clip(_SMALLEST, 1 - _SMALLEST)))
        return [self._line_in(transform, values, is_per_exposure) for transform in transforms]

    def as_it_stands(self, is_per_exposure: bool) -> _Reading | None:
        objective = self.objective
        values = _values(self.rows, is_per_exposure)
        if isinstance(objective, Ordinal) or (isinstance(objective, Quantiles) and len(objective.levels) > 1):
            return None
        if objective.classifies and not 0 <= values.min() <= values.max() <= 1:
            return None

        def to_scores(new: Array) -> Array:
            return objective.scores(objective.targets(new))

        loss = self._loss(to_scores(values))
        if not loss <= _WORST_ON_SCALE * self._loss(np.tile(self._intercept, (len(values), 1))):
            return None
        return _Reading(is_per_exposure, lambda new: objective.predictions(to_scores(new)), loss)

    @property
    def _intercept(self) -> Array:
        return self.objective.intercept(self.targets, self.weights)

    def _loss(self, scores: Array) -> float:
        return float(np.average(self.objective.row_losses(scores, self.targets), weights=self.weights))

    def _line_in(self, transform: Transform, values: Array, is_per_exposure: bool) -> _Reading:
        transformed = transform(values)
        centre = transformed.mean()
        spread = transformed.std() or 1.0
        standardised = ((transformed - centre) / spread)[:, None]
        shares = self.weights / self.weights.sum()

        def loss_and_gradient(flat_line: Array) -> tuple[float, Array]:
            intercepts, slopes = flat_line.reshape(2, -1)
            scores = intercepts + slopes * standardised
            gradients = self.objective.gradient(scores, self.targets)
            return self._loss(scores), np.concatenate([shares @ gradients, shares @ (gradients * standardised)])

        start = np.concatenate([self._intercept, np.zeros(len(self._intercept))])
        best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B")
        intercepts, slopes = best.x.reshape(2, -1)

        def to_predictions(new: Array) -> Array:
            return self.objective.predictions(intercepts + slopes * ((transform(new) - centre) / spread)[:, None])

        return _Reading(is_per_exposure, to_predictions, float(best.fun))
