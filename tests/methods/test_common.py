"""What users may expect of every estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import isotonic_regression
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import mt_bench
from mt_bench import audit
from mt_bench.constraints import Increasing

NETWORK = {"hidden": (16,), "learning_rate": 0.03}
ADAPTIVE = {"hidden": (16,), "n_iter": 12, "n_members": 1, "activation": "relu", "weight_decay": 0.01}
CHEAP = {
    "AdaptiveMovingTargets": ADAPTIVE,
    "Additive": {"n_folds": 2},
    "Blend": {"n_folds": 2, "members": ["lightgbm"]},
    "Constant": {},
    "Distilled": {"teacher": "linear", "n_made_up": 100, "hidden": (16,), "max_steps": 200},
    "Guaranteed": ADAPTIVE,
    "Lattice": {"max_epochs": 10},
    "MLP": {**NETWORK, "max_epochs": 15},
    "MonotoneNetwork": {"recipes": ["smooth"], "n_folds": 2, "hidden": (16,), "max_steps": 200},
    "MovingTargets": {**NETWORK, "max_epochs": 15, "n_iter": 1},
    "Rearranged": {"estimator": "linear"},
    "SBR": {**NETWORK, "max_epochs": 15},
    "SymmetricTrees": {"n_folds": 2, "max_trees": 60},
    "Trees": {"max_iter": 20},
    "UMNN": {"max_epochs": 10, "n_networks": 1},
}
PUBLIC = [name for name in mt_bench.__all__ if name.endswith(("Regressor", "Classifier", "Flow"))]
CONSTRAINED = [stem for stem in CHEAP if stem not in ("Constant", "MLP", "Rearranged")]

EXCEPTIONS = {
    "check_supervised_y_no_nan": "NaN in y marks an unlabelled row, so its message differs",
    "check_sample_weight_equivalence_on_dense_data": "repeated rows change the scaling, the batches and the hold-out",
    "check_dtype_object": "the flow refuses a cell that holds a dict, in other words than the check wants",
}


def build(name, **options):
    stem = name.removesuffix("Regressor").removesuffix("Classifier")
    return getattr(mt_bench, name)(**{**CHEAP.get(stem, {"max_epochs": 2}), **options})


def marked(name):
    """TensorFlow compiles anew for each of the checks' many shapes."""
    if name in ("SBRRegressor", "UMNNClassifier"):
        return pytest.param(name, marks=pytest.mark.slow)
    if name.startswith(("Lattice", "MonotonicFlow", "SBR", "UMNN")):
        return pytest.param(name, marks=pytest.mark.thorough)
    return name


@pytest.mark.slow
@pytest.mark.parametrize("name", list(map(marked, PUBLIC)))
def test_scikit_learns_checks_pass(name):
    excused = {check: why for check, why in EXCEPTIONS.items() if "flow" not in why or name == "MonotonicFlow"}
    results = check_estimator(build(name), expected_failed_checks=excused, on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.fixture(scope="module")
def hump():
    """Text columns stand before and between the numbers, and the target rises and then falls in x."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"shop": rng.choice(["n", "s"], 400), "z": rng.random(400), "tag": "t", "x": np.sort(rng.random(400))}
    )
    return X, np.sin(4 * X.x) + 0.05 * rng.normal(size=400)


def regressor(stem, **options):
    thorough = {
        "AdaptiveMovingTargets": {"n_iter": 40},
        "Guaranteed": {"n_iter": 40},
        "Lattice": {"max_epochs": None},
        "MovingTargets": {"n_iter": 12, "alpha": 1.0, "max_epochs": 8, "learning_rate": 0.01, "warm_start": True},
        "SBR": {"max_epochs": 100, "learning_rate": 0.01},
        "Trees": {"max_iter": 100},
        "UMNN": {"max_epochs": 60},
    }
    return build(f"{stem}Regressor", constraints=[Increasing("x")], random_state=0, **thorough.get(stem, {}), **options)


@pytest.mark.parametrize("stem", CONSTRAINED)
def test_a_hump_is_fitted_like_isotonic_regression_in_any_unit_and_column_order(stem, hump):
    X, y = hump
    millions = regressor(stem).fit(X, y * 1e6)
    millionths = regressor(stem).fit(X, y / 1e6)
    predictions = millions.predict(X) / 1e6
    assert np.mean((predictions - isotonic_regression(y).x) ** 2) < np.mean((predictions - y) ** 2) / 10

    assert millions.score(X, y * 1e6) == pytest.approx(millionths.score(X, y / 1e6), abs=1e-3)
    assert audit(millions, X).pct_violation[0] == pytest.approx(audit(millionths, X).pct_violation[0], abs=1e-3)
    np.testing.assert_array_equal(millions.predict(X[["x", "tag", "z", "shop"]].assign(extra=1)), millions.predict(X))


@pytest.mark.parametrize("stem", CONSTRAINED)
def test_sample_weights_decide_between_conflicting_rows_and_seeds_repeat(stem, hump):
    X, _ = hump
    y = np.arange(400) % 2
    weights = np.where(np.arange(400) % 2, 9.0, 1.0)
    model = regressor(stem).fit(X, y, sample_weight=weights)
    assert model.predict(X).mean() == pytest.approx(0.9, abs=0.07)
    again = pickle.loads(pickle.dumps(clone(model).fit(X, y, sample_weight=weights)))
    np.testing.assert_array_equal(again.predict(X), model.predict(X))


def test_a_grid_search_over_a_pipeline(hump):
    X = hump[0][["z", "x"]]
    y = hump[1]
    model = mt_bench.MovingTargetsRegressor("linear", constraints=[Increasing("x")], pairs="all", n_copies=3)
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), model)
    search = GridSearchCV(pipeline, {"movingtargetsregressor__n_iter": [0, 3]}, cv=2, error_score="raise").fit(X, y)
    pretrained, constrained = search.cv_results_["mean_test_score"]
    assert pretrained == pytest.approx(cross_val_score(LinearRegression(), X, y, cv=2).mean())
    assert constrained > pretrained  # the line that is fitted to the falling half is now nearly flat
