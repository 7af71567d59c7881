"""The blend and SBR land inside GeDI, equal opportunity and equalised odds, measured by other libraries."""

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics
from sklearn.exceptions import ConvergenceWarning

import mt_bench
from mt_bench.constraints import DIDI, EqualizedOdds, EqualOpportunity, GeDI, Increasing
from mt_bench.methods.lightgbm import LightGBMClassifier, LightGBMRegressor

N = 1200


def people():
    """Features, protected columns, a number that follows them, and weights. `job` gives the sex away."""
    rng = np.random.default_rng(0)
    protected = pd.DataFrame({"age": rng.uniform(18, 80, N), "sex": rng.choice(["f", "m"], N)})
    is_male = protected.sex == "m"
    X = pd.DataFrame({"savings": protected.age / 20 + rng.normal(size=N) / 3, "skill": rng.normal(size=N)})
    X["job"] = is_male + rng.normal(size=N) / 4
    return X, protected, X.savings + 1.5 * X.skill + 1.5 * is_male + rng.logistic(size=N) / 2 - 3, rng.gamma(4, 1, N)


def estimator(method, constraints, *, classifies, **options):
    if method == "sbr":
        kind = mt_bench.SBRClassifier if classifies else mt_bench.SBRRegressor
        options |= {"hidden": (16,), "max_epochs": 25, "learning_rate": 0.005}
        return kind(constraints=constraints, random_state=0, **options)
    kind = mt_bench.BlendClassifier if classifies else mt_bench.BlendRegressor
    member = (LightGBMClassifier if classifies else LightGBMRegressor)(learning_rate=0.3)
    return kind(constraints=[Increasing("skill"), *constraints], members=[member], n_folds=2, random_state=0, **options)


def fitted(model, X, y, weights, protected, is_hidden):
    """The model, and the table that it takes."""
    if is_hidden:
        return model.fit(X, y, weights, protected=protected), X
    return model.fit(X.join(protected), y, weights), X.join(protected)


CASES = [
    pytest.param("blend", True, id="blend, hidden"),
    pytest.param("blend", False, id="blend, seen", marks=[pytest.mark.slow, pytest.mark.thorough]),
    pytest.param("sbr", True, id="sbr, hidden", marks=pytest.mark.slow),
    pytest.param("sbr", False, id="sbr, seen", marks=[pytest.mark.slow, pytest.mark.thorough]),
]


@pytest.mark.parametrize(("method", "is_hidden"), CASES)
def test_gedi_is_met_at_nearly_the_least_error(method, is_hidden):
    X, protected, y, weights = people()
    model, X = fitted(estimator(method, [GeDI("age")], classifies=False), X, y, weights, protected[["age"]], is_hidden)
    slope_of_labels, slope = (np.polyfit(protected.age, v, 1, w=np.sqrt(weights))[0] for v in (y, model.predict(X)))
    assert 0.1 < slope / slope_of_labels <= 0.2 + 1e-6
    # The best model knows the age and all but the noise, and takes 0.8 of the trend off.
    least_error = np.pi**2 / 12 + np.var(0.8 * slope_of_labels * protected.age)
    assert np.mean((model.predict(X) - y) ** 2) < 1.25 * least_error


@pytest.mark.parametrize(("method", "is_hidden"), CASES)
def test_equalised_odds_are_met_at_a_small_cost(method, is_hidden):
    X, protected, latent, weights = people()
    y = latent > 0
    rows = {"sensitive_features": protected.sex, "sample_weight": weights}
    assert metrics.equalized_odds_difference(y, X.savings + 1.5 * X.skill + 1.5 * X.job > 3, **rows) > 0.05
    model = estimator(method, [EqualizedOdds("sex")], classifies=True)
    model, X = fitted(model, X, y, weights, protected[["sex"]], is_hidden)
    assert metrics.equalized_odds_difference(y, model.predict(X), **rows) <= 0.02 + 1e-9
    # A rule that ignores the sex is nearly fair.
    assert model.score(X, y) > np.mean((X.savings + 1.5 * X.skill > 2.25) == y) - 0.02


@pytest.mark.parametrize("favourable", ["no", "yes"])
def test_a_stored_blend_keeps_its_shape_its_calibration_and_the_favourable_class(favourable):
    X, protected, latent, _ = people()
    y = pd.Series(np.where(latent > 0, "yes", "no")).mask(np.arange(N) % 9 == 0)
    model = estimator("blend", [EqualOpportunity("sex")], classifies=True, favourable=favourable)
    mt_bench.save_model(model.fit(X, y, protected=protected), "fair.mtb")
    stored = mt_bench.load_model("fair.mtb")

    known = y.notna()
    gets_it = stored.predict(X[known]) == favourable
    gap = metrics.equal_opportunity_difference(y[known] == favourable, gets_it, sensitive_features=protected.sex[known])
    found = mt_bench.audit(stored, X, y=y, protected=protected, decide=True)
    assert found["value"][1] == pytest.approx(gap)
    assert gap <= 0.02
    assert found["verdict"][0] == "proved"
    assert stored.predict_proba(X[known])[:, 1].mean() == pytest.approx((y[known] == "yes").mean())


@pytest.mark.slow
def test_a_blend_meets_bounds_of_several_kinds_at_once():
    X, protected, latent, _ = people()
    bounds = [GeDI("age", degree=2), EqualOpportunity("sex"), DIDI("sex", 0.5, scale="probability")]
    model = estimator("blend", bounds, classifies=True).fit(X, latent > 0, protected=protected)
    assert not model.missed_bounds_
    assert model.score(X, latent > 0) > 0.72


@pytest.mark.slow
@pytest.mark.thorough
def test_a_blend_that_could_be_fair_only_by_saying_nothing_warns():
    X, protected, latent, weights = people()
    model = estimator("blend", [EqualizedOdds("sex", gap=0)], classifies=True)
    with pytest.warns(ConvergenceWarning, match="odds_gap is"):
        model.fit(X, latent > 0, weights, protected=protected)
    assert model.score(X, latent > 0) > 0.75


@pytest.mark.slow
def test_sbr_takes_groups_that_have_only_held_out_rows():
    X, _, y, _ = people()
    groups = pd.Series(np.arange(N).clip(max=20), name="branch")  # twenty groups of one row
    model = estimator("sbr", [DIDI("branch", 0.0)], classifies=False, n_settling=2).set_params(max_epochs=1)
    with pytest.warns(ConvergenceWarning, match="didi_ratio is"):
        model.fit(X, y, protected=groups)
