"""The model file."""

import hashlib
import io
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

import mt_bench
from mt_bench import load_model, save_model
from mt_bench.constraints import DIDI, Decreasing, Increasing, Ordered
from mt_bench.errors import InputError
from mt_bench.estimators.registry import all_methods
from mt_bench.models.file import load_predictor
from mt_bench.training.sklearn_import import copy_of

SHAPES = [Increasing("x"), Decreasing("count"), Ordered("grade", [("low", "high")])]
SMALL = {"hidden": (4,), "max_epochs": 2, "n_iter": 2, "n_settling": 1, "n_members": 1, "n_networks": 1}
SMALL |= {"max_iter": 3, "max_components": 2, "n_knots": 3, "n_keypoints": 3, "max_trees": 3, "n_trials": 2}
SMALL |= {"max_steps": 5, "n_folds": 2, "teacher": "linear", "n_made_up": 20}
PICKLED = ("catboost", "ebm", "pygam")  # other libraries' own objects


def generated(n_rows=60, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.random(n_rows), "count": rng.integers(4, size=n_rows)})
    table["grade"] = rng.choice(["low", "high", "007"], n_rows)
    table["day"] = pd.date_range("2024-01-01", periods=n_rows)
    amount = 3 * table.x - 0.4 * table["count"] + rng.normal(0, 0.3, n_rows)
    table.loc[::9, "x"] = np.nan
    return table, {"regression": amount, "classification": np.where(amount > 1, "yes", "no")}


def built_in(name, problem):
    method = all_methods()[name]
    return method.build(problem, SHAPES, {key: SMALL[key] for key in method.parameter_names() if key in SMALL}, 0)


def cases():
    for name, method in all_methods().items():
        for problem, kind in (("regression", "regressor"), ("classification", "classifier"), ("density", "density")):
            if getattr(method, kind) and name not in (*PICKLED, "mt-boosting"):  # that is among the learners below
                yield pytest.param(lambda n=name, p=problem: built_in(n, p), problem, id=f"{name}-{problem}")
    for learner in ("linear", "forest", "boosting"):
        fair = mt_bench.MovingTargetsClassifier(learner, constraints=[DIDI("grade", 10)], n_iter=1)
        yield pytest.param(lambda model=fair: model, "classification", id=f"mt-{learner}")
    for learner in ("boosting", mt_bench.MLPRegressor(hidden=(4,), max_epochs=2)):
        wrapped = mt_bench.RearrangedRegressor(learner, constraints=SHAPES, n_knots=2)
        yield pytest.param(lambda model=wrapped: model, "regression", id=f"rearranged-{type(learner).__name__}")


def columns(table, problem):
    return table[["count"]].assign(z=np.sin(np.arange(len(table)))) if problem == "density" else table


def answers(model, table):
    return next(getattr(model, n)(table) for n in ("score_samples", "predict_proba", "predict") if hasattr(model, n))


@pytest.fixture
def no_unpickling(monkeypatch):
    def block():
        def refuse(*arguments, **options):
            pytest.fail("something was unpickled")

        for name in ("load", "loads", "Unpickler"):
            monkeypatch.setattr(pickle, name, refuse)

    return block


@pytest.mark.parametrize(("build", "problem"), list(cases()))
def test_each_of_our_models_is_data_without_its_labels_and_no_damage_goes_unseen(
    build, problem, tmp_path, no_unpickling
):
    table, labels = generated(61)  # a prime, so that no count of trees is the same by chance
    path = tmp_path / "model.mtb"
    model = build().fit(columns(table, problem), labels.get(problem))
    fresh = columns(generated(9, 1)[0], problem)
    expected = answers(model, fresh)
    assert save_model(model, path) == []
    saved = path.read_bytes()
    no_unpickling()
    loaded = load_model(path, allow_pickle=False)
    assert type(loaded) is type(model) and repr(loaded) == repr(model)
    np.testing.assert_array_equal(answers(loaded, fresh), expected)
    if problem != "density":
        np.testing.assert_array_equal(answers(load_predictor(path), fresh), expected)
    with np.load(io.BytesIO(saved.split(b"\n", 2)[2])) as arrays:
        assert not [name for name in arrays if arrays[name].shape[:1] == (len(table),)]
    assert not hasattr(loaded, "targets_")

    rng = np.random.default_rng(0)
    for at in rng.integers(len(saved), size=40):
        path.write_bytes(flipped(saved, at, rng))
        assert_refused_or_same(path, fresh, expected)


def flipped(saved, at, rng):
    return saved[:at] + bytes([saved[at] ^ (1 << rng.integers(8))]) + saved[at + 1 :]


def assert_refused_or_same(path, rows, expected):
    try:
        model = load_model(path)
    except InputError as error:
        assert str(path) in str(error)
    else:
        np.testing.assert_array_equal(answers(model, rows), expected)


@pytest.fixture(scope="module")
def trees():
    table, labels = generated()
    return built_in("trees", "regression").fit(table, labels["regression"])


