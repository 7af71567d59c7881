"""The additive model: short tables with round edges, whose shapes are checked by brute force."""

import dataclasses
import itertools

import numpy as np
import pandas as pd
import pytest

import mt_bench
from mt_bench import AdditiveClassifier, AdditiveRegressor, audit
from mt_bench.constraints import DIDI, Concave, Decreasing, Increasing, Interactions, Ordered, Peak, Valley
from mt_bench.errors import UnsupportedError
from mt_bench.methods.additive.merging import _best_runs
from mt_bench.schema.edges import round_edges


def table(seed=0, n=1500):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 10, (n, 3)).round(2), columns=list("abc"))
    X["grade"] = rng.choice(list("wxyz"), n)
    return X, rng


def pairs_of(model):
    return [
        tuple(model.schema_.names[p] for p in each.positions) for each in model.model_.tables if each.scores.ndim > 1
    ]


@pytest.mark.parametrize("seed", range(4))
def test_every_shape_holds_in_the_pairs_too_where_the_labels_go_against_it(seed):
    X, rng = table(seed)
    wiggle = np.sin(X.a * X.b / 8 + seed) + np.cos(X.c + (X.grade == "y") * X.a) + (X.grade == "x") * X.b / 5
    y = X.a / 3 + 2 * wiggle + rng.normal(size=len(X)) / 3
    X.loc[::20, "a"] = np.nan
    turning = (Peak, Valley)[seed % 2]("c", at=4.5)
    order = Ordered("grade", [("x", "y"), ("x", "z")])
    groups = Interactions([("a", "b", "grade"), ("a", "c"), ("c", "grade")])
    constraints = [Increasing("a"), Decreasing("b", within=(2, 7)), turning, order, groups]
    model = AdditiveRegressor(constraints=constraints, n_folds=2, random_state=seed).fit(X, y)
    assert len(pairs_of(model)) == 5

    steps = np.arange(-1, 11.1, 0.5)
    grid = pd.DataFrame(itertools.product(steps, steps, steps, "xyz"), columns=X.columns)
    answers = model.predict(grid).reshape(len(steps), len(steps), len(steps), 3)
    assert (np.diff(answers, axis=0) >= 0).all()
    assert (np.diff(answers[:, (steps >= 2) & (steps <= 7)], axis=1) <= 0).all()
    assert (turning.sign * np.diff(answers[:, :, steps <= 4.5], axis=2) >= 0).all()
    assert (turning.sign * np.diff(answers[:, :, steps >= 4.5], axis=2) <= 0).all()
    assert (answers[..., 1:] >= answers[..., :1]).all()
    assert np.ptp(answers, axis=0).max() > 1
    assert set(audit(model, X[:50]).verdict) == {"proved"}


def test_a_damaged_table_and_an_undeclared_shape_are_not_proved():
    X, rng = table()
    model = AdditiveRegressor(constraints=[Increasing("a")], random_state=0).fit(X, X.a * X.b + rng.normal(size=len(X)))
    assert set(audit(model, X[:50], [Decreasing("a"), Interactions([])]).verdict) == {"refuted"}
    *singles, pair = model.model_.tables
    scores = pair.scores.copy()
    scores[1, 0] = scores[0, 0] - 1e-12
    model.model_ = dataclasses.replace(model.model_, tables=(*singles, dataclasses.replace(pair, scores=scores)))
    assert audit(model, X[:50]).verdict.item() != "proved"


def test_a_real_pair_is_found_and_none_is_made_up():
    X, rng = table()
    y = X.a + X.c + rng.normal(size=len(X))
    assert pairs_of(AdditiveRegressor(random_state=0).fit(X, y)) == []
    y += 3 * (X.b > 5) * (X.grade == "x")
    assert pairs_of(AdditiveRegressor(random_state=0).fit(X, y)) == [("b", "grade")]
    assert pairs_of(AdditiveRegressor(constraints=[Interactions([])], random_state=0).fit(X, y)) == []


