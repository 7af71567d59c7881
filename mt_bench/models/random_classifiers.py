"""Classifiers that draw each row's class at random. Their outputs are the chances of that draw."""

from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.base import Model
from mt_bench.objectives import BinaryLogLoss


class RandomClassifier:
    """Its score is the log-odds that it answers with the second class, and says nothing of how likely that class is."""

    def chances(self, rows: Array) -> Array:
        raise NotImplementedError

    def predict(self, rows: Array) -> Array:
        return BinaryLogLoss().scores(self.chances(rows)[:, None])


@dataclass(frozen=True)
class Lottery(RandomClassifier):
    """It draws one of its `members` by the `weights`, and answers with the class that this one finds likelier."""

    members: tuple[Model, ...]
    weights: Array

    def chances(self, rows: Array) -> Array:
        votes = [member.predict(rows)[:, 0] > 0 for member in self.members]
        return np.asarray(self.weights @ np.array(votes))


@dataclass(frozen=True)
class GroupThresholds(RandomClassifier):
    """It draws a threshold from those of the row's group, and compares the probability of `scorer` with it.

    Each line of `groups` has one group's values in the columns at `positions`. The same line of `thresholds` has its
    thresholds, and that of `weights` their chances. A row of any other group gets its likelier class.
    """

    scorer: Model
    positions: tuple[int, ...]
    groups: Array
    thresholds: Array
    weights: Array

    def chances(self, rows: Array) -> Array:
        probabilities = BinaryLogLoss().outputs(self.scorer.predict(rows))
        chances = (probabilities[:, 0] > 0.5).astype(float)
        protected = rows[:, list(self.positions)]
        for group, thresholds, weights in zip(self.groups, self.thresholds, self.weights, strict=True):
            is_member = (protected == group).all(axis=1)
            chances[is_member] = (probabilities[is_member] > thresholds) @ weights
        return chances
