"""Moving Targets and SBR against the unconstrained network, on noisy data, for every shape constraint."""

import functools

import numpy as np
import pandas as pd
import pytest

from mt_bench import AdaptiveMovingTargetsRegressor, MLPRegressor, MovingTargetsRegressor, SBRRegressor, audit
from mt_bench.constraints import (
    Concave,
    Convex,
    Edgeworth,
    Increasing,
    JointMonotonic,
    MonotonicDominance,
    RangeDominance,
    Trapezoid,
)

UNIT = ((0, 1), (0, 1))
# Each function obeys its constraints only just, so that noise pushes a free network over the edge.
CASES = {
    "concave": ([Concave("a")], lambda t: t.a + t.b),
    "convex": ([Convex("a")], lambda t: abs(t.a - 0.5) + t.b),
    "monotonic dominance": ([MonotonicDominance("a", "b")], lambda t: t.a + t.b),
    "range dominance": ([RangeDominance("a", "b", bounds=UNIT)], lambda t: t.a**2 + t.b**2),
    "edgeworth": ([Edgeworth("a", "b")], lambda t: t.a - t.b),
    "trapezoid": ([Trapezoid("a", "b", bounds=UNIT)], lambda t: 2 * t.a**2),
    "joint": ([JointMonotonic("a", "b")], lambda t: t.a - t.b),
    "mixed": (
        [Increasing("b"), Convex("a", within=(None, 0.5)), Concave("a", within=(0.5, None))],
        lambda t: np.tanh(4 * (t.a - 0.5)),
    ),
}
NETWORK = {"hidden": (32, 32), "learning_rate": 0.01, "random_state": 0}
SMALL_STEPS = {
    "alpha": 0.01,
    "n_iter": 25,
    "n_copies": 9,
    "learning_rate": 0.003,
    "max_epochs": 8,
    "warm_start": True,
    "keep": "best",
}
METHODS = {
    "mt": functools.partial(MovingTargetsRegressor, **{**NETWORK, **SMALL_STEPS}),
    "sbr": functools.partial(SBRRegressor, max_epochs=100, **NETWORK),
    "mt-adaptive": functools.partial(
        AdaptiveMovingTargetsRegressor, n_members=1, weight_decay=0.1, activation="relu", **NETWORK
    ),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_the_networks_violation_is_cut_fivefold_without_losing_the_fit(case, method):
    constraints, truth = CASES[case]
    rng = np.random.default_rng(0)
    X, fresh = (pd.DataFrame(rng.random((size, 2)), columns=["a", "b"]) for size in (120, 200))
    y = truth(X) + 0.25 * rng.normal(size=120)
    free = MLPRegressor(max_epochs=100, **NETWORK).fit(X, y)
    model = METHODS[method](constraints=constraints).fit(X, y)
    before, after = (audit(fitted, fresh, constraints).avg_violation.sum() for fitted in (free, model))
    assert after < before / 5
    assert model.score(fresh, truth(fresh)) > 0.8


@pytest.mark.parametrize("seed", [0, 3])
def test_settling_flattens_the_wiggles_that_a_curve_learns_from_a_few_noisy_rows(task_data, seed):
    task, split = task_data("cars-partial")
    model = AdaptiveMovingTargetsRegressor(constraints=task.constraints, random_state=seed)
    sales = model.fit(split.X_train, split.y_train).predict(pd.DataFrame({"price": np.linspace(0, 100, 401)}))
    assert np.diff(sales).clip(0).sum() < 0.005 * split.y_train.std()