def test_bins_are_few_round_and_filled_and_states_lie_apart():
    X, rng = table(n=3000)
    y = X.a + rng.normal(size=len(X))
    X.loc[:99, "a"] = -9
    X.loc[100:199, "a"] = np.nan
    y[:100] = 20
    y[100:200] = -20
    model = AdditiveRegressor(max_bins=8, min_rows=200, random_state=0).fit(X, y, special={"a": [-9]})
    of_a = model.model_.tables[0]
    edges = of_a.bins[0].edges
    assert len(edges) == 7
    assert edges.tolist() == edges.round(1).tolist()
    assert np.histogram(X.a[200:], [-np.inf, *edges, np.inf])[0].min() >= 200
    assert model.predict(X[:200:100]) == pytest.approx([20, -20], abs=1)


@pytest.mark.parametrize("seed", range(20))
def test_edges_leave_enough_rows_whatever_the_values(seed):
    rng = np.random.default_rng(seed)
    values = rng.choice([-1, 0, 1, 1], 500) * rng.lognormal(0, seed, 500).round(seed % 4) + 1e6 * (seed % 3 == 0)
    edges = round_edges(values, np.arange(1, 50) / 50, 7, whole=seed % 4 == 0)
    assert len(edges) > 0
    assert np.bincount(np.searchsorted(edges, values, "right")).min() >= 7


@pytest.mark.parametrize("seed", range(5))
def test_merging_finds_the_cheapest_runs(seed):
    rng = np.random.default_rng(seed)
    scores, masses, n_rows = rng.normal(size=8), rng.gamma(2, 1, 8), rng.integers(1, 6, 8)

    def cost(runs):
        if runs[-1] >= 4 or np.bincount(runs, n_rows).min() < 4:
            return np.inf
        means = np.bincount(runs, masses * scores) / np.bincount(runs, masses)
        return masses @ (scores - means[runs]) ** 2 + 0.3 * runs[-1]

    cheapest = min(cost(np.cumsum([0, *starts])) for starts in itertools.product((0, 1), repeat=7))
    assert cost(_best_runs(scores, masses, n_rows, price=0.3, most=4, min_rows=4)) == pytest.approx(cheapest)


def test_a_handful_of_gaps_is_not_followed_wholly():
    X, rng = table(n=1000)
    y = (X.a / 5 - 2 + rng.logistic(size=len(X)) > 0).to_numpy().copy()
    X.loc[:4, "a"] = np.nan
    y[:5] = True
    assert 0.3 < AdditiveClassifier(random_state=0).fit(X, y).predict_proba(X[:5])[:, 1].mean() < 0.8


def test_reasons_are_the_exact_shapley_values():
    X, rng = table()
    X[["d", "e"]] = rng.normal(size=(len(X), 2))
    y = X.a * X.b / 10 + X.c * X.d / 2 + X.e + rng.logistic(size=len(X)) > 2.5
    model = AdditiveClassifier(constraints=[Interactions([("a", "b"), ("c", "d"), ("a", "d")])], random_state=0).fit(
        X, y
    )
    in_all_orders, _ = mt_bench.contributions(model, X[:10], n_orders=720)
    np.testing.assert_allclose(mt_bench.contributions(model, X[:10])[0], in_all_orders, atol=1e-9)


def test_a_fair_model_is_still_one_short_table():
    X, rng = table()
    sex = pd.Series(np.where(X.b + rng.normal(size=len(X)) > 5, "f", "m"), name="sex")
    y = X.a / 3 + X.b / 3 + rng.logistic(size=len(X)) > 3.3
    constraints = [Increasing("a"), DIDI("sex", 0.3, scale="probability")]
    model = AdditiveClassifier(constraints=constraints, n_folds=2, random_state=0).fit(X, y, protected=sex)
    gaps = [np.ptp(pd.Series(values).groupby(sex).mean()) for values in (model.predict_proba(X)[:, 1], y)]
    assert gaps[0] / gaps[1] == pytest.approx(0.29, abs=0.0101)
    assert mt_bench.export(model, "card.xlsx").difference < 1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [({"constraints": [Concave("a")]}, "Use the method blend"), ({"objective": "quantile"}, "one level")],
)
def test_what_a_table_cannot_hold_is_refused(options, message):
    X, _ = table(n=50)
    with pytest.raises(UnsupportedError, match=message):
        AdditiveRegressor(**options).check(X, X.a)
