"""The choice of a stage by the pooled held-out rows, against losses that are worked out by hand."""

import numpy as np
import pytest

from mt_bench.objectives import BinaryLogLoss
from mt_bench.training.budget import ComputeBudget
from mt_bench.training.data import TrainingData
from mt_bench.training.lockstep import Checkpoint, StageSelector, StoppingSchedule, train_together

HELD_OUT = TrainingData(np.zeros((4, 1)), np.ones((4, 1)), np.ones(4), BinaryLogLoss())


def checkpoint_with(losses, member=None):
    """Its scores have these log losses for rows of the positive class."""
    return Checkpoint(member, -np.log(np.expm1(losses))[:, None])


@pytest.mark.parametrize(("tolerance", "expected"), [(0.0, [0, 1, 1, 1, 1]), (1.0, [0, 1, 2, 3, 3])])
def test_a_later_stage_is_chosen_only_within_the_tolerance_of_the_lowest_loss(tolerance, expected):
    row_losses = [
        [2.0, 2.0, 2.0, 2.0],
        [1.0, 1.0, 1.0, 1.0],
        [1.0, 1.0, 1.0, 1.0],  # a tie
        [1.6, 0.6, 1.6, 0.6],  # worse by 0.1, with a standard error of 0.25
        [1.8, 0.8, 1.8, 0.8],  # worse by 0.3 than the lowest, though only by 0.2 than the one before
    ]
    selector = StageSelector(HELD_OUT, tolerance)
    chosen = []
    for steps, losses in enumerate(row_losses):
        stage = selector.offer([checkpoint_with(losses[:2]), checkpoint_with(losses[2:])], steps)
        assert stage.loss == pytest.approx(np.mean(losses))
        chosen.append(selector.chosen.steps)
    assert chosen == expected


class Parabola:
    """A fold whose loss is lowest after `best_steps`. Its member is the number of steps taken."""

    def __init__(self, best_steps):
        self.best_steps = best_steps
        self.steps = 0

    def advance(self, steps):
        self.steps += steps
        loss = 1 + ((self.steps - self.best_steps) / 100) ** 2
        return checkpoint_with([loss, loss], member=self.steps)


@pytest.mark.parametrize(("most_steps", "best_steps", "last_steps"), [(1000, 40, 110), (25, 25, 25)])
def test_folds_stop_together_at_their_pooled_optimum(most_steps, best_steps, last_steps):
    folds = [Parabola(20), Parabola(60)]
    schedule = StoppingSchedule(most_steps, stride=0.0, patience=0.5)
    best = train_together(folds, HELD_OUT, schedule, ComputeBudget(), lambda best, latest: None)
    assert best.members == (best_steps, best_steps)
    assert [fold.steps for fold in folds] == [last_steps, last_steps]


@pytest.mark.parametrize(("loss_to_beat", "last_steps"), [(1.6, 20), (1.7, 100)])
def test_training_ends_where_it_trails_a_rival(loss_to_beat, last_steps):
    folds = [Parabola(100), Parabola(100)]  # after 20 steps, the loss is 1.64
    schedule = StoppingSchedule(
        100, stride=0.0, patience=0.5, gives_up=lambda steps, best: steps == 20 and best.loss > loss_to_beat
    )
    assert train_together(folds, HELD_OUT, schedule, ComputeBudget(), lambda best, latest: None).steps == last_steps
