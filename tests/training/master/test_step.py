"""Every loss and step against an answer that shares no code with the master."""

import itertools

import numpy as np
import pytest
from scipy import optimize, sparse

from mt_bench.constraints.base import Totals
from mt_bench.errors import InfeasibleError, InputError, SolverError
from mt_bench.training.master import assignment
from mt_bench.training.master.limits import Deadline
from mt_bench.training.master.problem import FeasibleSet, Term
from mt_bench.training.master.step import Master

SIZE = 7
GROUPS = np.array([0, 0, 0, 1, 1, 2, 2])
CHAIN = np.eye(SIZE)[:4] - np.eye(SIZE)[1:5]
NO_ORDER = np.zeros((0, SIZE))
EVEN = np.full(SIZE, 1 / SIZE)


def didi_totals(groups, bound):
    sizes = np.bincount(groups)
    return Totals("DIDI", groups, np.eye(len(sizes)) - sizes / len(groups), bound, summed=True)


def balance_totals(size, most):
    return Totals("balance", np.zeros(size, int), np.ones((1, 1)), most / size, summed=False)


def gaps(z, groups=GROUPS):
    return np.array([z[groups == group].mean(axis=0) - z.mean(axis=0) for group in np.unique(groups)])


def loss_of(name, z, reference):
    """Mean loss as tabulated in the thesis. Classification arguments have a column for each class."""
    forward = -(z * np.log(reference.clip(1e-3, 1 - 1e-3))).sum(axis=1).mean()
    backward = -(reference * np.log(z.clip(1e-9, None))).sum(axis=1).mean()
    return {
        "mse": ((z - reference)[:, -1] ** 2).mean(),
        "mae": abs(z - reference)[:, -1].mean(),
        "hamming": 1 - (z * reference).sum(axis=1).mean(),
        "cross_entropy": forward,
        "reversed_cross_entropy": backward,
        "symmetric_cross_entropy": forward + backward,
    }[name]


def both(z):
    return np.column_stack([1 - z, z])


def master_for(loss, labels, order, totals, n_classes, **options):
    feasible = FeasibleSet(sparse.csr_array(order), totals, n_classes, tuple(constraint.name for constraint in totals))
    return Master(
        feasible,
        Term(labels, np.full(len(labels), 1 / len(labels))),
        np.full(len(labels), 1 / len(labels)),
        loss,
        **options,
    )


def soft_case(seed):
    rng = np.random.default_rng(seed)
    return rng.permutation(SIZE) % 2.0, rng.uniform(0.1, 0.9, SIZE)


def slsqp(objective, fair, extra=()):
    """The least value over probabilities that rise along the chain and, if `fair`, have a DIDI of at most 0.2."""
    signs = np.array(list(itertools.product((-1, 1), repeat=3)))
    limits = [lambda z: -CHAIN @ z, *extra, *([lambda z: 0.2 - 2 * signs @ gaps(z)] * fair)]
    found = optimize.minimize(
        objective,
        np.full(SIZE, 0.5),
        method="SLSQP",
        bounds=[(1e-3, 1 - 1e-3)] * SIZE,
        constraints=[{"type": "ineq", "fun": limit} for limit in limits],
        options={"ftol": 1e-12, "maxiter": 2000},
    )
    return found.fun


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("fair", [False, True])
@pytest.mark.parametrize("loss", ["mse", "mae", "reversed_cross_entropy", "symmetric_cross_entropy"])
def test_continuous_alpha_and_beta_steps_match_slsqp(loss, fair, seed):
    y, p = soft_case(seed)
    master = master_for(loss, y[:, None], CHAIN, (didi_totals(GROUPS, 0.2),) * fair, 2)

    def to_labels(z):
        return loss_of(loss, both(z), both(y))

    def to_predictions(z):
        return loss_of(loss, both(z), both(p))

    z = master.alpha_step(p[:, None], 0.4).targets[:, 0]
    assert (CHAIN @ z).max() < 1e-6
    assert not fair or 2 * abs(gaps(z)).sum() < 0.2 + 1e-6
    best = slsqp(lambda z: to_labels(z) + to_predictions(z) / 0.4, fair)
    assert to_labels(z) + to_predictions(z) / 0.4 == pytest.approx(best, abs=3e-3 if loss == "mae" else 1e-5)

    beta = (to_predictions(z) + to_predictions(master.projection(p[:, None]).targets[:, 0])) / 2 + 1e-6
    solution = master.beta_step(p[:, None], beta)
    z = solution.targets[:, 0]
    assert solution.step == "beta"
    assert to_predictions(z) <= beta + 1e-5
    assert to_labels(z) == pytest.approx(slsqp(to_labels, fair, [lambda z: beta - to_predictions(z)]), abs=3e-3)


