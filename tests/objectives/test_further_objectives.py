"""Counts, amounts, quantiles and ordered classes, against scikit-learn's losses and finite differences."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import d2_tweedie_score, log_loss, mean_pinball_loss, mean_tweedie_deviance

from mt_bench.errors import InputError
from mt_bench.objectives import Ordinal, Quantiles, Tweedie
from mt_bench.objectives.choice import ObjectiveChoice
from mt_bench.training.numba.losses import coded, single_loss
from mt_bench.training.tensorflow.backend import tensorflow

RNG = np.random.default_rng(0)
WEIGHTS, SCORES = 0.5 + RNG.random(40), RNG.normal(size=(40, 1))
COUNTS, AMOUNTS, GRADES = RNG.poisson(2, 40) * 1.0, RNG.gamma(2, 300, 40), np.arange(40) % 4
CASES = {
    "poisson": (Tweedie.fit(COUNTS, WEIGHTS, 1), COUNTS, partial(mean_tweedie_deviance, power=1)),
    "tweedie": (Tweedie.fit(50 * COUNTS, WEIGHTS, 1.3), 50 * COUNTS, partial(mean_tweedie_deviance, power=1.3)),
    "gamma": (Tweedie.fit(AMOUNTS, WEIGHTS, 2), AMOUNTS, partial(mean_tweedie_deviance, power=2)),
    "quantile": (Quantiles.fit(AMOUNTS, WEIGHTS, (0.8,)), AMOUNTS, partial(mean_pinball_loss, alpha=0.8)),
    "ordinal": (Ordinal((-1.0, 0.5, 3.0), slope=1.7), GRADES, log_loss),
}
each_case = pytest.mark.parametrize(("objective", "labels", "theirs"), CASES.values(), ids=CASES)


def slope_of(function, scores):
    return (function(scores + 1e-5) - function(scores - 1e-5)) / 2e-5


@each_case
def test_the_loss_and_the_best_constant_are_scikit_learns(objective, labels, theirs):
    def loss(scores):
        return theirs(labels, objective.predictions(scores + 0 * SCORES), sample_weight=WEIGHTS)

    ours = np.average(objective.row_losses(SCORES, objective.targets(labels)), weights=WEIGHTS)
    assert ours * objective.loss_unit == pytest.approx(loss(SCORES))
    best = minimize(loss, [0.1], method="Nelder-Mead", tol=1e-9).fun
    assert loss(objective.intercept(objective.targets(labels), WEIGHTS)) == pytest.approx(best)


@each_case
def test_the_derivatives_are_those_of_finite_differences_in_numpy_and_in_the_kernel(objective, labels, theirs):
    targets, loss = objective.targets(labels), coded(objective.kernel_loss)

    def kernel(scores):
        return np.array(
            [single_loss(score, target, *loss) for (score,), (target,) in zip(scores, targets, strict=True)]
        )

    ours = [function(SCORES, targets) for function in (objective.row_losses, objective.gradient, objective.curvature)]
    np.testing.assert_allclose(kernel(SCORES), np.column_stack(ours), atol=1e-10)
    numeric = slope_of(kernel, SCORES)
    np.testing.assert_allclose(kernel(SCORES)[:, 1], numeric[:, 0], atol=1e-6)
    if not isinstance(objective, Quantiles):  # which has a stand-in for its curvature
        np.testing.assert_allclose(kernel(SCORES)[:, 2], numeric[:, 1], atol=1e-6)


@pytest.mark.parametrize("name", ["poisson", "tweedie", "gamma"])
def test_tensorflow_and_the_explained_share_agree(name):
    (objective, labels, _), tf = CASES[name], tensorflow()
    targets, predictions = objective.targets(labels), objective.predictions(SCORES)
    losses = objective.for_graphs.tensor_losses(tf, tf.constant(SCORES), tf.constant(targets))
    np.testing.assert_allclose(losses, objective.row_losses(SCORES, targets), atol=1e-9)
    theirs = d2_tweedie_score(labels, predictions, sample_weight=WEIGHTS, power=objective.power)
    assert objective.explained(predictions, labels, WEIGHTS) == pytest.approx(theirs)


def test_calibration_finds_the_slope_and_cuts_that_made_the_classes():
    rng, cuts = np.random.default_rng(0), np.array([-2.0, 0.0, 3.0])
    scores = rng.normal(size=(50_000, 1))
    classes = (2.5 * scores + rng.logistic(size=scores.shape) > cuts).sum(axis=1)
    found = Ordinal.fit(classes, np.ones(50_000)).calibrated(scores, classes[:, None] * 1.0, np.ones(50_000))
    np.testing.assert_allclose([found.slope, *found.cuts], [2.5, *cuts], atol=0.06)
    at_least = found.predictions(scores[:5])[:, ::-1].cumsum(axis=1)[:, ::-1]
    np.testing.assert_allclose(at_least[:, 1:], expit(found.slope * scores[:5] - found.cuts))
    np.testing.assert_allclose(found.scores(found.outputs(scores[:5])), scores[:5], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"objective": "poison"}, "Did you mean 'poisson'"),
        ({"objective": "poisson", "tweedie_power": 1.2}, "belongs to the objective tweedie"),
        ({"objective": "tweedie", "tweedie_power": 3}, "at most 2"),
        ({"quantiles": [0.5]}, "belongs to the objective quantile"),
        ({"objective": "quantile", "quantiles": [10, 90]}, "between 0 and 1"),
        ({"objective": "quantile", "quantiles": [0.9, 0.1]}, "rising order"),
    ],
)
def test_a_wrong_choice_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        ObjectiveChoice(**options)
