import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from mt_bench import (
    AdaptiveMovingTargetsRegressor,
    GuaranteedClassifier,
    GuaranteedRegressor,
    RearrangedClassifier,
    RearrangedRegressor,
    TreesClassifier,
    TreesRegressor,
    audit,
)
from mt_bench.constraints import Concave, Decreasing, Increasing, Ordered
from mt_bench.errors import InputError, UnsupportedError

ORDER = Ordered("kind", [("p", "q"), ("s", "q"), ("s", "t")])
CONSTRAINTS = [Increasing("a"), ORDER, Decreasing("b"), Increasing("n")]
WIDE = [Increasing("a", (-1e3, 1e3)), ORDER, Decreasing("b", (-3, 4)), Increasing("n", (-5, 9), whole=False)]


def table_of(rng, size, reach=1.0):
    numbers = pd.DataFrame(rng.uniform(0.5 - reach / 2, 0.5 + reach / 2, (size, 3)), columns=["a", "free", "b"])
    return numbers.assign(kind=rng.choice(list("pqrst"), size), n=rng.integers(4, size=size))


class Hostile(RegressorMixin, BaseEstimator):
    """A fixed function that is wild in every input, with jumps."""

    def __init__(self, seed=0):
        self.seed = seed

    def fit(self, X, y):
        self.mix_ = np.random.default_rng(self.seed).normal(scale=3, size=(X.shape[1], 3))
        return self

    def predict(self, X):
        waves = np.sin((X[:, :, None] * self.mix_).sum(axis=1))
        return 0.5 + 0.2 * waves[:, 0] + 0.2 * np.sign(waves[:, 1]) * waves[:, 2]


def assert_monotone_everywhere(model, rng):
    for rows in (table_of(rng, 15), table_of(rng, 15, reach=50)):
        rows.loc[::4, "a"] = np.nan
        rows.loc[1, "kind"] = "unseen"
        assert not any(audit(model, rows, shapes, decide=False).max_violation.any() for shapes in (None, WIDE))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("wrapper", [RearrangedRegressor, RearrangedClassifier])
def test_a_hostile_learner_becomes_monotone_inside_and_outside_the_range(wrapper, seed):
    rng = np.random.default_rng(seed)
    X = table_of(rng, 50)
    model = wrapper(Hostile(seed), constraints=CONSTRAINTS, n_knots=4 if seed % 2 else None, grid_budget=300)
    model.fit(X, rng.integers(2, size=50))
    assert_monotone_everywhere(model, rng)
    predict = getattr(model, "predict_proba", model.predict)
    assert np.ptp(predict(X)) > 0.05
    np.testing.assert_allclose(
        predict(X)[:5], np.concatenate([predict(X[row : row + 1]) for row in range(5)]), atol=1e-12
    )
    assert model.grid_size_ <= 300


@pytest.mark.parametrize("method", [GuaranteedRegressor, GuaranteedClassifier, TreesRegressor, TreesClassifier])
def test_guaranteed_methods_hold_on_labels_that_run_against_them(method):
    rng = np.random.default_rng(0)
    X = table_of(rng, 200)
    labels = (np.sin(9 * X.a) + np.cos(7 * X.b) + X.kind.isin(["p", "s"]) + X.free > 1).astype(int)
    options = {"n_iter": 5, "n_settling": 0, "n_members": 1, "grid_budget": 200} if "Guar" in method.__name__ else {}
    assert_monotone_everywhere(method(constraints=CONSTRAINTS, random_state=0, **options).fit(X, labels), rng)


def test_a_model_that_already_obeys_is_left_unchanged():
    X = table_of(np.random.default_rng(0), 80)
    y = 2 * X.a - X.b + X.n - X.free + X.kind.map({"p": 0, "q": 3, "r": 9, "s": 1, "t": 2})
    model = RearrangedRegressor(LinearRegression(), constraints=CONSTRAINTS).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-9)
    assert model.grid_size_ == 2 * 4 * 2 * 2


