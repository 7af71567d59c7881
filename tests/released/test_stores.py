"""An MLflow store and an Optuna storage, made by each release's own code, work with today's.

They hold paths of the machine that made them, so they are made afresh. These assertions may not change.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import mlflow
import numpy as np
import optuna
import pandas as pd
import pytest

from mt_bench.cli import main

pytestmark = pytest.mark.slow

CONSOLES = {"21f5b5d": "mt_bench.cli.console", "75ea007": "mt_bench.console"}  # the module that prints
URL, ENDED = "sqlite:///optuna.db", ("COMPLETE", "PRUNED")
SMALL = ["--set", "mt.n_iter=1", "mt.max_epochs=2"]
RUN = ["run", "--tasks", "synthetic", "--methods", "constant,trees,mt", "--folds", "2", *SMALL]
TUNE = ["tune", "--tasks", "synthetic", "--methods", "trees,mt", "--trials", "3", "--folds", "1", *SMALL]
STUDY = ["study", "original", "--share", "0.03", "--folds", "1", "--iterations", "1", "--set", "mt.max_epochs=2"]

# Runs each command, with Ctrl-C after the given number of finished jobs or trials, and notes its parent run.
DRIVER = """
import importlib, json, signal, sys
import mlflow, pandas
import mt_bench
from mt_bench.cli import main

console = importlib.import_module(sys.argv[3])

assert mt_bench.__file__.startswith(sys.argv[1])
ids, say = {}, console.say
for name, (command, stop) in json.loads(sys.argv[2]).items():
    def watch(text=""):
        say(text)
        if text.startswith("Run "):
            ids[name] = text.split()[1]
        if text.startswith(f"[{stop}/"):
            signal.raise_signal(signal.SIGINT)
    console.say = watch
    assert main(command) == (130 if stop else 0)
rows, results = pandas.read_csv("rows.csv"), pandas.read_csv("whole/results.csv")
uris = [mlflow.get_run(run).data.tags["mt_bench.model_uri"] for run in results.run_id[::2]]
answers = {uri: mlflow.pyfunc.load_model(uri).predict(rows).tolist() for uri in uris}
json.dump({"ids": ids, "answers": answers}, open("made.json", "w"))
"""


@pytest.fixture(scope="module", params=CONSOLES)
def made(request, root, released, tmp_path_factory):
    code, folder = tmp_path_factory.mktemp("release"), tmp_path_factory.mktemp("stores")
    archive = subprocess.run(["git", "archive", request.param], cwd=root, capture_output=True, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(code, filter="data")
    pd.DataFrame({"a": [-0.5, 0.0, 0.9], "b": [0.3, -0.2, 0.1]}).to_csv(folder / "rows.csv", index=False)
    shop = str(released / "shop.csv")
    commands = {
        "whole": ([*RUN, "--output", "whole"], 0),
        "run": (RUN, 3),
        "tune": (TUNE, 4),
        "study": (STUDY, 1),
        "fit": (["fit", str(released / "shop.yaml"), "--method", "trees", "--register", "shop"], 0),
        "predict": (["predict", "models:/shop/latest", shop, "--output", "predicted.csv"], 0),
    }
    done = subprocess.run(
        [sys.executable, "-c", DRIVER, str(code), json.dumps(commands), CONSOLES[request.param]],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(code)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return folder, json.loads((folder / "made.json").read_text()), request.param


@pytest.fixture
def ids(made, monkeypatch):
    monkeypatch.chdir(made[0])
    return made[1]["ids"]


def client():
    return mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}")


def finished_trials():
    studies = (optuna.load_study(study_name=name, storage=URL) for name in optuna.get_all_study_names(URL))
    return {s.study_name: {t.number: t.values for t in s.trials if t.state.name in ENDED} for s in studies}


def test_a_run_is_reported_again(ids):
    assert main(["report", ids["whole"], "--output", "again"]) == 0
    old = pd.read_csv("whole/results.csv").drop(columns="format")
    pd.testing.assert_frame_equal(pd.read_csv("again/results.csv")[old.columns], old)


def test_an_interrupted_run_is_finished_and_keeps_its_jobs(ids):
    done = client().search_runs([client().get_run(ids["run"]).info.experiment_id])
    kept = {run.info.run_id for run in done if run.data.tags.get("mlflow.parentRunId") == ids["run"]}
    assert main(["run", "--resume", ids["run"], "--output", "resumed"]) == 0
    results = pd.read_csv("resumed/results.csv")
    assert results.status.tolist() == ["ok"] * 6
    assert set(results.run_id[:3]) == kept
    assert client().get_run(ids["run"]).info.status == "FINISHED"


@pytest.mark.parametrize(("command", "prefix"), [("tune", "synthetic/"), ("study", "original/")])
def test_an_interrupted_search_is_finished_in_its_own_studies(command, prefix, ids):
    before = {name: trials for name, trials in finished_trials().items() if name.startswith(prefix)}
    assert main([command, "--resume", ids[command]]) == 0
    after = {name: trials for name, trials in finished_trials().items() if name.startswith(prefix)}
    assert after.keys() == before.keys()
    assert all(before[name].items() <= after[name].items() for name in before)
    assert sum(map(len, after.values())) > sum(map(len, before.values())) > 0


def test_logged_and_registered_models_predict_as_they_did(ids, made, released):
    trust = ["--pickle"] if made[2] == "21f5b5d" else []  # its models are pickles
    assert main(["predict", "models:/shop/latest", str(released / "shop.csv"), "--output", "today.csv", *trust]) == 0
    pd.testing.assert_frame_equal(pd.read_csv("today.csv"), pd.read_csv("predicted.csv"))
    for uri, expected in made[1]["answers"].items():
        assert main(["predict", uri, "rows.csv", "--output", "job.csv", *trust]) == 0
        np.testing.assert_allclose(pd.read_csv("job.csv").prediction, expected)
        model = mlflow.pyfunc.load_model(client().get_logged_model(uri.removeprefix("models:/")).artifact_location)
        np.testing.assert_allclose(model.predict(pd.read_csv("rows.csv")), expected)
