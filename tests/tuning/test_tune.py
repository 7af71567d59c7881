import dataclasses
import json
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import yaml
from optuna.trial import TrialState
from optuna_dashboard import get_note, save_note
from sklearn.metrics import r2_score

from mt_bench.datasets import catalogue
from mt_bench.reporting.tuning import front
from mt_bench.selection.internals import editable, get_attribute
from mt_bench.tracking.models import load_logged

TREES = "tune --methods trees --set trees.max_iter=15 --folds 2"
MT = "tune --methods mt --folds 1 --set mt.n_iter=1 mt.master_loss=mse mt.n_copies=2"


def ended(study):
    trials = [trial for trial in study.trials if not trial.user_attrs.get("interrupted")]
    return [(t.params, t.state, np.round(t.values or [], 9).tolist()) for t in trials]  # a trial's number breaks ties


def test_trials_are_linked_pruned_and_refitted(command, store, load_study):
    assert command(f"{TREES} --trials 9") == 0
    trials = load_study("synthetic/trees").trials
    assert get_attribute(trials[0], "parameters")["max_leaf_nodes"] == 15
    for trial in trials:
        run = store.get(trial.user_attrs["run_id"])
        assert (run.data.tags["optuna.study"], run.data.tags["optuna.trial"]) == ("synthetic/trees", str(trial.number))
        assert run.data.tags["mlflow.parentRunId"] == trial.user_attrs["parent_run_id"]
        is_complete = trial.state == TrialState.COMPLETE
        assert run.data.metrics.get("loss") == trial.user_attrs.get("loss")
        assert (trial.value < 3) == is_complete == ("partial_loss" not in run.data.metrics)
        assert all(len(str(value)) < 100 for value in trial.user_attrs.values())
        assert not any("test" in name for name in run.data.metrics)
        assert ("fold1/val_mse" in run.data.metrics) == is_complete
    pruned = next(trial for trial in trials if "median" in trial.user_attrs.get("reason", ""))
    rivals = [t.intermediate_values[0] for t in trials[: pruned.number] if t.state == TrialState.COMPLETE]
    assert f"{np.median(rivals):.4g} on these folds" in get_note(editable(load_study("synthetic/trees"), pruned))

    best = min((trial for trial in trials if trial.state == TrialState.COMPLETE), key=lambda trial: trial.value)
    saved = yaml.safe_load(Path("results/tuning/best-settings.yaml").read_text())["settings"][0]
    assert saved["parameters"] == get_attribute(best, "parameters")
    refit = pd.read_csv("results/tuning/results.csv").iloc[-1]
    model = load_logged(store.get(refit.run_id).data.tags["mt_bench.model_uri"])
    _, split = catalogue.load("synthetic")
    assert r2_score(split.y_test, model.predict(split.X_test)) == pytest.approx(refit.test_r2)

    assert command("run --tasks synthetic --methods trees --set results/tuning/best-settings.yaml") == 0
    assert pd.read_csv("results/results.csv").val_mse[0] == pytest.approx(get_attribute(best, "folds")[0]["val_mse"])


def test_a_chosen_trial_that_is_not_the_default_is_linked_at_mlflows_own_address(
    command, store, load_study, monkeypatch
):
    monkeypatch.setenv("MT_BENCH_MLFLOW_UI", "https://me:secret@mlflow.example/team/")
    # With so few trees, a learning rate above the default does better.
    fixed = "trees.max_iter=2 trees.min_samples_leaf=5 trees.max_leaf_nodes=8 trees.l2_regularization=0.1"
    assert command(f"tune --methods trees --set {fixed} --folds 2 --trials 6") == 0
    study = load_study("synthetic/trees")
    best = study.best_trial
    assert not best.user_attrs.get("default")
    assert study.user_attrs["chosen trial"] == str(best.number)
    assert study.metric_names == ["loss, or above 1 if ruled out"]
    assert all(len(json.dumps(value)) < 100 for value in study.user_attrs.values())

    runs = f"https://mlflow.example/team/#/experiments/{store.experiment_id}/runs"
    assert f"[Open the chosen trial's run in MLflow](<{runs}/{best.user_attrs['run_id']}?" in get_note(study)
    refit = store.get(pd.read_csv("results/tuning/results.csv").run_id.iloc[-1])
    assert refit.data.tags["optuna.refit_of_trial"] == str(best.number)
    description = store.get(best.user_attrs["run_id"]).data.tags["mlflow.note.content"]
    assert f"Trial {best.number} is within budget, and is the chosen one" in description
    assert f"{runs}/{refit.info.run_id}?" in description
    assert f"{runs}/{best.user_attrs['parent_run_id']}/artifacts/report.html" in refit.data.tags["mlflow.note.content"]
    assert "secret" not in description + get_note(study)


