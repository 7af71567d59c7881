"""The files that the release wrote still open, and mean the same. Neither they nor these assertions may change."""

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

FOLDER = Path(__file__).with_name("21f5b5d")
MODELS = json.loads((FOLDER / "models.json").read_text())


def assert_same_answers(found, expected):
    assert found.keys() == expected.keys()
    for method, values in expected.items():
        if isinstance(values[0], str):
            assert found[method] == values
        else:  # grids are worked out in float32, whose last digits depend on the processor
            np.testing.assert_allclose(found[method], values, rtol=1e-5, atol=1e-5)


@pytest.fixture(scope="module")
def rows():
    return pd.read_csv(FOLDER / "rows.csv", dtype={"shop": str})


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_its_recorded_answers_also_when_saved_again(name, record, rows):
    model, recorded = load_model(FOLDER / "models" / f"{name}.mtb"), MODELS[name]
    assert type(model).__name__ == recorded["class"]
    assert [key for key in recorded["attributes"] if not hasattr(model, key)] == []
    assert clone(model).get_params().keys() == model.get_params().keys()
    save_model(model, "again.mtb")
    for copy in (model, load_model("again.mtb"), pickle.loads(pickle.dumps(model))):
        assert_same_answers(record.answers(copy, rows), recorded["answers"])


@pytest.mark.parametrize("method", ["trees", "lattice", "umnn", "mt-guaranteed", "rearranged-boosting"])
def test_a_model_is_audited_against_the_constraints_that_it_carries(method, record, rows):
    found = audit(load_model(FOLDER / "models" / f"{method}-sold.mtb"), record.features(rows))
    assert found.constraint.tolist()[:3] == ["Increasing(x)", "Decreasing(count)", "Ordered(grade)"]
    assert found.pct_violation.max() == 0


def test_a_model_of_the_fit_command_predicts_the_same_file():
    assert main(["predict", str(FOLDER / "fitted.mtb"), str(FOLDER / "rows.csv"), "--output", "out.csv"]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), pd.read_csv(FOLDER / "fitted.csv"), atol=1e-5)


def test_a_task_file_gives_the_same_split(empty_store):
    assert main(["fit", str(FOLDER / "shop.yaml"), "--method", "trees", "--model", "new.mtb"]) == 0
    old, new = load_model(FOLDER / "fitted.mtb"), load_model("new.mtb")
    assert new.constraints_ == old.constraints_
    assert [(c.name, c.kind, c.mean) for c in new.schema_.columns] == [
        (c.name, c.kind, pytest.approx(c.mean)) for c in old.schema_.columns
    ]


def test_results_keep_their_columns_and_their_meaning(record, empty_store):
    assert main(record.RUN) == 0
    old, new = pd.read_csv(FOLDER / "results.csv"), pd.read_csv("results/results.csv")
    assert list(new.columns[:11]) == list(old.columns[:11])
    assert set(old.columns) <= set(new.columns)
    shared = [name for name in old if name not in ("run_id", "format") and "seconds" not in name]
    pd.testing.assert_frame_equal(*(table.loc[table.method == "constant", shared] for table in (new, old)))


def test_a_settings_file_reaches_the_jobs(empty_store):
    from mlflow import MlflowClient

    path = FOLDER / "best-settings.yaml"
    assert main(["run", "--tasks", "synthetic", "--methods", "trees,mt", "--set", str(path)]) == 0
    uri = f"sqlite:///{Path.cwd() / 'mlflow.db'}"
    runs, client = pd.read_csv("results/results.csv").set_index("method").run_id, MlflowClient(uri)
    for entry in yaml.safe_load(path.read_text())["settings"]:
        logged = client.get_run(runs[entry["method"]]).data.params
        assert {name: str(value) for name, value in entry["parameters"].items()}.items() <= logged.items()
