import dataclasses
import itertools
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

from mt_bench import audit
from mt_bench.cli import main
from mt_bench.constraints import Concave, Decreasing, Increasing, Ordered
from mt_bench.estimators.registry import find_method
from mt_bench.training.booster_import import lightgbm_trees, xgboost_trees

CHEAP = {"max_trees": 40, "learning_rate": 0.3, "n_folds": 2, "n_trials": 3, "max_rounds": 1500, "n_interactions": 0}
RIVALS = ["lightgbm", "lightgbm-tuned", "xgboost", "catboost", "ebm", "pygam"]
SHAPES = [
    Increasing("x"),
    Decreasing("score"),
    Ordered("grade", [("c", "b"), ("b", "a")]),
    Ordered("plan", [("free", "team"), ("free", "solo")]),
]


def build(name, problem, constraints=(), **options):
    method = find_method(name)
    cheap = {key: value for key, value in CHEAP.items() if key in method.parameter_names()}
    return method.build(problem, constraints, cheap | options, 0)


def awkward(n_rows=900, seed=0):
    """Every constraint is broken by the labels. A gap and each code have an effect that no number has."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.random(n_rows), "score": rng.integers(10, size=n_rows).astype(float)})
    X["grade"] = rng.choice([*"abc"], n_rows)
    X["plan"] = rng.choice(["free", "team", "solo", "old"], n_rows)
    X["town"] = rng.choice([*"pqrstuvw"], n_rows)
    y = np.sin(4 * X.x) - np.cos(X.score) / 4 + (X.grade == "b") / 4 - (X.plan == "team") / 4 + X.town.isin([*"qtv"])
    state = rng.integers(8, size=n_rows)
    X.loc[state < 3, "score"] = np.array([np.nan, -7, -8])[state[state < 3]]
    return X, y + np.select([state == 0, state == 1, state == 2], [3, -3, 6]) + rng.normal(0, 0.1, n_rows)


@pytest.mark.parametrize("name", [*RIVALS, "trees", "sklearn.linear_model:Ridge"])
def test_gaps_codes_and_categories_are_learnt_as_states_of_their_own(name):
    X, y = awkward()
    fresh, _ = awkward(200, 1)
    model = build(name, "regression", SHAPES).fit(X, y, special={"score": [-7, -8]})
    mean = {str(score): model.predict(fresh.assign(score=score)).mean() for score in (4, np.nan, -7, -8)}
    assert [mean[key] - mean["4"] for key in ("nan", "-7", "-8")] == pytest.approx([3, -3, 6], abs=0.6)
    towns = model.predict(fresh.assign(town="t")) - model.predict(fresh.assign(town="s"))
    assert towns.mean() == pytest.approx(1, abs=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["regression", "classification"])
@pytest.mark.parametrize("name", [*RIVALS, "trees"])
def test_constraints_reach_each_rival_and_a_guarantee_is_exact(name, problem):
    X, y = awkward()
    labels = y if problem == "regression" else y > y.median()
    told, free = (build(name, problem, shapes).fit(X, labels, special={"score": [-7, -8]}) for shapes in (SHAPES, ()))
    ours, theirs = (audit(model, X[:100], SHAPES, decide=False).avg_violation for model in (told, free))
    assert (theirs > 0).all()
    assert (ours <= theirs * (0 if told.support_of(SHAPES[0]) == "guaranteed" else 0.2)).all()


@pytest.mark.parametrize("name", RIVALS[:-1])
def test_three_classes_and_weights(name):
    X, y = awkward(400)
    labels = pd.qcut(y, 3, labels=["low", "mid", "high"]).astype(str)
    assert build(name, "classification").fit(X, labels).score(X, labels) > 0.65
    conflicting = np.arange(400) % 2
    weights = np.where(np.arange(400) % 2, 9.0, 1.0)
    assert build(name, "regression").fit(X, conflicting, weights).predict(X).mean() == pytest.approx(0.9, abs=0.08)


def test_pygam_bends_one_way():
    X = pd.DataFrame({"x": np.linspace(0, 1, 300)})
    told, free = (build("pygam", "regression", shapes).fit(X, np.sin(7 * X.x)) for shapes in ([Concave("x")], ()))
    assert audit(told, X, decide=False).avg_violation[0] < audit(free, X, [Concave("x")]).avg_violation[0] / 100


def test_tuning_starts_from_the_default_and_keeps_the_best_trial():
    X, y = awkward(300)
    plain, once, more = (
        build(name, "regression", learning_rate=0.02, **options).fit(X, y)  # too slow for so few trees
        for name, options in (
            ("lightgbm", {}),
            ("lightgbm-tuned", {"n_trials": 1}),
            ("lightgbm-tuned", {"n_trials": 9}),
        )
    )
    np.testing.assert_array_equal(once.predict(X), plain.predict(X))
    history = pd.DataFrame(more.history_)
    assert history.held_out_loss[0] == pytest.approx(pd.DataFrame(plain.history_).held_out_loss.mean())
    assert history.held_out_loss.iloc[-1] < history.held_out_loss[0]
    ours = {"num_leaves": "n_leaves", "min_data_in_leaf": "least_leaf_rows", "lambda_l2": "l2"}
    ours |= {"feature_fraction": "column_share", "bagging_fraction": "row_share", "learning_rate": "learning_rate"}
    chosen = build("lightgbm", "regression", **{ours[name]: value for name, value in more.best_options_.items()})
    np.testing.assert_array_equal(more.predict(X), chosen.fit(X, y).predict(X))


def numbers(n_rows, seed):
    """Whole numbers, so that rows fall on thresholds. The second is a category, and the last has gaps only later."""
    rng = np.random.default_rng(seed)
    inputs = rng.integers([-3, 0, -3], [4, 40 + 30 * seed, 4], size=(n_rows, 3)).astype(float)
    labels = np.sin(inputs[:, 0]) + inputs[:, 1] % 3 + inputs[:, 2] / 2 + rng.normal(0, 0.3, n_rows)
    inputs[rng.random(inputs.shape) < [0.1, 0.1, 0.1 * seed]] = np.nan
    return inputs, labels + 2 * np.isnan(inputs[:, 0])


@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_copied_trees_answer_as_the_libraries_do(n_classes):
    inputs, labels = numbers(2000, 0)
    fresh, _ = numbers(500, 1)
    labels = np.digitize(labels, [0.5, 2]) if n_classes else labels
    options = {"objective": "multiclass", "num_class": 3} if n_classes else {}
    booster = lightgbm.train({"verbosity": -1, **options}, lightgbm.Dataset(inputs, labels, categorical_feature=[1]), 9)
    trees = lightgbm_trees(booster)
    assert len(trees.sets)
    np.testing.assert_allclose(trees.predict(fresh).squeeze(), booster.predict(fresh, raw_score=True), atol=1e-12)

    def matrix(rows, labels=None):
        margin = np.full((len(rows), n_classes or 1), 0.25)
        return xgboost.DMatrix(rows, labels, base_margin=margin, feature_types=[*"qcq"], enable_categorical=True)

    booster = xgboost.train(
        {"objective": "multi:softprob", "num_class": 3} if n_classes else {}, matrix(inputs, labels), 9
    )
    trees = xgboost_trees(booster, np.full(n_classes or 1, 0.25))
    assert len(trees.sets)
    np.testing.assert_allclose(
        trees.predict(fresh).squeeze(), booster.predict(matrix(fresh), output_margin=True), atol=1e-5
    )


def test_the_check_of_each_tree_agrees_with_brute_force():
    inputs, labels = numbers(1500, 0)
    grid = np.array([*itertools.product([*range(-3, 4)], [*range(49), np.nan], [*range(-3, 4), np.nan])])
    verdicts = []
    for leaves, signs in itertools.product((3, 6, 20), ([0, 0, 0], [1, 0, 0])):
        options = {"verbosity": -1, "num_leaves": leaves, "learning_rate": 0.5, "monotone_constraints": signs}
        trees = lightgbm_trees(lightgbm.train(options, lightgbm.Dataset(inputs, labels, categorical_feature=[1]), 12))
        for root, sign in itertools.product(range(len(trees.roots)), (1, -1)):
            one = dataclasses.replace(trees, roots=trees.roots[[root]], first_outputs=np.zeros(1, int))
            steps = np.diff(one.predict(grid).reshape(7, -1), axis=0)
            verdicts.append(bool((sign * steps < 0).any()))
            assert trees.breaks(np.array([sign, 0, 0]))[root] == verdicts[-1]
    assert 0.2 < np.mean(verdicts) < 0.8


def test_a_tree_that_fails_the_check_is_never_kept(monkeypatch):
    train = lightgbm.train
    ways = []

    def careless(options, *rest, **named):
        ways.append(options["monotone_constraints_method"])
        return train(options | ({"monotone_constraints": []} if ways[-1] == "intermediate" else {}), *rest, **named)

    monkeypatch.setattr(lightgbm, "train", careless)
    X, y = awkward()
    assert audit(build("lightgbm", "regression", SHAPES[:1]).fit(X, y), X[:50]).max_violation[0] == 0
    assert ways == ["intermediate", "basic"] * 2


def test_a_run_goes_on_without_openmp_or_an_extra(monkeypatch, tmp_path, empty_store):
    (tmp_path / "lightgbm.py").write_text("raise OSError('libgomp.so.1: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm")
    monkeypatch.setitem(sys.modules, "catboost", None)
    assert main(["run", "--tasks=synthetic", "--methods=lightgbm,catboost,constant"]) == 0
    results = pd.read_csv("results/results.csv")
    assert results.status.tolist() == ["skipped", "skipped", "ok"]
    assert "apt-get install libgomp1" in results.reason[0]
    assert "mt-bench[rivals]" in results.reason[1]
