import subprocess
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import mt_bench
from mt_bench.auditing.importers.exported import feed_of
from mt_bench.bench.profiles import build_estimator
from mt_bench.constraints import DIDI, Bounded, Decreasing, Increasing, Ordered
from mt_bench.datasets.catalogue import SUITES
from mt_bench.errors import SolverError, UnsupportedError
from mt_bench.estimators.registry import find_method
from mt_bench.exporting import functions
from mt_bench.exporting.awkward_rows import awkward_rows

DIRECTIONS = [Increasing("up"), Decreasing("down")]
# Whether a file agrees with its model does not depend on how well that was trained.
QUICK = {"n_folds": 2, "max_steps": 60, "max_epochs": 3, "n_settling": 2, "n_iter": 2, "teacher": "trees"}


def quick_regressor(name):
    method = find_method(name)
    options = {key: value for key, value in QUICK.items() if key in method.parameter_names()}
    return method.build("regression", DIRECTIONS, options, 0)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"up": rng.lognormal(0, 2, 300), "down": rng.integers(9, size=300) * 1.0, "same": 1.0})
    X["town"], X["grade"] = rng.choice(["Köln", "York", "Rio", None], 300), rng.choice(["c", "a", "b"], 300)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=300), unit="D")
    y = np.log(X.up) - X.down / 3 + 2 * (X.town == "York") + (X.grade == "b") + rng.normal(size=300)
    X.loc[::9, "up"], X.loc[::7, "down"] = np.nan, -9
    return X, y


def run(path, X):
    """As docs/how-to/ship.md tells a user to."""
    feed = {name: X[name].to_numpy(float) for name in ("up", "down", "same")}
    feed |= {name: X[name].fillna("").to_numpy(object) for name in ("town", "grade")}
    feed["day"] = (X.day - pd.Timestamp("1970-01-01")).dt.days.to_numpy(float)
    return onnxruntime.InferenceSession(path).run(None, feed)


@pytest.mark.parametrize(
    "method", ["blend", "monotone-net", "mt-distilled", "trees", "lightgbm", "mlp", "sbr", "mt", "mt-adaptive"]
)
def test_the_file_predicts_as_the_model_does(method, table):
    X, y = table
    model = quick_regressor(method).fit(X, y, special={"down": [-9]})
    assert mt_bench.export(model, "m.onnx", X).difference < 1e-9
    onnx.checker.check_model("m.onnx", full_check=True)
    new = X.assign(town=X.town.replace("Rio", "Oslo"), up=X.up * 1.1)
    np.testing.assert_allclose(run("m.onnx", new)[0], model.predict(new), atol=1e-9)


@pytest.mark.parametrize("objective", ["binary", "classes", "ordinal", "poisson", "quantile"])
def test_each_objective_keeps_its_link(objective, table):
    X, y = table
    shapes = [*DIRECTIONS, Ordered("grade", [("c", "a"), ("a", "b")])]
    model, labels = {
        "binary": (mt_bench.BlendClassifier(constraints=shapes), np.where(y > 0, "yes", "no")),
        "classes": (mt_bench.MLPClassifier(), np.array(list("xyz"))[np.digitize(y, [-1, 1])]),
        "ordinal": (mt_bench.BlendClassifier(constraints=shapes, objective="ordinal"), np.digitize(y, [-1, 1])),
        "poisson": (
            mt_bench.BlendRegressor(constraints=[*shapes, Bounded(0, 9)], objective="poisson"),
            y.clip(0).round(),
        ),
        "quantile": (
            mt_bench.MonotoneNetworkRegressor(constraints=shapes, objective="quantile", quantiles=[0.1, 0.9]),
            y,
        ),
    }[objective]
    model.set_params(**{key: value for key, value in QUICK.items() if key in model.get_params()})
    mt_bench.export(model.fit(X, labels), "m.onnx")
    prediction, *probability = run("m.onnx", X)
    if probability:
        assert prediction.tolist() == model.predict(X).tolist()
        expected = model.predict_proba(X)
        np.testing.assert_allclose(probability[0], expected[:, 1] if objective == "binary" else expected, atol=1e-9)
    else:
        np.testing.assert_allclose(prediction, model.predict(X), atol=1e-9)


