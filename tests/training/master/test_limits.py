"""What a master step does when its time or its licence runs out."""

import time

import gurobipy
import highspy
import numpy as np
import pytest
from scipy import optimize, sparse

from mt_bench import MovingTargetsClassifier, MovingTargetsRegressor
from mt_bench.constraints import DIDI, Increasing
from mt_bench.constraints.base import Totals
from mt_bench.errors import InputError, SolverError
from mt_bench.training.master import assignment, general
from mt_bench.training.master.problem import FeasibleSet, Term
from mt_bench.training.master.step import Master


def fair_classes(size, bound=0.05, loss="cross_entropy", **options):
    """A master for labels that depend on the group, and predictions for it. One class for all rows is feasible."""
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=size)
    predictions = (0.2 * groups + rng.uniform(0.05, 0.55, size))[:, None]
    totals = Totals("DIDI", groups, np.eye(3) - np.bincount(groups) / size, bound, summed=True)
    feasible, even = FeasibleSet(sparse.csr_array((0, size)), (totals,), 2, ("DIDI",)), np.full(size, 1 / size)
    return Master(feasible, Term(predictions.round(), even), even, loss, **options), predictions


@pytest.mark.parametrize("solver", ["auto", "highs", "gurobi"])
def test_a_limit_that_leaves_no_time_is_named(solver):
    master, predictions = fair_classes(300, solver=solver, time_limit=1e-9)
    with pytest.raises(SolverError, match="time_limit"):
        master.alpha_step(predictions, 1.0)


def stop_highs(monkeypatch, start=None):
    """Make HiGHS meet its limit at once, holding the solution that `start` makes from the optimal one."""

    class Stopped(highspy.Highs):
        def run(self):
            if start:
                super().run()
                self.best, self.solution = super().getInfo().objective_function_value, super().getSolution()
                self.solution.col_value = start(np.array(self.solution.col_value))
            else:
                self.setOptionValue("time_limit", 0.0)
                super().run()

        if start:

            def getSolution(self):
                return self.solution

            def getModelStatus(self):
                return highspy.HighsModelStatus.kTimeLimit

            def getInfo(self):
                info = super().getInfo()
                info.objective_function_value = self.getLp().col_cost_ @ np.array(self.solution.col_value)
                return info

    monkeypatch.setattr(highspy, "Highs", Stopped)


@pytest.mark.parametrize("start", [None, np.zeros_like], ids=["nothing", "one class"])
def test_highs_with_nothing_useful_at_its_limit_is_an_error(monkeypatch, start):
    stop_highs(monkeypatch, start)
    master, predictions = fair_classes(70, solver="highs")
    with pytest.raises(SolverError, match="time_limit"):
        master.alpha_step(predictions, 1.0)


def test_a_fit_fails_rather_than_learn_the_zeros_that_highs_leaves(monkeypatch):
    stop_highs(monkeypatch)
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=200)
    X = np.column_stack([groups, groups + rng.normal(size=200)])
    model = MovingTargetsClassifier("linear", constraints=[DIDI(0)], solver="highs", n_iter=1)
    with pytest.raises(SolverError, match="time_limit"):
        model.fit(X, X[:, 1] > 1)


def test_good_targets_at_the_limit_are_kept(monkeypatch):
    master, predictions = fair_classes(70, solver="highs")
    best = master.alpha_step(predictions, 1.0)
    stop_highs(monkeypatch, np.copy)
    found = master.alpha_step(predictions, 1.0)
    assert found.status == "user_limit"
    np.testing.assert_array_equal(found.targets, best.targets)


def test_gurobis_limit_is_not_infeasibility(monkeypatch):
    class Stopped(gurobipy.Model):
        def optimize(self):
            self.setParam("TimeLimit", 0)
            super().optimize()

    monkeypatch.setattr(gurobipy, "Model", Stopped)
    master, predictions = fair_classes(300, solver="gurobi")
    with pytest.raises(SolverError, match="time_limit"):
        master.alpha_step(predictions, 1.0)


@pytest.mark.parametrize("size", [40, 300])
def test_an_unfinished_assignment_is_not_taken_for_the_answer(monkeypatch, size):
    def unfinished(costs, *arguments, **options):
        result = optimize.linprog(0 * costs, *arguments, **options)
        result.update(status=1, mip_dual_bound=-np.inf)
        return result

    monkeypatch.setattr(assignment, "linprog", unfinished)
    master, predictions = fair_classes(size)
    with pytest.raises(SolverError, match="time_limit"):
        master.alpha_step(predictions, 1.0)


def test_a_failed_rounding_is_not_infeasibility():
    master, predictions = fair_classes(1009, bound=0.0)
    with pytest.raises(SolverError, match="Loosen the bound"):
        master.alpha_step(predictions, 1.0)


@pytest.mark.parametrize(
    ("module", "call", "options"),
    [(assignment, "linprog", {}), (general, "_run", {"loss": "reversed_cross_entropy"})],
    ids=["assignment", "search for alpha"],
)
def test_all_the_solver_calls_of_a_step_share_its_limit(monkeypatch, module, call, options):
    master, predictions = fair_classes(300, time_limit=60, **options)
    solve, calls = getattr(module, call), []
    monkeypatch.setattr(module, call, lambda *given, **named: (solve(*given, **named), calls.append(1))[0])
    monkeypatch.setattr(time, "monotonic", lambda: 25.0 * len(calls))
    with pytest.raises(SolverError, match="time_limit of 60 s"):
        master.beta_step(predictions, 0.7 if options else 0.5)
    assert len(calls) == 3


@pytest.mark.slow
def test_a_large_search_gives_the_same_targets_in_its_own_process(monkeypatch):
    master, predictions = fair_classes(70, solver="highs")
    expected = master.alpha_step(predictions, 1.0).targets
    monkeypatch.setattr(general, "_ISOLATED_VARIABLES", 70)
    monkeypatch.setattr(general, "_run", None)
    np.testing.assert_array_equal(master.alpha_step(predictions, 1.0).targets, expected)


@pytest.mark.slow
def test_a_search_that_ignores_the_clock_is_stopped(monkeypatch):
    call_within, allowed = general.call_within, []

    def stuck(seconds, *_):
        allowed.append(seconds)
        return call_within(seconds, time.sleep, 60)

    monkeypatch.setattr(general, "call_within", stuck)
    master, predictions = fair_classes(5000, solver="highs", time_limit=1)
    with pytest.raises(SolverError, match="time_limit of 1 s"):
        master.alpha_step(predictions, 1.0)
    assert len(allowed) == 1
    assert allowed[0] <= 3


def test_an_expired_licence_is_explained_before_training(monkeypatch):
    def expired(**_):
        raise gurobipy.GurobiError(10009, "License expired 2020-01-01")

    monkeypatch.setattr(gurobipy, "Env", expired)
    model = MovingTargetsRegressor("linear", constraints=[Increasing(0)], solver="gurobi")
    with pytest.raises(InputError, match=r"expired 2020-01-01.*solver='auto'.*GRB_LICENSE_FILE"):
        model.check([[0.0], [1.0]], [1.0, 0.0])