@pytest.mark.parametrize("solver", ["auto", "highs", "gurobi"])
@pytest.mark.parametrize("kind", ["order", "order and didi", "didi", "balance"])
@pytest.mark.parametrize("loss", ["hamming", "cross_entropy"])
def test_discrete_alpha_and_beta_steps_match_brute_force(loss, kind, solver):
    rng = np.random.default_rng(len(kind) + len(loss))
    n_classes = 2 if "order" in kind else 3
    y, p = np.eye(n_classes)[rng.integers(n_classes, size=SIZE)], rng.dirichlet(np.ones(n_classes), SIZE)
    order = CHAIN if "order" in kind else NO_ORDER
    totals = (didi_totals(GROUPS, 1.1),) if "didi" in kind else (balance_totals(SIZE, 3),) if kind == "balance" else ()
    feasible = [
        z
        for z in np.eye(n_classes)[list(itertools.product(range(n_classes), repeat=SIZE))]
        if (order @ z[:, -1] <= 0).all()
        and ("didi" not in kind or abs(gaps(z)).sum() <= 1.1)
        and (kind != "balance" or z.sum(axis=0).max() <= 3)
    ]
    scores = np.array([(loss_of(loss, z, y), loss_of(loss, z, p)) for z in feasible])
    first = int(n_classes == 2)
    master = master_for(loss, y[:, first:], order, totals, n_classes, solver=solver)

    def scored(solution):
        z = both(solution.targets) if first else solution.targets
        assert any((z == allowed).all() for allowed in feasible)
        return np.array([loss_of(loss, z, y), loss_of(loss, z, p)])

    assert scored(master.alpha_step(p[:, first:], 0.3)) @ [1, 1 / 0.3] == pytest.approx((scores @ [1, 1 / 0.3]).min())
    beta = np.quantile(scores[:, 1], 0.05) + 1e-5
    to_labels, to_predictions = scored(master.beta_step(p[:, first:], beta))
    assert to_predictions <= beta + 1e-6
    assert to_labels == pytest.approx(scores[scores[:, 1] <= beta, 0].min())
    assert master.beta_step(p[:, first:], scores[:, 1].min() - 0.01) is None


@pytest.mark.parametrize("loss", ["mse", "mae"])
@pytest.mark.parametrize("fair", [False, True])
def test_gurobi_agrees_with_the_open_solvers(loss, fair):
    rng = np.random.default_rng(5)
    y, p = rng.normal(size=(2, SIZE, 1))
    values = {}
    for solver in ("auto", "gurobi", "highs", "clarabel", "osqp"):
        master = master_for(loss, y, CHAIN, (didi_totals(GROUPS, 0.1),) * fair, 0, solver=solver)
        alpha = master.alpha_step(p, 0.5)
        assert solver == "auto" or alpha.solver == solver
        near = master.beta_step(p, loss_of(loss, alpha.targets, p) + 0.02).targets
        values[solver] = (loss_of(loss, alpha.targets, y) + 2 * loss_of(loss, alpha.targets, p), loss_of(loss, near, y))
    for found in values.values():
        assert found == pytest.approx(values["gurobi"], abs=1e-4)


