"""The files that each release wrote still open, and mean the same. Neither they nor these assertions may change."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.base import clone

from mt_bench import audit, load_model, save_model
from mt_bench.cli import main

FIRST, SECOND = RELEASES = [Path(__file__).with_name(commit) for commit in ("21f5b5d", "75ea007")]
MODELS = [
    pytest.param(folder, name, recorded, id=f"{folder.name}-{name}")
    for folder in RELEASES
    for name, recorded in json.loads((folder / "models.json").read_text()).items()
]
each_release = pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)


@pytest.fixture(autouse=True)
def users_code(monkeypatch):
    monkeypatch.syspath_prepend(SECOND)


def assert_same_answers(found, expected):
    assert found.keys() == expected.keys()
    for method, values in expected.items():
        if isinstance(values[0], str):
            assert found[method] == values
        else:  # grids are worked out in float32, whose last digits depend on the processor
            np.testing.assert_allclose(found[method], values, rtol=1e-5, atol=1e-5)


def rows_of(folder):
    return pd.read_csv(folder / "rows.csv", dtype={"shop": str})


@pytest.mark.parametrize(("folder", "name", "recorded"), MODELS)
def test_a_model_gives_its_recorded_answers_also_when_saved_again(folder, name, recorded, record):
    holds_pickle = recorded.get("holds_pickle", True)  # every file of format 1 is one
    model = load_model(folder / "models" / f"{name}.mtb", allow_pickle=holds_pickle)
    assert type(model).__name__ == recorded["class"]
    assert [key for key in recorded["attributes"] if not hasattr(model, key)] == []
    assert clone(model).get_params().keys() == model.get_params().keys()
    save_model(model, "again.mtb")
    for copy in (model, load_model("again.mtb", allow_pickle=holds_pickle), pickle.loads(pickle.dumps(model))):
        assert_same_answers(record.answers(copy, rows_of(folder)), recorded["answers"])


def test_an_estimator_that_the_user_pickled_gives_its_recorded_answers(record):
    model = pickle.loads((SECOND / "models" / "blend-sold.pickle").read_bytes())
    recorded = json.loads((SECOND / "models.json").read_text())["blend-sold"]
    assert_same_answers(record.answers(model, rows_of(SECOND)), recorded["answers"])


@pytest.mark.parametrize("method", ["trees", "lattice", "umnn", "mt-guaranteed", "rearranged-boosting"])
def test_a_model_is_audited_against_the_constraints_that_it_carries(method, record):
    model = load_model(FIRST / "models" / f"{method}-sold.mtb", allow_pickle=True)
    found = audit(model, record.features(rows_of(FIRST)))
    assert found.constraint.tolist()[:3] == ["Increasing(x)", "Decreasing(count)", "Ordered(grade)"]
    assert found.pct_violation.max() == 0


def predicted(model_file, *flags):
    assert main(["predict", str(model_file), str(model_file.with_name("rows.csv")), "--output", "out.csv", *flags]) == 0
    return pd.read_csv("out.csv")


@pytest.mark.parametrize(
    ("model_file", "flags"),
    [(FIRST / "fitted.mtb", ["--pickle"]), (SECOND / "claims.mtb", []), (SECOND / "plug-in.mtb", ["--pickle"])],
)
def test_a_model_of_the_fit_command_predicts_the_same_file(model_file, flags):
    pd.testing.assert_frame_equal(predicted(model_file, *flags), pd.read_csv(model_file.with_suffix(".csv")), atol=1e-5)


def test_a_stored_threshold_now_decides_the_classes_and_a_clone_keeps_their_meaning():
    then, now = pd.read_csv(SECOND / "credit.csv"), predicted(SECOND / "credit.mtb")
    pd.testing.assert_frame_equal(now.drop(columns="prediction"), then.drop(columns="prediction"))
    assert now.prediction.tolist() == np.where(then.probability_no >= 0.3, "no", "yes").tolist()
    assert (now.prediction != then.prediction).any()
    twin = clone(load_model(SECOND / "credit.mtb"))
    assert (twin.positive, twin.favourable, twin.threshold) == ("no", "yes", 0.3)
    assert twin.special["count"].codes == (-9,)


def test_an_export_gives_the_probabilities_of_its_model():
    expected = pd.read_csv(SECOND / "credit.csv").probability_no
    np.testing.assert_allclose(predicted(SECOND / "credit.onnx").probability_no, expected)


@pytest.mark.parametrize(
    ("task_file", "model_file"),
    [(FIRST / "shop.yaml", FIRST / "fitted.mtb"), (SECOND / "credit.yaml", SECOND / "credit.mtb")],
)
def test_a_task_file_gives_the_same_split(task_file, model_file, empty_store):
    assert main(["fit", str(task_file), "--method", "trees", "--model", "new.mtb", "--no-report"]) == 0
    old, new = load_model(model_file, allow_pickle=True), load_model("new.mtb")
    assert new.constraints_ == old.constraints_
    assert [(c.name, c.kind, c.mean) for c in new.schema_.columns] == [
        (c.name, c.kind, pytest.approx(c.mean)) for c in old.schema_.columns
    ]


def test_results_keep_their_columns_and_their_meaning(record, empty_store):
    assert main(record.RUN) == 0
    new = pd.read_csv("results/results.csv")
    for old in (pd.read_csv(folder / "results.csv") for folder in RELEASES):
        assert list(new.columns[:11]) == list(old.columns[:11])
        assert set(old.columns) <= set(new.columns)
        shared = [name for name in old if name not in ("run_id", "format") and "seconds" not in name]
        pd.testing.assert_frame_equal(*(table.loc[table.method == "constant", shared] for table in (new, old)))


@each_release
def test_a_settings_file_reaches_the_jobs(folder, empty_store):
    from mlflow import MlflowClient

    path = folder / "best-settings.yaml"
    assert main(["run", "--tasks", "synthetic", "--methods", "trees,mt", "--set", str(path)]) == 0
    uri = f"sqlite:///{Path.cwd() / 'mlflow.db'}"
    runs, client = pd.read_csv("results/results.csv").set_index("method").run_id, MlflowClient(uri)
    for entry in yaml.safe_load(path.read_text())["settings"]:
        logged = client.get_run(runs[entry["method"]]).data.params
        assert {name: str(value) for name, value in entry["parameters"].items()}.items() <= logged.items()
