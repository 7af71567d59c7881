"""A saved or exported model names only the categories that it tells apart."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import mt_bench
from mt_bench.constraints import Ordered
from mt_bench.estimators.registry import find_method


def saved_and_loaded(model):
    mt_bench.save_model(model, "model.mtb")
    return mt_bench.load_model("model.mtb")


@pytest.fixture(scope="module")
def staff():
    """Three large employers that matter, and 400 small ones."""
    rng = np.random.default_rng(0)
    numbers = np.concatenate([rng.integers(3, size=600), rng.integers(3, 403, size=500)])
    X = pd.DataFrame({"debt": rng.random(1100), "employer": [f"Firm{number}x" for number in numbers]})
    return X, X.debt + (numbers == 1) - (numbers == 2) + rng.normal(0, 0.1, 1100)


@pytest.mark.parametrize(
    ("method", "options", "most"),
    [
        ("lightgbm", {"n_folds": 2, "max_trees": 30}, 3),
        ("trees", {"max_iter": 20}, 3),
        ("mlp", {"hidden": (8,), "max_epochs": 3}, 100),
        ("symmetric-trees", {"n_folds": 2, "max_trees": 30}, 100),
        ("mt-adaptive", {"hidden": (8,), "n_iter": 2, "n_members": 1}, 100),
    ],
)
def test_files_name_only_those_that_the_model_tells_apart(method, options, most, staff, monkeypatch):
    X, y = staff
    model = find_method(method).regressor(random_state=0, **options).fit(X, y)
    mt_bench.export(model, "model.onnx", X)
    np.testing.assert_array_equal(saved_and_loaded(model).predict(X), model.predict(X))
    for file in ("model.mtb", "model.onnx"):
        names = set(re.findall(rb"Firm\d+x", Path(file).read_bytes()))
        assert {b"Firm0x", b"Firm1x", b"Firm2x"} <= names
        assert len(names) <= most

    monkeypatch.setattr("mt_bench.estimators.base.forget_unused_categories", lambda *_: None)
    np.testing.assert_array_equal(clone(model).fit(X, y).predict(X), model.predict(X))


def test_a_category_that_an_order_names_stays(staff):
    X, y = staff
    rarest = X.employer.value_counts().index[-1]
    model = mt_bench.TreesRegressor(constraints=[Ordered("employer", [("Firm2x", rarest)])], max_iter=5).fit(X, y)
    assert mt_bench.audit(saved_and_loaded(model), X[:20]).verdict[0] == "proved"
