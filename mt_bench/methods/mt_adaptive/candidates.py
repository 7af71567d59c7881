"""A design's learners, one for each inner fold, and the iterate that their held-out rows have chosen."""

import copy
from typing import Any

import numpy as np

from mt_bench.methods.mt_adaptive.learner import WarmLearner
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import Fold
from mt_bench.training.lockstep import Stage, StageSelector
from mt_bench.training.lookup_folds import checkpoint_of
from mt_bench.training.numba.lookup_trainer import LookupTrainer

_MOST_HELD_OUT = 5000  # rows for each member; more would only cost time
_TOLERANCE = 1.0  # standard errors by which a later iterate may be worse


class Candidate:
    """It keeps the latest iterate that is not clearly worse than the best, since later ones violate less.

    `held_out` has the held-out rows of all `folds`. The `steps` of its stages are iterations.
    """

    def __init__(self, learners: list[WarmLearner], folds: list[Fold], held_out: TrainingData) -> None:
        self.learners = learners
        self.has_stopped = False
        self._folds = folds
        self._selector = StageSelector(held_out, _TOLERANCE)
        self._kept_trainers: list[LookupTrainer] = []  # for settling to go on from

    @property
    def kept(self) -> Stage:
        return self._selector.chosen

    def judge(self, iteration: int) -> Stage:
        """Return the learners' networks as they stand, and keep them if they are good enough."""
        checkpoints = [
            checkpoint_of(learner.trainer, learner.labels.entries, fold.held_out)
            for learner, fold in zip(self.learners, self._folds, strict=True)
        ]
        stage = self._selector.offer(checkpoints, iteration)
        if stage is self.kept:
            self._kept_trainers = [copy.deepcopy(learner.trainer) for learner in self.learners]
        return stage

    def is_stale(self, iteration: int, patience: int) -> bool:
        """One that peaked early is given up sooner."""
        if iteration == 0:
            return False
        return iteration - self.kept.steps > min(patience, 4 + self.kept.steps)

    def settling_learners(self, rng: np.random.Generator) -> list[WarmLearner]:
        pairs = zip(self.learners, self._kept_trainers, strict=True)
        return [learner.for_settling(trainer, rng) for learner, trainer in pairs]

    def summary(self, weight: float) -> dict[str, Any]:
        design = self.learners[0].trainer.design
        return {
            "activation": design.activation,
            "weight_decay": design.weight_decay,
            "curves": design.ramp_scale > 0,
            "iteration": self.kept.steps,
            "weight": float(weight),
        }


def inner_folds(data: TrainingData, n_members: int, rng: np.random.Generator) -> list[Fold]:
    """The labelled training rows and the held-out rows of each member. With very few labels, nothing is held out.

    Unlike those of a `FoldProblem`, they need not cover the rows: even a single member holds out a fifth at most.
    """
    labelled = data.shuffled_by_class(rng)
    if len(labelled) < 10:
        return [Fold(labelled, labelled)] * n_members
    n_splits = round(5 * max(len(labelled) / 1000, 1) ** 0.25)
    n_splits = max(n_splits, len(labelled) // _MOST_HELD_OUT)
    ties = data.labelled_ties
    if ties:
        splits = data.folds(n_members if ties.is_time else n_splits, rng)
        return [Fold(*splits[member % len(splits)]) for member in range(n_members)]
    folds = []
    for member in range(n_members):
        held_out = labelled[member % n_splits :: n_splits]
        folds.append(Fold(np.setdiff1d(labelled, held_out), held_out))
    return folds
