"""One of our objectives, for a booster that does not know it by name."""

from dataclasses import dataclass

import numpy as np

from mt_bench.arrays import Array
from mt_bench.methods.common.training_data import TrainingData


@dataclass(frozen=True)
class Newton:
    """The booster's raw scores are added to `start`."""

    train: TrainingData
    held: TrainingData
    start: Array

    @classmethod
    def of(cls, train: TrainingData, held: TrainingData) -> "Newton":
        return cls(train, held, train.objective.intercept(train.targets, train.weights))

    def pulls(self, raw: Array) -> tuple[Array, Array]:
        """Each training row's gradient and curvature."""
        train = self.train
        at = raw.reshape(-1, 1) + self.start, train.targets
        curvature = np.maximum(train.objective.curvature(*at), 1e-3)
        return train.weights * train.objective.gradient(*at)[:, 0], train.weights * curvature[:, 0]

    def held_loss(self, raw: Array) -> float:
        return self.held.loss(raw.reshape(-1, 1) + self.start)
