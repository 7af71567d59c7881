"""What an audit and a fit's report say, and which files they touch."""

import csv
import json
import re
import shlex
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
import xgboost
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from sklearn.linear_model import LinearRegression, LogisticRegression

import mt_bench
from mt_bench._utils import console
from mt_bench.auditing.curves import response_curves
from mt_bench.auditing.drawn_falls import with_response_falls
from mt_bench.auditing.responses import responses
from mt_bench.auditing.target import AuditTarget
from mt_bench.cli import main
from mt_bench.constraints import DIDI, Bounded, ClassBalance, Increasing
from mt_bench.errors import InputError
from mt_bench.reporting.document import read_csv, write_csv

RNG = np.random.default_rng(0)
LOANS = pd.DataFrame({"debt": RNG.random(400), "age": RNG.normal(45, 9, 400), "sex": RNG.choice(["f", "m"], 400)})
LOANS["debt"] += 0.3 * (LOANS.sex == "f")
LOANS["outcome"] = np.where(RNG.logistic(size=400) < 4 * LOANS.debt - 3 - (LOANS.age - 45) / 9, "bad", "good")
X = LOANS[["debt", "age"]]


@pytest.fixture
def audit(capsys):
    """Runs the command, and returns all that it printed."""

    def run(arguments, status=0):
        capsys.readouterr()
        found = main(["audit", *shlex.split(arguments)])
        printed = "".join(capsys.readouterr())
        assert found == status, printed
        return " ".join(printed.split())

    return run


@pytest.fixture
def no_pictures(monkeypatch):
    """Matplotlib takes most of a small audit's time. The page still gets its charts."""
    monkeypatch.setattr("mt_bench.reporting.pictures.draw", lambda charts: mt_bench.reporting.pictures.Figure())


@pytest.fixture(scope="module")
def fitted():
    options = {
        "positive": "bad",
        "increasing": ["debt"],
        "decreasing": ["age"],
        "protected": ["sex"],
        "method": "trees",
    }
    return {
        "told": mt_bench.fit(LOANS, "outcome", favourable="good", threshold=0.2, **options).model,
        "untold": mt_bench.fit(LOANS, "outcome", **options).model,
    }


@pytest.fixture
def files(fitted, no_pictures):
    LOANS.to_csv("t.csv", index=False)
    for name, model in fitted.items():
        mt_bench.save_model(model, f"{name}.mtb")


def page(path="results/audit.html"):
    soup = BeautifulSoup(Path(path).read_text("utf-8"), "html.parser")
    text = " ".join(tag.get_text() for tag in soup.find_all(["p", "li", "td"]))
    charts = [(figure.figcaption.text, json.loads(figure.script.string)) for figure in soup.find_all("figure")]
    return text, charts


