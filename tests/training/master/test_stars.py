import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import isotonic_regression, lsq_linear

from mt_bench.constraints import Concave, Edgeworth, Increasing, Sampling
from mt_bench.schema.columns import Schema
from mt_bench.schema.frames import as_table
from mt_bench.training.master.blocks import project_blocks
from mt_bench.training.master.stars import find_stars


def matrix_of(pairs, n_rows):
    matrix = np.zeros((len(pairs), n_rows))
    for row, (lower, upper) in enumerate(pairs):
        matrix[row, [lower, upper]] = 1, -1
    return sparse.csr_array(matrix)


def random_stars(rng):
    pairs, count = [], 0
    for _ in range(rng.integers(1, 5)):
        hub, count = count, count + 1
        for _ in range(rng.integers(1, 6)):
            previous, rising = hub, rng.random() < 0.5
            for _ in range(rng.integers(1, 6)):
                pairs.append((previous, count) if rising else (count, previous))
                previous, count = count, count + 1
    names = rng.permutation(count + 2)  # two rows take part in nothing
    return matrix_of(rng.permutation(names[np.array(pairs)]), count + 2)


def project_by_nnls(matrix, targets, weights):
    """The projection onto a cone, from its dual, by an active-set method.

    Under ties, SciPy's `nnls` stops at a wrong answer on some processors.
    """
    scaled = (matrix / np.sqrt(weights)).T, targets * np.sqrt(weights)
    duals = lsq_linear(*scaled, bounds=(0, np.inf), method="bvls", tol=1e-14, max_iter=10_000).x
    return targets - matrix.T @ duals / weights


@pytest.mark.parametrize("seed", range(60))
def test_stars_agree_with_two_general_solvers_under_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    matrix = random_stars(rng)
    size = matrix.shape[1]
    targets = rng.integers(3, size=size).astype(float) if seed % 2 else rng.normal(size=size)
    weights = 10 ** rng.uniform(-2, 2, size) if seed % 3 else np.ones(size)
    ours = find_stars(matrix).project(targets, weights)

    np.testing.assert_allclose(ours, project_by_nnls(matrix.toarray(), targets, weights), atol=1e-9)
    z = cp.Variable(size)
    problem = cp.Problem(cp.Minimize(weights @ cp.square(z - targets)), [matrix @ z <= 0])
    problem.solve(solver="OSQP", eps_abs=1e-10, eps_rel=1e-10, max_iter=200_000)
    np.testing.assert_allclose(ours, z.value, atol=1e-6)


def test_a_long_chain_is_isotonic_regression():
    rng = np.random.default_rng(0)
    targets, weights = rng.normal(size=500) + np.linspace(0, 3, 500), rng.uniform(0.1, 5, 500)
    stars = find_stars(matrix_of([(at, at + 1) for at in range(499)], 500))
    np.testing.assert_allclose(stars.project(targets, weights), isotonic_regression(targets, weights=weights).x)


@pytest.mark.parametrize(
    "pairs",
    [
        [(0, 1), (1, 0)],
        [(0, 1), (0, 2), (1, 3), (2, 3)],
        [(0, 1), (0, 2), (2, 3), (3, 4), (3, 5)],
        [(0, 1), (1, 2), (2, 0), (0, 3)],
    ],
    ids=["cycle", "diamond", "two hubs", "loop through a hub"],
)
def test_other_graphs_are_not_taken_for_stars(pairs):
    assert find_stars(matrix_of(pairs, 6)) is None


@pytest.mark.parametrize("constraint", [Increasing(0), Concave(0), Edgeworth(0, 1)], ids=str)
def test_block_projection_agrees_with_an_active_set_method(constraint):
    rng = np.random.default_rng(1)
    rows = rng.random((8, 2))
    schema = Schema.infer(as_table(rows))
    (stencil,) = constraint.resolve(schema).compile(rows, schema, Sampling(5, "neighbours", rng, True))
    outputs = rng.normal(size=(8, stencil.n_slots))
    projected = project_blocks(stencil, outputs, max_sweeps=100_000)
    for block, weights in enumerate(np.broadcast_to(stencil.weights, (8, *stencil.terms.shape))):
        matrix = np.zeros((len(weights), stencil.n_slots))
        np.put_along_axis(matrix, stencil.terms, weights, axis=1)
        expected = project_by_nnls(matrix, outputs[block], np.ones(stencil.n_slots))
        np.testing.assert_allclose(projected[block], expected, atol=2e-3)
