"""Training the members of all inner folds side by side, and stopping them together.

One fold's held-out loss is noisy, and its lowest point flatters the member. The loss over all folds is steadier.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.training.budget import ComputeBudget
from mt_bench.training.data import TrainingData
from mt_bench.training.numba.threads import one_blas_thread

_LEAST_STRIDE = 10


class Checkpoint(NamedTuple):
    """One fold's member as it stands, with its scores for the rows that the fold holds out."""

    member: Any
    scores: Array


class Stage(NamedTuple):
    """The members of all folds after the same number of steps, with their held-out scores and the loss of those."""

    members: tuple[Any, ...]
    scores: Array
    loss: float
    steps: int


class StageSelector:
    """Chooses among the stages of one training, by the loss on the pooled held-out rows of all folds.

    `chosen` is the stage with the lowest loss. With a `tolerance`, it is the latest stage whose loss is within so many
    standard errors of the lowest.
    """

    chosen: Stage  # once one has been offered

    def __init__(self, held_out: TrainingData, tolerance: float = 0.0) -> None:
        self._held_out = held_out
        self._tolerance = tolerance
        self._lowest_losses: Array | None = None  # of each row, at the stage with the lowest mean

    def offer(self, checkpoints: Sequence[Checkpoint], steps: int) -> Stage:
        """Judge the folds' checkpoints together, and return them as a stage."""
        members = tuple(checkpoint.member for checkpoint in checkpoints)
        scores = np.concatenate([checkpoint.scores for checkpoint in checkpoints])
        losses = self._held_out.row_losses(scores)
        stage = Stage(members, scores, float(losses.mean()), steps)
        if self._lowest_losses is None or stage.loss < self._lowest_losses.mean():
            self._lowest_losses = losses
            self.chosen = stage
        elif self._tolerance:
            excess = losses - self._lowest_losses
            if excess.mean() <= self._tolerance * excess.std() / math.sqrt(len(excess)):
                self.chosen = stage
        return stage


class IncrementalTrainer(Protocol):
    def advance(self, steps: int) -> Checkpoint:
        """Train one fold's member for so many further steps."""


@dataclass(frozen=True)
class StoppingSchedule:
    """Strides and patience grow with the steps taken, so they suit a training of any length."""

    most_steps: int
    stride: float  # the share of the steps so far after which the loss is checked again
    patience: float  # and the share that may pass without a lower loss
    gives_up: Callable[[int, Stage], bool] | None = None  # a further reason to stop, from the steps and the best stage

    def next_stride(self, steps_done: int) -> int:
        stride = max(_LEAST_STRIDE, math.floor(self.stride * steps_done))
        return min(stride, self.most_steps - steps_done)

    def should_stop(self, steps_done: int, best: Stage) -> bool:
        is_stale = steps_done > (1 + self.patience) * (best.steps + 3 * _LEAST_STRIDE)
        if is_stale or steps_done == self.most_steps:
            return True
        return self.gives_up is not None and self.gives_up(steps_done, best)


def train_together(
    trainers: Sequence[IncrementalTrainer],
    held_out: TrainingData,
    schedule: StoppingSchedule,
    budget: ComputeBudget,
    on_check: Callable[[Stage, Stage], None],
) -> Stage:
    """Return the stage with the lowest loss on `held_out`. `on_check` gets the best stage so far, and the latest."""
    selector = StageSelector(held_out)
    steps_done = 0
    while True:
        stride = schedule.next_stride(steps_done)
        with one_blas_thread():
            checkpoints = list(budget.map(operator.methodcaller("advance", stride), trainers))
        steps_done += stride
        latest = selector.offer(checkpoints, steps_done)
        on_check(selector.chosen, latest)
        if schedule.should_stop(steps_done, selector.chosen) or budget.is_spent():
            return selector.chosen
