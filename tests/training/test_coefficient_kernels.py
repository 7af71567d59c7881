"""The kernels that learn coefficients of basis functions, each against an independent calculation."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit

from mt_bench.training.numba.gates import through_head
from mt_bench.training.numba.heads import head_for
from mt_bench.training.numba.losses import coded
from mt_bench.training.numba.sloped_leaves import Functions, monotone_lines, newton_steps, slope_penalty


def test_the_heads_gradients_are_those_of_its_loss():
    rng = np.random.default_rng(0)
    head = head_for(rng.random((4, 9)))
    parameters = rng.random(head.centres.shape).astype(np.float32)
    outputs = rng.normal(size=(9, len(parameters))).astype(np.float32)
    targets = rng.normal(size=(9, 1)).astype(np.float32)
    weights = rng.uniform(0.5, 2, 9).astype(np.float32)

    def loss(flat):
        mixes = flat[: parameters.size].reshape(parameters.shape) * head.scales
        level, *gates = flat[parameters.size :].reshape(outputs.shape).T
        scores = level + head.heights @ mixes[0] - (mixes * head.centres).sum()
        for gate, mix, rests_low in zip(expit(gates), mixes[1:], head.rests_low, strict=True):
            scores += gate * (head.heights @ mix) if rests_low else (1 - gate) * ((head.heights - 1.0) @ mix)
        return np.mean(weights * (scores - targets[:, 0]) ** 2)

    flat = np.concatenate([parameters, outputs], axis=None).astype(float)
    gradient = np.empty_like(parameters)
    total = through_head(head, parameters, outputs, np.arange(9), targets, weights, coded("mse"), gradient)
    assert total == pytest.approx(loss(flat), rel=1e-5)
    np.testing.assert_allclose(np.concatenate([gradient, outputs], axis=None), approx_fprime(flat, loss), atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_lines_are_near_the_best_that_obey(seed):
    rng = np.random.default_rng(seed)
    heights = rng.random((1, 200)).astype(np.float32)
    functions = Functions(heights, heights.mean(axis=1), heights.var(axis=1), np.ones((1, 1), bool))
    leaves = rng.integers(4, size=200).astype(np.uint8)
    residuals = rng.normal(size=4)[leaves] + rng.normal(size=4)[leaves] * heights[0]
    ends, inverses = newton_steps(functions, 0, leaves, (residuals + 1j).astype(np.complex64), 4, 2.0, False)

    lines = cp.Variable((2, 4))
    slopes = lines[1] - lines[0]
    errors = lines[0][leaves] + cp.multiply(slopes[leaves], heights[0]) - residuals
    levels = lines[0] + slopes * functions.means[0]
    cost = cp.sum_squares(errors) + 2.0 * cp.sum_squares(levels)
    cost += slope_penalty(functions, 0, 2.0) * cp.sum_squares(slopes)
    cp.Problem(cp.Minimize(cost)).solve("CLARABEL")
    np.testing.assert_allclose(ends, lines.value, atol=1e-4)

    monotone_lines(ends, inverses, np.array([1, -1]))
    obeys = [slopes >= 0, lines[:, [1, 3]] >= lines[:, [0, 2]], lines[:, [2, 3]] <= lines[:, [0, 1]]]
    cp.Problem(cp.Minimize(cost), obeys).solve("CLARABEL")
    np.testing.assert_allclose(ends, lines.value, atol=0.02)
    lines.value = ends
    assert all(np.max(inequality.violation()) == 0 for inequality in obeys)
