import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, norm

from mt_bench.errors import InputError
from mt_bench.methods.flow import MonotonicFlow
from mt_bench.methods.flow.training import N_KNOTS, initial_flow
from mt_bench.models.integral.quadrature import Span
from mt_bench.tasks import moons

SPLIT = moons.load()


@pytest.fixture(scope="module")
def flow():
    return MonotonicFlow(max_epochs=30, random_state=0).fit(SPLIT.X_train)


def jacobian(function, x, step=1e-6):
    return np.stack([function(x + shift) - function(x - shift) for shift in step * np.eye(x.shape[1])], 2) / (2 * step)


def test_the_density_integrates_to_one(flow):
    axis, step = np.linspace(-3, 4, 281, retstep=True)
    grid = np.stack(np.meshgrid(axis, axis), axis=2).reshape(-1, 2)
    assert np.exp(flow.score_samples(grid)).sum() * step**2 == pytest.approx(1, abs=0.002)


def test_it_beats_a_single_gaussian_on_two_moons(flow):
    gaussian = multivariate_normal(SPLIT.X_train.mean(), SPLIT.X_train.cov())
    assert flow.score(SPLIT.X_test) >= gaussian.logpdf(SPLIT.X_test).mean() + 0.5


@pytest.mark.parametrize("scale", [1, 30])
def test_the_inverse_round_trips_both_ways(flow, scale):
    points = np.random.default_rng(0).normal(scale=scale, size=(500, 2))
    np.testing.assert_allclose(flow.inverse_transform(flow.transform(points)), points, atol=1e-7)
    np.testing.assert_allclose(flow.transform(flow.inverse_transform(points)), points, atol=1e-7)


def test_the_density_is_the_change_of_variables(flow):
    X = SPLIT.X_test.to_numpy()[:50]
    expected = norm.logpdf(flow.transform(X)).sum(axis=1) + np.log(np.linalg.det(jacobian(flow.transform, X)))
    np.testing.assert_allclose(flow.score_samples(X), expected, atol=1e-4)


@pytest.mark.parametrize(("width", "hidden"), [(1, (8,)), (3, ()), (5, (8, 3))])
def test_random_weights_give_a_triangular_invertible_map(width, hidden):
    rng = np.random.default_rng(0)
    start = initial_flow([Span(-2.0, 3.0, N_KNOTS)] * width, hidden, rng)
    layout = start.layout
    parameters = [p + rng.normal(scale=0.1, size=p.shape) for p in start.parameters]
    x = rng.normal(scale=3, size=(40, width))
    z, slopes = layout.forward(parameters, x)
    derivatives = jacobian(lambda points: layout.forward(parameters, points)[0], x)
    assert not np.triu(derivatives, 1).any()
    np.testing.assert_allclose(np.diagonal(derivatives, axis1=1, axis2=2), slopes, rtol=1e-4)
    np.testing.assert_allclose(layout.inverse(parameters, z), x, atol=1e-7)


def test_samples_repeat_and_resemble_the_data(flow):
    samples = flow.sample(4000, random_state=0)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(flow)).sample(4000, random_state=0), samples)
    np.testing.assert_allclose(np.cov(samples.T), SPLIT.X_train.cov(), atol=0.05)


def test_units_shift_the_likelihood_by_their_logarithm_and_the_callback_sees_each_epoch(flow):
    scores = []
    scaled = copy.copy(flow).fit(SPLIT.X_train * 1024, callback=lambda model, record: scores.append(record["loss"]))
    assert scaled.score(SPLIT.X_test * 1024) == pytest.approx(flow.score(SPLIT.X_test) - 2 * np.log(1024), abs=1e-3)
    assert len(scores) == 30
    assert scores[-1] == pytest.approx(-scaled.score(SPLIT.X_train * 1024), abs=0.05)


@pytest.mark.parametrize(
    ("column", "message"), [(["x", "y", "z"], "category"), ([1, 1, 1], "constant"), ([1, None, 3], "missing")]
)
def test_a_column_without_a_density_is_refused(column, message):
    with pytest.raises(InputError, match=f"'b'.*{message}"):
        MonotonicFlow().fit(pd.DataFrame({"a": [1.0, 2.0, 4.0], "b": column}))


def test_bad_input_to_a_fitted_flow_is_refused(flow):
    with pytest.raises(InputError, match="'x2' has a missing value"):
        flow.score_samples(SPLIT.X_test.assign(x2=np.nan, note="ignored"))
    with pytest.raises(InputError, match="3 columns"):
        flow.inverse_transform(np.zeros((1, 3)))
    with pytest.raises(InputError, match="n_samples"):
        flow.sample(0)
