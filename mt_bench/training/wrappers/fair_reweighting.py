"""DIDI for a model that must stay monotone, and that may never see the groups.

As in Moving Targets, the labels move and the learner is fitted again. Here a whole group's labels move together, by
its tilt (see `tilts`). A last mix of two such models, which keeps every shape that both have, lands on the bound.
Tilted classes change in frequency, so one shift of all scores gives each class its share back.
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
from mt_bench.training.wrappers.tilts import tilted

_MOST_ROUNDS = 12
_MOST_STEP_GROWTH = 4.0
_AIM = 0.7  # of the bound: the search must pass it, so that a mix can come back to it
_MIXING_SHARES = np.linspace(0, 1, 201)

Tilts = list[Array]  # for each constraint, (groups, outputs)


class _TiltedFit(NamedTuple):
    tilts: Tilts
    model: Model
    training_scores: Array
    out_of_fold_scores: Array

    def mixed(self, other: "_TiltedFit", share: float) -> "_TiltedFit":
        """With this share of `other`."""
        if not share:
            return self

        def mix(ours: Array, theirs: Array) -> Array:
            return (1 - share) * ours + share * theirs

        return _TiltedFit(
            list(map(mix, self.tilts, other.tilts)),
            Weighted((self.model, other.model), np.array([1 - share, share])),
            mix(self.training_scores, other.training_scores),
            mix(self.out_of_fold_scores, other.out_of_fold_scores),
        )


class _Search(NamedTuple):
    """The tilts that should just meet the bounds, and any nearest fits that miss them and that meet them."""

    tilts: Tilts
    outside: _TiltedFit | None
    inside: _TiltedFit | None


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
        search = self._search(problem)
        counts_classes = any(constraint.on_classes for constraint, _ in self._bounds)
        if search.inside is None and self._shifts_classes and counts_classes:
            # The bound comes first, and predicting one class for more rows can be the only way to meet it.
            return replace(self, keeps_class_shares=False).fit_folds(problem, on_step)
        fit = self._fit_tilted(self.learner, problem, search.tilts, on_step)
        fit = self._on_the_bound(fit, search)
        if not self._shifts_classes:
            return OutOfFoldFit(fit.model, problem.data.objective, fit.out_of_fold_scores)
        shift = self._class_shift(fit.training_scores)
        shifted = Weighted((fit.model, Constant(shift)), np.ones(2))
        return OutOfFoldFit(shifted, problem.data.objective, fit.out_of_fold_scores + shift)

    @cached_property
    def _bounds(self) -> list[tuple[PopulationConstraint, Totals]]:
        constraints = population_constraints(self.constraints)
        return [(constraint, self.data.totals(constraint, self.schema)) for constraint in constraints]

    @property
    def _shifts_classes(self) -> bool:
        return self.keeps_class_shares and self.data.n_classes > 0

    def _fit_tilted(self, learner: FoldLearner, problem: FoldProblem, tilts: Tilts, on_step: OnStep) -> _TiltedFit:
        groups = [totals.groups[self.data.is_labelled] for _, totals in self._bounds]
        row_tilts = np.sum([by_group[group] for by_group, group in zip(tilts, groups, strict=True)], axis=0)
        fit = learner.fit_folds(replace(problem, data=tilted(problem.data, row_tilts), cache={}), on_step)
        return _TiltedFit(tilts, fit.model, fit.model.predict(self.data.unfilled), fit.scores)

    def _search(self, problem: FoldProblem) -> _Search:
        def try_tilts(tilts: Tilts) -> _TiltedFit:
            return self._fit_tilted(self.pilot, problem.with_share_of_time(1 / _MOST_ROUNDS), tilts, ignore_steps)

        n_outputs = self.data.n_classes or 1
        last = try_tilts([np.zeros((len(totals.sizes), n_outputs)) for _, totals in self._bounds])
        if self._excess(last.training_scores) <= 0:
            return _Search(last.tilts, outside=None, inside=last)
        nearest = last
        step = 2.0 if self.data.n_classes else 1.0  # about right if the model could see the groups
        for _ in range(_MOST_ROUNDS):
            gaps = self._gaps_to_close(last)
            latest = try_tilts([tilt + step * gap for tilt, gap in zip(last.tilts, gaps, strict=True)])
            between = last.mixed(latest, self._least_share(last, latest))
            if self._excess(between.training_scores) <= 0:
                went_out_again = self._excess(latest.training_scores) > 0
                return _Search(between.tilts, outside=last, inside=between if went_out_again else latest)
            before = np.concatenate(gaps, axis=None)
            after = np.concatenate(self._gaps_to_close(latest), axis=None)
            share_closed = 1 - after @ before / (before @ before)
            step /= max(share_closed, 1 / _MOST_STEP_GROWTH)
            nearest = min(nearest, latest, key=lambda fit: self._excess(fit.training_scores))
            last = latest
        return _Search(nearest.tilts, outside=nearest, inside=None)

    def _on_the_bound(self, fit: _TiltedFit, search: _Search) -> _TiltedFit:
        """The fit, mixed with one of the search's from the other side of the bounds."""
        if self._excess(fit.training_scores) <= 0:
            if search.outside is None:
                return fit
            return fit.mixed(search.outside, 1 - self._least_share(search.outside, fit))
        other = search.inside or search.outside
        assert other is not None
        return fit.mixed(other, self._least_share(fit, other))

    def _least_share(self, fit: _TiltedFit, other: _TiltedFit) -> float:
        """Of `other`, at which a mix meets the bounds or, if none does, comes nearest."""
        excesses = []
        for share in _MIXING_SHARES:
            excesses.append(self._excess((1 - share) * fit.training_scores + share * other.training_scores))
            if excesses[-1] <= 0:
                break
        return float(_MIXING_SHARES[np.argmin(excesses)])

    def _excess(self, scores: Array) -> float:
        return max(totals.value(outputs) - totals.bound for totals, outputs in self._counted_outputs(scores))

    def _gaps_to_close(self, fit: _TiltedFit) -> list[Array]:
        """For each constraint, the part of each group's gap that has to go."""
        gaps = []
        for totals, outputs in self._counted_outputs(fit.training_scores):
            share_to_keep = _AIM * totals.bound / max(totals.value(outputs), 1e-12)
            gaps.append(totals.gaps(outputs) * max(1 - share_to_keep, 0))
        return gaps

    def _counted_outputs(self, scores: Array) -> list[tuple[Totals, Array]]:
        """What each constraint will count, once the model has been shifted, balanced and clipped."""
        data = self.data
        if self._shifts_classes:
            scores = scores + self._class_shift(scores)
        predictions = data.objective.predictions(scores)
        if data.objective.has_log_link:
            mean = np.average(predictions[data.is_labelled], weights=data.weights[data.is_labelled])
            predictions *= data.objective.unit / mean
        outputs = data.outputs_of(within_bounds(predictions, self.constraints, classifies=data.objective.classifies))
        return [(totals, data.per_class(outputs, rounded=constraint.on_classes)) for constraint, totals in self._bounds]

    def _class_shift(self, scores: Array) -> Array:
        """What the scores lack for each class's mean probability to be its share of the labelled rows."""
        is_labelled = self.data.is_labelled
        scores = scores[is_labelled]
        targets = self.data.targets[is_labelled]
        weights = self.data.weights[is_labelled] / is_labelled.sum()

        def surplus(shift: Array) -> Array:
            return np.asarray(weights @ (self.data.outputs(scores + shift) - targets))

        return np.asarray(root(surplus, np.zeros(scores.shape[1]), method="lm").x)
