import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

from mt_bench.cli import main
from mt_bench.datasets import catalogue

SHORT = ["mt.n_iter=2", "mt.max_epochs=3", "mt.n_initial_fits=1", "sbr.max_epochs=4"]
RUN = ["run", "--tasks", "synthetic,restaurants", "--methods", "constant,sbr,mt", "--set", *SHORT]


@pytest.fixture(autouse=True)
def store(empty_store):
    """A ready database saves each test the seconds that creating one takes."""


def client():
    return MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}")


def results(folder="results"):
    return pd.read_csv(Path(folder) / "results.csv")


@pytest.mark.slow
def test_a_run_logs_reports_repeats_and_serves(capfd):
    assert main(RUN) == 0
    printed = capfd.readouterr()
    assert printed.err == ""
    assert "restaurants" in printed.out
    table = results()
    assert list(table.columns[:11]) == [
        *("task", "method", "fold", "seed", "status", "reason", "run_id", "fit_seconds"),
        *("avg_violation", "pct_violation", "max_violation"),
    ]
    assert table.status.tolist() == ["ok"] * 6
    _, split = catalogue.load("synthetic")
    training_mean = np.delete(split.y_train, catalogue.find_task("synthetic").fold(split, 0)[1]).mean()
    assert table.test_mse[0] == pytest.approx(((split.y_test - training_mean) ** 2).mean())

    sbr, mt = (client().get_run(table.run_id[row]) for row in (1, 2))
    assert {"seed", "dataset_digest", "code_version", "n_iter", "alpha", "constraints"} <= set(mt.data.params)
    assert [logged.dataset.name for logged in mt.inputs.dataset_inputs] == ["synthetic"]
    assert mt.data.metrics["test_r2"] == pytest.approx(table.test_r2[2])
    for run, names, count in [
        (mt, ("target_shift", "master_seconds"), 2),
        (mt, ("learner_seconds",), 3),
        (mt, ("val_r2", "avg_violation"), 4),
        (sbr, ("penalty", "lambda"), 4),
        (sbr, ("loss", "val_r2", "avg_violation"), 5),
    ]:
        assert [len(client().get_metric_history(run.info.run_id, name)) for name in names] == [count] * len(names)
    parent = mt.data.tags["mlflow.parentRunId"]
    assert {"results.csv", "report.md", "report.html"} <= {file.path for file in client().list_artifacts(parent)}
    assert "<script src" not in Path("results/report.html").read_text()

    assert main(["report", parent, "--output", "again"]) == 0
    pd.testing.assert_frame_equal(results("again"), table)
    assert main([*RUN, "--output", "same"]) == main([*RUN, "--seed", "1", "--output", "other"]) == 0
    pd.testing.assert_frame_equal(
        results("same").filter(regex="test_|violation"), table.filter(regex="test_|violation")
    )
    assert results("other").test_r2[2] != table.test_r2[2]

    script = (
        "import json, sys, mlflow, pandas\n"
        "model = mlflow.pyfunc.load_model(sys.argv[1])\n"
        "assert model.metadata.signature.inputs.input_names() == ['a', 'b']\n"
        "print(json.dumps(model.predict(pandas.read_pickle('rows.pkl')).tolist()))\n"
        "assert 'tensorflow' not in sys.modules"
    )
    split.X_test.to_pickle("rows.pkl")
    command = [sys.executable, "-c", script, mt.data.tags["mt_bench.model_uri"]]
    served = json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    assert ((split.y_test - np.ravel(served)) ** 2).mean() == pytest.approx(table.test_mse[2])


def test_a_failing_job_does_not_stop_the_others_and_can_be_retried(monkeypatch, capsys):
    def explode(*_):
        raise RuntimeError("<b>boom</b>")

    with monkeypatch.context() as patch:
        patch.setattr("mt_bench.methods.trees._Trees._fit", explode)
        assert main(["run", "--tasks", "synthetic", "--methods", "trees,constant,flow"]) == 1
    before = results()
    assert before.status.tolist() == ["failed", "ok", "skipped"]
    assert "<b>boom" not in Path("results/report.html").read_text() + Path("results/report.md").read_text().replace(
        "\\<", ""
    )
    assert "Failed: RuntimeError: \\<b\\>boom" in client().get_run(before.run_id[0]).data.tags["mlflow.note.content"]
    assert main(["run", "--resume", capsys.readouterr().out.split()[-1]]) == 0
    assert results().status.tolist() == ["ok", "ok", "skipped"]
    assert results().run_id[1] == before.run_id[1]


def test_the_latest_figures_are_those_of_the_iterate_that_was_kept():
    keep = ["mt.n_iter=6", "mt.keep=best", "mt.max_epochs=2", "mt.warm_start=false", "mt.cosine_decay=false"]
    assert main(["run", "--tasks", "synthetic", "--methods", "mt", "--set", *keep]) == 0
    run_id = results().run_id[0]
    run = client().get_run(run_id)
    history = sorted(client().get_metric_history(run_id, "train_avg_violation"), key=lambda metric: metric.step)
    *iterations, latest = (metric.value for metric in history)
    kept = int(run.data.metrics["kept_iteration"])
    assert latest == run.data.metrics["train_avg_violation"] == iterations[kept] != iterations[-1]


def test_without_data_the_default_run_skips_and_a_named_task_fails(monkeypatch, capsys, tmp_path):
    monkeypatch.delenv("MT_BENCH_DATA", raising=False)
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    assert main(["run", "--methods", "constant"]) == 0
    assert results().status.tolist() == ["ok"] * 2 + ["skipped"] * 4
    assert "Skipping law-partial" in capsys.readouterr().out
    assert main(["run", "--tasks", "cars"]) == main(["data", "--tasks", "cars"]) == 2
    assert capsys.readouterr().err.count("set MT_BENCH_DATA") == 2


def test_the_tracking_uri_is_honoured(monkeypatch):
    Path("mlflow.db").rename("elsewhere.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///elsewhere.db")
    assert main(["run", "--tasks", "synthetic", "--methods", "constant", "--folds=", "--set="]) == 0
    assert not Path("mlflow.db").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--methods lattices", "Did you mean 'lattice'"),
        ("--set mt.alpah=1", "Did you mean 'alpha'"),
        ("--set mt.alpha=-1", "alpha must be a number above 0"),
        ("--set mt.n_iter=1,mt.alpha=soon", "alpha must be a number"),
        ("--methods mlp --set mt.alpha=1e-1", "has no effect"),
        ("--profile thesis --set mt.alpha=2", "fixes alpha"),
        ("--set nothing.yaml", "is neither"),
        ("--folds 6", "at most 5"),
        ("--jobs 0", "at least 1"),
        ("--output mlflow.db/report", "not a folder"),
        ("--resume abc", "cannot take --tasks"),
    ],
)
def test_bad_input_gets_one_message_before_any_run_is_logged(flags, message, capsys):
    assert main(["run", "--tasks", "synthetic", *flags.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    experiment_ids = [experiment.experiment_id for experiment in client().search_experiments()]
    assert client().search_runs(experiment_ids) == []


@pytest.mark.parametrize("command", ["", "run", "tune", "study", "fit", "predict", "audit"])
def test_help_loads_no_heavy_library(command):
    loaded = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mt_bench", *command.split(), "--help"],
        capture_output=True,
        text=True,
        check=True,
        env=os.environ,
    )
    assert "usage: mt-bench" in loaded.stdout
    assert not {"tensorflow", "mlflow", "optuna"} & {line.split()[-1] for line in loaded.stderr.splitlines()}
