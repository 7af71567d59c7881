"""The master step under rules, against closed forms."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mt_bench.constraints import Rule
from mt_bench.constraints.rules.compiled import compile_rule
from mt_bench.constraints.rules.rows import RuleRows
from mt_bench.constraints.stencil import Units
from mt_bench.training.master.problem import FeasibleSet, Term
from mt_bench.training.master.step import Master

N_REAL = 30
N_ALL = 36  # the rest stand for probes, which no rule binds
GOAL = np.random.default_rng(0).normal(size=(N_ALL, 1))
TABLE = pd.DataFrame({"cap": np.linspace(-1, 1, N_REAL), "is_north": np.arange(N_REAL) < 10})


def master_for(function, units, **options):
    rows = RuleRows(TABLE, np.arange(N_REAL))
    rule = compile_rule(Rule("mine", function), rows, units.of_user(GOAL[:N_REAL, 0])).on_targets(units)
    feasible = FeasibleSet(sparse.csr_array((0, N_ALL)), rules=(rule,), **options)
    weights = np.full(N_ALL, 1 / N_ALL)
    return Master(feasible, Term(GOAL, weights), weights)


def projected(master):
    return master.projection(GOAL).targets[:, 0]


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_a_total_shifts_its_rows_equally_in_any_unit(unit):
    units = Units(5 * unit, unit)
    master = master_for(lambda p, X: [cp.sum(p[X["is_north"]]) == 70 * unit], units)
    expected = GOAL[:, 0].copy()
    expected[:10] += 2 - expected[:10].mean()
    assert projected(master) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_a_limit_on_squares_shrinks_the_real_rows_in_any_unit(unit):
    master = master_for(lambda p, X: [cp.sum_squares(p) <= 4 * unit**2], Units(0.0, unit))
    expected = GOAL[:, 0].copy()
    expected[:N_REAL] *= 2 / np.linalg.norm(expected[:N_REAL])
    assert projected(master) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("offset", [0.0, 0.3, np.linspace(0.5, -0.5, N_REAL)])
def test_a_rule_binds_the_targets_times_the_gain_plus_the_offset(offset):
    master = master_for(
        lambda p, X: [p <= 10 + 2 * X["cap"].to_numpy()], Units(10.0, 2.0), rule_gain=0.5, rule_offset=offset
    )
    expected = GOAL[:, 0].copy()
    expected[:N_REAL] = np.minimum(expected[:N_REAL], (TABLE["cap"] - offset) / 0.5)
    assert projected(master) == pytest.approx(expected, abs=1e-3)


def test_the_real_rows_stay_in_their_range():
    targets = projected(master_for(lambda p, X: [cp.sum(p) == 3], Units(), z_range=(0.0, np.inf)))
    assert targets[:N_REAL].sum() == pytest.approx(3)
    assert targets[:N_REAL].min() > -1e-7
    assert targets[N_REAL:] == pytest.approx(GOAL[N_REAL:, 0], abs=1e-6)


def test_the_beta_step_keeps_a_rule():
    master = master_for(lambda p, X: [cp.mean(p) == 1], Units())
    predictions = np.ones((N_ALL, 1))
    targets = master.beta_step(predictions, beta=0.1).targets
    assert targets[:N_REAL].mean() == pytest.approx(1)
    assert np.mean((targets - predictions) ** 2) == pytest.approx(0.1, abs=1e-5)
