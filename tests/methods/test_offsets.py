"""An offset is added on the scale of the link, and is learnt around as a GLM with that offset would."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit
from sklearn.base import clone

import mt_bench
from mt_bench import AdditiveClassifier, AdditiveRegressor, audit
from mt_bench.constraints import DIDI, Bounded, Decreasing, Increasing, Interactions, Slope
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.methods.lightgbm import LightGBMClassifier, LightGBMRegressor
from mt_bench.methods.linear import LinearClassifier

N = 4000


@pytest.fixture
def rows():
    """The offset goes with x, so a model that ignored it would learn another effect."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.integers(2, size=N) * 1.0})
    return X, (rng.normal(size=N) - X.x + 1).to_numpy(), rng


@pytest.mark.parametrize("objective", ["squared_error", "poisson", "gamma", "tweedie"])
def test_each_level_gets_the_effect_that_minimises_the_loss_with_the_offset(rows, objective):
    X, offset, rng = rows
    y = rng.gamma(3, np.exp(offset + 0.7 * X.x) / 3)
    model = AdditiveRegressor(objective=objective, random_state=0).fit(X, y, offset=offset)
    link = (lambda value: value) if objective == "squared_error" else np.exp
    for level in (0, 1):
        at = (X.x == level).to_numpy()

        def loss(effect, at=at):
            return model.objective_.losses(link(effect + offset[at]), y[at]).sum()

        best = link(minimize_scalar(loss, bounds=(-5, 5)).x + 0.5)
        assert model.predict(pd.DataFrame({"x": [level]}), offset=0.5).item() == pytest.approx(best, rel=0.03)
    np.testing.assert_allclose(model.predict(X), model.predict(X, offset=0))


@pytest.mark.parametrize("kind", [AdditiveClassifier, LightGBMClassifier, LinearClassifier])
@pytest.mark.parametrize("positive", [True, False])
def test_a_classifier_learns_what_logistic_regression_with_the_offset_does(rows, kind, positive):
    X, offset, rng = rows
    is_positive = (offset + 1.2 * X.x - 2 + rng.logistic(size=N) > 0).to_numpy()
    model = kind(positive=positive).fit(X, is_positive == positive, offset=offset)
    for level in (0, 1):
        at = (X.x == level).to_numpy()
        best = minimize_scalar(
            lambda effect, at=at: (expit(effect + offset[at]) - is_positive[at]).sum() ** 2, bounds=(-5, 5)
        )
        chance = model.predict_proba(pd.DataFrame({"x": [level]}), offset=1.0)[0, int(positive)]
        assert logit(chance) == pytest.approx(best.x + 1, abs=0.1)


@pytest.mark.parametrize("form", ["column", "beside a table", "beside an array"])
def test_the_offset_goes_through_the_file_the_audit_the_reasons_and_the_export(rows, form):
    X, offset, rng = rows
    y = rng.poisson(np.exp(offset + 0.7 * X.x))
    table = {"column": X.assign(tariff=offset), "beside a table": X, "beside an array": X.to_numpy()}[form]
    given = {} if form == "column" else {"offset": offset}
    constraints = [Increasing(0), Bounded(0, 20)]
    model = LightGBMRegressor(constraints=constraints, objective="poisson", n_folds=2, random_state=0)
    mt_bench.save_model(model.fit(table, y, offset=given.get("offset", "tariff")), "m.mtb")
    model = mt_bench.load_model("m.mtb")
    predictions = model.predict(table, **given)
    np.testing.assert_allclose(predictions, (model.predict(table, offset=0) * np.exp(offset)).clip(max=20))
    assert set(audit(model, table[:100]).verdict) == {"proved"}
    assert audit(model, table[:100], [Decreasing(0)]).verdict.item() == "refuted"
    assert mt_bench.reasons(model, table[:5])["score"].tolist() == pytest.approx(np.log(model.predict(table[:5])))

    mt_bench.export(model, "m.onnx", table)
    mt_bench.export(model, "m.sql", table)
    session = onnxruntime.InferenceSession("m.onnx")
    feed = dict(zip([each.name for each in session.get_inputs()], [X.x.to_numpy(), offset], strict=True))
    np.testing.assert_allclose(session.run(None, feed)[0], predictions)
    assert clone(model).fit(X, y).offset_ is None


def test_no_claim_about_the_offset_itself_is_proved_from_the_model_inside(rows):
    X, offset, _ = rows
    table = X.assign(tariff=offset)
    model = AdditiveRegressor(random_state=0).fit(table, offset + X.x, offset="tariff")
    assert audit(model, table[:50], [Decreasing("tariff"), Interactions([])]).verdict.tolist() == ["refuted", "proved"]


def test_an_offset_that_cannot_be_right_is_refused(rows):
    X, offset, _ = rows
    counts = np.ones(N)
    table = X.assign(tariff=offset)
    poisson = LightGBMRegressor(objective="poisson", n_folds=2)
    for given, cause in [
        (np.exp(offset) * 100, "logarithm"),
        (offset[:5], "one for each"),
        (np.nan, "needs its offset"),
    ]:
        with pytest.raises(InputError, match=cause):
            poisson.check(X, counts, offset=given)
    for constraint in (DIDI("x"), Slope("x", 0, 1)):
        with pytest.raises(UnsupportedError, match="beside an offset"):
            mt_bench.BlendRegressor(constraints=[constraint], objective="poisson").check(X, counts, offset=offset)
    with pytest.raises(UnsupportedError, match="two classes"):
        LinearClassifier().check(X, np.arange(N) % 3, offset=offset)
    with pytest.raises(InputError, match="fitted without one"):
        poisson.fit(X, counts).predict(X, offset=1.0)
    poisson.fit(table, counts, offset="tariff")
    with pytest.raises(InputError, match="tariff"):
        poisson.predict(X)
    with pytest.raises(InputError, match="needs its offset"):
        poisson.predict(X.assign(tariff=np.nan))
