"""The field's protocol: every row is tested, and no test row is seen before."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from mt_bench.bench.evaluation import evaluate
from mt_bench.bench.plan import make_plan
from mt_bench.bench.recording import Unrecorded
from mt_bench.bench.settings import Settings
from mt_bench.cli import main
from mt_bench.constraints import Increasing
from mt_bench.datasets import catalogue
from mt_bench.datasets.task import OuterFolds, Task
from mt_bench.estimators.registry import find_method, suite

SHORT = {"max_trees": 20, "n_trials": 3, "max_rounds": 20, "n_folds": 2, "max_epochs": 3, "n_iter": 3, "n_members": 1}


class Kept(Unrecorded):
    def rows(self, columns):
        self.tested = pd.DataFrame(columns)

    def model(self, model, example):
        self.fitted = model


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.random((150, 2)), columns=["a", "b"]).eval("y = a + b * b").round(1)


@pytest.fixture
def offer(monkeypatch):
    def as_task(split):
        task = Task("outer", "regression", "", lambda: split, (Increasing("a"),), metric="mse", audit_rows=5)
        monkeypatch.setattr(catalogue, "built_in_tasks", lambda: {"outer": task})
        catalogue.load.cache_clear()

    yield as_task
    catalogue.load.cache_clear()


def with_other_test_labels(split, fold):
    table = split.X.assign(y=split.y)
    table.loc[split.folds[fold][1], "y"] = 100 - 7 * table.y
    return OuterFolds.over(table, "y", split.folds)


def jobs_of(method, folds=None):
    short = [f"{method}.{name}={SHORT[name]}" for name in find_method(method).parameter_names() if name in SHORT]
    return make_plan(["outer"], [method], "standard", folds, 0, Settings.parse(short, [method])).jobs


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", [pytest.param(name, marks=[pytest.mark.thorough] * (name == "sbr")) for name in suite("field")]
)
def test_other_test_labels_change_no_fitted_model(method, table, offer):
    split, found = OuterFolds.crossed(table, "y", stratify=False), []
    for changed in (split, with_other_test_labels(split, 1), with_other_test_labels(split, 0)):
        offer(changed)
        result = evaluate(jobs_of(method, 2)[1], kept := Kept())
        found.append((kept.fitted.predict(split.X).tolist(), result.metrics["test_mse"]))
    (same, score), (also_same, other_score), (trained_on_others, _) = found
    assert same == also_same != trained_on_others
    assert other_score > 100 * score


def test_every_row_is_tested_once_in_each_repeat_and_its_loss_is_logged(table, offer):
    offer(OuterFolds.crossed(table, "y", stratify=False))
    assert [len(jobs_of("constant", folds)) for folds in (None, 4)] == [9, 4]
    tested = []
    for job in jobs_of("constant"):
        evaluate(job, kept := Kept())
        others = table.y.drop(kept.tested.row).mean()
        assert kept.tested.loss.to_numpy() == pytest.approx((table.y[kept.tested.row] - others).to_numpy() ** 2)
        tested += kept.tested.row.tolist()
    assert [sorted(tested[start : start + 150]) for start in (0, 150, 300)] == [list(range(150))] * 3
    assert tested[:150] != tested[150:300]


@pytest.mark.slow
def test_tuning_sees_no_outer_test_label_and_its_settings_run_on_no_other_fold(table, offer, empty_store, capsys):
    import optuna

    split, trials = OuterFolds.crossed(table, "y", stratify=False), []
    for name, changed in (("first", split), ("second", with_other_test_labels(split, 0))):
        offer(changed)
        assert main(f"tune --tasks outer --methods trees --trials 3 --storage {name}.db --output {name}".split()) == 0
        (study,) = optuna.get_all_study_names(f"sqlite:///{name}.db")
        study = optuna.load_study(study_name=study, storage=f"sqlite:///{name}.db")
        trials.append([(trial.params, trial.values) for trial in study.trials])
    assert trials[0] == trials[1] and len(trials[0]) == 3
    run = "run --tasks outer --methods trees --set second/best-settings.yaml --folds"
    assert [main([*run.split(), folds]) for folds in "21"] == [2, 0]
    assert "--folds 1" in capsys.readouterr().err


def test_a_large_fold_is_capped_for_training_only():
    table = pd.DataFrame({"a": np.arange(33_000), "y": np.arange(33_000) % 10 == 0})
    split = OuterFolds.crossed(table, "y", stratify=True)
    assert [(len(train), len(test), table.y[test].sum()) for train, test in split.folds] == [(20_000, 11_000, 1100)] * 3
    assert not any(np.isin(train, test).any() for train, test in split.folds)
    assert dataclasses.replace(split, folds=split.folds[::-1]).digest() != split.digest()
