"""The fast ways to a blend's Shapley values, against those that only ask it for predictions."""

from functools import partial
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest

import mt_bench
from mt_bench._utils import console
from mt_bench._utils.listener import listening
from mt_bench.auditing import reasons
from mt_bench.auditing.shapley.networks import of_networks, orders_by_network
from mt_bench.auditing.shapley.parts import has_fast_parts
from mt_bench.auditing.shapley.sampling import by_sampling
from mt_bench.auditing.shapley.trees import of_trees
from mt_bench.constraints import Bounded, Increasing
from mt_bench.methods.symmetric_trees.binning import Feature, binning_of
from mt_bench.models.lookup import LookupNetworks
from mt_bench.models.plain_data import nested_values
from mt_bench.models.shrunk import Shrunk
from mt_bench.models.symmetric import N_BINS, SymmetricTrees


def table(n_rows=300, n_noise=0):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3 + n_noise))).add_prefix("x")
    X["town"] = rng.choice(list("ABBC"), n_rows)
    y = X.x0 * (1 + (X.town == "C")) + np.sin(2 * X.x1) * X.x2 + rng.normal(0, 0.5, n_rows)
    X.loc[::5, "x0"] = np.nan
    X.loc[::70, "x1"] = np.nan  # a rare state
    return X, y


def by_predictions(model, X, monkeypatch, **options):
    with monkeypatch.context() as patch:
        patch.setattr(reasons, "has_fast_parts", lambda model: False)
        return mt_bench.contributions(model, X, **options)[0]


def test_the_values_of_trees_are_those_of_the_definition():
    rng = np.random.default_rng(0)
    sources = np.array([0, 1, 2, 3, 4, 5, 0])  # two inputs come from the first column
    edges = np.pad([-0.5, 0.5], (0, N_BINS - 2), constant_values=np.inf)
    binning = binning_of([Feature(position, False, edges, 1) for position in range(7)])
    splits = rng.integers(7, size=(300, 5)), rng.integers(2, size=(300, 5))
    trees = SymmetricTrees(binning, *splits, rng.normal(size=(300, 32)).astype(np.float32), 1.0)
    typical, *rows = rng.normal(size=(21, 7))

    def worth(columns):
        return trees.predict(np.where(np.isin(sources, columns), rows, typical))[:, 0]

    found = of_trees(trees, np.array(rows), typical, sources, 6)
    for column in range(6):
        others = [other for other in range(6) if other != column]
        sets = [own for size in range(6) for own in combinations(others, size)]
        expected = sum((worth([*own, column]) - worth(own)) / (6 * comb(5, len(own))) for own in sets)
        np.testing.assert_allclose(found[:, column], expected, atol=1e-9)


@pytest.mark.parametrize("objective", [None, "binary", "poisson"])
def test_a_blend_gets_the_same_values_as_from_all_orders_of_its_predictions(objective, monkeypatch):
    X, y = table()
    shared = {"constraints": [Increasing("x0")], "n_folds": 2, "random_state": 0}
    if objective == "binary":
        model = mt_bench.BlendClassifier(**shared).fit(X, y > 0)
    else:
        model = mt_bench.BlendRegressor(objective=objective, **shared).fit(X, (30 * y).clip(0).round())
    assert any(type(part) is Shrunk for part in nested_values(model.model_))
    assert has_fast_parts(model.model_)
    np.testing.assert_allclose(mt_bench.contributions(model, X)[0], by_predictions(model, X, monkeypatch), atol=1e-8)


def test_each_network_gets_the_same_values_as_from_its_own_orders_of_its_predictions():
    X, y = table(n_noise=4)
    model = mt_bench.MonotoneNetworkRegressor(recipes=["compact"], n_folds=3, random_state=0).fit(X.iloc[:, :-1], y)
    (networks,) = (part for part in nested_values(model.model_) if type(part) is LookupNetworks)
    n_inputs = len(networks.cells.usual)
    rows = np.random.default_rng(0).normal(size=(300, n_inputs)).round()  # so that some cells are typical
    typical = np.zeros(n_inputs)
    orders = orders_by_network(3, n_inputs, 24)

    def score(function, mixed, _numbers):
        return function.predict(mixed)[:, 0]

    expected = np.zeros(rows.shape)
    for member, share, own_orders in zip(networks.members, networks.shares, orders, strict=True):
        alone = LookupNetworks(networks.cells, (member,), np.array([share]))
        base_scores = alone.predict(np.zeros(rows.shape))[:, 0]
        expected += by_sampling(partial(score, alone), rows, typical, base_scores, own_orders)
    np.testing.assert_allclose(of_networks(networks, rows, typical, np.arange(n_inputs), orders), expected, atol=1e-9)


def test_orders_that_are_shared_out_come_close_to_all_orders_and_add_up(monkeypatch):
    X, y = table(n_noise=2)
    model = mt_bench.MonotoneNetworkRegressor(recipes=["compact"], random_state=0).fit(X, y)
    values, base_scores = mt_bench.contributions(model, X[:50])
    exact = by_predictions(model, X[:50], monkeypatch, n_orders=720)
    assert 0 < np.linalg.norm(values - exact) < 0.05 * np.linalg.norm(exact)
    np.testing.assert_allclose(values.sum(axis=1) + base_scores, model.predict(X[:50]), atol=1e-9)


def test_the_contributions_of_a_clipped_model_add_up_to_the_clipped_prediction():
    X, y = table()
    model = mt_bench.SymmetricTreesRegressor(constraints=[Bounded(-1, 1)], n_folds=2, random_state=0).fit(X, y)
    values, base_scores = mt_bench.contributions(model, X)
    assert (model.predict(X) == 1).any()
    np.testing.assert_allclose(values.sum(axis=1) + base_scores, model.predict(X), atol=1e-9)


def test_only_a_long_table_shows_its_progress(capsys):
    X, y = table(2500)
    model = mt_bench.SymmetricTreesRegressor(max_trees=5, n_folds=2, random_state=0).fit(X, y)
    with listening(console):
        mt_bench.reasons(model, X[:100])
        assert not capsys.readouterr().out
        mt_bench.reasons(model, X)
    assert capsys.readouterr().out.splitlines() == ["[1/2] 2,000 rows", "[2/2] 2,500 rows"]
