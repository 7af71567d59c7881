import hashlib
import itertools
import re
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.models import infer_signature
from sklearn.linear_model import LinearRegression, LogisticRegression

from mt_bench import TreesRegressor, save_model
from mt_bench.constraints import Increasing


@pytest.fixture
def line():
    """y = 3·rooms − 2·price, written to t.csv under a title."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"rooms": rng.integers(1, 6, 40), "price": rng.uniform(10, 20, 40).round(2)})
    table["y"] = 3 * table["rooms"] - 2 * table["price"]
    Path("t.csv").write_text("Flats\n" + table.to_csv(index=False))
    return table


@pytest.fixture
def trusting(cli):
    """Audits a model that holds a pickle or code, which the test has made itself."""
    return lambda command, status=0: cli(f"{command} --pickle", status)


def test_the_worst_pairs_and_the_limit(trusting, line):
    save_model(LinearRegression().fit(line[["rooms", "price"]], line["y"]), "m.mtb")
    assert "carries no constraints" in trusting("audit m.mtb t.csv", 2).err
    assert "No violation" in trusting("audit m.mtb t.csv --increasing ROOMS --decreasing price --max-violation 0").out
    out = trusting("audit m.mtb t.csv --decreasing rooms --max-violation 11.9 --top 1", 1).out
    row, low, high = re.search(r"(\d+) +12 +rooms = 1 gives (\S+); rooms = 5 gives (\S+)", out).groups()
    price = line["price"][int(row) - 3]
    assert (float(low), float(high)) == pytest.approx((3 - 2 * price, 15 - 2 * price), abs=1e-3)
    # Two of five levels lie two apart on average, and each step is worth 3.
    assert pd.read_csv("results/audit.csv")["avg_violation"].tolist() == pytest.approx([6])
    assert Path("results/audit-curves.png").read_bytes().startswith(b"\x89PNG")
    assert (
        "a sample of 10 of the 40 rows"
        in trusting("audit m.mtb t.csv --decreasing rooms --max-violation 12.1 --rows 10").out
    )


def test_a_model_that_was_fitted_in_python_carries_its_constraints(cli, line):
    save_model(TreesRegressor(constraints=[Increasing("rooms")]).fit(line[["rooms", "price"]], line["y"]), "m.mtb")
    assert "No violation" in cli("audit m.mtb t.csv").out
    assert hashlib.sha256(Path("m.mtb").read_bytes()).hexdigest()[:16] in Path("results/audit.html").read_text()


def test_any_mlflow_model_with_a_strict_signature(trusting, line):
    Path("formula.py").write_text(
        "import mlflow\n"
        "class Formula(mlflow.pyfunc.PythonModel):\n"
        "    def predict(self, context, model_input, params=None):\n"
        "        return 3 * model_input['rooms'] - 2 * model_input['price']\n"
        "mlflow.models.set_model(Formula())\n"
    )
    signature = infer_signature(line[["rooms", "price"]], line["y"])
    mlflow.pyfunc.save_model("foreign", python_model="formula.py", signature=signature, pip_requirements=[])
    trusting(f"audit {Path('foreign').absolute().as_uri()} t.csv --increasing rooms,price --max-violation 0", 1)
    assert pd.read_csv("results/audit.csv")["pct_violation"].tolist() == [0, 1]
    line.assign(rooms=1.5).to_csv("t.csv", index=False)
    assert "The model refuses" in trusting("audit foreign t.csv --increasing price", 2).err


def test_own_constraints_and_fairness(cli, loans):
    cli("fit loans.csv --target late --increasing debt --method trees --model m.mtb")
    cli("audit m.mtb loans.csv --max-violation 0")
    Path("t.yaml").write_text("data: loans.csv\ntarget: late\nconstraints: [didi: {protected: city, ratio: 0}]")
    cli("audit m.mtb t.yaml --max-violation 0", 1)
    cli("predict m.mtb loans.csv --output out.csv")
    out = pd.read_csv("out.csv")
    ours, labels = (
        (yes.groupby(out["city"]).mean() - yes.mean()).abs().sum()
        for yes in (out["prediction"] == "yes", out["late"] == "yes")
    )
    assert pd.read_csv("results/audit.csv")["value"].tolist() == pytest.approx([ours / labels])


@pytest.mark.parametrize("learner", [LinearRegression, LogisticRegression])
def test_no_extreme_cell_changes_the_exit_status(trusting, learner, monkeypatch):
    monkeypatch.setattr("mt_bench.reporting.document.Document.charts", lambda *_: None)  # drawing is slow
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((300, 2)), columns=["x", "z"])
    y = table.z - table.x
    save_model(learner().fit(table, y if learner is LinearRegression else y > 0), "m.mtb")
    table.to_csv("t.csv", index=False)
    trusting("audit m.mtb t.csv --increasing x --max-violation 0 --rows 100", 1)
    limit = 0.8 * pd.read_csv("results/audit.csv")["max_violation"][0]
    for column, value in itertools.product("xz", (999999999, -1e18)):
        spoilt = table.copy()
        spoilt.loc[rng.integers(300), column] = value
        spoilt.to_csv("t.csv", index=False)
        trusting(f"audit m.mtb t.csv --increasing x --max-violation {limit} --rows 100", 1)
        trusting("audit m.mtb t.csv --increasing x --max-violation 0", 1)
        trusting("audit m.mtb t.csv --increasing z --decreasing x --max-violation 0")


def test_an_extreme_label_does_not_pass_a_fairness_audit(trusting, line):
    save_model(LinearRegression().fit(line[["rooms", "price"]], line["y"]), "m.mtb")
    line.loc[0, "y"] = 999999999
    line.to_csv("t.csv", index=False)
    Path("t.yaml").write_text("data: t.csv\ntarget: y\nconstraints: [didi: {protected: rooms}]")
    assert "without 1 row" in trusting("audit m.mtb t.yaml --max-violation 0", 1).out
    assert pd.read_csv("results/audit.csv")["value"].tolist() == pytest.approx([1])


def test_a_boosters_classes_can_be_given_their_names(cli):
    import lightgbm

    rng = np.random.default_rng(0)
    table = pd.DataFrame({"debt": rng.random(300), "age": rng.random(300), "sex": rng.choice(["f", "m"], 300)})
    is_bad = table.debt + (table.sex == "m") / 4 + rng.normal(size=300) / 5 > 0.6
    table.assign(outcome=np.where(is_bad, "bad", "good")).to_csv("rows.csv", index=False)
    booster = lightgbm.LGBMClassifier(n_estimators=20, verbose=-1).fit(table[["debt", "age"]], is_bad.astype(int))
    booster.booster_.save_model("model.txt")

    command = "audit model.txt rows.csv --decreasing debt --didi sex --protected sex --target outcome --favourable good"
    assert "--classes good,bad" in cli(command, 2).err
    cli(f"{command} --classes good,bad")
    accepted = pd.Series(booster.predict(table[["debt", "age"]]) == 0).groupby(table.sex).mean()
    assert pd.read_csv("results/fairness.csv")["selection_rate"].tolist() == pytest.approx(accepted.tolist())
    of_debt, of_didi = pd.read_csv("results/audit.csv")["evidence"]
    assert ", with age = " in of_debt
    assert "ratio 0.2" in of_didi
    assert "counter-examples.csv" in Path("results/audit.html").read_text()
