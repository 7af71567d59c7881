"""The least move inside a bound, and the best mix of fits, against a general solver and a grid."""

import itertools

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mt_bench.constraints import EqualizedOdds, GeDI, Totals
from mt_bench.schema.columns import Schema
from mt_bench.training.gap_space import GapSpace
from mt_bench.training.master.problem import FeasibleSet, Term, per_class
from mt_bench.training.master.step import Master
from mt_bench.training.wrappers.fair_mixing import Mix, best_mix

pytestmark = pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning:cvxpy")

N = 400
CONSTRAINTS = [GeDI("age"), GeDI("age", degree=3, ratio=0.1), EqualizedOdds("race", min_rows=1)]


def problem(constraint):
    """Totals with weights, one-hot labels, and probabilities that break the bound. Each row has an age of its own."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.random(N), "race": rng.integers(3, size=N)})
    chances = 1 / (1 + np.exp(2 - 4 * table.age**2 - table.race + rng.normal(size=N)).to_numpy())
    labels = np.eye(2)[(rng.random(N) < chances).astype(int)]
    schema = Schema.infer(table)
    totals = constraint.compile_weighted(schema.to_rows(table), schema, labels, rng.gamma(4, 1, N))
    return totals, labels, per_class(chances[:, None])


def within(totals, outputs):
    gaps = (totals.contrast / totals.sizes)[:, totals.groups] * totals.masses @ outputs
    return (cp.sum(cp.abs(gaps)) if totals.summed else gaps) <= totals.bound


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=str)
def test_a_move_is_the_least_change_of_the_rows_that_meets_the_bound(constraint):
    totals, _, outputs = problem(constraint)
    space = GapSpace.of(totals)
    move = space.move_inside(totals.gaps(outputs), totals.bound)
    nearest = cp.Variable(outputs.shape)
    cp.Problem(cp.Minimize(cp.sum(totals.masses @ cp.square(nearest - outputs))), [within(totals, nearest)]).solve(
        "CLARABEL"
    )
    assert np.abs(move).max() > 0.01
    np.testing.assert_allclose(outputs - (space.to_shifts @ move)[totals.groups], nearest.value, atol=1e-4)


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=str)
def test_whole_classes_cost_hardly_more_than_fractions_of_rows(constraint):
    totals, _, outputs = problem(constraint)
    weights = totals.masses / N
    feasible = FeasibleSet(sparse.csr_array((0, N)), (totals,), 2, (str(constraint),))
    solution = Master(feasible, Term(outputs[:, 1:], weights), weights, "hamming").projection(outputs[:, 1:])
    classes = per_class(solution.targets)

    costs = weights[:, None] * (1 - outputs)
    shares = cp.Variable(outputs.shape, nonneg=True)
    limits = [cp.sum(shares, axis=1) == 1, within(totals, shares)]
    least = cp.Problem(cp.Minimize(cp.sum(cp.multiply(costs, shares))), limits).solve("CLARABEL")
    assert solution.status == "rounded_lp"
    assert totals.value(classes) <= totals.bound + 1e-9 < totals.value(outputs.round())
    assert least - 1e-6 <= (costs * classes).sum() < 1.03 * least


@pytest.mark.parametrize("bend", [1.0, 0.2, 4.0], ids=["straight", "closing late", "closing early"])
def test_the_best_mix_is_as_good_as_any_on_a_grid(bend):
    """The second fit closes one gap and the third the other, though not in proportion to their weights."""
    totals = Totals("two gaps", np.arange(2), np.eye(2), bound=0.6**bend, summed=False)

    def measure(weights):
        gaps = (1 - weights[1:, None].clip(max=1)) ** bend
        return Mix(weights, [gaps], gaps.max() - totals.bound, weights @ [1.0, 1.2, 1.5])

    grid = [np.array([100 - a - b, a, b]) / 100 for a, b in itertools.product(range(101), repeat=2) if a + b <= 100]
    on_grid = min(map(measure, grid), key=lambda mix: mix.rank)
    found = best_mix(measure, 3, [totals])
    assert found.is_inside
    assert found.loss < 1.02 * on_grid.loss
