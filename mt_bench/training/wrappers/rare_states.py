"""Shrinking the effect of a gap or a code that few rows have.

A learner goes on training for as long as the other rows gain, and so follows those few almost wholly. Its effect for
such a state is therefore set aside. In its place comes one shift of the scores, estimated under a prior around 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from mt_bench._utils.arrays import Array
from mt_bench.models.base import Model, states_of
from mt_bench.models.shrunk import RareStates, Shrunk
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldLearner, FoldProblem, OnStep, OutOfFoldFit

_COMMON_ROWS = 30  # a state is left to the learner if it has this many rows,
_COMMON_SHARE = 0.1  # or this share of them

# The prior is Student's t, whose tails let a few rows prove a large effect where the noise is small.
_PRIOR_DEGREES = 10
_PRIOR_SCALE_OF_LOG_ODDS = 0.8
_PRIOR_SCALE = 0.5  # in standard deviations of the labels, or in the logarithm of a rate

_STEP = 0.1  # over which the curvature is measured, as a quantile's loss has none at a point
_TINY = 1e-6


@dataclass(frozen=True)
class WithRareStatesShrunk:
    """Only the predictions for rows in a rare state change. The out-of-fold scores stay the learner's."""

    learner: FoldLearner

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        fit = self.learner.fit_folds(problem, on_step)
        columns = tuple(_rare_states(problem, fit.model))
        if not columns:
            return fit
        unshifted = Shrunk(fit.model, problem.encoder.schema, columns)
        noise = _dispersion(problem.validation, fit.scores)
        return replace(fit, model=_with_shifts(unshifted, problem.data, noise))


def _rare_states(problem: FoldProblem, model: Model) -> Iterator[RareStates]:
    """With no shifts yet. They are read as the column's commonest state or, if that is rare too, as its median."""
    data = problem.data
    schema = problem.encoder.schema
    for states in states_of(model):
        values = [schema.columns[states.position].fill, *states.codes, np.nan]
        counts = np.bincount(states.numbers(schema, data.unfilled), minlength=len(values))
        is_rare = counts < min(_COMMON_ROWS, _COMMON_SHARE * len(data))
        is_rare[0] = False  # a number is no state
        if counts[is_rare].any():
            commonest = 1 + counts[1:].argmax()
            stand_in = float(values[0 if is_rare[commonest] else commonest])
            yield RareStates(states, is_rare, stand_in, np.zeros((len(values), data.objective.n_outputs)))


def _dispersion(held_out: TrainingData, scores: Array) -> float:
    """The gradient's variance over the curvature. A loss that is divided by it is a negative log-likelihood."""
    objective = held_out.objective
    weights = held_out.weights[:, None]
    if objective.classifies:  # their loss is one already, but for the weights
        return float(np.mean(weights**2))

    def gradients(step: float) -> Array:
        return np.asarray(weights * objective.gradient(scores + step, held_out.targets))

    curvature = np.mean(gradients(_STEP) - gradients(-_STEP)) / (2 * _STEP)
    return float(max(np.mean(gradients(0) ** 2), _TINY) / max(curvature, _TINY))


def _with_shifts(model: Shrunk, data: TrainingData, dispersion: float) -> Shrunk:
    """The most probable shifts, found for all columns together."""
    is_in_state = sparse.hstack([_rows_by_state(column, model, data) for column in model.columns], format="csr")
    rows = np.flatnonzero(is_in_state.sum(axis=1))
    is_in_state = is_in_state[rows]
    scores = model.predict(data.unfilled[rows])
    targets = data.targets[rows]
    weights = data.weights[rows] / dispersion
    objective = data.objective

    # States that come together, as when a record lacks many columns, are one piece of evidence and share one prior.
    n_together = (is_in_state.T @ is_in_state.sum(axis=1)) / is_in_state.sum(axis=0).clip(1)
    scale = _PRIOR_SCALE_OF_LOG_ODDS if objective.classifies else _PRIOR_SCALE
    widths = _PRIOR_DEGREES * scale**2 / n_together.clip(1)[:, None]

    def cost_and_gradient(flat_shifts: Array) -> tuple[float, Array]:
        shifts = flat_shifts.reshape(len(widths), -1)
        shifted = scores + is_in_state @ shifts
        cost = weights @ objective.row_losses(shifted, targets)
        cost += (_PRIOR_DEGREES + 1) / 2 * np.log1p(shifts**2 / widths).sum()
        gradient = is_in_state.T @ (weights[:, None] * objective.gradient(shifted, targets))
        gradient += (_PRIOR_DEGREES + 1) * shifts / (widths + shifts**2)
        return float(cost), gradient.ravel()

    start = np.zeros(len(widths) * scores.shape[1])
    shifts = minimize(cost_and_gradient, start, jac=True, method="L-BFGS-B").x.reshape(len(widths), -1)
    ends = np.cumsum([len(column.is_rare) for column in model.columns])
    by_column = zip(model.columns, np.split(shifts, ends[:-1]), strict=True)
    return replace(model, columns=tuple(replace(column, shifts=found) for column, found in by_column))


def _rows_by_state(column: RareStates, model: Shrunk, data: TrainingData) -> sparse.csr_array:
    """(rows, numbers): 1 where the row is in that state, and the state is rare."""
    numbers = column.states.numbers(model.schema, data.unfilled)
    rows = np.flatnonzero(column.is_rare[numbers])
    return sparse.csr_array((np.ones(len(rows)), (rows, numbers[rows])), shape=(len(data), len(column.is_rare)))
