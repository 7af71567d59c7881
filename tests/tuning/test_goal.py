import dataclasses

import numpy as np
import pytest

from mt_bench.constraints import DIDI
from mt_bench.datasets import catalogue
from mt_bench.selection.goal import Goal
from mt_bench.tuning.goals import default_budgets, goal_for


def folds(loss, violation, count=2):
    return [{"val_mse": 4 * loss, "val_avg_violation": 2 * violation}] * count


GOAL = Goal("mse", {"avg_violation": 0.01}, 2.0, folds(1, 0))


def choice(goal, *trials):
    """The number and the standing of the trial with the lowest value. The first is the default."""
    standings = [goal.standing(trial, trials[0], trials) for trial in trials]
    best = int(np.argmin([standing.value for standing in standings]))
    return best, standings[best].name


def test_the_lowest_loss_within_budget_wins():
    assert choice(GOAL, folds(0.1, 0.5), folds(0.3, 0.009), folds(0.4, 0)) == (1, "within budget")


@pytest.mark.parametrize("loss", [1.0, 0.999, 0.9])
def test_a_nearly_constant_model_does_not_win_by_having_no_violation(loss):
    assert choice(GOAL, folds(loss, 0), folds(0.2, 0.5), folds(0.3, 0.02)) == (2, "over budget")
    assert choice(GOAL, folds(1.2, 0), folds(1.0, 0)) == (0, "nearly constant")


def test_a_model_may_lose_to_a_constant_that_breaks_the_constraint():
    def balance(accuracy, spread):
        return [{"val_accuracy": accuracy, "val_class_frequency_std": spread}]

    goal = Goal("error", {"class_frequency_std": 0.05}, 1.0, balance(0.8, 0.35))
    assert choice(goal, balance(0.9, 0.3), balance(0.4, 0.01)) == (1, "within budget")


@pytest.mark.parametrize(("gain", "least", "most"), [(0, 0.005, 0.05), (0.5, 0.99, 1)])
def test_a_trial_replaces_the_default_only_beyond_the_noise(gain, least, most):
    rng = np.random.default_rng(0)

    def noisy(share):
        blocks = rng.gamma(20, share / 400, (2, 20))
        return [{"val_mse": fold.sum(), "val_avg_violation": 0, "blocks": list(fold)} for fold in blocks]

    assert least <= np.mean([choice(GOAL, noisy(1), noisy(1 - gain))[0] for _ in range(400)]) <= most


def test_only_trials_that_could_win_prune_others():
    cheats = [folds(0.1, 0.5)] * 3
    fair = [folds(0.2, 0), folds(0.4, 0)]
    assert not GOAL.reason_to_prune(folds(0.25, 0, 1), cheats + fair)
    assert "median" in GOAL.reason_to_prune(folds(0.35, 0, 1), cheats + fair)
    assert not GOAL.reason_to_prune(folds(0.1, 0.019, 1), fair)  # a clean second fold would save it
    assert "budget" in GOAL.reason_to_prune(folds(0.1, 0.021, 1), fair)
    assert not GOAL.reason_to_prune(folds(0.1, 0.021, 1), cheats)


def test_loss_and_violation_have_no_unit():
    task, split = catalogue.load("synthetic")
    train, validation = (split.y_train.to_numpy()[rows] for rows in task.fold(split, 0))
    for unit in (1, 1000):
        goal = goal_for(task, dataclasses.replace(split, y_train=split.y_train * unit), 1, None)
        figures = [{"val_mse": 0.01 * unit**2, "val_avg_violation": 0.1 * unit}]
        assert goal.loss(figures) == pytest.approx(0.01 / np.mean((validation - train.mean()) ** 2))
        assert goal.violation(figures) == pytest.approx(0.1 / split.y_train.std(ddof=0))


def test_constraints_together_have_a_budget_each():
    task = catalogue.find_task("restaurants")
    both = dataclasses.replace(task, constraints=(*task.constraints, DIDI("dollar_rating", 0.4)))
    goal = Goal("mse", default_budgets(both), 2.0, [{}])
    assert goal.excess([{"val_avg_violation": 0, "val_didi_ratio": 0.45}]) == 0
    assert goal.excess([{"val_avg_violation": 0, "val_didi_ratio": 0.55}]) > 0
