"""GeDI, equal opportunity and equalised odds, against fairlearn's metrics and NumPy's polynomial fit."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from sklearn.linear_model import LogisticRegression

import mt_bench
from mt_bench import audit
from mt_bench.constraints import DIDI, EqualizedOdds, EqualOpportunity, GeDI
from mt_bench.errors import InputError, UnsupportedError

N = 900


@pytest.fixture
def people():
    """Features, protected columns, labels, weights, and a model that sees the features alone."""
    rng = np.random.default_rng(0)
    protected = pd.DataFrame({"age": rng.uniform(18, 80, N), "race": rng.choice(list("abc"), N)})
    X = pd.DataFrame({"income": rng.normal(size=N) + protected.age / 30 + (protected.race == "a")})
    y = (X.income + rng.logistic(size=N) > 2).astype(int)
    return X, protected, y, rng.gamma(2, 1, N), LogisticRegression().fit(X, y)


def trend(numbers, values, degree, weights):
    scaled = (numbers - numbers.min()) / np.ptp(numbers)
    return np.abs(np.polyfit(scaled, values, degree, w=np.sqrt(weights))[:-1]).sum()


@pytest.mark.parametrize("degree", [1, 3, 5])
@pytest.mark.parametrize("scale", ["class", "probability"])
def test_gedi_is_the_size_of_a_fitted_polynomial(people, degree, scale):
    X, protected, y, weights, model = people
    age = protected.age.round().mask(np.arange(N) % 10 == 0)
    labels = y.mask(np.arange(N) % 7 == 0)
    table = audit(model, X, [GeDI("age", degree, scale=scale)], y=labels, protected=age, sample_weight=weights)

    outputs = model.predict(X) if scale == "class" else model.predict_proba(X)[:, 1]
    has_age = age.notna()
    has_both = has_age & labels.notna()
    of_outputs = trend(age[has_age], outputs[has_age], degree, weights[has_age])
    of_labels = trend(age[has_both], y[has_both], degree, weights[has_both])
    assert table["value"].item() == pytest.approx(of_outputs / of_labels)
    assert table.attrs["notes"] == [f"{GeDI('age', degree)} leaves out 90 row(s) that have no number in that column."]


def test_gedi_follows_the_order_of_categories_and_leaves_out_special_codes():
    grade = pd.Categorical(list("ccccbba") * 4, categories=list("abc"), ordered=True)
    X = pd.DataFrame({"grade": grade, "age": [20, 30, 40, 50, 60, 70, -9] * 4})
    y = np.arange(28.0) % 7
    model = mt_bench.TreesRegressor(random_state=0).fit(X, y, special={"age": [-9]})
    outputs = model.predict(X)
    ones = np.ones(28)
    real = (X.age > 0).to_numpy()
    by_grade = trend(grade.codes, outputs, 2, ones) / trend(grade.codes, y, 2, ones)
    by_age = trend(X.age[real], outputs[real], 1, ones[real]) / trend(X.age[real], y[real], 1, ones[real])
    found = audit(model, X, [GeDI("grade", degree=4), GeDI("age")], y=y)["value"]
    assert found.tolist() == pytest.approx([by_grade, by_age], abs=1e-9)

    squares = audit(lambda X: X.grade.cat.codes**2.0, X, [GeDI("grade")], y=grade.codes * 1.0)["value"].item()
    assert squares == pytest.approx(np.polyfit(grade.codes, grade.codes**2, 1)[0])


def test_the_gaps_between_rates_are_fairlearns(people):
    X, protected, y, weights, model = people
    race = protected.race.mask(np.arange(N) % 6 == 0)
    is_known = np.arange(N) % 7 > 0
    constraints = [EqualOpportunity("race"), EqualOpportunity("race", among="negative"), EqualizedOdds("race")]
    table = audit(model, X, constraints, y=y.where(is_known), protected=race, sample_weight=weights)

    labels = y[is_known]
    predicted = model.predict(X)[is_known]
    rows = {"sensitive_features": race.fillna("gap")[is_known], "sample_weight": weights[is_known]}
    expected = [
        metrics.equal_opportunity_difference(labels, predicted, **rows),
        metrics.equal_opportunity_difference(1 - labels, 1 - predicted, **rows),
        metrics.equalized_odds_difference(labels, predicted, **rows),
    ]
    assert table["value"].tolist() == pytest.approx(expected)
    assert table["measure"].tolist() == ["opportunity_gap", "opportunity_gap", "odds_gap"]
    assert table["max_violation"].tolist() == pytest.approx(np.array(expected) - 0.02)


def test_equalised_odds_compares_every_class_among_every_label(people):
    X, protected, _, _, _ = people
    y = np.digitize(X.income + np.random.default_rng(1).normal(size=N), [1.2, 2.6])
    model = LogisticRegression().fit(X, y)
    rates = pd.DataFrame(model.predict_proba(X)).groupby([y, protected.race]).mean().groupby(level=0)
    found = audit(model, X, [EqualizedOdds("race", scale="probability")], y=y, protected=protected)["value"].item()
    assert found == pytest.approx((rates.max() - rates.min()).max(axis=None))
    with pytest.raises(UnsupportedError, match="needs two classes"):
        audit(model, X, [EqualOpportunity("race")], y=y, protected=protected)


@pytest.mark.parametrize("positive", ["bad", "good"])
@pytest.mark.parametrize("favourable", ["bad", "good"])
def test_equal_opportunity_follows_the_models_favourable_class(people, positive, favourable):
    X, protected, y, _, _ = people
    labels = y.map({0: "bad", 1: "good"})
    model = mt_bench.TreesClassifier(random_state=0, positive=positive, favourable=favourable).fit(X, labels)
    found = audit(model, X, [EqualOpportunity("race")], y=labels, protected=protected)["value"].item()
    expected = metrics.equal_opportunity_difference(
        labels == favourable, model.predict(X) == favourable, sensitive_features=protected.race
    )
    assert found == pytest.approx(expected)


def test_tiny_cells_are_left_out_with_a_note_and_empty_ones_do_no_harm(people):
    X, protected, y, _, model = people
    predicted = model.predict(X)
    race = protected.race.copy()
    race[np.flatnonzero((y == 1) & (predicted == 0))[:2]] = "tiny"  # which has no row of the other class
    is_common = race != "tiny"
    common = metrics.equalized_odds_difference(y[is_common], predicted[is_common], sensitive_features=race[is_common])

    table = audit(model, X, [EqualizedOdds("race"), EqualizedOdds("race", min_rows=1)], y=y, protected=race)
    highest_rate = pd.Series(predicted)[y == 1].groupby(race).mean().max()
    assert table["value"].tolist() == pytest.approx([common, highest_rate])
    (note,) = table.attrs["notes"]
    assert "leaves out 2 row(s)" in note

    alone = audit(model, X, [EqualizedOdds("race")], y=y, protected={"race": ["a"] * N})
    assert "compares nothing" in alone.attrs["notes"][0]


@pytest.mark.parametrize("is_hidden", [False, True])
def test_didi_on_many_numbers_is_refused_and_names_gedi(people, is_hidden):
    X, protected, y, _, model = people
    ages = protected[["age"]].round()
    estimator = mt_bench.MovingTargetsClassifier(constraints=[DIDI("age")])

    def check(ages):
        return estimator.check(X, y, protected=ages) if is_hidden else estimator.check(X.join(ages), y)

    with pytest.raises(InputError, match=r"63 numbers in 'age'\. Use GeDI"):
        check(ages)
    with pytest.raises(InputError, match="Use GeDI"):
        audit(model, X, [DIDI("age")], y=y, protected=ages)
    check(ages.astype("category"))
    check(ages // 10)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: GeDI("age", degree=0), "degree"),
        (lambda: GeDI("age", degree=1.5), "degree"),
        (lambda: GeDI(["age", "race"]), "one column"),
        (lambda: GeDI("race"), "Use DIDI"),
        (lambda: GeDI("blank"), "finds no number"),
        (lambda: EqualizedOdds("race", gap=2), "gap"),
        (lambda: EqualizedOdds([]), "needs a protected column"),
        (lambda: EqualizedOdds("age"), "use GeDI"),
        (lambda: EqualizedOdds("race", scale="logit"), "scale"),
        (lambda: EqualOpportunity("race", among="good"), "among"),
    ],
)
def test_a_bound_that_has_no_meaning_is_refused(people, make, cause):
    X, protected, y, _, _ = people
    with pytest.raises(InputError, match=cause):
        mt_bench.BlendClassifier(constraints=[make()]).check(X, y, protected=protected.assign(blank=np.nan))


def test_rates_need_classes_and_labels(people):
    X, protected, _, _, model = people
    with pytest.raises(UnsupportedError, match="Use DIDI or GeDI"):
        mt_bench.BlendRegressor(constraints=[EqualizedOdds("race")]).check(X, X.income, protected=protected)
    with pytest.raises(InputError, match="Supply the target"):
        audit(model, X, [EqualizedOdds("race")], protected=protected)
