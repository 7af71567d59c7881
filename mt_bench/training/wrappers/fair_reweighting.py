"""Fairness bounds for a model that must keep its shapes, and that may never see the groups.

As in Moving Targets, the labels move and the learner is fitted again. Here they move by tilts (see `tilts`), of which
there are as many as a constraint has gaps (see `gap_space`). A last mix of such models, which keeps every shape that
they all have, lands on the bounds. Tilted classes change in frequency, so one shift of all scores gives each class its
share back.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import root

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, PopulationConstraint
from mt_bench.constraints.base import Totals
from mt_bench.constraints.checks import population_constraints
from mt_bench.constraints.limits import within_bounds
from mt_bench.models.base import Constant, Model, Weighted
from mt_bench.schema.columns import Schema
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldLearner, FoldProblem, OnStep, OutOfFoldFit, ignore_steps
from mt_bench.training.gap_space import GapSpace
from mt_bench.training.mixing import mixed
from mt_bench.training.wrappers.fair_mixing import Mix, best_mix
from mt_bench.training.wrappers.tilts import Response, tilted

_MOST_ROUNDS = 12
_AIM = 0.7  # of the bound: the search must pass it, so that a mix can come back to it
_LEAST_GAIN = 0.005  # of the loss, for the search to go on once it is inside the bounds
_LEAST_SPREAD = 0.1  # of the untilted fit's outputs, under which a model is fair only by saying nothing


class _TiltedFit(NamedTuple):
    tilts: Array  # (coordinates, outputs), with the coordinates of each constraint's `GapSpace` in turn
    model: Model
    training_scores: Array
    out_of_fold_scores: Array


@dataclass(frozen=True)
class FairReweighting:
    """The quick `pilot` finds the tilts, and the `learner` runs once. The bounds are about all rows of `data`."""

    learner: FoldLearner
    pilot: FoldLearner
    constraints: Sequence[Constraint]
    schema: Schema
    data: TrainingData
    keeps_class_shares: bool = True

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        fits, mix = self._search(problem)
        counts_classes = any(constraint.on_classes for constraint, _ in self._bounds)
        if not mix.is_inside and self._shifts_classes and counts_classes:
            # The bound comes first, and predicting one class for more rows can be the best way to meet it.
            unshifted = replace(self, keeps_class_shares=False)
            other_fits, other_mix = unshifted._search(problem)
            if unshifted._landing(problem, other_fits)[1].rank < self._landing(problem, fits)[1].rank:
                return unshifted._finish(problem, other_fits, other_mix, on_step)
        return self._finish(problem, fits, mix, on_step)

    @cached_property
    def _bounds(self) -> list[tuple[PopulationConstraint, Totals]]:
        constraints = population_constraints(self.constraints)
        return [(constraint, self.data.totals(constraint, self.schema)) for constraint in constraints]

    @cached_property
    def _spaces(self) -> list[GapSpace]:
        return [GapSpace.of(totals) for _, totals in self._bounds]

    @property
    def _shifts_classes(self) -> bool:
        return self.keeps_class_shares and self.data.n_classes > 0

    def _search(self, problem: FoldProblem) -> tuple[list[_TiltedFit], Mix]:
        """The pilot's fits, of which the first is untilted, and their best mix."""

        def try_tilts(tilts: Array) -> _TiltedFit:
            return self._fit_tilted(self.pilot, problem.with_share_of_time(1 / _MOST_ROUNDS), tilts, ignore_steps)

        n_coordinates = sum(space.n_coordinates for space in self._spaces)
        fits = [try_tilts(np.zeros((n_coordinates, self.data.n_classes or 1)))]
        best = self._best_mix(problem, fits)
        if best.is_inside:
            return fits, best
        response = Response(2.0 if self.data.n_classes else 1.0)  # about right if the model could see the groups
        tilts = fits[0].tilts
        gaps = best.gaps
        for _ in range(_MOST_ROUNDS):
            step = response.tilts_for(self._move_inside(gaps))
            fits.append(try_tilts(tilts + step))
            latest = self._measure(problem, fits[-1:], np.ones(1))
            before = best
            best = self._best_mix(problem, fits)
            has_settled = before.is_inside and best.loss > before.loss - _LEAST_GAIN * abs(before.loss)
            if latest.is_inside or (best.is_inside and has_settled):
                break
            response.learn(step, self._position(gaps) - self._position(latest.gaps))
            tilts = fits[-1].tilts
            gaps = latest.gaps
        return fits, best

    def _finish(self, problem: FoldProblem, fits: list[_TiltedFit], mix: Mix, on_step: OnStep) -> OutOfFoldFit:
        """Fit the learner at the tilts of the pilot's best `mix`, and mix it with the `fits` to land on the bounds."""
        tilts = mixed([fit.tilts for fit in fits], mix.weights)
        fit = self._fit_tilted(self.learner, problem, tilts, on_step)
        parts = [fit]
        mix = self._measure(problem, parts, np.ones(1))
        if tilts.any() or not mix.is_inside:
            parts, mix = self._landing(problem, [*fits, fit])

        is_used = mix.weights > 0
        members = tuple(part.model for part, used in zip(parts, is_used, strict=True) if used)
        model = members[0] if len(members) == 1 else Weighted(members, mix.weights[is_used])
        scores = mixed([part.out_of_fold_scores for part in parts], mix.weights)
        if not self._shifts_classes:
            return OutOfFoldFit(model, problem.data.objective, scores)
        shift = self._shift(mixed([part.training_scores for part in parts], mix.weights))
        return OutOfFoldFit(Weighted((model, Constant(shift)), np.ones(2)), problem.data.objective, scores + shift)

    def _landing(self, problem: FoldProblem, fits: list[_TiltedFit]) -> tuple[list[_TiltedFit], Mix]:
        """The parts of the last mix, and that mix. A constant is among them, as it has no gaps at all."""
        untilted = fits[0]
        constant = Constant(np.average(untilted.training_scores, axis=0, weights=self.data.weights))
        scores = constant.predict(untilted.training_scores), constant.predict(untilted.out_of_fold_scores)
        parts = [*fits, _TiltedFit(untilted.tilts, constant, *scores)]
        mix = self._best_mix(problem, parts)
        spread = self._spread(mixed([part.training_scores for part in parts], mix.weights))
        if spread < _LEAST_SPREAD * self._spread(untilted.training_scores):
            return fits, self._best_mix(problem, fits)  # a near miss, which is warned of, is of more use
        return parts, mix

    def _fit_tilted(self, learner: FoldLearner, problem: FoldProblem, tilts: Array, on_step: OnStep) -> _TiltedFit:
        ends = np.cumsum([space.n_coordinates for space in self._spaces])
        row_tilts = np.zeros((len(self.data), tilts.shape[1]))
        for space, move in zip(self._spaces, np.split(tilts, ends[:-1]), strict=True):
            row_tilts += (space.to_shifts @ move)[space.totals.groups]
        data = tilted(problem.data, row_tilts[self.data.is_labelled])
        fit = learner.fit_folds(replace(problem, data=data, cache={}), on_step)
        return _TiltedFit(tilts, fit.model, fit.model.predict(self.data.unfilled), fit.scores)

    def _position(self, gaps: list[Array]) -> Array:
        """The `gaps` of each constraint, in the coordinates of the tilts."""
        return np.concatenate([space.closing(own) for space, own in zip(self._spaces, gaps, strict=True)])

    def _move_inside(self, gaps: list[Array]) -> Array:
        """How the predictions must change, for the `gaps` of each constraint to be well inside its bound."""
        pairs = zip(self._spaces, gaps, strict=True)
        return np.concatenate([space.move_inside(own, _AIM * space.totals.bound) for space, own in pairs])

    def _best_mix(self, problem: FoldProblem, fits: list[_TiltedFit]) -> Mix:
        all_totals = [totals for _, totals in self._bounds]
        return best_mix(lambda weights: self._measure(problem, fits, weights), len(fits), all_totals)

    def _measure(self, problem: FoldProblem, fits: list[_TiltedFit], weights: Array) -> Mix:
        """The gaps are those on the training rows. The loss is out of fold, and against the true labels."""
        scores = mixed([fit.training_scores for fit in fits], weights)
        shift = self._shift(scores)
        counted = self._counted_outputs(scores + shift)
        gaps = [totals.gaps(outputs) for totals, outputs in counted]
        excess = max(totals.value(outputs) - totals.bound for totals, outputs in counted)
        out_of_fold_scores = mixed([fit.out_of_fold_scores for fit in fits], weights)
        return Mix(weights, gaps, excess, problem.validation.loss(out_of_fold_scores + shift))

    def _spread(self, scores: Array) -> float:
        """How much the rows differ in what the constraints count."""
        counted = self._counted_outputs(scores + self._shift(scores))
        return min(float(outputs.std(axis=0).sum()) for _, outputs in counted)

    def _counted_outputs(self, scores: Array) -> list[tuple[Totals, Array]]:
        """What each constraint will count of shifted `scores`, once they have been clipped."""
        data = self.data
        predictions = data.objective.predictions(scores)
        outputs = data.outputs_of(within_bounds(predictions, self.constraints, classifies=data.objective.classifies))
        return [(totals, data.per_class(outputs, rounded=constraint.on_classes)) for constraint, totals in self._bounds]

    def _shift(self, scores: Array) -> Array:
        """What the scores lack for the mean output to be the mean label, if the finished model will have that."""
        if not (self._shifts_classes or self.data.objective.has_log_link):
            return np.zeros(scores.shape[1])
        is_labelled = self.data.is_labelled
        scores = scores[is_labelled]
        targets = self.data.targets[is_labelled]
        weights = self.data.weights[is_labelled] / is_labelled.sum()

        def surplus(shift: Array) -> Array:
            return np.asarray(weights @ (self.data.outputs(scores + shift) - targets))

        return np.asarray(root(surplus, np.zeros(scores.shape[1]), method="lm").x)