def steps(y_of_debt):
    """A LightGBM model of debts from 0 to 200, saved as m.txt, and its rows."""
    rows = pd.DataFrame({"debt": np.arange(2000) % 200 * 1.0, "z": np.arange(2000) // 1000 * 1.0})
    model = lightgbm.LGBMRegressor(n_estimators=1, learning_rate=1, verbose=-1).fit(rows, y_of_debt(rows.debt))
    model.booster_.save_model("m.txt")
    return rows


# The gate


def test_the_limit_counts_a_counter_example_that_only_the_proof_finds(audit, no_pictures):
    rows = steps(lambda debt: np.where(debt > 150, 0, debt // 50 * 100))
    rows[rows.debt < 140][::10].to_csv("x.csv", index=False)
    assert "Failed: max_violation" in audit("m.txt x.csv --increasing debt --max-violation 0.001", 1)
    found = pd.read_csv("results/audit.csv").iloc[0]
    before, after = pd.read_csv("results/counter-examples.csv")["model_output"]
    assert found.avg_violation == 0
    assert found.max_violation == pytest.approx(before - after)
    assert before - after > 199
    assert "no proof that a larger" in audit("m.txt x.csv --increasing debt --max-violation 301")


def test_the_limit_is_on_the_largest_fall_and_not_on_the_mean(audit, no_pictures):
    steps(lambda debt: np.where(debt > 195, 0, 1))[::7].to_csv("x.csv", index=False)
    audit("m.txt x.csv --increasing debt --max-violation 0.5", 1)
    assert pd.read_csv("results/audit.csv").avg_violation[0] < 0.1


def test_the_maximum_takes_in_what_the_search_finds_beyond_the_probes():
    def model(rows):
        return -rows.debt * rows.age

    sampled = mt_bench.audit(model, X[:50], [Increasing("debt")], decide=False).max_violation[0]
    found = mt_bench.audit(model, X[:50], [Increasing("debt")]).iloc[0]
    before, after = model(pd.DataFrame(found.rows))
    assert found.max_violation == pytest.approx(before - after)
    assert found.max_violation > sampled


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_no_curve_on_the_page_falls_by_more_than_the_maximum(audit, files, seed):
    noise = np.random.default_rng(seed).normal(size=400)
    lightgbm.LGBMRegressor(min_child_samples=3, verbose=-1).fit(X, noise).booster_.save_model("m.txt")
    audit(f"m.txt t.csv --increasing debt --rows 20 --seed {seed}")
    lines = [np.array(trace["y"]) for _, chart in page()[1] for trace in chart["data"]]
    largest = pd.read_csv("results/audit.csv").max_violation[0]
    before, after = pd.read_csv("results/counter-examples.csv")["model_output"]
    assert max((np.maximum.accumulate(line) - line).max() for line in lines) <= largest + 1e-9
    assert before - after == pytest.approx(largest)


def test_a_fall_that_only_a_curve_meets_refutes():
    rows = pd.DataFrame({"x": np.linspace(0, 1, 50)})

    def model(table):
        return table.x - (table.x == 0.5)

    found = mt_bench.audit(model, rows, [Increasing("x")], n_copies=1).assign(verdict="not refuted", max_violation=0.0)
    target = AuditTarget(model, rows, [Increasing("x")])
    found = with_response_falls(found, target, responses(target)).iloc[0]
    assert (found.verdict, found.max_violation) == ("refuted", pytest.approx(1 - 1 / 40))


# What a verdict speaks for


def test_an_audit_names_the_models_constraints_that_it_skipped(audit, files):
    assert "every constraint is proved for all inputs" in audit("told.mtb t.csv --increasing debt --decreasing age")
    printed = audit("told.mtb t.csv --increasing debt --require-proof")
    for text in (printed, page()[0], Path("results/audit.md").read_text()):
        assert "every constraint" not in text
        assert "the model's own Decreasing(age)." in text


def test_another_librarys_skipped_constraints_are_named_too(audit, files):
    model = lightgbm.LGBMRegressor(n_estimators=3, monotone_constraints=[1, -1], verbose=-1).fit(X, X.debt - X.age)
    model.booster_.save_model("m.txt")
    assert "the model's own Increasing(debt)." in audit("m.txt t.csv --decreasing age")


def test_a_proof_says_what_it_leaves_out(audit, no_pictures):
    rows = steps(lambda debt: debt // 50)
    rows[::10].to_csv("x.csv", index=False)
    printed = audit("m.txt x.csv --increasing debt --special debt=0")
    left_out = pd.read_csv("results/audit.csv").leaves_out[0]
    assert "0" in left_out
    for text in (printed, page()[0]):
        assert f"The proof of Increasing(debt) leaves out {left_out}." in text
        assert "all inputs" not in text


def test_each_of_several_outputs_gets_a_verdict(audit, files):
    targets = np.column_stack([X.debt > 0.5, X.debt < 0.5]) * 1.0
    model = xgboost.XGBRegressor(n_estimators=1, max_depth=1, learning_rate=1, reg_lambda=0).fit(X, targets)
    found = mt_bench.audit(model, X, [Increasing("debt")])
    assert found[["output", "verdict"]].to_numpy().tolist() == [["output 0", "proved"], ["output 1", "refuted"]]
    assert found.max_violation.tolist() == pytest.approx([0, 1], abs=0.05)
    model.save_model("m.json")
    assert "above 0 for Increasing(debt) on output 1." in audit("m.json t.csv --increasing debt --max-violation 0", 1)
    assert pd.read_csv("results/audit.csv").verdict.tolist() == ["proved", "refuted"]
    drawn = [chart["layout"]["yaxis"]["title"]["text"] for _, chart in page()[1]]
    assert drawn == ["output 1", "output 0", "output 1"]
    assert "one prediction" in audit("m.json t.csv --increasing debt --protected sex", 2)


def test_bounds_and_didi_are_measured_on_each_of_several_outputs():
    targets = np.column_stack([X.debt, 10 * X.debt])
    model = LinearRegression().fit(X, targets * [1, 0.1])
    found = mt_bench.audit(model, X, [DIDI("sex")], y=targets, protected=LOANS[["sex"]])
    assert found.value.tolist() == pytest.approx([1, 0.1])
    bounded = mt_bench.audit(LinearRegression().fit(X, targets), X, [Bounded(None, 2)])
    assert bounded.verdict.tolist() == ["not refuted", "refuted"]
    with pytest.raises(InputError, match="a column for each"):
        mt_bench.audit(model, X, [DIDI("sex")], y=X.debt, protected=LOANS[["sex"]])


# Rows


def test_a_refuted_bound_names_its_row_as_a_position_in_x():
    found = mt_bench.audit(lambda rows: rows.debt + rows.age, X[::-1], [Bounded(None, 50)]).iloc[0]
    totals = (X.debt + X.age)[::-1]
    assert found.row == totals.argmax()
    assert found.evidence.startswith(f"row {found.row} (debt = ")
    assert found.predictions == pytest.approx([totals.max(), X.debt.max() + X.age.max()])
    assert found.max_violation == pytest.approx(found.predictions[1] - 50)


def test_a_row_is_a_line_of_the_file_on_both_pages(audit, no_pictures):
    Path("t.csv").write_text("Loans\n\n" + X.assign(y=X.debt + X.age).to_csv(index=False))
    lines = ["", *Path("t.csv").read_text().splitlines()]
    bound = [Bounded(None, 50)]
    mt_bench.fit(
        "t.csv", "y", increasing=["debt"], constraints=bound, method="linear", save_to="m.mtb", report_to="f.html"
    )
    audit("m.mtb t.csv --increasing debt --bounded ..50 --rows 100")
    for text, charts in (page("f.html"), page()):
        row, prediction = re.search(r"row (\d+) \(.*?\) gives ([\d.]+)", text).groups()
        assert float(lines[int(row)].split(",")[2]) == pytest.approx(float(prediction), rel=1e-3)
        curve = dict(charts)["Increasing(debt)"]["data"][3]
        age = float(lines[int(re.search(r"row (\d+)", curve["hovertext"][0])[1])].split(",")[1])
        assert curve["y"][0] == pytest.approx(curve["x"][0] + age, rel=1e-3)
    assert pd.read_csv("results/audit.csv").row[1] == int(row)


# Charts


def test_every_level_gap_and_code_is_drawn():
    rng = np.random.default_rng(0)
    levels = [f"region {number}" for number in range(20)]
    table = pd.DataFrame(
        {"region": rng.choice([*levels, None], 2000), "months": rng.choice([*range(9), -7, np.nan], 2000)}
    )
    table["y"] = 5 * (table.region == "region 19") + 2 * table.region.isna() + table.months.fillna(20).abs()
    mt_bench.fit(table, "y", special={"months": [-7]}, method="lightgbm", report_to="f.html")
    charts = dict(page("f.html")[1])
    names = charts["region, unconstrained"]["layout"]["yaxis"]["ticktext"]
    assert sorted(names[:-1]) == sorted(levels)
    assert names[-1].startswith("(missing)")
    *_, means, gap = charts["region, unconstrained"]["data"]
    by_level = pd.Series(means["x"], [names[int(place)] for place in means["y"]])
    assert by_level["region 19"] - by_level.median() == pytest.approx(5, abs=0.5)
    assert gap["x"][0] - by_level.median() == pytest.approx(2, abs=0.5)
    *_, means, code, gap = charts["months, unconstrained"]["data"]
    assert (code["name"][:7], gap["name"][:9], means["x"]) == ("code -7", "(missing)", list(range(9)))
    assert np.subtract([code["y"][0], gap["y"][0]], means["y"][0]) == pytest.approx([7, 20], abs=0.5)


def test_an_audits_mean_is_over_all_rows_and_an_order_hides_no_level(audit, no_pictures):
    table = X.assign(grade=np.resize(list("ABC"), 400))
    table = table.assign(y=table.grade.map(ord) * table.age)
    table.to_csv("t.csv", index=False)
    Path("t.yaml").write_text("data: t.csv\ntarget: y\nconstraints: [ordered: {feature: grade, pairs: [[A, B]]}]")
    model = mt_bench.fit("t.yaml", method="trees", save_to="m.mtb").model
    audit("m.mtb t.csv")
    ((_, chart),) = page()[1]
    assert chart["layout"]["xaxis"]["ticktext"] == list("ABC")
    means = [y for trace in chart["data"] if trace["name"] == "mean" for y in trace["y"]]
    assert means == pytest.approx([model.predict(table.assign(grade=grade)).mean() for grade in "ABC"])


# The favourable class and the threshold


def test_the_favourable_class_is_never_guessed(audit, files, fitted):
    with pytest.raises(InputError, match="favourable="):
        mt_bench.fairness(fitted["untold"], X, protected=LOANS.sex)
    assert "--favourable" in audit("untold.mtb t.csv --protected sex", 2)
    assert not Path("results").exists()
    for flags in ("", "--didi sex"):
        assert re.search("left out.*--favourable", audit(f"untold.mtb t.csv {flags}"))
        assert "--favourable" in page()[0]
        assert not Path("results/fairness.csv").exists()
    assert "For sex = f" in audit("untold.mtb t.csv --favourable good")


def test_a_fits_report_says_why_it_has_no_fairness_table():
    mt_bench.fit(LOANS, "outcome", constraints=[DIDI("sex")], method="linear", report_to="f.html")
    assert re.search("The fairness table is left out.*--favourable", page("f.html")[0])


@pytest.mark.parametrize(("flag", "threshold"), [("", 0.2), ("--threshold 0.6", 0.6)])
def test_the_threshold_is_the_models_unless_the_audit_has_one(audit, files, fitted, flag, threshold):
    Path("t.yaml").write_text("data: t.csv\ntarget: outcome\nconstraints: [didi: sex]")
    audit(f"told.mtb t.yaml {flag}")
    model = fitted["told"]
    is_refused = pd.Series(model.predict_proba(X)[:, list(model.classes_).index("bad")] >= threshold)

    def index(is_bad):
        return (is_bad.groupby(LOANS.sex).mean() - is_bad.mean()).abs().sum()

    assert pd.read_csv("results/audit.csv").value[0] == pytest.approx(index(is_refused) / index(LOANS.outcome == "bad"))
    rates = pd.read_csv("results/fairness.csv").selection_rate
    assert rates.tolist() == pytest.approx((~is_refused).groupby(LOANS.sex).mean().tolist())
    assert f"is under {threshold}" in page()[0]
    balance = mt_bench.audit(model, X, [ClassBalance()], threshold=threshold if flag else None)
    assert balance.value[0] == pytest.approx(abs(is_refused.mean() - 0.5))


def test_a_positive_class_that_sorts_first_keeps_its_threshold():
    model = mt_bench.TreesClassifier(positive="bad", favourable="good", threshold=0.2).fit(X, LOANS.outcome)
    table = mt_bench.fairness(model, X, LOANS.outcome, protected=LOANS.sex)
    is_accepted = pd.Series(model.predict(X) == "good")
    assert table.selection_rate.tolist() == pytest.approx(is_accepted.groupby(LOANS.sex).mean().tolist())
    missed = is_accepted[LOANS.outcome == "bad"].groupby(LOANS.sex).mean()
    assert table.false_negative_rate.tolist() == pytest.approx(missed.tolist())


# Files and text


@pytest.mark.parametrize(
    "name", ["audit.csv", "counter-examples.csv", "fairness.csv", "audit.md", "audit.html", "audit-worst.png"]
)
@pytest.mark.parametrize("role", ["data", "task's data", "model", "bystander"])
def test_an_audit_replaces_and_deletes_only_its_own_files(audit, files, name, role):
    content = Path("told.mtb" if role == "model" else "t.csv").read_bytes()
    Path(name).write_bytes(content)
    Path("t.yaml").write_text(f"data: {name}\ntarget: outcome")
    arguments = {"data": f"told.mtb {name}", "task's data": "told.mtb t.yaml", "model": f"{name} t.csv"}
    assert name in audit(f"{arguments.get(role, 'told.mtb t.csv')} --output .", 2)
    assert Path(name).read_bytes() == content


def test_an_audit_clears_away_an_earlier_ones_files(audit, files):
    audit("told.mtb t.csv --decreasing debt")
    assert len(list(Path("results").iterdir())) == 7
    audit("untold.mtb t.csv")
    assert {path.stem for path in Path("results").iterdir()} == {"audit", "audit-curves"}


def test_users_text_stays_text_in_every_output(audit):
    names = ["=1+1 $\\frac{$", "<img src=x> *a* [b](c) `d` |e __f__ \x1b[2J"]
    table = pd.DataFrame({names[0]: X.debt, names[1]: X.age, "@kind": np.resize(["=A1", "<b>x</b>"], 400)})
    table.to_csv("<i>t.csv", index=False)
    mt_bench.save_model(mt_bench.TreesRegressor().fit(table, X.debt + X.age / 30), "m.mtb")
    constraints = [{"decreasing": name} for name in names]
    Path("t.yaml").write_text(f"data: <i>t.csv\ntarget: y\nconstraints: {json.dumps(constraints)}")
    printed = audit("m.mtb t.yaml --protected @kind --rows 50")
    assert "\x1b" not in printed
    for path in Path("results").glob("*.csv"):
        with path.open(newline="") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(("=", "@"))]
    markdown = MarkdownIt("commonmark").enable("table").render(Path("results/audit.md").read_text("utf-8"))
    for html in (markdown, Path("results/audit.html").read_text("utf-8")):
        soup = BeautifulSoup(html, "html.parser")
        assert not soup.find_all(["a", "em", "code", "i"]) and not soup.find(src="x")
        cells = " ".join(cell.text for cell in soup.find_all("td"))
        assert all(text in cells for text in (names[0], names[1][:-5], "<b>x</b>"))


def test_a_csv_hides_no_formula_behind_a_space_or_a_carriage_return():
    table = pd.DataFrame({"=name": [" =1", "a\r=1", "b"]})
    write_csv(table, Path("t.csv"))
    with Path("t.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [["'=name"], ["' =1"], ["a\r=1"], ["b"]]
    pd.testing.assert_frame_equal(read_csv(Path("t.csv")), table)


def test_the_terminal_obeys_no_text(capsys):
    with console.progress("{a}\x1b", 1) as advance:
        advance("\x1b]0;title\x07")
    console.show_table(pd.DataFrame({"[red]\x1b[1m": ["\x9b2J\r"]}), "\u202e")
    printed = capsys.readouterr().out
    assert not set(printed) & set("\x1b\x07\x9b\r\u202e")
    assert r"[red]\x1b[1m" in printed


# Other tables, and the clock


@pytest.mark.parametrize("convert", [polars.from_pandas, pyarrow.table])
def test_polars_and_arrow_tables_are_read_by_name(fitted, convert):
    swapped = convert(X[["age", "debt"]])
    beside = convert(LOANS[["sex", "outcome"]])
    for model in (fitted["told"], LogisticRegression().fit(X, LOANS.outcome)):
        pd.testing.assert_frame_equal(
            mt_bench.fairness(model, swapped, beside["outcome"], protected=beside.select(["sex"]), favourable="good"),
            mt_bench.fairness(model, X, LOANS.outcome, protected=LOANS[["sex"]], favourable="good"),
        )
        for function in (mt_bench.worst_violations, response_curves):
            constraints = [Increasing("age"), Increasing("debt")]
            expected = function(model, X, constraints)
            assert len(expected)
            pd.testing.assert_frame_equal(function(model, swapped, constraints), expected)


def test_the_report_says_if_a_time_budget_cut_the_fit_short():
    table = X.assign(y=X.debt + X.age)
    mt_bench.fit(table, "y", method="blend", settings={"blend.time_budget": 1e-9}, report_to="f.html")
    assert re.search(r"Point \d: The time budget cut the training of the model short", page("f.html")[0])
