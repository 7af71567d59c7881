"""A design's learners, one for each inner fold, and the iterate that their held-out rows have chosen."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.methods.mt_adaptive.learner import WarmLearner
from mt_bench.models.lookup import LookupNetwork
from mt_bench.training.data import TrainingData
from mt_bench.training.numba.lookup_trainer import LookupTrainer

_MOST_HELD = 5000  # rows for each member; more would only cost time
_NOISE = 1.0  # standard errors by which a later iterate may be worse


@dataclass
class Candidate:
    """It keeps the latest iterate that is not clearly worse than the best, since later ones violate less."""

    learners: list[WarmLearner]
    iteration: int = 0
    kept: list[LookupTrainer] = field(default_factory=list)
    scores: Array = field(default_factory=lambda: np.zeros(0))
    lowest: Array | None = None
    has_stopped: bool = False

    def offer(self, iteration: int, held: TrainingData, held_rows: list[Array]) -> tuple[list[LookupNetwork], float]:
        """Judge the learners as they stand. Return their networks, and the loss of those."""
        networks, entries = [learner.trainer.network() for learner in self.learners], self.learners[0].labels.entries
        pairs = zip(networks, held_rows, strict=True)
        scores = np.concatenate([network.scores(entries, rows, np.float32) for network, rows in pairs])
        losses = held.row_losses(scores)
        if self.lowest is None or losses.mean() < self.lowest.mean():
            self.lowest = losses
        gaps = losses - self.lowest
        if gaps.mean() <= _NOISE * gaps.std() / math.sqrt(len(gaps)):
            self.iteration, self.scores = iteration, scores
            self.kept = [copy.deepcopy(learner.trainer) for learner in self.learners]
        return networks, float(losses.mean())

    def is_stale(self, iteration: int, patience: int) -> bool:
        """One that peaked early is given up sooner."""
        return iteration - self.iteration > min(patience, 4 + self.iteration)

    @property
    def summary(self) -> dict[str, Any]:
        design = self.learners[0].trainer.design
        named = {name: getattr(design, name) for name in ("activation", "weight_decay")}
        return named | {"curves": design.ramp_scale > 0, "iteration": self.iteration}


def inner_folds(data: TrainingData, count: int, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """The labelled training rows and the held-out rows of each member. With very few labels, nothing is held out."""
    labelled = data.shuffled_by_class(rng)
    if len(labelled) < 10:
        return [(labelled, labelled)] * count
    stride = max(round(5 * max(len(labelled) / 1000, 1) ** 0.25), len(labelled) // _MOST_HELD)
    if data.labelled_ties:
        return (data.folds(count if data.ties and data.ties.is_time else stride, rng) * count)[:count]
    held = [labelled[member % stride :: stride] for member in range(count)]
    return [(np.setdiff1d(labelled, rows), rows) for rows in held]
