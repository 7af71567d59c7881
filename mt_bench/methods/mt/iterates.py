"""The iterates of Moving Targets, and which of them becomes the model."""

import copy
from dataclasses import dataclass, replace
from typing import Any

from mt_bench.methods.mt.evaluation import Evaluation


@dataclass(frozen=True)
class Iterate:
    iteration: int
    fitted: Any  # as `LearnerStep.fitted` held it
    evaluation: Evaluation


class Iterates:
    """Sees each iterate in turn. `kept` is the latest one or, with `keeps_best`, the first of the lowest rank."""

    def __init__(self, *, keeps_best: bool) -> None:
        self._keeps_best = keeps_best
        self._kept: Iterate | None = None

    @property
    def kept(self) -> Iterate:
        assert self._kept is not None, "add an iterate first"
        return self._kept

    def add(self, iterate: Iterate) -> None:
        if not self._keeps_best:
            self._kept = iterate
        elif self._kept is None or iterate.evaluation.rank < self._kept.evaluation.rank:
            # Under a warm start, the next fit changes the learner in place.
            self._kept = replace(iterate, fitted=copy.deepcopy(iterate.fitted))
