"""Each figure on the reports of the credit and claims tutorials, against a calculation of its own.

The data and the options are the tutorials', but the method is a quick one. All figures are read from the page.
"""

import json
import re
import runpy
from dataclasses import dataclass
from itertools import combinations
from math import factorial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from scipy import special, stats
from sklearn import metrics

import mt_bench
from mt_bench.datasets.task_file import load_task_file

pytestmark = pytest.mark.slow

CREDIT = """
target: outcome
positive: bad
special: {months_since_arrears: [-7]}
split: {time: applied, cutoff: 2024-01-01}
protected: [sex, age_band]
favourable: good
threshold: 0.2
constraints: [increasing: utilisation, decreasing: income, decreasing: months_since_arrears, %s]
"""
POLICIES = "exposure: years\ngroup: customer\n"
TASKS = {
    "risk": CREDIT % "bounded: [0.005, null]",
    "fair": CREDIT % "didi: {protected: sex, ratio: 0.2, scale: probability}",
    "frequency": POLICIES
    + "target: claims\nignore: [cost]\nobjective: poisson\nconstraints: [increasing: malus, increasing: power]",
    "premium": POLICIES
    + "target: cost\nignore: [claims]\nobjective: tweedie\n"
    + "constraints: [increasing: power, slope: {feature: malus, low: 0, high: 15}, bounded: [60, null]]",
}
NUMBER = r"-?\d[\d,]*\.?\d*(?:e[-+]\d+)?%?"
ALL = ["risk", "frequency", "premium"]


@dataclass
class Report:
    """The rows are labelled by their lines in the file. `actual` is 0 or 1, or a rate, and `weight` any exposure."""

    name: str
    task_file: object
    model: object
    page: BeautifulSoup
    train: pd.DataFrame
    held: pd.DataFrame

    @property
    def is_credit(self):
        return self.name in ("risk", "fair")

    @property
    def features(self):
        return list(self.model.feature_names_in_)

    def predict(self, rows, model=None):
        model = model or self.model
        if self.is_credit:
            return model.predict_proba(rows[self.features])[:, list(model.classes_).index("bad")]
        return model.predict(rows[self.features])

    def losses(self, rows, predictions):
        """Each row's, from the definitions."""
        y = rows["actual"]
        if self.is_credit:
            return -np.log(np.where(y, predictions, 1 - predictions))
        if self.name == "frequency":
            return 2 * (special.xlogy(y, y / predictions) - y + predictions)
        return 4 * (np.sqrt(y) - np.sqrt(predictions)) ** 2 / np.sqrt(predictions)

    def table(self, *columns):
        for table in self.page.find_all("table"):
            header, *lines = ([cell.get_text() for cell in row.find_all(["th", "td"])] for row in table.find_all("tr"))
            if set(columns) <= set(header):
                return pd.DataFrame(lines, columns=header).set_index(columns[0])
        raise AssertionError(f"No table has {columns}")

    def charts(self):
        figures = self.page.find_all("figure")
        return {figure.figcaption.text: json.loads(figure.script.string) for figure in figures}

    @property
    def text(self):
        return " ".join(tag.get_text() for tag in self.page.find_all(["p", "li"]))

    def interval(self, rows, above, below):
        """The delta method's for a ratio of sums, in which a customer is one case."""
        cases = rows.index if self.is_credit else rows["customer"]
        ratio = np.sum(above) / np.sum(below)
        residuals = pd.Series(np.asarray(above - ratio * below), rows.index).groupby(cases).sum()
        return ratio, 1.96 * np.sqrt((residuals**2).sum()) / np.sum(below)


