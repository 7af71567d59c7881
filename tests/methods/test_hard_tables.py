"""Tables on which other monotone models have gone wrong, for each method under the standard profile."""

import numpy as np
import pytest
from scipy.optimize import isotonic_regression

from mt_bench.constraints import Increasing
from mt_bench.estimators.method import Situation
from mt_bench.estimators.registry import find_method

SLOW = [pytest.param(name, marks=pytest.mark.thorough) for name in ("mt-distilled", "mt-guaranteed", "sbr")]
NETWORKS = ["blend", "monotone-net", "mt-adaptive", "mt", "mlp", "umnn", *SLOW]


def fitted(name, x, y, problem="regression", **options):
    method, constraints = find_method(name), (Increasing(0),)
    situation = Situation(problem, constraints, "standard", len(y), copies=5, random_rows=0)
    settings = method.settings(situation) if method.settings else {}
    return method.build(problem, constraints, settings, 0).fit(x, y, **options)


@pytest.mark.parametrize("name", ["blend", "monotone-net", "mt-adaptive", *SLOW[:2]])
def test_a_wave_declared_increasing_ends_at_its_isotonic_regression(name):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 20, 3900))
    y = np.sin(x) + rng.normal(0, 0.3, len(x))
    predicted = fitted(name, x[:, None], y).predict(x[:, None])
    assert np.sqrt(np.mean((predicted - y) ** 2)) < 1.02 * np.std(isotonic_regression(y).x - y)


@pytest.mark.parametrize("name", NETWORKS)
def test_one_far_row_does_not_spoil_the_rest(name):
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 100, 100), 99999)[:, None]
    y = np.append(x[:-1, 0] / 10 + rng.normal(0, 0.3, 100), 10)
    assert np.sqrt(np.mean((fitted(name, x, y).predict(x[:-1]) - x[:-1, 0] / 10) ** 2)) < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
def test_rows_with_a_gap_get_their_own_rate(name):
    rng = np.random.default_rng(0)
    x = np.append(rng.random(400), np.full(100, np.nan))[:, None]
    y = rng.random(500) < np.nan_to_num(0.3 * x[:, 0], nan=0.8)
    chances = fitted(name, x, y, "classification").predict_proba(x)
    assert chances[400:, 1].mean() == pytest.approx(y[400:].mean(), abs=0.06)
    assert np.abs(chances[:400, 1] - 0.3 * x[:400, 0]).mean() < 0.05


@pytest.mark.parametrize("name", ["blend", "monotone-net", "mt-adaptive", "trees"])
def test_a_dozen_heavy_rows_are_followed(name):
    x = np.arange(12.0)
    assert fitted(name, x[:, None], x, sample_weight=np.full(12, 500)).score(x[:, None], x) > 0.85
