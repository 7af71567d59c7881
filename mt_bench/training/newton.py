"""One of our objectives, for a booster that does not know it by name."""

from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.training.data import TrainingData

_LONGEST_STEP = 5.0  # in scores, whose spread is near 1
_LEAST_CURVATURE = 1e-3


@dataclass(frozen=True)
class Newton:
    """The booster's raw scores are added to `start`."""

    train: TrainingData
    held_out: TrainingData
    start: Array

    @classmethod
    def of(cls, train: TrainingData, held_out: TrainingData) -> "Newton":
        return cls(train, held_out, train.objective.intercept(train.targets, train.weights))

    def gradients(self, raw: Array) -> tuple[Array, Array]:
        """Each training row's weighted gradient and curvature."""
        train = self.train
        scores = raw.reshape(-1, 1) + self.start
        gradient = train.objective.gradient(scores, train.targets)[:, 0]
        curvature = train.objective.curvature(scores, train.targets)[:, 0]
        # Far on the wrong side of a cut the loss is a straight line, on which Newton's step would have no end.
        least_curvature = np.maximum(np.abs(gradient) / _LONGEST_STEP, _LEAST_CURVATURE)
        return train.weights * gradient, train.weights * np.maximum(curvature, least_curvature)

    def held_loss(self, raw: Array) -> float:
        return self.held_out.loss(raw.reshape(-1, 1) + self.start)