def test_with_every_trial_over_budget_the_dashboard_and_the_note_take_the_nearest(command, load_study, capsys):
    assert command(f"{MT} mt.estimator=boosting --trials 3 --max-violation 1e-12") == 0
    study = load_study("synthetic/mt")
    assert {trial.user_attrs["standing"] for trial in study.trials} == {"over budget"}
    nearest = min(study.trials, key=lambda trial: trial.user_attrs["violation"])
    assert min(study.trials, key=lambda trial: trial.value) == nearest
    assert get_note(study).startswith(f"**mt-bench chose trial {nearest.number}")
    assert "No trial met the budget" in get_note(study)
    assert re.search(r"\d SD", capsys.readouterr().out)


def test_a_trial_survives_a_commit_between_its_start_and_its_folds(command, store, load_study, monkeypatch):
    versions = map(str, range(99))
    monkeypatch.setattr("mt_bench.tracking.trials.code_version", lambda: next(versions))
    assert command(f"{TREES} --trials 1") == 0
    (trial,) = load_study("synthetic/trees").trials
    assert trial.state == TrialState.COMPLETE
    assert store.get(trial.user_attrs["run_id"]).data.params["code_version"] == "0"


@pytest.mark.slow
def test_the_test_labels_do_not_change_the_choice(command, load_study, change_synthetic):
    command(f"{TREES} --trials 7 --storage a.db --output a")
    change_synthetic(lambda split: dataclasses.replace(split, y_test=-split.y_test))
    command(f"{TREES} --trials 7 --storage b.db --output b")
    assert ended(load_study("synthetic/trees", "a.db")) == ended(load_study("synthetic/trees", "b.db"))
    assert Path("a/best-settings.yaml").read_text() == Path("b/best-settings.yaml").read_text()
    assert pd.read_csv("a/results.csv").test_r2.min() > 0 > pd.read_csv("b/results.csv").test_r2.max()


@pytest.mark.slow
def test_a_resumed_run_equals_an_uninterrupted_one(command, store, load_study, folds_run, capsys):
    command(f"{TREES} --trials 3 --storage whole.db")
    whole = list(folds_run)
    folds_run.clear()
    folds_run.interrupt_at = 3
    assert command(f"{TREES} --trials 3") == 130
    assert [t.state.name for t in load_study("synthetic/trees").trials] == ["COMPLETE", "FAIL", "WAITING"]
    assert not store.search("attributes.status = 'RUNNING'")
    assert command(re.search("run: mt-bench (.*)", capsys.readouterr().err)[1]) == 0
    assert folds_run == whole
    assert ended(load_study("synthetic/trees")) == ended(load_study("synthetic/trees", "whole.db"))


@pytest.mark.slow
def test_a_killed_coordinator_leaves_nothing_running_after_a_resume(command, store, load_study):
    line = [sys.executable, "-m", "mt_bench", *f"{TREES} --trials 6 --jobs 2".split()]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        run_id = process.stdout.readline().split()[1]
        assert "trial" in process.stdout.readline()
        workers = psutil.Process(process.pid).children()
        process.kill()
    give_up = time.monotonic() + 120
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            while worker.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < give_up, "a worker outlived its coordinator"
                time.sleep(0.1)
    assert command(f"tune --resume {run_id}") == 0
    states = [state for _, state, _ in ended(load_study("synthetic/trees"))]
    assert len(states) == 6
    assert set(states) <= {TrialState.COMPLETE, TrialState.PRUNED}
    assert not store.search("attributes.status = 'RUNNING'")


@pytest.mark.slow
def test_a_study_grows_until_its_space_or_task_changes(command, load_study, change_synthetic, capsys):
    command(f"{TREES} --trials 2")
    command(f"{TREES} --trials 1")
    assert len({json.dumps(trial.params) for trial in load_study("synthetic/trees").trials}) == 3
    assert "cannot be compared" not in capsys.readouterr().out
    command(f"{TREES} --trials 1 --set trees.patience=5")
    assert "search space patience: was 7 to 40, now absent" in capsys.readouterr().out
    change_synthetic(lambda split: dataclasses.replace(split, y_train=split.y_train + 1))
    command(f"{TREES} --trials 1")
    assert "training data: was" in capsys.readouterr().out
    assert [len(load_study(f"synthetic/trees{suffix}").trials) for suffix in ("", " #2", " #3")] == [3, 1, 1]