@pytest.fixture(scope="module")
def reports(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tutorials")
    made = {}

    def report(name):
        if name in made:
            return made[name]
        source = "applications" if name in ("risk", "fair") else "policies"
        table = runpy.run_path(str(root / f"examples/make_{source}.py"))[f"make_{source}"]()
        table.to_csv(folder / f"{source}.csv", index=False)
        task_file = folder / f"{name}.yaml"
        task_file.write_text(f"data: {source}.csv\n{TASKS[name]}")
        method = "symmetric-trees" if name == "fair" else "trees"
        model = mt_bench.fit(task_file, method=method, report_to=folder / "page.html").model
        table.index += 2  # under the header
        if source == "applications":
            table = table.assign(actual=(table["outcome"] == "bad") * 1.0, weight=1.0)
            is_held = table["applied"] >= "2024-01-01"
        else:
            amounts = table["claims" if name == "frequency" else "cost"]
            table = table.assign(actual=amounts / table["years"], weight=table["years"])
            is_held = table["customer"].isin(load_task_file(task_file).load().X_test["customer"])
        page = BeautifulSoup((folder / "page.html").read_text("utf-8"), "html.parser")
        made[name] = Report(name, task_file, model, page, table[~is_held], table[is_held])
        return made[name]

    return report


@pytest.fixture
def report(request, reports):
    return reports(request.param)


def numbers(cell):
    return [float(word.strip("%").replace(",", "")) / (100 if "%" in word else 1) for word in re.findall(NUMBER, cell)]


def assert_shows(cell, *values):
    """The cell begins with these figures, each right to its last digit."""
    words = re.findall(NUMBER, cell)
    assert len(words) >= len(values), cell
    for word, value in zip(words, values, strict=False):
        digits, _, power = word.strip("%").partition("e")
        last_digit = 10.0 ** (int(power or 0) - len(digits.partition(".")[2]) - 2 * ("%" in word))
        assert abs(numbers(word)[0] - value) <= 0.5001 * last_digit, (cell, values)


def assert_interval(cell, value, half_width, rel=0.15):
    assert_shows(cell, value)
    _, low, high = numbers(cell)
    assert low <= value + 0.005 and value - 0.005 <= high
    assert high - low == pytest.approx(2 * half_width, rel=rel), cell


def assert_wilson(cell, is_hit):
    interval = stats.binomtest(int(is_hit.sum()), len(is_hit)).proportion_ci(method="wilson")
    assert_shows(cell, is_hit.mean(), *interval)


@pytest.mark.parametrize("report", ALL, indirect=True)
def test_counts_and_ranges(report):
    train, held = report.train, report.held
    assert f"{len(train) + len(held):,} rows from" in report.text
    assert f"{len(train):,} labelled rows train the model, and {len(held):,} are held out" in report.text
    assert f"Scores are from all {len(held):,} held-out rows" in report.text
    columns = report.table("feature", "values")
    assert sorted(columns.index) == sorted(report.features)
    for name, shown in columns["values"].items():
        if columns["kind"][name] == "category":
            assert shown.split(", ") == train[name].value_counts().index.tolist()
        else:
            assert_shows(shown, train[name][train[name] != -7].min(), train[name].max())
    if report.is_credit:
        n_coded = (pd.concat([train, held])["months_since_arrears"] == -7).sum()
        assert_shows(columns["missing"]["months_since_arrears"], n_coded)
        assert f"from {held['applied'].min():%Y-%m-%d} on" in report.text


@pytest.mark.parametrize("report", ALL, indirect=True)
def test_scores(report):
    shown = report.table("score", "held-out rows")
    for column, rows in (("held-out rows", report.held), ("training rows", report.train)):
        y, weights, predictions = rows["actual"], rows["weight"], report.predict(rows)
        expected = {"actual over expected": (y @ weights) / (predictions @ weights)}
        if report.is_credit:
            expected["Gini"] = 2 * metrics.roc_auc_score(y, predictions) - 1
            expected["KS"] = stats.ks_2samp(predictions[y == 0], predictions[y == 1]).statistic
            expected["log_loss"] = metrics.log_loss(y, predictions)
        else:
            options = {"sample_weight": weights, "power": 1 if report.name == "frequency" else 1.5}
            expected["deviance"] = metrics.mean_tweedie_deviance(y, predictions, **options)
            expected["d2"] = metrics.d2_tweedie_score(y, predictions, **options)
        assert set(shown.index) == set(expected)
        for name, value in expected.items():
            assert_shows(shown[column][name], value)
    verdict = report.page.find(class_="verdict").text
    assert all(f"{name} is {shown['held-out rows'][name]}" in verdict for name in shown.index.difference(["log_loss"]))


@pytest.mark.parametrize("report", ALL, indirect=True)
def test_the_intervals_of_the_scores(report):
    shown, rows = report.table("score", "held-out rows")["held-out rows"], report.held
    y, weights, predictions = rows["actual"], rows["weight"], report.predict(rows)
    losses = report.losses(rows, predictions) * weights
    assert_interval(shown["log_loss" if report.is_credit else "deviance"], *report.interval(rows, losses, weights))
    assert_interval(shown["actual over expected"], *report.interval(rows, y * weights, predictions * weights))
    if not report.is_credit:
        constant = np.full(len(rows), np.average(y, weights=weights))
        left, half_width = report.interval(rows, losses, report.losses(rows, constant) * weights)
        assert_interval(shown["d2"], 1 - left, half_width)
        return
    beats = (1 + np.sign(predictions[y == 1][:, None] - predictions[y == 0])) / 2
    variance = sum(means.var(ddof=1) / len(means) for means in (beats.mean(axis=0), beats.mean(axis=1)))  # DeLong's
    assert_interval(shown["Gini"], 2 * beats.mean() - 1, 2 * 1.96 * np.sqrt(variance))
    widest = stats.ks_2samp(predictions[y == 0], predictions[y == 1])
    below = [predictions[y == label] <= widest.statistic_location for label in (0, 1)]
    error = np.sqrt(sum(side.var() / len(side) for side in below))
    assert_interval(shown["KS"], widest.statistic, 1.96 * error, rel=0.25)


@pytest.mark.parametrize("report", ALL, indirect=True)
def test_calibration_and_lift(report):
    shown, charts = report.table("tenth", "lift"), report.charts()
    rows = report.held.assign(prediction=report.predict(report.held)).sort_values("prediction")
    sizes = [int(numbers(cell)[0]) for cell in shown["rows"]]
    assert (len(sizes), sum(sizes)) == (10, len(rows))
    total = rows["actual"] @ rows["weight"]
    for at, start in enumerate(np.cumsum([0, *sizes[:-1]])):
        line, tenth = shown.iloc[at], rows.iloc[start : start + sizes[at]]
        y, weights = tenth["actual"], tenth["weight"]
        # A tenth ends with the first prediction that takes the weight so far to its share.
        last = tenth["prediction"].max()
        shares = [
            rows["weight"][side].sum() / rows["weight"].sum()
            for side in (rows.prediction < last, rows.prediction <= last)
        ]
        assert shares[0] < (at + 1) / 10 <= shares[1] + 1e-9
        mean, half_width = report.interval(tenth, y * weights, weights)
        if report.is_credit:
            assert_wilson(line["actual"], y)
        else:
            assert_interval(line["actual"], mean, half_width, rel=0.4)
        expected = np.average(tenth["prediction"], weights=weights)
        lift = mean / (total / rows["weight"].sum())
        assert_shows(line["expected"], expected)
        assert_shows(line["lift"], lift)
        assert_shows(
            line["share of the total from here up"], (rows["actual"] * rows["weight"]).iloc[start:].sum() / total
        )
        calibration, lifts = charts["Calibration"]["data"][1], charts["Lift"]["data"][1]
        assert (calibration["x"][at], calibration["y"][at], lifts["y"][at]) == pytest.approx((expected, mean, lift))


@pytest.mark.parametrize("report", ALL, indirect=True)
def test_rivals(report):
    rows, shown = report.held, report.table("model", "pct_violation")
    y, weights = rows["actual"], rows["weight"]
    loss_name = "log_loss" if report.is_credit else "deviance"
    constant = np.average(report.train["actual"], weights=report.train["weight"])
    answers = {
        "trees": report.predict(rows),
        "lightgbm": report.predict(rows, mt_bench.fit(report.task_file, method="lightgbm").model),
        "constant": np.full(len(rows), constant),
    }
    losses = {name: report.losses(rows, predictions) * weights for name, predictions in answers.items()}
    for name, predictions in answers.items():
        line = shown.loc[name]
        assert_shows(line[loss_name], losses[name].sum() / weights.sum())
        assert line["pct_violation"] == "0%"
        if report.is_credit:
            assert_shows(line["auc"], metrics.roc_auc_score(y, predictions))
            assert_shows(line["accuracy"], ((predictions >= 0.2) == y).mean())
        else:
            assert_shows(line["actual_over_expected"], (y @ weights) / (predictions @ weights))
        if name != "trees":
            assert_interval(line.iloc[-2], *report.interval(rows, losses["trees"], losses[name]), rel=0.25)
    for name in ("linear", "unconstrained trees"):
        ratio, low, high = numbers(shown.loc[name].iloc[-2])
        assert ratio == pytest.approx(
            numbers(shown[loss_name]["trees"])[0] / numbers(shown[loss_name][name])[0], abs=2e-3
        )
        is_supported = {"trees": high <= 1, name: low >= 1, "neither, clearly": low <= 1 <= high}
        assert is_supported[shown["which is better"][name]]


@pytest.mark.parametrize("report", ALL, indirect=True)
def test_importances_are_mean_shapley_values_over_the_held_out_rows(report):
    features, train = report.features, report.train
    typical = {
        name: cells.mode()[0] if cells.dtype.kind == "O" else cells[cells != -7].quantile(0.5, "lower")
        for name, cells in train[features].items()
    }
    link = special.logit if report.is_credit else np.log
    worth = {
        frozenset(kept): link(report.predict(report.held.assign(**{f: typical[f] for f in features if f not in kept})))
        for size in range(5)
        for kept in combinations(features, size)
    }
    chart = report.charts()["Importance"]
    shown = dict(zip(chart["layout"]["yaxis"]["ticktext"], chart["data"][0]["x"], strict=True))
    for name in features:
        shapley = sum(
            factorial(len(kept)) * factorial(3 - len(kept)) / 24 * (worth[kept | {name}] - worth[kept])
            for kept in worth
            if name not in kept
        )
        assert shown[name] == pytest.approx(np.abs(shapley).mean())


@pytest.mark.parametrize("report", ALL, indirect=True)
def test_curves_are_means_over_the_held_out_rows(report):
    held = report.held
    charts = {chart["layout"]["xaxis"]["title"]["text"]: chart for chart in report.charts().values()}
    assert f"A mean is over all {len(held):,} held-out rows" in report.text
    for name in report.features:
        axis, traces = charts[name]["layout"]["xaxis"], {trace["name"]: trace for trace in charts[name]["data"]}
        mean, single = traces.pop("mean"), traces.pop("one row, all else held")
        values = axis.get("ticktext", mean["x"])
        if "ticktext" in axis:
            assert sorted(values) == sorted(held[name].unique())
        row = held.loc[[int(re.search(r"row (\d+)", single["hovertext"][0])[1])]]
        for at in {0, len(values) // 2, len(values) - 1}:
            assert mean["y"][at] == pytest.approx(report.predict(held.assign(**{name: values[at]})).mean())
            assert single["y"][at] == pytest.approx(report.predict(row.assign(**{name: values[at]}))[0])
        if name == "months_since_arrears":
            label, code = traces.popitem()
            assert_shows(label, -7, (held[name] == -7).mean())
            assert code["y"] == pytest.approx([report.predict(held.assign(**{name: -7})).mean()] * 2)
        assert not traces


@pytest.mark.parametrize("report", ALL, indirect=True)
def test_what_the_audit_calls_proved_holds_by_brute_force(report):
    verdicts = report.table("constraint", "verdict")
    assert set(verdicts["verdict"]) == {"proved"}
    assert "max_violation" not in report.text
    rows = report.held[:40]
    for constraint in verdicts.index:
        kind, name = re.match(r"(\w+)\((\w+)", constraint).groups()
        if kind == "Bounded":
            assert report.predict(report.held).min() >= numbers(constraint)[0]
            continue
        grid = np.linspace(0, 1.5 * report.train[name].max(), 50)
        curves = report.predict(rows.loc[rows.index.repeat(50)].assign(**{name: np.tile(grid, 40)})).reshape(40, 50)
        slopes = np.diff(curves) / np.diff(grid) * (-1 if kind == "Decreasing" else 1)
        assert slopes.min() >= -1e-9
        assert kind != "Slope" or slopes.max() <= 15 + 1e-9


def test_fairness(reports):
    report = reports("risk")
    rows = report.held.assign(chance=report.predict(report.held))
    rows["sex and age_band"] = rows["sex"] + ", " + rows["age_band"]
    shown = report.table("protected", "selection rate")
    assert "its probability of 'bad' is under 0.2" in report.text
    assert len(shown) == 2 + 2 + 4
    for column, line in shown.iterrows():
        group = rows[rows[column] == line["group"]]
        is_accepted = group["chance"] < 0.2
        assert_shows(line["rows"], len(group))
        assert_wilson(line["selection rate"], is_accepted)
        assert_wilson(line["false positive rate"], ~is_accepted[group["actual"] == 0])
        assert_wilson(line["false negative rate"], is_accepted[group["actual"] == 1])
        assert_interval(line["actual over expected"], *report.interval(group, group["actual"], group["chance"]))
        best = (rows["chance"] < 0.2).groupby(rows[column]).agg(["mean", "size"]).sort_values("mean").iloc[-1]
        ratio = is_accepted.mean() / best["mean"]
        if ratio == 1:
            assert line["adverse impact ratio"] == "1.00"
        else:
            variance = (1 / is_accepted.mean() - 1) / len(group) + (1 / best["mean"] - 1) / best["size"]  # Katz's
            assert_interval(line["adverse impact ratio"], ratio, 1.96 * ratio * np.sqrt(variance), rel=0.2)


def test_the_fairness_bound_and_its_cost(reports):
    report = reports("fair")
    free_file = report.task_file.with_name("free.yaml")
    free_file.write_text(re.sub(r", didi: \{.*\}", "", report.task_file.read_text()))
    models = {
        "symmetric-trees": report.model,
        "symmetric-trees without DIDI": mt_bench.fit(free_file, method="symmetric-trees").model,
    }

    def index(values, rows):
        values = pd.Series(values, rows.index)
        return (values.groupby(rows["sex"]).mean() - values.mean()).abs().sum()

    shown = report.table("model", "measure")
    for name, model in models.items():
        for column, rows in (("training rows", report.train), ("held-out rows", report.held)):
            assert_shows(shown[column][name], index(report.predict(rows, model), rows) / index(rows["actual"], rows))
    losses = [report.losses(report.held, report.predict(report.held, model)) for model in models.values()]
    cost = re.search(r"The cost: the held-out loss is (.*?) times", report.text)[1]
    assert_interval(cost, *report.interval(report.held, *losses), rel=0.25)


def test_drift(reports):
    assert "PSI" not in reports("frequency").text  # its customers are split at random
    report = reports("risk")
    shown = report.table("column", "PSI")
    sides = [
        rows.assign(**{"(prediction)": report.predict(rows), "(target)": rows["actual"]})
        for rows in (report.train, report.held)
    ]
    inverse_sizes = sum(1 / len(rows) for rows in sides)
    assert set(shown.index) == {"(prediction)", "(target)", *report.features}
    for name, line in shown.iterrows():
        bins = [rows[name] for rows in sides]
        if bins[0].nunique() > 10:
            real = bins[0][bins[0] != -7]
            edges = real.quantile(np.arange(1, 10) / 10, "lower").unique()
            shares = real.value_counts(normalize=True)
            apart = [-7, *shares.index[shares > 0.1]]
            bins = [
                pd.cut(cells, [-np.inf, *edges, np.inf], labels=False).mask(cells.isin(apart), cells - 1e6)
                for cells in bins
            ]
        counts = pd.concat([cells.value_counts() for cells in bins], axis=1).fillna(0.5).to_numpy()
        before, after = (counts / counts.sum(axis=0)).T
        assert_shows(line["PSI"], stats.entropy(before, after) + stats.entropy(after, before))
        assert_shows(line["by chance"], stats.chi2.ppf(0.95, len(before) - 1) * inverse_sizes)


def test_drift_counts_a_customer_once():
    rng = np.random.default_rng(0)
    customers = pd.DataFrame({"customer": range(200), "owner": rng.choice(["no", "yes"], 200)})
    customers["part"] = np.where(customers["customer"] < 150, "early", "late")
    rows = customers.loc[customers.index.repeat(5)]
    rows.assign(y=rng.normal(size=len(rows))).to_csv("rows.csv", index=False)
    task = "version: 1\ndata: rows.csv\ntarget: y\ngroup: customer\nsplit: {column: part, test: [late]}\n"
    Path("task.yaml").write_text(task)
    mt_bench.fit("task.yaml", method="trees", report_to="r.html")
    page = BeautifulSoup(Path("r.html").read_text(), "html.parser")
    shown = Report("grouped", None, None, page, rows, rows).table("column", "PSI")
    assert_shows(shown["by chance"]["owner"], stats.chi2.ppf(0.95, 1) * (1 / 150 + 1 / 50))
