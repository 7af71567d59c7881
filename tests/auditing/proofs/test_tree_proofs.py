"""Verdicts on sums of trees, against brute force and against the libraries' own predictions."""

from itertools import product

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble
from sklearn.tree import DecisionTreeRegressor

import mt_bench
from mt_bench.constraints import Decreasing, Increasing, Ordered
from mt_bench.training.master import gurobi

LEVELS = np.arange(4.0)
GRID = np.array(list(product([*LEVELS, np.nan], repeat=3)))  # one row for each cell of three columns


def booster_of(trees):
    """A LightGBM model from nested (feature, threshold, gaps go left, left, right), with numbers for leaves."""
    text = "tree\nversion=v4\nnum_class=1\nnum_tree_per_iteration=1\nlabel_index=0\nmax_feature_idx=2\n"
    text += "objective=regression\nfeature_names=a b c\nfeature_infos=[0:3] [0:3] [0:3]\n\n"
    for number, tree in enumerate(trees):
        splits, leaves = [], []
        flatten(tree, splits, leaves)
        names = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
        lines = dict(zip(names, zip(*splits, strict=True), strict=True)) | {"leaf_value": leaves}
        text += f"Tree={number}\nnum_leaves={len(leaves)}\nnum_cat=0\n"
        text += "".join(f"{name}={' '.join(map(str, values))}\n" for name, values in lines.items()) + "\n\n"
    return lightgbm.Booster(model_str=text + "end of trees\n")


def flatten(node, splits, leaves):
    if not isinstance(node, tuple):
        leaves.append(node)
        return -len(leaves)
    feature, threshold, gaps_go_left, *sides = node
    split = [feature, threshold, 8 + 2 * gaps_go_left]
    splits.append(split)
    place = len(splits) - 1
    split += [flatten(side, splits, leaves) for side in sides]
    return place


def random_tree(rng, depth):
    if not depth:
        return float(rng.integers(-4, 5)) / 4
    sides = (random_tree(rng, int(rng.integers(depth))) for _ in range(2))
    return int(rng.integers(3)), float(rng.integers(3)) + 0.5, int(rng.integers(2)), *sides


def least_steps(trees):
    """Between each two neighbouring levels of the first column, over every cell of the others."""
    return np.diff(booster_of(trees).predict(GRID).reshape(5, -1)[:4], axis=0).min(axis=1)


def check_against_brute_force(seeds):
    seen = set()
    rows = pd.DataFrame({"a": [0.0, 3.0], "b": 1.0, "c": 1.0})  # sampling around these sees one cell in 25
    for seed in seeds:
        rng = np.random.default_rng(seed)
        trees = [random_tree(rng, 4) for _ in range(5)]
        # Stumps lift the worst falls to exactly 0, or all but one of them.
        lifts = -least_steps(trees) - 0.25 * (np.arange(3) == rng.integers(6))
        trees += [(0, level + 0.5, 0, 0.0, float(lift)) for level, lift in enumerate(lifts)]
        booster = booster_of(trees)
        found = mt_bench.audit(booster, rows, [Increasing("a")]).iloc[0]
        assert found.verdict == ("proved" if least_steps(trees).min() >= 0 else "refuted"), seed
        if found.verdict == "refuted":
            pair = pd.DataFrame(found.rows)
            assert pair.a[0] < pair.a[1] and pair[["b", "c"]].drop_duplicates().shape[0] == 1
            assert booster.predict(pair).tolist() == found.predictions and found.predictions[0] > found.predictions[1]
            seen.add("at a gap" if pair.isna().any(axis=None) else "at numbers")
        else:
            assert found.evidence != "tree by tree" or all(least_steps([tree]).min() >= 0 for tree in trees)
            seen.add(found.evidence)
    return seen


def test_verdicts_agree_with_brute_force(monkeypatch):
    monkeypatch.setattr(gurobi, "is_fully_licensed", lambda: False)
    assert check_against_brute_force(range(60)) >= {"at a gap", "at numbers", "for the sum of its trees, by HiGHS"}


def test_gurobi_agrees_with_brute_force(monkeypatch):
    pytest.importorskip("gurobipy")
    monkeypatch.setattr(gurobi, "is_fully_licensed", lambda: True)  # these programmes fit the free licence
    assert "for the sum of its trees, by Gurobi" in check_against_brute_force(range(15))


def test_a_proof_that_runs_out_of_time_proves_nothing():
    booster = booster_of([(0, 0.5, 0, 1.0, 0.0), (0, 0.5, 0, 0.0, 2.0)])
    rows = pd.DataFrame(GRID, columns=list("abc"))
    assert mt_bench.audit(booster, rows, [Increasing("a")]).verdict[0] == "proved"
    found = mt_bench.audit(booster, rows, [Increasing("a")], time_limit=1e-9).iloc[0]
    assert found.verdict == "not refuted" and "ran out of time" in found.evidence


def test_a_violation_a_millionth_of_the_range_wide_is_refuted():
    x = np.sort(np.r_[np.linspace(0, 1, 41), 0.31 + 1e-6 * np.arange(3)])
    X, y = pd.DataFrame({"x": x}), np.where(x == 0.31 + 1e-6, 0, x)
    forest = ensemble.RandomForestRegressor(3, bootstrap=False, random_state=0).fit(X, y)
    assert mt_bench.audit(forest, X[::5], [Increasing("x")], decide=False).max_violation[0] == 0
    found = mt_bench.audit(forest, X[::5], [Increasing("x")]).iloc[0]
    before, after = forest.predict(pd.DataFrame(found.rows))
    assert found.verdict == "refuted" and before - after == pytest.approx(0.31) == found.max_violation


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 3)), columns=["up", "down", "free"])
    y = X.up - X.down + np.sin(3 * X.free) + rng.normal(size=400)
    return X.mask(rng.random(X.shape) < 0.05), y


