"""Objectives, columns beside the features, splits and the report, from the command line and from a task file."""

import hashlib
import io
import re
import runpy
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import mt_bench
from mt_bench.datasets.task_file import load_task_file
from mt_bench.workflows.fit.suggesting import objective_notes

CLAIMS = "fit policies.csv --target claims --ignore cost --increasing malus --method trees"
POISSON = f"{CLAIMS} --objective poisson --exposure years --group customer"


@pytest.fixture
def policies(root):
    table = runpy.run_path(str(root / "examples/make_policies.py"))["make_policies"](600)
    table = table.assign(year=np.resize([2020, 2021, 2022, 2023], 600), sex=np.resize(["f", "m", "m"], 600))
    table.to_csv("policies.csv", index=False)
    return table


def task(text):
    Path("mine.yaml").write_text(f"data: policies.csv\n{text}")
    return load_task_file(Path("mine.yaml"))


def page(path="results/fit.html"):
    soup = BeautifulSoup(Path(path).read_text(), "html.parser")
    return soup, " ".join(tag.get_text(" ") for tag in soup.find_all(["p", "li", "table"]))


def test_every_route_multiplies_the_rate_by_the_exposure(cli, policies):
    uri = cli(f"{POISSON} --model m.mtb --no-report").out.split()[-1]
    assert not Path("results").exists()
    rates = mt_bench.load_model("m.mtb").predict(policies)
    policies.assign(years=2 * policies.years).to_csv("doubled.csv", index=False)
    policies.drop(columns="years").to_csv("none.csv", index=False)
    for file, factor in (("policies", policies.years), ("doubled", 2 * policies.years), ("none", 1)):
        answer = cli(f"predict m.mtb {file}.csv")
        np.testing.assert_allclose(pd.read_csv(io.StringIO(answer.out)).prediction, rates * factor)
        assert ("for one unit" in answer.err) == (file == "none")
    served = mlflow.pyfunc.load_model(uri)
    np.testing.assert_allclose(served.predict(policies), rates * policies.years)
    np.testing.assert_allclose(served.predict(policies.assign(years=1)), rates)


def test_the_report_has_every_part_and_the_digests_and_keeps_text_as_text(cli, policies):
    policies.assign(area="<b>" + policies.area).rename(columns={"age": "<i>age"}).to_csv("policies.csv", index=False)
    cli(f"{POISSON} --protected sex --model m.mtb")
    soup, text = page()
    assert [heading.text for heading in soup.find_all("h2")][:-1] == [
        *("The data and the model", "Scores", "Calibration and lift", "Actual over expected by factor", "Rivals"),
        *("What drives the model", "Constraints", "Fairness", "Repeating it", "Sign-off"),
    ]
    assert f"mt-bench {POISSON} --protected sex --model m.mtb" in text
    assert all(hashlib.sha256(Path(file).read_bytes()).hexdigest() in text for file in ("policies.csv", "m.mtb"))
    assert "<i>age" in text
    assert not soup.find("i")
    assert "actual over expected" in soup.find(class_="verdict").text


def test_the_call_in_a_report_repeats_the_fit(policies):
    options = {"objective": "tweedie", "exposure": "years", "time": "year", "cutoff": 2023, "method": "trees"}
    first = mt_bench.fit("policies.csv", "cost", ignore=["claims", "customer"], report_to="mine.html", **options)
    call = page("mine.html")[0].find("b", string="Command:").next_sibling
    assert eval(call).figures["test_deviance"] == first.figures["test_deviance"]


@pytest.mark.parametrize(("target", "suggested"), [("claims", ["poisson"]), ("cost", ["tweedie"]), ("age", [])])
def test_fit_suggests_an_objective(policies, target, suggested):
    notes = " ".join(objective_notes(policies[target]))
    assert re.findall(r"Consider --objective (\w+)", notes) == suggested


def test_the_suggestion_is_shown(cli, policies):
    out = cli("fit policies.csv --target claims --features malus --method constant --no-report").out
    assert "Consider --objective poisson" in " ".join(out.split())