def test_regression_didi_on_two_groups_has_its_closed_form():
    rng = np.random.default_rng(0)
    groups = np.arange(50) % 5 == 0
    y = (rng.normal(size=50) + 2 * groups)[:, None]
    gap = y[groups].mean() - y[~groups].mean()
    master = master_for("mse", y, np.zeros((0, 50)), (didi_totals(groups.astype(int), 0.2 * gap),), 0)
    expected = y - 0.8 * gap * (groups - groups.mean())[:, None]
    np.testing.assert_allclose(master.alpha_step(y, 1.0).targets, expected, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_bucketed_balance_matches_the_hungarian_algorithm(seed):
    costs = np.random.default_rng(seed).random((300, 4)).round(1 + 3 * seed) + np.array([0, 0.2, 0.3, 0.4])
    targets = assignment.assign((balance_totals(300, 79),), costs, None, Deadline(60)).targets
    seats = np.repeat(costs, 79, axis=1)
    assert targets.sum(axis=0).max() <= 79
    assert (targets * costs).sum() == pytest.approx(seats[optimize.linear_sum_assignment(seats)].sum())


@pytest.mark.parametrize("limited", [False, True])
def test_bucketed_didi_is_feasible_and_near_the_lp_bound(limited):
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=3000)
    gains, usage = rng.normal(size=3000) + groups - 1, rng.normal(size=3000) / 3000
    budget = (np.column_stack([0 * usage, usage]), -0.2) if limited else None
    costs = np.column_stack([0 * gains, -gains])
    z = assignment.assign((didi_totals(groups, 0.1),), costs, budget, Deadline(60)).targets
    assert abs(gaps(z, groups)).sum() <= 0.1
    assert not limited or usage @ z[:, 1] <= -0.2
    rows = 2 * np.array(list(itertools.product((-1, 1), repeat=3))) @ gaps(np.eye(3000), groups)
    bound = optimize.linprog(-gains, np.vstack([rows, usage]), [0.1] * 8 + [-0.2 if limited else 9], bounds=(0, 1)).fun
    assert bound - 1e-6 <= -gains @ z[:, 1] <= 0.99 * bound


@pytest.mark.parametrize("solver", ["auto", "gurobi"])
def test_constraints_that_cannot_hold_together_are_named(solver):
    y = np.eye(3)[np.arange(SIZE) % 3]
    master = master_for("hamming", y, NO_ORDER, (didi_totals(GROUPS, 0.0), balance_totals(SIZE, 3)), 3, solver=solver)
    with pytest.raises(InfeasibleError, match="DIDI and balance"):
        master.alpha_step(y, 1.0)


def long_chain(**options):
    y = np.random.default_rng(0).normal(size=(3000, 1))
    return master_for("mse", y, sparse.eye(2999, 3000) - sparse.eye(2999, 3000, k=1), (), 0, **options), y


def test_gurobis_size_limit_is_explained():
    master, y = long_chain(solver="gurobi")
    try:
        solution = master.alpha_step(y, 1.0)
    except InputError as error:
        assert "stops at 200" in str(error)
        assert "solver='auto'" in str(error)
    else:  # a full licence
        np.testing.assert_allclose(solution.targets, long_chain()[0].alpha_step(y, 1.0).targets, atol=1e-3)


def test_the_time_limit_is_enforced_and_named():
    master, y = long_chain(solver="osqp", time_limit=1e-9)
    with pytest.raises(SolverError, match="time_limit"):
        master.alpha_step(y, 1.0)


@pytest.mark.parametrize(("loss", "solver"), [("hamming", "osqp"), ("reversed_cross_entropy", "highs")])
def test_a_solver_that_cannot_express_the_loss_is_refused(loss, solver):
    with pytest.raises(InputError, match=f"which {solver} lacks"):
        master_for(loss, np.zeros((SIZE, 1)), CHAIN, (), 2, solver=solver)