def test_a_fair_classifier_is_saved_proved_explained_and_exported(table):
    X, y = table
    model = mt_bench.BlendClassifier(constraints=[*DIRECTIONS, DIDI("grade", scale="probability")], random_state=0)
    model.set_params(members=["symmetric-trees"], n_folds=2).fit(X, y > 0)
    mt_bench.save_model(model, "m.mtb")
    loaded = mt_bench.load_model("m.mtb")
    assert mt_bench.audit(loaded, X, DIRECTIONS).verdict.tolist() == ["proved", "proved"]
    pd.testing.assert_frame_equal(mt_bench.reasons(loaded, X[:5], 2), mt_bench.reasons(model, X[:5], 2))
    mt_bench.export(loaded, "m.onnx", X)
    np.testing.assert_allclose(run("m.onnx", X)[1], model.predict_proba(X)[:, 1], atol=1e-9)


def test_a_file_that_disagrees_is_not_kept(table, monkeypatch):
    model = quick_regressor("trees").fit(*table)
    mt_bench.export(model, "m.onnx")
    earlier = Path("m.onnx").read_bytes()
    monkeypatch.setattr(functions, "_AT_MOST", 1)  # "less than", which is wrong on a threshold alone
    with pytest.raises(SolverError, match="no file was written"):
        mt_bench.export(model, "m.onnx")
    assert Path("m.onnx").read_bytes() == earlier


def test_another_method_is_pointed_to_the_distilled_network(table):
    with pytest.raises(UnsupportedError, match="mt-distilled"):
        mt_bench.export(quick_regressor("lattice").fit(*table), "m.onnx")


ALONE = """
import importlib.util, sys, numpy, onnxruntime
assert not any(map(importlib.util.find_spec, ("mt_bench", "pandas", "onnx")))
for name in sys.argv[1:]:
    feed = dict(numpy.load(name + ".npz"))
    feed = {key: values.astype(object) if values.dtype.kind == "U" else values for key, values in feed.items()}
    numpy.save(name, onnxruntime.InferenceSession(name + ".onnx").run(None, feed)[-1])
"""


@pytest.fixture(scope="module")
def bare_python(new_environment):
    return new_environment(*(f"{name}=={version(name)}" for name in ("onnxruntime", "numpy")))


@pytest.mark.slow
@pytest.mark.parametrize("name", SUITES["field"])
@pytest.mark.parametrize(
    ("methods", "n_rows"),
    [
        pytest.param(["blend"], 1000, id="blend"),
        pytest.param(["mt-distilled", "trees", "lightgbm", "mlp"], 5000, id="others", marks=pytest.mark.thorough),
    ],
)
def test_onnx_runtime_alone_repeats_the_field_models(name, methods, n_rows, task_data, bare_python):
    task, split = task_data(name)
    X = task.roles.inputs(split.X_train[:n_rows])
    held_out = task.roles.inputs(split.X_test[:2000])
    expected = {}
    if name == "motor-claims":  # mlp takes no counts, and mt has the same network
        methods = ["mt" if method == "mlp" else method for method in methods]
    for method in methods:
        model = build_estimator(task, method, {}, 0).fit(X, split.y_train[:n_rows], **task.fit_options)
        mt_bench.export(model, f"{method}.onnx")
        fitted = model.frozen()
        rows = np.concatenate([fitted.rows_of(held_out), awkward_rows(fitted)])  # half of these lie on a threshold
        feed = feed_of(model.schema_, rows)
        feed = {key: values.astype(str) if values.dtype == object else values for key, values in feed.items()}
        np.savez(method, **feed)
        table = model.schema_.to_table(rows)
        expected[method] = model.predict_proba(table)[:, 1] if hasattr(model, "classes_") else model.predict(table)
    subprocess.run([bare_python, "-I", "-c", ALONE, *methods], check=True)
    for method in methods:
        np.testing.assert_allclose(np.load(f"{method}.npy"), expected[method], rtol=0, atol=1e-5, err_msg=method)


def test_symmetric_trees_need_no_tree_operator_and_any_number_of_rows_fills_the_blocks(table):
    X, y = table
    model = quick_regressor("blend").fit(X, y, special={"down": [-9]})
    assert (model.members_.weight > 0).all()
    mt_bench.export(model, "m.onnx")
    assert b"TreeEnsemble" not in Path("m.onnx").read_bytes()
    for n_rows in (1, 2, 255, 256, 257, 1000):
        rows = X.sample(n_rows, replace=True, random_state=0)
        np.testing.assert_allclose(run("m.onnx", rows)[0], model.predict(rows), atol=1e-9)
    assert run("m.onnx", X[:0])[0].shape == (0,)