def test_no_customer_straddles_the_test_rows_or_a_validation_fold(policies):
    grouped = task("target: claims\ngroup: customer")
    split = grouped.load()
    assert not set(split.X_train.customer) & set(split.X_test.customer)
    folds = [[set(split.X_train.customer.iloc[at]) for at in grouped.fold(split, number)] for number in range(5)]
    assert all(not train & held for train, held in folds)
    assert sum(len(held) for _, held in folds) == split.X_train.customer.nunique()


@pytest.mark.parametrize("rule", ["cutoff: 2022", "test: [2022, 2023]", "test_size: 0.45"])
def test_time_splits_the_test_rows_and_the_validation_folds(policies, rule):
    timed = task(f"target: claims\nsplit: {{time: year, {rule}}}")
    split = timed.load()
    assert (set(split.X_train.year), set(split.X_test.year)) == ({2020, 2021}, {2022, 2023})
    assert [set(split.X_train.year.iloc[at]) for at in timed.fold(split, 3)] == [{2020}, {2021}]


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%Y-%m"])
def test_a_cut_off_finds_its_place_among_dates_and_periods(policies, form):
    dates = pd.date_range("2023-01-01", periods=600)
    policies.assign(when=dates.strftime(form)).to_csv("policies.csv", index=False)
    cutoff = "2024-03" + "-01" * ("%d" in form)
    assert len(task(f"target: claims\nsplit: {{time: when, cutoff: {cutoff}}}").load().X_test) == 175


def test_the_positive_class_moves_no_row(policies):
    first, second = (task(f"target: sex\npositive: {name}").load() for name in "fm")
    pd.testing.assert_frame_equal(first.X_test, second.X_test)
    assert (first.y_test == 1 - second.y_test).all()


@pytest.mark.slow
def test_a_task_file_with_all_of_it_is_run_and_tuned(cli, policies):
    task(
        "target: claims\nobjective: poisson\nexposure: years\nweight: power\ngroup: customer\nignore: [cost, sex]\n"
        "constraints: [increasing: malus, didi: sex, bounded: [0.01, 2]]"
    )
    Path("mine.py").write_text("from sklearn.linear_model import PoissonRegressor as Mine")
    cli("run --tasks mine.yaml --methods symmetric-trees,constant,umnn,mine.py:Mine")
    results = pd.read_csv("results/results.csv").set_index("method")
    assert results.status.to_dict() == {"symmetric-trees": "ok", "constant": "ok", "umnn": "skipped", "Mine": "ok"}
    assert results.train_didi_ratio["symmetric-trees"] <= 0.2 + 1e-6
    assert results.train_actual_over_expected["constant"] == pytest.approx(1)
    assert "deviance" in Path("results/report.md").read_text()
    cli("tune --tasks mine.yaml --methods symmetric-trees --trials 1 --folds 2")
    assert "deviance" in Path("results/tuning/report.md").read_text()


def test_quantiles_have_their_coverage_shown_and_a_column_each(cli, policies):
    fitted = cli(
        "fit policies.csv --target age --features malus,power --objective quantile --quantiles 10%,90% "
        "--method symmetric-trees --model m.mtb"
    )
    assert "test_coverage" in fitted.out
    assert "coverage from 0.1 to 0.9" in page()[1]
    answers = pd.read_csv(io.StringIO(cli("predict m.mtb policies.csv --reasons 1").out))
    assert (answers["quantile_0.1"] <= answers["quantile_0.9"]).all()
    np.testing.assert_allclose(answers.score, answers["quantile_0.9"])
    np.testing.assert_allclose(
        mlflow.pyfunc.load_model(fitted.out.split()[-1]).predict(policies), answers.filter(like="quantile")
    )


