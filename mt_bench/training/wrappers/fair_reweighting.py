"""DIDI for a model that must stay monotone, and that may never see the groups.

As in Moving Targets, the labels move and the learner is fitted again. Here a whole group's labels move together, by
its *tilt*. A last mix of two such models, which keeps every shape that both have, lands on the bound.
Tilted classes change in frequency, so one shift of all scores gives each class its share back.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import root

from mt_bench._utils.arrays import Array
from mt_bench.constraints import PopulationConstraint
from mt_bench.constraints.base import Totals
from mt_bench.models.base import Constant, Model, Weighted
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldProblem

_ROUNDS, _MOST_GROWTH = 12, 4.0
_AIM = 0.7  # of the bound: the search must pass it, so that a mix can come back to it
_STEEPEST, _MOST_REWEIGHTED = 3.0, 1.0  # of a tilt that is the logarithm of a factor: on a rate, and on a weight
_MIXES = np.linspace(0, 1, 201)


class _Fit(NamedTuple):
    tilts: list[Array]
    model: Model
    scores: Array

    def mixed(self, other: "_Fit", share: float) -> "_Fit":
        """With this share of `other`."""
        if not share:
            return self
        return _Fit(
            [(1 - share) * own + share * theirs for own, theirs in zip(self.tilts, other.tilts, strict=True)],
            Weighted((self.model, other.model), np.array([1 - share, share])),
            (1 - share) * self.scores + share * other.scores,
        )


@dataclass(frozen=True)
class Evening:
    """`outputs` gives, from the scores of the training rows, the outputs that the finished model would have."""

    data: TrainingData
    bounds: Sequence[tuple[PopulationConstraint, Totals]]
    outputs: Callable[[Array], Array]
    keeps_class_shares: bool

    def fitted(
        self, lesson: FoldProblem, pilot: Callable[[FoldProblem], Model], learn: Callable[[FoldProblem], Model]
    ) -> Model:
        """The quick `pilot` finds the tilts, and `learn` runs once."""

        def fit(tilts: list[Array], learner: Callable[[FoldProblem], Model], share_of_time: float) -> _Fit:
            model = learner(
                replace(lesson, data=self._tilted(tilts), effort=lesson.effort.part(share_of_time), prepared={})
            )
            return _Fit(tilts, model, model.predict(self.data.unfilled))

        tilts, outside, inside = self._search(lambda tilts: fit(tilts, pilot, 1 / _ROUNDS))
        if inside is None and self.keeps_class_shares and any(each.on_classes for each, _ in self.bounds):
            # The bound comes first, and predicting one class for more rows can be the only way to meet it.
            return replace(self, keeps_class_shares=False).fitted(lesson, pilot, learn)
        final = fit(tilts, learn, 1.0)
        is_inside = self._excess(final.scores) <= 0
        if (other := outside if is_inside else inside or outside) is None:
            return self._calibrated(final)
        share = (
            1 - self._least_share(other.scores, final.scores)
            if is_inside
            else self._least_share(final.scores, other.scores)
        )
        return self._calibrated(final.mixed(other, share))

    def _calibrated(self, fit: _Fit) -> Model:
        if not self.keeps_class_shares:
            return fit.model
        return Weighted((fit.model, Constant(self._shift(fit.scores))), np.ones(2))

    def _shift(self, scores: Array) -> Array:
        """What the scores lack for each class's mean probability to be its share of the labelled rows."""
        data, known = self.data, self.data.is_labelled
        scores, targets, weights = scores[known], data.targets[known], data.weights[known] / known.sum()
        found = root(lambda shift: weights @ (data.outputs(scores + shift) - targets), 0 * scores[0], method="lm")
        return np.asarray(found.x)

    def _search(self, fit: Callable[[list[Array]], _Fit]) -> tuple[list[Array], _Fit | None, _Fit | None]:
        """The tilts that would just meet the bounds, and any nearest fits outside and inside them."""
        width = self.data.per_class(self.data.targets[:1]).shape[1]
        last = nearest = fit([np.zeros((len(totals.sizes), width)) for _, totals in self.bounds])
        if self._excess(last.scores) <= 0:
            return last.tilts, None, last
        step = 2.0 if self.data.n_classes else 1.0  # about right if the model could see the groups
        for _ in range(_ROUNDS):
            pulls = self._pulls(last.scores)
            new = fit([tilt + step * pull for tilt, pull in zip(last.tilts, pulls, strict=True)])
            between = last.mixed(new, self._least_share(last.scores, new.scores))
            if self._excess(between.scores) <= 0:
                went_through = self._excess(new.scores) > 0  # the bounds, and out again
                return between.tilts, last, between if went_through else new
            before, after = (np.concatenate(each, axis=None) for each in (pulls, self._pulls(new.scores)))
            step /= max(1 - after @ before / (before @ before), 1 / _MOST_GROWTH)  # by the share of the pull that went
            last, nearest = new, min(nearest, new, key=lambda own: self._excess(own.scores))
        return nearest.tilts, nearest, None

    def _counted(self, scores: Array) -> list[tuple[Totals, Array]]:
        outputs = self.outputs(scores + self._shift(scores) if self.keeps_class_shares else scores)
        return [(totals, self.data.per_class(outputs, rounded=each.on_classes)) for each, totals in self.bounds]

    def _excess(self, scores: Array) -> float:
        return max(totals.value(counted) - totals.bound for totals, counted in self._counted(scores))

    def _pulls(self, scores: Array) -> list[Array]:
        """The part of each group's gap that has to go."""
        return [
            totals.contrast
            @ totals.means(counted)
            * max(1 - _AIM * totals.bound / max(totals.value(counted), 1e-12), 0)
            for totals, counted in self._counted(scores)
        ]

    def _least_share(self, scores: Array, others: Array) -> float:
        """Of `others`, at which a mix meets the bounds or, if none does, comes nearest."""
        excesses = []
        for share in _MIXES:
            excesses.append(self._excess((1 - share) * scores + share * others))
            if excesses[-1] <= 0:
                break
        return float(_MIXES[np.argmin(excesses)])

    def _tilted(self, tilts: list[Array]) -> TrainingData:
        """The labelled rows."""
        data, known = self.data.labelled(), self.data.is_labelled
        tilt = np.sum([own[totals.groups[known]] for own, (_, totals) in zip(tilts, self.bounds, strict=True)], axis=0)
        if data.n_classes:
            return _with_tilted_classes(data, tilt)
        if data.objective.has_log_link:
            factors = np.exp(-tilt.clip(-_STEEPEST, _STEEPEST))
            return replace(
                data, targets=data.targets * factors / np.average((data.targets * factors)[:, 0], weights=data.weights)
            )
        return replace(data, targets=data.targets - tilt)


def _with_tilted_classes(data: TrainingData, tilt: Array) -> TrainingData:
    """A class is made rarer in a group through its weight (Jiang and Nachum, 2020), which keeps probabilities sharp.

    Weights cannot outvote a clear signal. So past a point, a growing share of the class changes its label as well.
    """
    each, classes = np.arange(len(data)), data.per_class(data.targets).argmax(axis=1)
    stays = np.random.default_rng(0).exponential(size=len(data)) > (tilt[each, classes] - _MOST_REWEIGHTED) / 2
    classes = np.where(stays, classes, tilt.argmin(axis=1))
    weights = data.weights * np.exp(-tilt[each, classes].clip(-_MOST_REWEIGHTED, _MOST_REWEIGHTED))
    return replace(data, targets=data.objective.targets(classes), weights=weights / weights.mean())
