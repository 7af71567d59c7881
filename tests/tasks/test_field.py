import subprocess
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance
from sklearn.model_selection import KFold, train_test_split

import mt_bench
from mt_bench.bench.profiles import build_estimator
from mt_bench.bench.scores import score_rows
from mt_bench.constraints import DIDI
from mt_bench.datasets.catalogue import SUITES
from mt_bench.methods.lightgbm import LightGBMClassifier
from mt_bench.reporting.published import read_scores

# Rows, features and constraints.
SIZES = {
    "auto-mpg": (392, 7, 3),
    "heart": (303, 13, 2),
    "compas": (6172, 13, 4),
    "blog": (54_270, 276, 8),
    "heloc": (10_459, 23, 18),
    "simucredit": (20_000, 7, 7),
    "give-me-credit": (150_000, 10, 6),
    "california": (20_640, 8, 2),
    "ames": (2930, 79, 16),
    "diamonds": (53_940, 6, 4),
    "concrete": (1030, 8, 3),
    "motor-claims": (163_212, 12, 2),  # with the exposure
    "esl": (488, 4, 4),
    "lev": (1000, 4, 4),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SUITES["field"])
def test_each_table_has_its_known_size_and_is_the_one_behind_the_published_scores(name, task_data, root):
    task, split = task_data(name)
    assert (*split.X.shape, len(task.constraints)) == SIZES[name]
    published = read_scores(root / "reports" / "field").jobs
    assert {job.digest for job in published if job.task == name} == {split.digest()}


