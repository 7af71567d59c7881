"""The search over multipliers, against Clarabel on the whole problem."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from mt_bench.constraints import Totals
from mt_bench.training.master import general
from mt_bench.training.master.duals import project_by_multipliers
from mt_bench.training.master.limits import Deadline
from mt_bench.training.master.problem import FeasibleSet, Term
from mt_bench.training.master.stars import find_stars

N_REAL = 40


def random_problem(seed, n_classes, has_probes):
    """Two constraints, with weights and offsets. A probe may not lie under its row."""
    rng = np.random.default_rng(seed)
    groups = np.arange(N_REAL) % 3
    masses = rng.uniform(0.5, 1.5, N_REAL)
    index = Totals("index", groups, np.eye(3) - 1 / 3, 0.05, summed=True, weights=masses / masses.mean())
    pairs = Totals("pairs", np.arange(N_REAL) // 20, np.array([[1.0, -1.0], [-1.0, 1.0]]), 0.01, summed=False)
    pairs = replace(pairs, offset=np.array([[-0.1, 0.1], [0.0, 0.0]])[:, -max(n_classes, 1) :])
    n_rows = N_REAL * (1 + has_probes)
    order = np.eye(N_REAL, n_rows) - np.eye(N_REAL, n_rows, N_REAL)
    inequalities = sparse.csr_array(order if has_probes else order[:0])
    reference = rng.beta(1 + np.resize(groups, n_rows), 1)[:, None]
    return Term(reference, rng.uniform(0.2, 2, n_rows)), FeasibleSet(inequalities, (index, pairs), n_classes)


@pytest.mark.parametrize("has_probes", [False, True])
@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("seed", range(3))
def test_the_multipliers_give_the_nearest_targets(seed, n_classes, has_probes):
    goal, feasible = random_problem(seed, n_classes, has_probes)
    stars = find_stars(feasible.inequalities) if has_probes else None
    expected = general.solve(feasible, "mse", [goal], None, "clarabel", Deadline(60)).targets
    assert np.abs(expected - goal.reference).max() > 0.05
    assert project_by_multipliers(goal, feasible, stars).targets == pytest.approx(expected, abs=1e-3)


def test_targets_that_are_feasible_stay():
    goal, feasible = random_problem(0, 2, has_probes=False)
    loose = replace(feasible, totals=tuple(replace(totals, bound=5.0) for totals in feasible.totals))
    assert project_by_multipliers(goal, loose, None).targets == pytest.approx(goal.reference, abs=1e-9)


def test_an_impossible_bound_is_left_to_the_general_solver():
    goal, feasible = random_problem(0, 2, has_probes=False)
    shares_under_a_third = Totals("shares", np.zeros(N_REAL, int), np.ones((1, 1)), 1 / 3, summed=False)
    assert project_by_multipliers(goal, replace(feasible, totals=(shares_under_a_third,)), None) is None