@pytest.mark.slow
def test_two_objectives_give_optunas_own_front(command, load_study):
    assert command(f"{MT} mt.estimator=boosting --trials 6 --pareto") == 0
    study = load_study("synthetic/mt/pareto")
    assert all(trial.state == TrialState.COMPLETE and len(trial.values) == 2 for trial in study.trials)
    ours = front(pd.read_csv("results/tuning/trials.csv"))
    assert len(ours) > 1
    assert set(zip(ours.loss.round(9), ours.violation.round(9), strict=True)) == {
        tuple(np.round(trial.values, 9)) for trial in study.best_trials
    }


def test_tuning_again_keeps_other_methods_settings_and_what_people_wrote_in_the_note(command, load_study):
    assert command(f"{TREES} --trials 1") == 0
    study = load_study("synthetic/trees")
    assert get_note(study).startswith("**mt-bench chose trial 0")
    save_note(study, f"{get_note(study)}\n\nTry deeper trees.")
    save_note(editable(study, study.trials[0]), "Mine, in the place of yours.")
    assert command(f"{MT} mt.estimator=linear --trials 1") == command(f"{TREES} --trials 1") == 0
    saved = yaml.safe_load(Path("results/tuning/best-settings.yaml").read_text())["settings"]
    assert sorted(entry["method"] for entry in saved) == ["mt", "trees"]
    note = get_note(load_study("synthetic/trees"))
    assert (note.count("mt-bench chose"), note.endswith("Try deeper trees.")) == (1, True)
    assert get_note(editable(study, study.trials[0])).endswith("Mine, in the place of yours.")


def test_a_slow_trial_is_pruned_but_never_the_default(command, load_study, capsys):
    assert command(f"{MT} mt.estimator=linear --trials 2 --max-seconds 1e-9") == 0
    assert [trial.state.name for trial in load_study("synthetic/mt").trials] == ["COMPLETE", "PRUNED"]
    assert "Raise --max-seconds" in capsys.readouterr().out


def test_under_mlflow_run_the_studies_outlive_the_project_folder(command, store, load_study, monkeypatch):
    adopted = store.start("project")
    monkeypatch.setenv("MLFLOW_RUN_ID", adopted)
    assert command(f"{TREES} --trials 1 --pareto=false") == 0
    storage = Path(store.uri.removeprefix("sqlite:///")).with_name("optuna.db")
    assert load_study("synthetic/trees", storage).trials[0].user_attrs["parent_run_id"] == adopted


def test_failed_trials_are_reported(command, monkeypatch, capsys):
    def diverge(*_):
        raise FloatingPointError("Training diverged.")

    monkeypatch.setattr("mt_bench.tracking.jobs.evaluate", diverge)
    assert command(f"{TREES} --trials 2") == 1
    assert "2 trial(s) failed. Training diverged." in capsys.readouterr().out
    assert not Path("results/tuning/best-settings.yaml").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--trials 0", "--trials must be"),
        ("--folds 6", "--folds must be"),
        ("--max-violation nan", "--max-violation must be"),
        ("--methods constant", "constant has no search space"),
        ("--methods trees --set sbr.penalty=1", "has no effect"),
        ("--methods trees --tasks moons", "None of these methods"),
        ("--methods trees --storage nosuch://user:secret@/db", "nosuch://user:***@/db"),
        ("--resume abc --max-violation 1", "cannot take --max-violation"),
    ],
)
def test_bad_input_gets_one_message(command, capsys, flags, message):
    assert command(f"tune {flags}") == 2
    assert message in capsys.readouterr().err


def test_the_front_leaves_out_beaten_pruned_and_nearly_constant_trials():
    trials = pd.DataFrame({"loss": [0.2, 0.3, 0.4, 0.1, 1.0], "violation": [0.5, 0.1, 0.2, 0.0, 0.0]})
    trials = trials.assign(state=["complete"] * 3 + ["pruned", "complete"], nearly_constant=trials.loss == 1)
    assert list(front(trials).index) == [1, 0]
