"""By default, the predictions of Moving Targets end inside each bound. The figures are computed here afresh."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from mt_bench import MovingTargetsClassifier, MovingTargetsRegressor, load_model, save_model
from mt_bench.constraints import DIDI, Bounded, ClassBalance, EqualizedOdds, GeDI, Increasing, Rule

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

N_ROWS = 2000
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(1, 6))]


def people(seed=0):
    """The group raises the outcome. The proxy tells a little about the group, and the skill nothing."""
    rng = np.random.default_rng(seed)
    group = rng.random(N_ROWS) < 0.35
    X = pd.DataFrame({"skill": rng.normal(size=N_ROWS), "proxy": 0.6 * group + rng.normal(size=N_ROWS)})
    outcome = X["skill"] + 0.7 * X["proxy"] + group + rng.logistic(size=N_ROWS) / 2
    return X, pd.Series(group, name="group"), outcome.to_numpy()


def gap(values, group):
    return abs(np.mean(values[group]) - np.mean(values[~group]))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_hidden_group_gets_the_least_squares_model_on_the_bound(seed):
    X, group, outcome = people(seed)
    model = MovingTargetsRegressor("linear", constraints=[DIDI("group", 0.05)]).fit(X, outcome, protected=group)
    predictions = model.predict(X)
    assert gap(predictions, group) <= 0.05 * gap(outcome, group)

    weights = cp.Variable(3)
    line = np.column_stack([X, np.ones(N_ROWS)]) @ weights
    line_gap = cp.mean(line[group.to_numpy()]) - cp.mean(line[~group.to_numpy()])
    problem = cp.Problem(cp.Minimize(cp.sum_squares(line - outcome)), [line_gap <= 0.05 * gap(outcome, group)])
    assert np.sum((predictions - outcome) ** 2) < 1.01 * problem.solve("CLARABEL")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("learner", ["linear", HistGradientBoostingClassifier(max_iter=20, max_depth=3)])
def test_a_classifier_that_never_sees_the_group_is_fair_and_keeps_its_rate(learner, seed):
    X, group, outcome = people(seed)
    labels = outcome > 1
    model = MovingTargetsClassifier(learner, constraints=[DIDI("group")], random_state=0)
    model.fit(X, labels, protected=group)
    assert 0.15 < gap(model.predict(X), group) / gap(labels, group) <= 0.2
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(labels.mean(), rel=0.06)
    assert model.n_iter_ == len(model.history_) < 11


@pytest.mark.parametrize("seed", SEEDS)
def test_equalised_odds_are_met(seed):
    X, group, outcome = people(seed)
    labels = outcome > 0.5
    X["group"] = group
    model = MovingTargetsClassifier("linear", constraints=[EqualizedOdds("group", gap=0.02)]).fit(X, labels)
    for rows in (labels, ~labels):
        assert gap(model.predict(X)[rows], group[rows]) <= 0.02


def test_a_trend_is_cut_in_the_clipped_predictions_beside_a_direction():
    X, _, outcome = people()
    constraints = [GeDI("proxy", ratio=0.2), Increasing("skill"), Bounded(low=0.5)]
    model = MovingTargetsRegressor("linear", constraints=constraints, n_copies=1, random_state=0).fit(X, outcome)
    slope_of_labels, slope = np.polyfit(X["proxy"], np.column_stack([outcome, model.predict(X)]), 1)[0]
    assert 0.18 < slope / slope_of_labels <= 0.2
    assert set(model.solver_statuses_) == {"multipliers: optimal"}


def test_beside_a_bound_the_booster_keeps_the_directions_itself():
    X, group, outcome = people()
    booster = HistGradientBoostingRegressor(max_iter=20)
    model = MovingTargetsRegressor(booster, constraints=[DIDI("group"), Increasing("skill")], random_state=0)
    model.fit(X, outcome + 2 * np.sin(3 * X["skill"]), protected=group)
    line = pd.DataFrame({"skill": np.linspace(-4, 4, 500), "proxy": 0.3})
    assert np.diff(model.predict(line)).min() >= 0
    assert {step["learner_rows"] for step in model.history_} == {N_ROWS}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_are_balanced_though_the_learner_is_timid(n_classes):
    X, _, outcome = people()
    labels = np.digitize(outcome, [1.2, 2.5][: n_classes - 1])
    model = MovingTargetsClassifier(LogisticRegression(C=0.01), constraints=[ClassBalance()]).fit(X, labels)
    assert np.bincount(model.predict(X)).max() <= 1.05 * N_ROWS / n_classes


def test_a_booster_meets_the_totals_of_regions_that_it_never_sees():
    X, group, outcome = people()
    amounts = 100 + 10 * outcome
    plan = {True: 1.05 * amounts[group].sum(), False: 0.97 * amounts[~group].sum()}
    rule = Rule("plan", lambda p, X: [cp.sum(p[X["group"] == region]) == total for region, total in plan.items()])
    booster = HistGradientBoostingRegressor(max_iter=30)
    model = MovingTargetsRegressor(booster, constraints=[rule], random_state=0).fit(X, amounts, protected=group)
    assert pd.Series(model.predict(X)).groupby(group).sum().to_dict() == pytest.approx(plan, rel=0.005)


def test_a_mix_of_networks_is_saved_whole(tmp_path):
    X, group, outcome = people()
    options = {"hidden": [8], "max_epochs": 10, "learning_rate": 0.01, "random_state": 0}
    model = MovingTargetsRegressor(constraints=[DIDI("group")], **options).fit(X, outcome, protected=group)
    assert len(model.model_.members) > 1
    assert model.weights_[0].shape[1] == 8
    save_model(model, tmp_path / "fair.mtb")
    assert gap(load_model(tmp_path / "fair.mtb").predict(X), group) / gap(outcome, group) == pytest.approx(
        0.2, abs=0.01
    )


def test_the_best_iterate_is_one_fitted_learner():
    X, group, outcome = people()
    model = MovingTargetsRegressor(LinearRegression(), constraints=[DIDI("group")], keep="best", scaling=None)
    model.fit(X, outcome, protected=group)
    assert model.n_iter_ == 11
    assert np.corrcoef(model.predict(X), model.estimator_.predict(X))[0, 1] == pytest.approx(1, abs=1e-12)
