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


class IncrementalTrainer(Protocol):
    def advance(self, steps: int) -> tuple[Any, Array]:
        """Train on. Return the member as it then stands, and its scores for its held-out rows."""


@dataclass(frozen=True)
class StoppingSchedule:
    """Strides and patience grow with the steps taken, so they suit a course of any length."""

    most_steps: int
    stride: float  # the share of the steps so far after which the loss is checked again
    patience: float  # and that may pass without a lower one


class Stage(NamedTuple):
    members: tuple[Any, ...]
    scores: Array
    loss: float
    steps: int


def train_together(
    courses: Sequence[IncrementalTrainer],
    held: TrainingData,
    pace: StoppingSchedule,
    budget: ComputeBudget,
    on_check: Callable[[Stage, Stage], None],
) -> Stage:
    """The stage with the lowest loss on `held`. `on_check` gets the best stage so far, and the latest."""
    best, steps = None, 0
    while True:
        stride = min(max(_LEAST_STRIDE, math.floor(pace.stride * steps)), pace.most_steps - steps)
        with one_blas_thread():
            members, parts = zip(*budget.map(operator.methodcaller("advance", stride), courses), strict=True)
        scores, steps = np.concatenate(parts), steps + stride
        latest = Stage(members, scores, held.loss(scores), steps)
        if best is None or latest.loss < best.loss:
            best = latest
        on_check(best, latest)
        is_stale = steps > (1 + pace.patience) * (best.steps + 3 * _LEAST_STRIDE)
        if is_stale or steps == pace.most_steps or budget.is_spent():
            return best
