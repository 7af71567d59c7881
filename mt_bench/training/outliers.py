"""Keeping outliers in a curved column from doing harm.

A curve that bends away at one end runs on for ever, so a value far beyond that end gets an extreme prediction, and
would pull the whole curve flat in training. Where the data allow it, the curve therefore ends flat on such a side.
Where they do not, the outliers are left out of training.
"""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.basis import Basis, BasisFunction, ColumnSum, Ramp
from mt_bench.models.shaped import Shaping
from mt_bench.objectives import Quantiles
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldLearner, FoldProblem, ignore_steps

_CLEAR_EVIDENCE = 3.0  # standard errors
_PILOTS_SHARE_OF_TIME = 0.2


class OutlierWarning(UserWarning):
    """A declared curvature takes the predictions for some training rows to extremes.

    `finding` is the message without its advice, which is to limit the curvature in `columns` to the range `within`.
    """

    finding: str
    columns: tuple[Hashable, ...]
    within: tuple[float, float]


class _End(NamedTuple):
    """The high (`side` is 1) or the low (-1) end of an axis."""

    axis: ColumnSum
    side: int


def problem_without_harmful_outliers(
    make_problem: Callable[[TrainingData, Shaping | None], FoldProblem],
    data: TrainingData,
    schema: Schema,
    shaping: Shaping | None,
    pilot: FoldLearner,
) -> tuple[FoldProblem, TrainingData]:
    """The problem to train on, and `data` with no labels for the rows that it leaves out."""
    if shaping is None:
        return make_problem(data, shaping), data

    numbers = schema.impute(data.unfilled)
    in_tails = _rows_in_tails(shaping.linear, numbers, data.is_labelled)
    if not in_tails:
        return make_problem(data, shaping), data

    flat_ended = make_problem(data, _without(shaping, set(in_tails)))
    bending = _ends_that_bend(flat_ended, shaping.linear, set(in_tails), pilot)
    if not bending:
        return flat_ended, data
    targets = data.targets.copy()
    for end in bending:
        targets[in_tails[end]] = np.nan
        _warn(end, end.axis.along(numbers), in_tails[end], schema)
    data = replace(data, targets=targets)
    return make_problem(data, _without(shaping, set(in_tails).difference(bending))), data


def _end_of_tail(ramp: Ramp) -> _End:
    return _End(ramp.axis, ramp.tail * (1 if ramp.stop > ramp.start else -1))


def _ends_of(function: BasisFunction) -> set[_End]:
    return {_end_of_tail(ramp) for ramp in function.ramps if ramp.tail}


def _rows_in_tails(basis: Basis, numbers: Array, is_labelled: Array) -> dict[_End, Array]:
    """A mask for each end that has labelled rows in a tail. Tails begin beyond all other values."""
    masks: dict[_End, Array] = {}
    for ramp in basis.ramps:
        if ramp.tail:
            line = ramp.unclipped(ramp.axis.along(numbers))
            is_in_tail = (line > 1 if ramp.tail > 0 else line < 0) & is_labelled
            masks[_end_of_tail(ramp)] = masks.get(_end_of_tail(ramp), False) | is_in_tail
    return {end: mask for end, mask in masks.items() if mask.any()}


def _without(shaping: Shaping, ends: set[_End]) -> Shaping:
    """Without the functions that have a tail at these ends."""
    kept = tuple(function for function in shaping.linear.functions if not _ends_of(function) & ends)
    return replace(shaping, linear=Basis(kept))


def _ends_that_bend(flat_ended: FoldProblem, basis: Basis, ends: set[_End], pilot: FoldLearner) -> list[_End]:
    """A score test: whether the held-out errors of a flat-ended fit clearly call for a function that it lacked."""
    problem = flat_ended.with_share_of_time(_PILOTS_SHARE_OF_TIME)
    if isinstance(problem.data.objective, Quantiles):
        problem = problem.with_objective(problem.data.objective.alone(0.5))
    scores = pilot.fit_folds(problem, ignore_steps).scores
    held_out = problem.validation
    pulls = -held_out.weights * held_out.objective.gradient(scores, held_out.targets)[:, 0]

    heights = basis.heights(problem.encoder.schema.impute(held_out.unfilled))
    terms = (heights - heights.mean(axis=1, keepdims=True)) * pulls
    is_called_for = terms.sum(axis=1) > _CLEAR_EVIDENCE * np.linalg.norm(terms, axis=1)
    # A product may be called for because of its other ramp.
    bending = [
        end
        for function, is_wanted in zip(basis.functions, is_called_for, strict=True)
        if is_wanted and len(function.ramps) == 1
        for end in _ends_of(function) & ends
    ]
    return list(dict.fromkeys(bending))


def _warn(end: _End, places: Array, is_outlier: Array, schema: Schema) -> None:
    columns = tuple(schema.columns[position].name for position in end.axis.positions)
    name = " and ".join(map(repr, columns))
    last = end.side * np.max(end.side * places[~is_outlier])
    side, within = ("above", f"(None, {last:g})") if end.side > 0 else ("below", f"({last:g}, None)")
    finding = (
        f"{np.count_nonzero(is_outlier)} training row(s) have {name} far {side} the rest, which end at {last:g}. "
        "The declared curvature takes predictions to extremes out there, so these rows were left out of training."
    )
    warning = OutlierWarning(f"{finding} If it should hold only among the rest, give it within={within}.")
    warning.finding = finding
    warning.columns = columns
    warning.within = (-np.inf, last) if end.side > 0 else (last, np.inf)
    warnings.warn(warning, stacklevel=2)