@pytest.mark.slow
def test_tables_of_logarithms_are_the_same_without_the_widest_instructions(task_data, monkeypatch):
    digests = [task_data(name)[1].digest() for name in ("diamonds", "ames")]
    monkeypatch.setenv("NPY_DISABLE_CPU_FEATURES", "X86_V4 AVX512_ICL AVX512_SPR")
    program = (
        "from mt_bench.datasets.catalogue import load; print(load('diamonds')[1].digest(), load('ames')[1].digest())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == digests


def first_fold_loss(task, split, method, **options):
    model = build_estimator(task, method, options, 0).fit(split.X_train, split.y_train)
    return np.mean((model.predict(split.X_test) - split.y_test) ** 2)


@pytest.mark.slow
def test_our_lightgbm_is_as_good_as_a_plain_script(task_data):
    task, split = task_data("california")
    X, y = split.X_train, split.y_train
    options = {"learning_rate": 0.05, "n_estimators": 1500, "colsample_bytree": 0.7, "subsample": 0.8}
    options |= {"subsample_freq": 1, "early_stopping_round": 40, "monotone_constraints_method": "intermediate"}
    options["monotone_constraints"] = [{"MedInc": 1, "AveOccup": -1}.get(name, 0) for name in X]
    answers = []
    # With one seed for all members, the script's own loss swings by 3% either way from seed to seed.
    for seed, (train, held) in enumerate(KFold(5, shuffle=True, random_state=0).split(X)):
        rows = [lightgbm.Dataset(X.iloc[at], y.iloc[at]) for at in (train, held)]
        booster = lightgbm.train(options | {"verbosity": -1, "seed": seed}, rows[0], valid_sets=rows[1:])
        answers.append(booster.predict(split.X_test))
    plain = np.mean((np.mean(answers, axis=0) - split.y_test) ** 2)
    assert first_fold_loss(task, split, "lightgbm") == pytest.approx(plain, rel=0.03)


@pytest.mark.thorough
def test_catboost_copes_with_labels_far_from_zero(task_data):
    task, split = task_data("ames")
    ours = first_fold_loss(task, split, "catboost", max_trees=200, n_folds=2, depth=4)
    assert ours < 1.25 * first_fold_loss(task, split, "lightgbm", n_folds=2)  # uncentred, it is over ten times as much


@pytest.mark.slow
def test_the_example_plug_in_joins_the_published_results(task_data, root):
    pytest.importorskip("monotonicnetworks")
    task_data("heart"), task_data("auto-mpg")
    flags = ["--methods", f"{root}/examples/lipschitz.py:Lipschitz@again", "--against", root / "reports" / "field"]
    subprocess.run([sys.executable, "-m", "mt_bench", "run", "--tasks", "heart,auto-mpg", *flags], check=True)
    results = pd.read_csv("results/results.csv")
    assert results.status.tolist() == ["ok"] * 2 and (results.pct_violation == 0).all()
    assert results.test_auc[0] > 0.8 and results.test_r2[1] > 0.8
    blocks = Path("results/report.md").read_text().split("\n\n")
    ranking = next(block for block in blocks if block.startswith("| method | mean rank |"))
    ranked = [line.split("|")[1].strip() for line in ranking.splitlines()[2:]]
    assert {"Lipschitz@again", "lightgbm", "catboost"} < set(ranked)


@pytest.mark.slow
def test_the_blend_expects_the_motor_claims_that_there_were_and_is_no_worse_than_lightgbm(task_data):
    task, split = task_data("motor-claims")
    (X, held), deviances = map(task.roles.inputs, (split.X_train, split.X_test)), {}
    for method in ("lightgbm", "blend"):
        model = build_estimator(task, method, {}, 0).fit(X, split.y_train, exposure=split.X_train.expo)
        deviances[method] = mean_poisson_deviance(split.y_test, model.predict(held, exposure=split.X_test.expo))
    assert model.predict(X, exposure=split.X_train.expo).sum() == pytest.approx(split.y_train.sum(), rel=0.01)
    assert deviances["blend"] <= deviances["lightgbm"]


@pytest.mark.slow
def test_quantiles_of_house_values_cover_four_fifths(task_data):
    task, split = task_data("california")
    options = {"objective": "quantile", "quantiles": [0.1, 0.9], "constraints": task.constraints, "random_state": 0}
    model = mt_bench.BlendRegressor(**options).fit(split.X_train, split.y_train)
    low, high = model.predict(split.X_test).T
    assert 0.78 <= ((low <= split.y_test) & (split.y_test <= high)).mean() <= 0.82
    assert (low <= high).all()
    assert not mt_bench.audit(model, split.X_test[:500]).max_violation.any()


@pytest.mark.slow
def test_ordered_grades_have_less_log_loss_than_a_booster_of_unordered_ones(task_data):
    (task, split), losses = task_data("esl"), {"ordinal": [], "unordered": []}
    for fold in map(split.outer, range(3)):
        ordinal = mt_bench.BlendClassifier(objective="ordinal", constraints=task.constraints, random_state=0)
        for name, model in (("ordinal", ordinal), ("unordered", LightGBMClassifier(random_state=0))):
            rows = score_rows(model.fit(fold.X_train, fold.y_train), fold.X_test, fold.y_test)[1]
            losses[name] += list(rows["loss"][np.isin(fold.y_test, model.classes_)])
    assert np.mean(losses["ordinal"]) < np.mean(losses["unordered"])


@pytest.mark.slow
def test_approvals_are_evened_by_a_race_that_the_model_never_sees(task_data):
    task, _ = task_data("simucredit")
    table = pd.read_csv(task.files[0].fetch())
    options = {
        "protected": ["Gender", "Race"],
        "constraints": [*task.constraints, DIDI("Race")],
        "favourable": 1,
        "report_to": "fit.html",
    }
    model = mt_bench.fit(table, "Approved", **options).model
    assert not {"Gender", "Race"} & set(model.feature_names_in_)
    train = train_test_split(table, test_size=0.2, random_state=0, stratify=table.Approved)[0]
    means = train.assign(selected=model.predict(train))[["Race", "selected", "Approved"]].groupby("Race").mean()
    assert np.ptp(means.selected) / np.ptp(means.Approved) == pytest.approx(0.2, abs=0.02)
    assert "The cost: the held-out loss is" in Path("fit.html").read_text()