def test_grades_keep_their_order_from_the_fit_to_the_audit(cli, policies):
    grades = pd.cut(policies.malus + np.resize([0, 2, 4], 600), [-1, 3, 8, 99], labels=["low", "mid", "high"])
    policies.assign(grade=grades).to_csv("policies.csv", index=False)
    command = (
        "fit policies.csv --target grade --features malus,age --increasing malus --method symmetric-trees --model m.mtb"
    )
    assert "--objective ordinal" in cli(command, 2).err
    assert "--order high,low,mid" in cli(f"{command} --objective ordinal", 2).err
    assert (
        "low < mid < high"
        in cli(f"{command} --objective ordinal --order low,mid,high --protected sex --favourable low").out
    )
    answers = pd.read_csv(io.StringIO(cli("predict m.mtb policies.csv").out))
    assert list(answers)[-3:] == ["probability_low", "probability_mid", "probability_high"]
    assert (answers.prediction == answers.grade).mean() > 0.7
    cli("audit m.mtb policies.csv --max-violation 0")
    assert "or higher" in cli("audit m.mtb policies.csv --decreasing malus --max-violation 0", 1).out


def test_fit_and_audit_bound_a_hidden_column_and_show_the_cost(cli, loans):
    loans.assign(sex=np.where(loans.debt + np.resize([0.3, -0.3], 120) > 0.5, "f", "m")).to_csv(
        "loans.csv", index=False
    )
    flags = "--increasing debt --ignore sex,opened --didi sex --didi-ratio 0.5 --favourable no --method symmetric-trees"
    assert "symmetric-trees without DIDI" in cli(f"fit loans.csv --target late {flags} --model m.mtb").out
    assert "The cost: the held-out loss is" in page()[1]
    assert "sex" not in mt_bench.load_model("m.mtb").feature_names_in_
    cli("audit m.mtb loans.csv")
    answers, groups = pd.read_csv(io.StringIO(cli("predict m.mtb loans.csv").out)), pd.read_csv("results/fairness.csv")
    assert groups.selection_rate.tolist() == pytest.approx(
        (answers.prediction == "no").groupby(answers.sex).mean().tolist()
    )
    assert pd.read_csv("results/audit.csv").constraint.tolist() == ["Increasing(debt)", "DIDI(sex)"]
    loans.to_csv("without.csv", index=False)
    assert "lacks the column 'sex'" in cli("audit m.mtb without.csv", 2).err


@pytest.mark.parametrize(
    ("change", "flags", "cause"),
    [
        ({"claims": -1}, "--objective poisson", "Row 7 of policies.csv, column 'claims' is -1"),
        ({}, "--objective gamma", "tweedie takes zeros"),
        ({"years": 0}, "--objective poisson --exposure years", "column 'years' is 0, but an exposure must be above 0"),
        ({"years": np.nan}, "--objective poisson --exposure years", "column 'years' is empty"),
        ({"power": -2}, "--weight power", "a weight must be 0 or more"),
        ({}, "--exposure years", "needs a log link"),
        ({}, "--weight malus", "it is the weight"),
        ({}, "--weight claims", "is the target"),
        ({}, "--group area", "'area' has 3 groups"),
        ({}, "--time year --cutoff 2024", "no row for testing: 'year' runs from 2020 to 2023"),
        ({}, "--time year --cutoff 2020", "no row for training"),
        ({}, "--time year --cutoff soon", "Write a number"),
        ({}, "--time year --test-values 2021", "later than a test row"),
        ({}, "--time area", "has no order"),
        ({}, "--cutoff 2022", "Give --time"),
        ({}, "--time year --group customer", "not both"),
        ({}, "--bounded 50..60", "excludes the labels"),
        ({}, "--slope malus=-2..-1", "contradict"),
        ({}, "--objective poisson --method lattice", "does not take the objective poisson"),
        ({}, "--protected sex --threshold 0.2", "two classes"),
        ({}, "--didi-ratio 0.3", "belongs to --didi"),
        ({}, "--report policies.csv", "would overwrite the input"),
        ({}, "--model m.mtb --report m.mtb", "would overwrite"),
    ],
)
def test_bad_input_is_refused_before_training(cli, policies, change, flags, cause):
    for name, value in change.items():
        policies.loc[5, name] = value
    policies.to_csv("policies.csv", index=False)
    refused = cli(f"{CLAIMS} {flags}", 2)
    assert cause in " ".join(refused.err.split())
    assert "Training" not in refused.out