def test_an_additive_model_needs_only_two_knots_for_each_feature_however_it_bends():
    class Steps(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            return self

        def predict(self, X):
            return np.asarray((X[0] > 2) + X[1] ** 3 / 50 - np.sqrt(X[2]) + X[3], float)

    X = pd.DataFrame(np.random.default_rng(0).integers(6, size=(200, 4)))
    constraints = [Increasing(0), Increasing(1), Decreasing(2)]
    model = RearrangedRegressor(Steps(), constraints=constraints, grid_budget=8, scaling=None).fit(X, X[0])
    np.testing.assert_allclose((model.predict(X) - model.label_mean_) / model.label_spread_, Steps().predict(X))


@pytest.mark.parametrize("options", [{}, {"hidden": (5,), "activation": "tanh"}, {"hidden": (18, 3, 40)}])
def test_the_fast_grid_is_the_plain_one_and_a_row_does_not_depend_on_its_company(options):
    rng = np.random.default_rng(0)
    X = table_of(rng, 60)
    model = GuaranteedRegressor(constraints=CONSTRAINTS, n_iter=3, n_settling=0, n_members=1, n_knots=3, **options)
    model.fit(X, X.a + X.free)
    rows = model._filled_rows(X)
    plain = dataclasses.replace(model.model_, fused=False).predict(rows)
    np.testing.assert_allclose(model._scores(rows), plain, atol=1e-5)
    X.loc[0, "free"] = 1e200
    alone = np.concatenate([model.predict(X[row : row + 1]) for row in range(7)])
    np.testing.assert_allclose(model.predict(X)[:7], alone, rtol=1e-13, atol=1e-13, equal_nan=False)


def test_rearranging_brings_a_forest_nearer_to_a_monotone_truth():
    rng = np.random.default_rng(0)
    X = rng.random((300, 3))
    fresh = rng.random((300, 3))
    y = X.sum(axis=1) + 0.4 * rng.normal(size=300)
    forest = RandomForestRegressor(20, random_state=0)
    model = RearrangedRegressor(forest, constraints=[Increasing(column) for column in range(3)], n_knots=10).fit(X, y)
    assert model.score(fresh, fresh.sum(axis=1)) > forest.fit(X, y).score(fresh, fresh.sum(axis=1)) + 0.02


def test_mt_guaranteed_is_mt_adaptive_wrapped():
    X = table_of(np.random.default_rng(0), 100)
    y = np.sin(9 * X.a) + X.b  # against the constraints, so that the sorting has work to do
    options = {"constraints": CONSTRAINTS, "n_iter": 20, "n_settling": 0, "n_members": 1, "random_state": 0}
    joined = GuaranteedRegressor(n_knots=5, **options).fit(X, y)
    inner = AdaptiveMovingTargetsRegressor(**options).fit(X, y)
    wrapped = RearrangedRegressor(FrozenEstimator(inner), constraints=CONSTRAINTS, n_knots=5).fit(X, y)
    np.testing.assert_allclose(joined.predict(X), wrapped.predict(X), atol=1e-5)
    assert np.abs(joined.predict(X) - inner.predict(X)).max() > 0.01


def test_a_fitted_pipeline_is_sorted_in_its_own_units_and_not_trained_again():
    X = table_of(np.random.default_rng(0), 80)
    y = 1000 + 50 * (2 * X.a + X.b + X.n)
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    fitted = make_pipeline(columns, LinearRegression()).fit(X, y)
    model = RearrangedRegressor(FrozenEstimator(fitted), constraints=CONSTRAINTS, n_knots=4).fit(X, -y)
    # On even knots, sorting a straight line downward mirrors it within the range.
    mirrored = X.assign(b=X.b.min() + X.b.max() - X.b)
    np.testing.assert_allclose(model.predict(X), fitted.predict(mirrored), atol=1e-6)


def test_a_fitted_classifier_keeps_its_classes_and_a_mismatch_is_refused():
    X = np.random.default_rng(0).random((80, 2))
    y = np.where(X[:, 0] + X[:, 1] > 1, "yes", "no")
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    model = RearrangedClassifier(frozen, constraints=[Increasing(0)]).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), frozen.predict_proba(X), atol=1e-9)
    with pytest.raises(InputError, match="has the classes"):
        RearrangedClassifier(frozen).fit(X, y == "yes")
    with pytest.raises(InputError, match="Use RearrangedClassifier"):
        RearrangedRegressor(frozen).fit(X, X[:, 0])


def test_a_grid_past_the_budget_and_other_shapes_are_refused():
    X = np.random.default_rng(0).random((20, 13))
    with pytest.raises(InputError, match="8,192 points for each row, over the grid_budget of 4,096"):
        RearrangedRegressor("linear", constraints=[Increasing(column) for column in range(13)]).fit(X, X[:, 0])
    for constraint in (Concave(0), Increasing(0, within=(0.5, None))):
        with pytest.raises(UnsupportedError):
            RearrangedRegressor("linear", constraints=[constraint]).fit(X, X[:, 0])


def test_on_a_large_table_a_jump_and_a_skewed_scale_are_learnt_and_the_guarantee_holds():
    rng = np.random.default_rng(0)
    X = table_of(rng, 4200).assign(free=rng.lognormal(sigma=3, size=4200))
    truth = (X.n > 1) + np.log(X.free) / 3 + X.a
    model = GuaranteedRegressor(constraints=CONSTRAINTS, n_members=1, n_settling=0, weight_decay=0.2, random_state=0)
    model.fit(X, truth + 0.3 * rng.normal(size=4200))
    assert model.score(X[:300], truth[:300]) > 0.98
    assert_monotone_everywhere(model, rng)
