"""A task module carries a Rule through `run` and `tune`, and `mt_bench.fit` takes one."""

from pathlib import Path

import cvxpy as cp
import mlflow
import pandas as pd
import pytest

import mt_bench
from mt_bench.cli import main
from mt_bench.constraints import Rule
from mt_bench.datasets import catalogue
from mt_bench.tracking.models import load_logged
from mt_bench.tuning.goals import goal_for

PLANS = """
import cvxpy as cp
import numpy as np
import pandas as pd

from mt_bench.constraints import Rule
from mt_bench.datasets.task import Roles, Split, Task


def load():
    size = np.random.default_rng(0).uniform(1, 2, 100)
    return Split.at_random(pd.DataFrame({"size": size, "plan": 4 * size, "sales": 3 * size}), "sales", stratify=False)


RULE = Rule("the plan | 100%", lambda p, X: [cp.sum(p) == X["plan"].sum()])
TASKS = [Task("plans", "regression", "Sales", load, (RULE,), roles=Roles(protected=("plan",)))]
"""
MEASURE = "rule_the_plan_100"
QUICK = ["--tasks=plans.py", "--set", "mt.estimator=linear", "mt.n_iter=2"]


@pytest.fixture(autouse=True)
def task_module(plugin_files):
    Path("plans.py").write_text(PLANS)


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.thorough)])
def test_a_run_measures_the_rule_for_every_method_and_logs_each_iteration(jobs):
    assert main(["run", *QUICK, "--methods=mt,linear,trees", "--folds=1", f"--jobs={jobs}"]) == 0
    results = pd.read_csv("results/results.csv").set_index("method")
    assert results[MEASURE]["linear"] == pytest.approx(0.25, abs=1e-3)
    assert results[f"train_{MEASURE}"]["mt"] < 0.01
    assert results["train_bounds_missed"][["mt", "linear"]].tolist() == [0, 1]
    assert "the method mt" in results["reason"]["trees"]

    client = mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}")
    history = client.get_metric_history(results["run_id"]["mt"], f"train_{MEASURE}")
    by_step = {metric.step: metric.value for metric in history}
    assert by_step[0] == pytest.approx(0.25, abs=1e-3)
    assert max(by_step[1], by_step[2]) < 0.01


def test_a_trial_is_judged_by_the_rule_on_its_training_rows():
    (source,) = catalogue.expand(["plans.py"])
    goal = goal_for(*catalogue.load(source), n_folds=1, max_violation=None)
    assert goal.excess([{f"train_{MEASURE}": 0.005, f"val_{MEASURE}": 0.2}]) == 0
    assert goal.excess([{f"train_{MEASURE}": 0.03, f"val_{MEASURE}": 0.0}]) == pytest.approx(2)


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.thorough)])
def test_a_task_with_a_rule_is_tuned(jobs):
    assert main(["tune", *QUICK, "--methods=mt", "--folds=1", "--trials=2", f"--jobs={jobs}"]) == 0
    assert "≤ 0.01 on the training rows" in Path("results/tuning/report.md").read_text()


@pytest.mark.slow
def test_fit_reports_a_rule_and_logs_a_model_without_its_code(table):
    rule = Rule("mean", lambda p, X: [cp.mean(p) == 2])
    settings = {"mt.estimator": "linear", "mt.n_iter": 1}
    result = mt_bench.fit(table, target="y", constraints=[rule], settings=settings, report_to="report.html", track=True)
    assert "rule_mean" in Path("report.html").read_text()

    client = mlflow.MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}")
    (logged,) = client.search_logged_models([experiment.experiment_id for experiment in client.search_experiments()])
    loaded = load_logged(logged.artifact_location)
    assert loaded.constraints_ == [Rule("mean", None)]
    assert loaded.predict(table) == pytest.approx(result.model.predict(table))
