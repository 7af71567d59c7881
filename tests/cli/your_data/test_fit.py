import html
import io
import shlex
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

from mt_bench import load_model
from mt_bench.bench.settings import Settings
from mt_bench.constraints import Decreasing, Increasing
from mt_bench.datasets.task_file import load_task_file
from mt_bench.schema.columns import Schema
from mt_bench.tracking.store import open_store
from mt_bench.workflows.fit.trends import opposed_directions

TREES = "--method trees --set trees.max_iter=20"


def last_run():
    return open_store().search("tags.`mt_bench.command` = 'fit'")[-1]


def test_fit_reports_logs_and_saves(cli, loans):
    loans = loans.assign(branch="one", late=loans["late"].mask(loans.index < 7))
    loans.to_csv("loans.csv", index=False)
    Path("t.yaml").write_text("data: loans.csv\ntarget: late\nconstraints: [increasing: debt, decreasing: income]")
    out = cli(f"fit t.yaml {TREES} --model m.mtb --seed 3").out
    for said in ("probability of 'yes'", "7 rows have no target", "Left out 'id'", "'branch': it is constant"):
        assert said in out
    assert "Warning" not in out
    model, run, split = load_model("m.mtb"), last_run(), load_task_file(Path("t.yaml")).load()
    assert (model.max_iter, model.random_state, run.info.status) == (20, 3, "FINISHED")
    right = model.predict(split.X_test) == np.where(split.y_test == 1, "yes", "no")
    assert run.data.metrics["test_accuracy"] == pytest.approx(right.mean())
    assert run.data.metrics["pct_violation"] == 0 < run.data.metrics["unconstrained_pct_violation"]
    without_income = loans.iloc[[3] * 50].assign(debt=np.linspace(0, 1, 50))
    steps = np.diff(model.predict_proba(without_income)[:, 1])
    assert steps.min() >= 0 < steps.max()


def test_positive_chooses_the_class_that_the_constraint_binds(cli, loans):
    loans.assign(late=loans["late"].map({"yes": "default", "no": "paid"})).to_csv("loans.csv", index=False)
    command = f"fit loans.csv --target late --increasing debt {TREES} --no-report --model m.mtb"
    assert "Warning: the data run against Increasing(debt)" in cli(command).out
    assert "Warning" not in cli(f"{command} --positive default").out
    assert load_model("m.mtb").predict(loans.iloc[[3, 3]].assign(debt=[0, 1])).tolist() == ["paid", "default"]


def test_the_warning_holds_other_features_equal():
    rng = np.random.default_rng(0)
    size = rng.normal(size=500)
    X = pd.DataFrame({"size": size, "price": size + 0.3 * rng.normal(size=500), "noise": rng.normal(size=500)})
    y = 3 * X["size"] - X["price"]  # dearer things sell more, but only because they are larger
    assert y.corr(X["price"]) > 0.5
    constraints = [Increasing("price"), Decreasing("price"), Increasing("noise"), Decreasing("noise")]
    assert list(opposed_directions(X, y, constraints, Schema.infer(X))) == [Increasing("price")]


def test_three_classes_and_a_settings_file(cli, loans):
    loans.assign(band=(loans["debt"] * 2.99).astype(int) + 1).to_csv("loans.csv", index=False)
    Settings([("loans", "trees", {"max_iter": 7})]).save(Path("best.yaml"))
    cli("fit loans.csv --target band --problem classification --method trees --set best.yaml --no-report --model m.mtb")
    out = pd.read_csv(io.StringIO(cli("predict m.mtb loans.csv").out), dtype=str)
    assert list(out.columns[-3:]) == ["probability_1", "probability_2", "probability_3"]
    assert (out["prediction"] == out["band"]).mean() > 0.9
    assert load_model("m.mtb").max_iter == 7


def test_awkward_names_survive_fit_mlflow_the_reports_and_loading(cli, loans):
    names = {
        "debt": "speed_10m:ms_53.77",
        "income": "größe (m²)",
        "city": "<b>x</b>",
        "opened": "$a, $b",
        "late": "[y]",
    }
    table = loans.rename(columns=names)
    table.to_csv("t.csv", index=False)
    rising = shlex.quote('speed_10m:ms_53.77,"$a, $b"')
    out = cli(f"fit t.csv --target [y] --increasing {rising} --decreasing 'größe (m²)' {TREES} --model m.mtb").out
    assert all(name in out for name in names.values())
    model, run = load_model("m.mtb"), last_run()
    assert "Decreasing(größe (m²))" in run.data.params["constraints"]
    logged = mlflow.pyfunc.load_model(run.data.tags["mt_bench.model_uri"])
    assert logged.metadata.get_input_schema().input_names() == list(model.feature_names_in_) == list(table.columns[1:5])
    assert logged.predict(table).tolist() == model.predict(table).tolist()
    Path("t.yaml").write_text(
        "data: t.csv\ntarget: '[y]'\nconstraints:\n- decreasing: größe (m²)\n- increasing: speed_10m:ms_53.77\n"
        "- ordered: {feature: <b>x</b>, order: [Köln, São Paulo]}",
        encoding="utf-8",
    )
    cli("audit m.mtb t.yaml")
    page = Path("results/audit.html").read_text(encoding="utf-8")
    assert "<b>x" not in page
    assert all(html.escape(names[name]) in page for name in ("debt", "income", "city"))
    cli(f"run --tasks t.yaml --methods trees {TREES.removeprefix('--method trees')}")
    assert pd.read_csv("results/results.csv")[["status", "pct_violation"]].values.tolist() == [["ok", 0]]
    assert "<b>x" not in Path("results/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (None, "--increasing dept", "Did you mean 'debt'"),
        (None, "--increasing debt --decreasing DEBT", "contradict"),
        (None, "--increasing city", "unordered categories"),
        (None, "--increasing late", "it is the target"),
        (None, "--increasing debt --target city", "needs a numeric target or two classes"),
        (None, "--positive maybe", "Unknown class"),
        (None, "--target income --positive yes", "--positive needs"),
        (None, "--method tree", "Did you mean 'trees'"),
        (None, "--method flow", "does not do classification"),
        (None, "--set mlp.patience=1", "has no effect"),
        (None, "--set trees.max_iter=0", "max_iter"),
        (None, "--model loans.csv", "overwrite the input"),
        (None, "--register a/b", "--register takes"),
        (None, "--target=", "--target"),
        (lambda t: t.assign(late="yes"), "", "only one class"),
        (lambda t: t.assign(debt=t["debt"].mask(t.index == 4, np.inf)), "", "Row 6 of loans.csv, column 'debt' is inf"),
        (lambda t: t.iloc[:0, :0], "", "is empty"),
        (lambda t: t.assign(debt=None), "--increasing debt", "'debt' of loans.csv is empty"),
        (lambda t: t.iloc[:6], "", "at least 10"),
        (lambda t: t.rename(columns={"income": "debt"}), "", "'debt' 2 times"),
        (lambda t: t[["id", "late"]], "", "no usable feature"),
        (lambda t: pd.concat([t, pd.DataFrame({"debt": [t["debt"].sum()]})]), "--target debt", "row of totals"),
    ],
)
def test_bad_input_is_refused_before_training(cli, loans, change, flags, message):
    if change:
        change(loans).to_csv("loans.csv", index=False)
    target = "" if "--target" in flags else "--target late"
    outcome = cli(f"fit loans.csv {target} --method trees {flags}", 2)
    assert message in outcome.err
    assert outcome.err.count("\n") == 1
    assert "Training" not in outcome.out
