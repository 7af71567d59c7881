"""What a lender or an insurer asks of `fit`: an offset, an incumbent, a refit, decisions and a check for leaks."""

import io
import re
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mean_poisson_deviance

import mt_bench
from mt_bench._utils.resampling import Resampled
from mt_bench.auditing.decisions import Decisions

N = 1500
QUICK = {"method": "additive", "settings": {"additive.n_folds": 2}}
TASK = "data: rows.csv\nsplit: {column: part, test: test}\n"


@pytest.fixture
def rows():
    """Today's score knows of `known` alone."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"known": rng.normal(size=N), "new": rng.normal(size=N), "years": rng.uniform(0.2, 1, N)})
    table["sex"] = np.where(table.new + rng.normal(size=N) > 0, "f", "m")
    table["outcome"] = np.where(table.known + table.new + rng.logistic(size=N) > 1, "bad", "good")
    table["claims"] = rng.poisson(table.years * np.exp((table.known + table.new) / 2))
    table["part"] = np.resize(["train", "train", "test"], N)
    Path("t.yaml").write_text(f"{TASK}target: outcome\npositive: bad")
    Path("c.yaml").write_text(f"{TASK}target: claims\nobjective: poisson\nexposure: years")
    return table


def test_the_offset_is_needed_and_used_on_every_route(rows, cli):
    rows.assign(log_tariff=rows.known / 2 + 3).to_csv("rows.csv", index=False)
    out = cli("fit c.yaml --features new --increasing new --offset log_tariff --method additive --model m.mtb").out
    assert "Offset, which the model corrects: log_tariff" in out
    table = pd.read_csv("rows.csv")
    rates = pd.read_csv(io.StringIO(cli("predict m.mtb rows.csv --reasons 1").out))["rate"]
    assert np.corrcoef(np.log(rates), rows.known + rows.new)[0, 1] > 0.97
    np.testing.assert_allclose(
        mt_bench.load_model("m.mtb").predict(table[["new"]], offset=table.log_tariff + 1), np.e * rates
    )

    served = mlflow.pyfunc.load_model(re.search(r"-m (\S+)", out)[1])
    np.testing.assert_allclose(served.predict(table), rates * rows.years)
    cli("export m.mtb --output m.onnx")
    np.testing.assert_allclose(pd.read_csv(io.StringIO(cli("predict m.onnx rows.csv").out))["rate"], rates)
    cli("audit m.mtb rows.csv --require-proof")
    cli("monitor m.mtb rows.csv --no-track")

    table.drop(columns="log_tariff").to_csv("without.csv", index=False)
    assert "log_tariff" in cli("predict m.mtb without.csv", 2).err
    table.assign(log_tariff=table.log_tariff.mask(table.index == 4)).to_csv("gap.csv", index=False)
    assert "Row 6 of gap.csv, column 'log_tariff' is empty" in cli("predict m.mtb gap.csv", 2).err


@pytest.mark.parametrize("scale", ["probability", "points"])
def test_an_incumbent_score_is_a_rival_and_no_input(rows, scale):
    chances = expit(0.85 * rows.known - 0.85)
    today = chances if scale == "probability" else 600 - 30 * rows.known
    rows.assign(today=today).to_csv("rows.csv", index=False)
    result = mt_bench.fit("t.yaml", ignore=["claims", "years", "sex"], incumbent="today", **QUICK)
    assert result.model.schema_.names == ["known", "new"]

    is_test = rows.part == "test"
    is_bad = rows.outcome == "bad"
    if scale == "points":
        line = LogisticRegression(C=1e9).fit(rows[~is_test][["known"]], is_bad[~is_test])
        chances = line.predict_proba(rows[["known"]])[:, 1]
    expected = result.figures["test_log_loss"] / log_loss(is_bad[is_test], chances[is_test])
    assert result.incumbent["ratio"] == pytest.approx(expected, rel=1e-9 if scale == "probability" else 2e-3)
    assert result.incumbent["high"] < 1


@pytest.mark.parametrize("is_amount", [False, True])
def test_an_incumbent_premium_may_be_a_rate_or_an_amount_and_may_win(rows, is_amount):
    rates = np.exp((rows.known + rows.new) / 2)
    rows.assign(today=rates * rows.years**is_amount).to_csv("rows.csv", index=False)
    result = mt_bench.fit("c.yaml", features=["known"], incumbent="today", **QUICK)
    test = rows[rows.part == "test"]
    deviance = mean_poisson_deviance(test.claims / test.years, rates[test.index], sample_weight=test.years)
    assert result.incumbent["ratio"] == pytest.approx(result.figures["test_deviance"] / deviance)
    assert any("clearly higher loss than today" in point for point in result.concerns)


def test_a_refit_keeps_the_first_models_scores_and_saves_one_of_all_rows(rows):
    rows.to_csv("rows.csv", index=False)
    options = {"features": ["known", "new"], "increasing": ["new"], **QUICK}
    first = mt_bench.fit("t.yaml", **options)
    refitted = mt_bench.fit("t.yaml", refit=True, save_to="m.mtb", report_to="fit.html", **options)
    assert refitted.figures["test_log_loss"] == first.figures["test_log_loss"]
    n_rows = [model.model_.tables[0].totals.n_rows.sum() for model in (first.model, mt_bench.load_model("m.mtb"))]
    assert n_rows == [1000, N]
    page = Path("fit.html").read_text()
    assert "There are two models" in page
    assert "The refitted model has an audit of its own" in page
    assert "max_violation" not in page  # there is no table of zeros


@pytest.mark.parametrize("positive_is_good", [False, True])
def test_each_cut_off_has_the_rates_that_counting_gives(rows, positive_is_good):
    chances = expit(rows.known + rows.new - 1).to_numpy()
    is_positive = (rows.outcome == "bad").to_numpy()
    decisions = Decisions(chances, is_positive, np.ones(N), Resampled.of(N), rows[["sex"]], positive_is_good)
    cut_offs = decisions.cut_offs(0.123)
    assert [each.threshold for each in cut_offs if each.is_own] == [0.123]
    assert np.diff([each.acceptance_rate for each in cut_offs]).min() >= 0
    for cut_off in cut_offs:
        accepted = pd.Series(chances >= cut_off.threshold if positive_is_good else chances < cut_off.threshold)
        is_bad = ~is_positive if positive_is_good else is_positive
        by_sex = accepted.groupby(rows.sex).mean()
        assert cut_off.acceptance_rate == pytest.approx(accepted.mean())
        assert cut_off.bad_rate.value == pytest.approx(is_bad[accepted].mean())
        assert cut_off.impact_ratios["sex"] == pytest.approx(by_sex.min() / by_sex.max())
        assert cut_off.opportunity_gaps["sex"] == pytest.approx(np.ptp(accepted[~is_bad].groupby(rows.sex).mean()))


def test_the_reports_have_cut_offs_factors_and_the_card_and_no_drift_for_a_random_split(rows):
    rows.drop(columns="part").to_csv("rows.csv", index=False)
    fair = {"protected": ["sex"], "favourable": "good", "positive": "bad"}
    mt_bench.fit("rows.csv", "outcome", features=["known", "new"], report_to="credit.html", **fair, **QUICK)
    page = Path("credit.html").read_text()
    assert all(words in page for words in ("acceptance rate", "equal-opportunity gap by sex", "base points"))
    assert "Drift" not in page

    rows.to_csv("rows.csv", index=False)
    model = mt_bench.fit("c.yaml", features=["known", "sex"], report_to="claims.html", **QUICK).model
    women = rows.query("part == 'test' and sex == 'f'")
    ratio = women.claims.sum() / model.predict(women, women.years).sum()
    assert re.search(rf">sex: f</td>.*<span>{ratio:.2f}</span>", Path("claims.html").read_text())
    assert "Drift" in Path("claims.html").read_text()


@pytest.mark.parametrize("task", ["c.yaml", "t.yaml"])
def test_a_column_that_gives_the_target_away_is_pointed_out_on_the_terminal(rows, cli, task):
    is_event = rows.claims > 0 if task == "c.yaml" else rows.outcome == "bad"
    rows.assign(amount=np.random.default_rng(0).gamma(2, 500, N) * is_event).to_csv("rows.csv", index=False)
    command = f"fit {task} --method additive --set additive.n_folds=2 --no-report --no-track --features known,new"
    out = cli(f"{command},amount").out
    assert re.search(r"needs? a decision\.\n- 'amount' alone gives the target away", out)
    assert "gives the target away" not in cli(command).out


@pytest.mark.slow
def test_no_track_fits_without_importing_mlflow(rows, cli):
    rows.to_csv("rows.csv", index=False)
    words = ["fit", "t.yaml", "--method", "additive", "--no-track", "--model", "m.mtb"]
    code = f"import sys; from mt_bench.cli import main; assert main({words}) == 0; assert 'mlflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    assert Path("m.mtb").exists()
    assert "--register needs MLflow" in cli("fit t.yaml --no-track --register risk", 2).err
