"""The flags of the fairness bounds, and what `fit` and `audit` say about them."""

import re
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics

import mt_bench
from mt_bench.constraints import EqualOpportunity, GeDI
from mt_bench.datasets.task_file import load_task_file
from mt_bench.tuning.goals import default_budgets

FIT = "fit people.csv --target outcome --positive bad --increasing debt --protected age,sex"


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(18, 80, 500), "sex": rng.choice(["f", "m"], 500)})
    table["debt"] = (rng.normal(size=500) - table.age / 30 + (table.sex == "m")).round(2)
    table["job"] = (rng.normal(size=500) + table.age / 10).round(1)
    table["outcome"] = np.where(2 * table.debt + rng.logistic(size=500) > -2, "bad", "good")
    table["part"] = np.resize(["train", "train", "train", "test"], 500)
    table.assign(age=table.age.astype("Int64").mask(table.index < 3)).to_csv("people.csv", index=False)
    return pd.read_csv("people.csv")


@pytest.mark.slow
def test_the_bounds_reach_the_model_the_report_mlflow_and_the_audit(cli, people):
    Path("t.yaml").write_text("data: people.csv\ntarget: outcome\nsplit: {column: part, test: test}")
    bounds = "--gedi age --gedi-ratio 0.5 --equal-opportunity sex --rate-gap 0.05 --favourable good"
    settings = "--method symmetric-trees --set symmetric-trees.n_folds=2 --set symmetric-trees.max_trees=40"
    out = cli(f"{FIT.replace('people.csv --target outcome', 't.yaml')} {bounds} {settings} --model m.mtb").out
    model = mt_bench.load_model("m.mtb")
    assert model.constraints_[1:] == [GeDI("age", ratio=0.5), EqualOpportunity("sex", 0.05, among="negative")]
    assert "GeDI(age) leaves out 3 row(s)" in out

    test = people[people.part == "test"]
    ratio = (test.outcome == "bad").groupby(test.sex).sum()["f"] / model.predict_proba(test[test.sex == "f"])[
        :, 1
    ].sum()
    for text in (out, Path("results/fit.html").read_text()):
        assert re.search(rf"Calibration: .*{ratio:.2f} \([^)]*\) for sex = f", text)

    def gap_in(rows):
        gets_it = model.predict(rows) == "good"
        return metrics.equal_opportunity_difference(rows.outcome == "good", gets_it, sensitive_features=rows.sex)

    assert gap_in(people[people.part == "train"]) <= 0.05
    logged = mlflow.get_run(re.search(r"as run (\w+)", out)[1]).data.metrics
    assert logged["opportunity_gap"] == pytest.approx(gap_in(test))

    cli("audit m.mtb people.csv")
    figures = pd.read_csv("results/audit.csv").set_index("measure")["value"]
    aged = people.dropna()
    slopes = [np.polyfit(aged.age, values == "bad", 1)[0] for values in (model.predict(aged), aged.outcome)]
    assert figures["gedi_ratio"] == pytest.approx(abs(slopes[0] / slopes[1]))
    assert figures["opportunity_gap"] == pytest.approx(gap_in(people))

    cli("audit m.mtb people.csv --equal-opportunity sex --favourable bad")
    among_bad = metrics.equal_opportunity_difference(
        people.outcome == "bad", model.predict(people) == "bad", sensitive_features=people.sex
    )
    assert pd.read_csv("results/audit.csv")["value"].item() == pytest.approx(among_bad)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--equal-opportunity sex --no-report", "Give --favourable one of: good, bad"),
        ("--didi age --favourable good", "Use GeDI"),
        ("--gedi sex --favourable good", "Use DIDI"),
        ("--gedi-degree 2 --didi sex", "--gedi-degree belongs to --gedi"),
        ("--rate-gap 0.1", "belongs to --equal-opportunity or --equalized-odds"),
    ],
)
def test_flags_that_have_no_meaning_are_refused(cli, people, flags, message):
    assert message in cli(f"{FIT} {flags}", 2).err


def test_a_task_file_may_call_hidden_numbers_codes_and_gives_tune_its_budgets(people):
    constraints = "[didi: age, equalized_odds: sex, equal_opportunity: {protected: sex, gap: 0.1}, gedi: job]"
    roles = "protected: [age, sex]\ncategorical: age\nfavourable: good"
    Path("t.yaml").write_text(f"data: people.csv\ntarget: outcome\n{roles}\nconstraints: {constraints}")
    task = load_task_file(Path("t.yaml"))
    assert task.load().X_train["age"].dtype == "str"
    assert default_budgets(task) == {"didi_ratio": 0.3, "odds_gap": 0.07, "opportunity_gap": 0.15, "gedi_ratio": 0.3}
