"""The objectives that a bagged method learns in more than one go, and then calibrates on its held-out rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mt_bench.models.base import Stacked
from mt_bench.objectives import Objective, Ordinal, Quantiles
from mt_bench.training.folds import FoldProblem, OutOfFoldFit


def _under(lesson: FoldProblem, objective: Objective, share_of_time: float) -> FoldProblem:
    return replace(lesson, data=replace(lesson.data, objective=objective), effort=lesson.effort.part(share_of_time))


def level_by_level(
    lesson: FoldProblem, objective: Quantiles, learn: Callable[[FoldProblem], OutOfFoldFit]
) -> Iterator[tuple[Stacked, Quantiles, float]]:
    """The model, its objective and its held-out loss after each level. The latest stands in for those to come."""
    taught, held = list[OutOfFoldFit](), lesson.held
    for number, level in enumerate(objective.levels):
        left = len(objective.levels) - number
        taught.append(learn(_under(lesson, objective.alone(level), 1 / left)))
        models, parts = zip(*taught, *taught[-1:] * (left - 1), strict=True)
        calibrated = objective.calibrated(scores := np.hstack(parts), held.targets, held.weights)
        yield Stacked(models), calibrated, replace(held, objective=calibrated).loss(scores)


def with_cuts(
    lesson: FoldProblem, objective: Ordinal, pilot: Callable[[FoldProblem], OutOfFoldFit]
) -> tuple[FoldProblem, Ordinal]:
    """The clearer the signal, the further apart the cuts belong. A first model's held-out scores tell how far."""
    scores = pilot(_under(lesson, objective, 0.3)).scores
    found = objective.calibrated(scores, lesson.held.targets, lesson.held.weights)
    found = replace(found, slope=max(found.slope * float(scores.std()), 1.0))  # so that scores keep a spread near 1
    return _under(lesson, found, 1.0), found