SIGNS = {"up": 1, "down": -1, "free": 0}
CAT = {"iterations": 15, "depth": 3, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
MONOTONE = {
    "lightgbm": lambda: lightgbm.LGBMRegressor(n_estimators=20, monotone_constraints=[1, -1, 0], verbose=-1),
    "lightgbm classes": lambda: lightgbm.LGBMClassifier(n_estimators=20, monotone_constraints=[1, -1, 0], verbose=-1),
    "xgboost": lambda: xgboost.XGBRegressor(n_estimators=10, monotone_constraints=SIGNS),
    "xgboost classes": lambda: xgboost.XGBClassifier(n_estimators=10, monotone_constraints=(1, -1, 0)),
    "catboost": lambda: catboost.CatBoostRegressor(monotone_constraints=[1, -1, 0], **CAT),
    "catboost classes": lambda: catboost.CatBoostClassifier(monotone_constraints=[1, -1, 0], **CAT),
    "histogram": lambda: ensemble.HistGradientBoostingRegressor(max_iter=10, monotonic_cst=SIGNS),
    "tree": lambda: DecisionTreeRegressor(max_depth=5, monotonic_cst=[1, -1, 0]),
    "forest classes": lambda: ensemble.RandomForestClassifier(5, max_depth=4, monotonic_cst=[1, -1, 0]),
}


@pytest.mark.parametrize("name", MONOTONE)
def test_what_a_library_declares_is_proved_and_what_it_does_not_is_refuted(name, table):
    X, y = table
    X = X.fillna(0) if name in ("tree", "forest classes") else X
    model = MONOTONE[name]().fit(X, (y > 0).astype(int) if "classes" in name else y)
    found = mt_bench.audit(model, X[:30])
    assert found.constraint.tolist() == [str(Increasing("up")), str(Decreasing("down"))]
    assert found.verdict.tolist() == ["proved"] * 2
    assert mt_bench.audit(model, X[:30], [Decreasing("up")]).verdict[0] == "refuted"


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "histogram"])
def test_an_order_of_categories_is_proved_or_refuted(name):
    X = pd.DataFrame({"x": np.arange(300) % 7.0, "grade": pd.Categorical(np.repeat(["c", "a", "b"], 100))})
    model = {
        "lightgbm": lightgbm.LGBMRegressor(n_estimators=5, min_data_per_group=5, verbose=-1),
        "xgboost": xgboost.XGBRegressor(n_estimators=5, enable_categorical=True),
        "histogram": ensemble.HistGradientBoostingRegressor(max_iter=5),
    }[name].fit(X, 10 * np.repeat([0, 1, 2], 100) + X.x)
    orders = [Ordered("grade", [("c", "a"), ("a", "b")]), Increasing("x")]
    assert mt_bench.audit(model, X[::10], orders).verdict.tolist() == ["proved"] * 2
    assert mt_bench.audit(model, X[::10], [Ordered("grade", [("a", "c")])]).verdict[0] == "refuted"


def test_a_function_is_never_proved_and_a_search_finds_what_sampling_misses():
    X = pd.DataFrame(np.random.default_rng(0).random((200, 4)), columns=list("abcd"))
    found = mt_bench.audit(lambda rows: rows.a, X, [Increasing("a")]).iloc[0]
    assert found.verdict == "not refuted" and "search" in found.evidence

    def falls_in_a_corner(rows):
        return rows.a * (2.85 - rows.b - rows.c - rows.d)

    assert mt_bench.audit(falls_in_a_corner, X[:100], [Increasing("a")], decide=False).max_violation[0] == 0
    found = mt_bench.audit(falls_in_a_corner, X[:100], [Increasing("a")]).iloc[0]
    assert found.verdict == "refuted" and np.diff(falls_in_a_corner(pd.DataFrame(found.rows)))[0] < 0


@pytest.mark.slow
def test_on_heloc_two_boosters_are_proved_and_the_advanced_mode_is_refuted(task_data):
    task, split = task_data("heloc")
    raw, X, y = split.X_train, split.X_train.mask(split.X_train < 0), split.y_train
    signs = [next((c.sign for c in task.constraints if c.feature == name), 0) for name in X]
    options = {"n_estimators": 100, "monotone_constraints": signs, "verbose": -1}
    # With the codes turned into gaps, "intermediate" too breaks a constraint in most fits.
    intermediate = lightgbm.LGBMClassifier(monotone_constraints_method="intermediate", **options).fit(raw, y)
    advanced = lightgbm.LGBMClassifier(monotone_constraints_method="advanced", **options).fit(X, y)
    for model in (intermediate, xgboost.XGBClassifier(n_estimators=100, monotone_constraints=tuple(signs)).fit(X, y)):
        assert mt_bench.audit(model, X[:50]).verdict.tolist() == ["proved"] * 18
    refuted = mt_bench.audit(advanced, X[:50], time_limit=2).query("verdict == 'refuted'")
    assert len(refuted)
    for found in refuted.itertuples():
        pair = pd.DataFrame(found.rows)
        (moved,) = pair.columns[pair.nunique(dropna=False) > 1]
        rise = np.diff(advanced.predict_proba(pair)[:, 1])[0]
        assert rise * np.diff(pair[moved])[0] * signs[X.columns.get_loc(moved)] < 0