@pytest.mark.slow
def test_flipping_any_one_byte_gives_a_refusal_or_the_same_predictions(trees, tmp_path, no_unpickling):
    path = tmp_path / "model.mtb"
    save_model(trees, path)
    saved = path.read_bytes()
    rows = generated(5)[0]
    rng = np.random.default_rng(0)
    expected = trees.predict(rows)
    no_unpickling()
    # The checksum does not cover the first line, so every bit of that is tried.
    header = [saved[:at] + bytes([saved[at] ^ (1 << bit)]) + saved[at + 1 :] for at in range(130) for bit in range(8)]
    for damaged in (*header, *(flipped(saved, at, rng) for at in range(130, len(saved)))):
        path.write_bytes(damaged)
        assert_refused_or_same(path, rows, expected)


def test_what_is_no_model_of_this_release_is_refused_with_the_cause(trees, tmp_path):
    path = tmp_path / "model.mtb"
    save_model(trees, path)
    saved = path.read_bytes()
    newer = saved.replace(b'"mt_bench_model": 5', b'"mt_bench_model": 9')
    for content, message in [(newer, "Upgrade"), (saved[:500], "damaged"), (b"a,b\n", "not an mt-bench model")]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            load_model(path)


@pytest.mark.parametrize(
    "edit",
    [
        lambda manifest: manifest["method"].update({"class": "Path"}),
        lambda manifest: manifest["method"].update({"module": ".cli", "class": "main"}),
        lambda manifest: manifest.update(model={"$": "Popen", "args": "true"}),
        lambda manifest: manifest["model"]["function"].update(n_inputs=0),
    ],
)
def test_a_manifest_with_a_right_checksum_builds_nothing_but_sound_models_of_ours(edit, trees, tmp_path):
    path = tmp_path / "model.mtb"
    save_model(trees, path)
    header, text, archive = path.read_bytes().split(b"\n", 2)
    manifest = json.loads(text)
    edit(manifest)
    body = json.dumps(manifest).encode() + b"\n" + archive
    header = json.loads(header) | {"sha256": hashlib.sha256(body).hexdigest()}
    path.write_bytes(json.dumps(header).encode() + b"\n" + body)
    with pytest.raises(InputError, match="damaged"):
        load_model(path)


def test_a_users_own_learner_takes_a_pickle_and_the_file_says_so(tmp_path):
    table, labels = generated()
    model = mt_bench.MovingTargetsRegressor(KNeighborsRegressor(), n_iter=0).fit(table, labels["regression"])
    path = tmp_path / "model.mtb"
    names = save_model(model, path)
    assert names == json.loads(path.read_bytes().split(b"\n")[1])["pickled"]
    assert [name.rpartition(".")[2] for name in names] == ["KNeighborsRegressor"]
    np.testing.assert_array_equal(load_model(path, allow_pickle=True).predict(table), model.predict(table))
    with pytest.raises(InputError, match=r"holds a pickle of .*KNeighborsRegressor.*--pickle"):
        load_model(path)


def test_boosted_trees_predict_without_scikit_learn(trees, tmp_path):
    save_model(trees, tmp_path / "model.mtb")
    rows = generated(5)[0]
    rows.to_parquet(tmp_path / "rows.parquet")
    program = (
        "import sys, pathlib, pandas; sys.modules['sklearn'] = None; from mt_bench.models.file import load_predictor;"
        "print(load_predictor(pathlib.Path('model.mtb')).predict(pandas.read_parquet('rows.parquet')).tolist())"
    )
    printed = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    assert json.loads(printed) == trees.predict(rows).tolist()


@pytest.mark.parametrize(
    ("learner", "n_classes"),
    [
        (LinearRegression(), 0),
        (RandomForestRegressor(5), 0),
        (HistGradientBoostingRegressor(max_iter=9), 0),
        *((kind, n) for n in (2, 3) for kind in (LogisticRegression(), RandomForestClassifier(5))),
        *((HistGradientBoostingClassifier(max_iter=9), n) for n in (2, 3)),
    ],
)
def test_a_copy_as_arrays_answers_as_scikit_learn_does(learner, n_classes):
    rng = np.random.default_rng(0)
    X, fresh = rng.normal(size=(200, 3)).round(1), rng.normal(size=(300, 3)).round(2)  # some lie on a threshold
    y = rng.integers(n_classes, size=200) if n_classes else X[:, 0] * X[:, 1]
    if not isinstance(learner, LinearRegression | LogisticRegression):
        X[::7, 0] = fresh[::5, 0] = fresh[::11, 1] = np.nan
    copied = copy_of(learner.fit(X, y))
    ours = copied.predict_proba(fresh) if n_classes else copied.predict(fresh)[:, 0]
    np.testing.assert_allclose(ours, answers(learner, fresh), atol=1e-12)


def test_a_fitted_estimator_of_ours_inside_another_stays_fitted():
    from sklearn.frozen import FrozenEstimator

    X, y = pd.DataFrame({"x": np.arange(40.0)}), np.sin(np.arange(40) / 9)
    inner = FrozenEstimator(mt_bench.TreesRegressor(max_iter=5).fit(X, y))
    model = mt_bench.RearrangedRegressor(inner, constraints=[Increasing("x")]).fit(X, y)
    assert "mt_bench.methods.trees.TreesRegressor" in save_model(model, "model.mtb")
    np.testing.assert_array_equal(load_model("model.mtb", allow_pickle=True).predict(X), model.predict(X))
