"""An interval has an honest width, however few the cases or the events."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mt_bench
from mt_bench._utils.resampling import Estimate, Resampled
from mt_bench.auditing.drift import histogram, histogram_of_numbers, stability
from mt_bench.bench.evaluation import Part
from mt_bench.bench.judging import Judged
from mt_bench.datasets.task import Roles
from mt_bench.methods.linear import LinearClassifier
from mt_bench.reporting.concerns import verdict_on
from mt_bench.schema.columns import Schema

X = pd.DataFrame({"x": np.linspace(0, 1, 300)})


@pytest.fixture(scope="module")
def classifier():
    return LinearClassifier().fit(X, (np.random.default_rng(0).random(300) < X.x / 20).astype(int))


def ends(estimate):
    return estimate.low, estimate.high


@pytest.mark.parametrize("label", [0, 1])
def test_a_group_whose_labels_are_all_alike_gets_wilsons_bound(classifier, label):
    y = pd.Series([label] * 300)
    expected_share = classifier.predict_proba(X)[:, 1].mean()
    wilson = np.array(stats.binomtest(300 * label, 300).proportion_ci(method="wilson")) / expected_share
    line = mt_bench.fairness(classifier, X, y, protected=["a"] * 300, favourable=0).iloc[0]
    score = Judged.of(classifier, Part(X, y)).estimates()["actual over expected"]
    for low, high in ((line.actual_over_expected_low, line.actual_over_expected_high), ends(score)):
        assert low <= wilson[0] + 1e-6 and wilson[1] - 1e-6 <= high
        assert label or (low, high) == pytest.approx(wilson)


def test_a_tenth_without_events_has_a_width(classifier):
    tenths = Judged.of(classifier, Part(X, (X.x > 0.99).astype(int))).tenths()
    assert tenths.loc[0, ["low", "high"]].tolist() == pytest.approx(
        stats.binomtest(0, 30).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize("n_claims", [0, 1, 3])
def test_few_claims_get_the_exact_poisson_interval(n_claims):
    years = np.linspace(0.5, 1, 300)
    model = mt_bench.ConstantRegressor(objective="poisson").fit(X, np.arange(300) % 100 == 0, exposure=years)
    claims = pd.Series(np.arange(300) < n_claims, dtype=float)
    counts = np.nan_to_num([stats.chi2.ppf(0.025, 2 * n_claims), stats.chi2.ppf(0.975, 2 * n_claims + 2)]) / 2
    score = Judged.of(model, Part(X.assign(years=years), claims, Roles(exposure="years"))).estimates()
    line = mt_bench.fairness(model, X, claims, protected=["a"] * 300, exposure=years).iloc[0]
    for low, high in (
        ends(score["actual over expected"]),
        (line.actual_over_expected_low, line.actual_over_expected_high),
    ):
        assert high == pytest.approx(counts[1] / 3, rel=1e-4)
        assert 0 <= low <= counts[0] / 3 + 1e-9


def test_a_group_of_one_row_gets_no_interval_for_a_mean_and_a_wide_one_for_a_rate(classifier):
    groups = ["alone"] + ["others"] * 299
    numbers = mt_bench.fairness(lambda rows: rows.x + 1, X, X.x * 3 + 2, protected=groups).iloc[0]
    assert numbers.filter(regex="_(low|high)$").isna().all()
    assert numbers.mean_prediction == 1
    classes = mt_bench.fairness(classifier, X, [0] * 299 + [1], protected=groups, favourable=0).iloc[0]
    for figure in ("selection_rate", "adverse_impact_ratio", "false_positive_rate", "actual_over_expected"):
        assert classes[f"{figure}_high"] - classes[f"{figure}_low"] > 0.75


def test_an_interval_of_no_width_is_neither_shown_nor_called_clear():
    assert Estimate(0.5, 0.5, 0.5).shown(".1f") == "0.5"
    assert Estimate(1.001, 0.998, 1.004).shown(".2f") == "1.001 (0.998 to 1.004)"
    one_customer = Resampled.of(50, ["a"] * 50).ratio(np.arange(50.0), np.full(50, 100.0))
    assert verdict_on(one_customer) == "too few cases to tell"


def test_a_mean_of_few_rows_gets_students_interval():
    values = np.array([-1.0, 4.0, 2.5])
    assert ends(Resampled.of(3).ratio(values, np.ones(3))) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_the_intervals_of_rare_amounts_cover_the_truth():
    """Each bin has 200 policies, which expect two claims of about 1,000. One in seven has none."""
    rng = np.random.default_rng(0)
    costs = rng.gamma(2 * rng.poisson(0.01, 60_000), 500)
    found = Resampled.of(60_000).ratio_in_bins(costs, np.ones(60_000), np.arange(60_000) // 200)
    assert np.mean([each.low <= 10 <= each.high for each in found]) >= 0.95
    assert np.median([each.high for each in found]) < 50


def test_a_perfect_ranking_of_few_rows_is_not_certain(classifier):
    def scores(n_each):
        rows = pd.DataFrame({"x": np.linspace(0, 1, 2 * n_each)})
        return Judged.of(classifier, Part(rows, (rows.x > 0.5).astype(int))).estimates()

    few, many = scores(3), scores(300)
    for name in ("Gini", "KS"):
        assert few[name].value == few[name].high == 1
        assert few[name].low < 0.5 < many[name].low < 1


def test_the_ks_of_a_model_that_knows_nothing_may_be_zero(classifier):
    y = pd.Series(np.random.default_rng(1).integers(2, size=300))
    assert Judged.of(classifier, Part(X, y)).estimates()["KS"].low == 0


def test_drift_shows_below_a_cap_and_between_codes():
    under_cap = np.linspace(0, 1, 50, endpoint=False)
    earlier, later = np.r_[under_cap, np.ones(950)], np.r_[np.tile(under_cap, 10), np.ones(500)]
    assert stability(histogram_of_numbers("x", earlier), later, (1000, 1000)).psi == pytest.approx(
        0.45 * np.log(10) + 0.45 * np.log(0.95 / 0.5)
    )
    earlier, later = (np.r_[np.arange(950.0), np.repeat([-7, -8], counts)] for counts in ([40, 10], [10, 40]))
    (column,) = Schema.infer(pd.DataFrame({"x": earlier}), special={"x": [-8, -7]}).columns
    assert stability(histogram(column, earlier), later, (1000, 1000)).psi == pytest.approx(0.06 * np.log(4))


def test_the_drift_of_unordered_classes_is_that_of_their_shares():
    y = pd.Series(np.resize(["a", "b", "c"], 300))
    _, true = Judged.of(LinearClassifier().fit(X, y), Part(X, y)).predicted_and_true
    assert true.tolist() == [0, 1, 2] * 100
