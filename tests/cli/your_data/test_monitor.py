"""`monitor` raises an alarm for a change that is both large and beyond chance, and for no other."""

import re
import shutil
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import mt_bench
from mt_bench.bench.evaluation import Part
from mt_bench.bench.monitoring import changes_of, figures_of, shifts_of
from mt_bench.datasets.roles import Roles

INCOME = "income <b>€/y</b>"


def loans(n, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({INCOME: rng.lognormal(10, 0.5, n).round(), "debt": rng.random(n).round(3)})
    table["home"] = rng.choice(["owned", "rented"], n)
    table["sex"] = rng.choice(["f", "m"], n)
    risk = expit(4 * table.debt - np.log(table[INCOME]) + 7)
    return table.assign(outcome=np.where(rng.random(n) < risk, "bad", "good"))


@pytest.fixture(scope="module")
def model():
    options = {"positive": "bad", "protected": ["sex"], "favourable": "good", "threshold": 0.3}
    return mt_bench.fit(loans(5000, 0), "outcome", method="additive", **options).model


@pytest.fixture
def monitor(model, cli):
    mt_bench.save_model(model, "m.mtb")

    def run(table, status, flags="--no-track"):
        table.to_csv("later.csv", index=False)
        return cli(f"monitor m.mtb later.csv {flags}", status).out

    return run


def test_halved_incomes_raise_an_alarm_on_the_page_and_in_mlflow(monitor, model):
    later = loans(2000, 1)
    later[INCOME] /= 2
    out = monitor(later.drop(columns="outcome"), 1, flags="")
    assert f"- {INCOME!r} has moved" in out
    assert "has no labels" in out
    assert INCOME not in Path("results/monitor.html").read_text()

    edges = [-np.inf, *model.baseline_.columns[0].bins.edges, np.inf]
    before, after = (np.histogram(table[INCOME], edges)[0] / len(table) for table in (loans(5000, 0), later))
    run = mlflow.get_run(re.search(r"/runs/(\w+)", out)[1])
    assert run.data.metrics["largest_column_psi"] == pytest.approx((before - after) @ np.log(before / after))
    assert "monitor.html" in [file.path for file in mlflow.artifacts.list_artifacts(run_id=run.info.run_id)]


def test_a_small_shift_in_many_rows_and_a_large_one_in_a_few_pass(monitor):
    later = loans(8000, 1)
    assert "No change is both" in monitor(later.assign(debt=later.debt * 0.99), 0)
    assert "too few rows to tell" in monitor(later[:12], 0)
    monitor(later.assign(debt=later.debt * 0.9).drop(columns="outcome"), 1, flags="--no-track --max-psi 0.05")


def test_labels_show_a_lost_ranking_and_a_lost_calibration(monitor):
    later = loans(3000, 1)
    assert "- Gini is now" in monitor(later.assign(outcome=later.outcome.to_numpy()[::-1]), 1)
    doubled = pd.concat([later, later[later.outcome == "bad"][::2]])
    assert "- Actual over expected is now" in monitor(doubled, 1)


def test_a_new_gap_between_groups_and_a_new_category_are_named(monitor):
    later = loans(3000, 1)
    later["sex"] = np.where(later.debt + np.random.default_rng(0).normal(size=3000) / 3 > 0.5, "f", "m")
    assert "- For sex = f, adverse impact ratio is now" in monitor(later, 1)
    later = loans(1000, 1)
    later.loc[:2, "home"] = "boat"
    later.loc[3:20, "home"] = " OWNED"
    assert "'home' has categories that the model does not know in 3 row(s), or 0.3%: 'boat'" in monitor(later, 0)


def test_an_unchanged_table_seldom_seems_to_have_changed(model):
    n_alarms = 0
    for seed in range(1, 31):
        later = loans((40, 400)[seed % 2], seed)
        rows = Part(later.drop(columns="outcome"), later.outcome, Roles(protected=("sex",)))
        has_moved = any(shift.exceeds(0.25) for shift in shifts_of(model, model.baseline_, rows))
        n_alarms += has_moved or any(
            each.is_alarm for each in changes_of(model.baseline_.figures, figures_of(model, rows))
        )
    assert n_alarms <= 3


def test_a_model_without_counts_gets_a_message_and_a_way_out(cli, root):
    table = loans(600, 0)
    features = table[[INCOME, "debt"]]
    mt_bench.save_model(mt_bench.AdditiveClassifier(n_folds=2).fit(features, table.outcome), "m.mtb")
    table.to_csv("earlier.csv", index=False)
    table.assign(debt=table.debt / 2).to_csv("later.csv", index=False)
    shutil.copy(root / "tests/released/75ea007/models/blend-amount.mtb", "old.mtb")
    for name in ("m.mtb", "old.mtb"):
        assert "Fit it again, or name an earlier table with --reference" in cli(f"monitor {name} later.csv", 2).err
    assert (
        "- 'debt' has moved"
        in cli("monitor m.mtb later.csv --reference earlier.csv --target outcome --no-track", 1).out
    )
