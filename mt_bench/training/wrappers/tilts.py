"""Moving the labels of whole groups, so that a learner treats the groups more alike.

A *tilt* says how far a group's labels go down. For a number it is a shift, and for a rate the logarithm of a factor.
For classes there is one for each class, which makes that class rarer in the group.
"""

from dataclasses import replace

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.training.data import TrainingData

_STEEPEST_ON_A_RATE = 3.0
_STEEPEST_ON_A_WEIGHT = 1.0
_LEAST_SHARE_MADE = 0.25  # that is believed of a step, so that the next is at most four times as long


def tilted(data: TrainingData, tilts: Array) -> TrainingData:
    """`tilts` has a line for each of the rows, which are all labelled."""
    if data.n_classes:
        return _with_tilted_classes(data, tilts)
    if data.objective.has_log_link:
        rates = data.targets * np.exp(-tilts.clip(-_STEEPEST_ON_A_RATE, _STEEPEST_ON_A_RATE))
        return replace(data, targets=rates / np.average(rates[:, 0], weights=data.weights))
    return replace(data, targets=data.targets - tilts)


def _with_tilted_classes(data: TrainingData, tilts: Array) -> TrainingData:
    """A class is made rarer in a group through its weight (Jiang and Nachum, 2020), which keeps probabilities sharp.

    Weights cannot outvote a clear signal. So past a point, a growing share of the class changes its label as well.
    """
    rows = np.arange(len(data))
    classes = data.per_class(data.targets).argmax(axis=1)
    beyond_weights = tilts[rows, classes] - _STEEPEST_ON_A_WEIGHT
    keeps_label = np.random.default_rng(0).exponential(size=len(data)) > beyond_weights / 2
    classes = np.where(keeps_label, classes, tilts.argmin(axis=1))
    weights = data.weights * np.exp(-tilts[rows, classes].clip(-_STEEPEST_ON_A_WEIGHT, _STEEPEST_ON_A_WEIGHT))
    return replace(data, targets=data.objective.targets(classes), weights=weights / weights.mean())


class Response:
    """What step of the tilts it takes to move the predictions, as learnt from the steps so far.

    The first step sets one factor for all directions. Each later one corrects its own, by Broyden's method.
    """

    def __init__(self, factor: float) -> None:
        self._factor = factor
        self._matrix: Array | None = None

    def tilts_for(self, move: Array) -> Array:
        if self._matrix is None:
            return self._factor * move
        return np.asarray(self._matrix @ move.ravel()).reshape(move.shape)

    def learn(self, step: Array, moved: Array) -> None:
        """A `step` of the tilts has `moved` the predictions."""
        step = step.ravel()
        if not step.any():
            return
        explained = self.tilts_for(moved).ravel()  # the step that should have been enough for that
        share_made = step @ explained / (step @ step)
        if self._matrix is None:
            self._matrix = np.eye(len(step)) * self._factor / max(share_made, _LEAST_SHARE_MADE)
            return
        if share_made < _LEAST_SHARE_MADE:
            trust = (1 - _LEAST_SHARE_MADE) / (1 - share_made)
            explained = trust * explained + (1 - trust) * step
        self._matrix += np.outer(step - explained, step @ self._matrix) / (step @ explained)
