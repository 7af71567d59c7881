"""Each option of Moving Targets, with a test that shows its effect."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import isotonic_regression, minimize
from scipy.special import expit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.metrics import brier_score_loss, log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor

from mt_bench import MovingTargetsClassifier, MovingTargetsRegressor, audit, load_model, save_model
from mt_bench.constraints import DIDI, ClassBalance, Concave, Increasing
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.methods import Situation
from mt_bench.methods.mt import METHOD

RNG = np.random.default_rng(0)
X = pd.DataFrame({"x": np.sort(RNG.random(60))})
HUMP = np.sin(4 * X.x) + 0.1 * RNG.normal(size=60)
RISING = [Increasing("x")]
TINY = {"hidden": (16,), "max_epochs": 5}


class Spy(RegressorMixin, BaseEstimator):
    """A spline fit that remembers what it was taught."""

    def fit(self, X, y, sample_weight=None):
        self.X_ = X
        self.y_ = y
        self.weights_ = sample_weight
        self.model_ = make_pipeline(SplineTransformer(), Ridge(1e-3)).fit(X, y, ridge__sample_weight=sample_weight)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def fitted(estimator=None, labels=HUMP, table=X, **options):
    options = {"constraints": RISING, "n_iter": 1, "random_state": 0, **options}
    return MovingTargetsRegressor(Spy() if estimator is None else estimator, **options).fit(table, labels)


def history(model):
    return pd.DataFrame(model.history_)


def test_the_alpha_step_is_isotonic_regression_of_the_blend():
    options = {"pairs": "all", "n_copies": 0, "alpha": 0.25}
    before = fitted(n_iter=0, **options).predict(X)
    np.testing.assert_allclose(fitted(**options).targets_, isotonic_regression(0.2 * HUMP + 0.8 * before).x, atol=1e-9)


def test_a_projection_start_projects_the_labels_and_gives_probes_a_value():
    model = fitted(initial_step="projection", n_iter=0, pairs="all", n_copies=0)
    np.testing.assert_allclose(model.targets_, isotonic_regression(HUMP).x, atol=1e-6)
    taught = fitted(initial_step="projection", n_iter=0).estimator_.y_
    np.testing.assert_allclose(taught[60:].reshape(60, 5), np.repeat(taught[:60, None], 5, axis=1), atol=1e-9)
    assert len(fitted(n_iter=0).estimator_.y_) == 60


def test_the_beta_step_runs_only_on_feasible_predictions_and_spends_its_budget():
    labels = X.x + 0.2 * np.random.default_rng(1).normal(size=60)
    options = {"pairs": "all", "n_copies": 0, "labels": labels}
    model = fitted("linear", beta=1e-3, **options)
    assert history(model).beta_step[1] == 1
    moved = (model.targets_ - fitted("linear", n_iter=0, **options).predict(X)) / model.label_spread_
    assert np.mean(moved**2) == pytest.approx(1e-3, rel=1e-3)
    assert history(fitted(beta=1e-3)).beta_step[1] == history(fitted("linear", **options)).beta_step[1] == 0


def test_omega_learner_weighs_unlabelled_rows_by_its_inverse():
    weights = fitted(omega_learner=4.0).estimator_.weights_
    assert set(weights[:60]) == {1.0}
    assert set(weights[60:]) == {0.25}


def test_omega_master_holds_probes_to_the_predictions():
    def probe_shift(omega):
        before = fitted(n_iter=0).estimator_
        taught = fitted(omega_master=omega).estimator_
        return np.mean((taught.y_[60:] - before.predict(taught.X_[60:])) ** 2)

    assert probe_shift(100.0) < probe_shift(0.01) / 1.1


def test_split_weighting_is_pooled_weighting_with_other_alpha_and_omega():
    """With 5 probes a row, labelled rows weigh 1/60 and probes 1/300 under split."""
    split = fitted(weighting="split", alpha=1.0).targets_
    np.testing.assert_allclose(split, fitted(alpha=0.5, omega_master=0.2).targets_, atol=1e-9)
    assert abs(split - fitted(alpha=1.0).targets_).max() > 0.01


def test_infeasible_weights_leave_out_rows_that_never_violated():
    rows = history(fitted(learner_weights="infeasible", n_iter=4)).learner_rows
    assert rows.is_monotonic_increasing
    assert 60 < rows[1] < 360 == history(fitted()).learner_rows[1]
    assert history(fitted("linear", labels=X.x, learner_weights="infeasible")).learner_rows[1] == 60


def test_wider_pairs_move_the_targets_further():
    def spread_of_targets(pairs):
        return fitted(pairs=pairs).estimator_.y_.var()

    assert spread_of_targets("ground") > spread_of_targets("group") > spread_of_targets("all")


def test_random_rows_cover_the_bounds():
    model = fitted(n_random_rows=40, constraints=[Increasing("x", (0, 9))], scaling=None)
    assert len(model.estimator_.X_) == (60 + 40) * 6
    assert model.estimator_.X_.x[60:100].max() > 8


def test_the_users_unlabelled_rows_get_targets_that_obey_the_constraint():
    model = fitted(labels=HUMP.mask(X.index % 3 == 0), pairs="all", n_copies=0)
    assert history(model).learner_rows.tolist() == [40, 60]
    assert (np.diff(model.targets_) >= -1e-9).all()


def test_a_warm_start_keeps_what_the_learner_has_learnt():
    def final_loss(estimator, warm, **options):
        model = MovingTargetsRegressor(estimator, n_iter=15, warm_start=warm, alpha=1e3, random_state=0, **options)
        return history(model.fit(X, X.x)).loss.iloc[-1]

    assert final_loss(None, True, **TINY) < final_loss(None, False, **TINY) / 2
    slow = SGDRegressor(max_iter=1, tol=None, eta0=0.003)
    assert final_loss(slow, True) < final_loss(slow, False) / 2


def network(**options):
    options = {"constraints": RISING, "random_state": 0, **TINY, **options}
    return MovingTargetsRegressor(**options).fit(X, HUMP)


def test_the_master_step_sees_the_mean_of_the_initial_fits_and_one_network_goes_on():
    options = {"n_initial_fits": 3, "pairs": "all", "n_copies": 0, "alpha": 0.25, "warm_start": True}
    initial = network(n_iter=0, **options)
    inputs = initial.model_.encoder(X.to_numpy(), float)
    members = []
    for _, (first, first_bias, last, last_bias) in initial.model_.function.members:
        scores = np.maximum(inputs @ first + first_bias, 0) @ last + last_bias
        members.append(initial.objective_.labels(scores))
    assert len(np.unique(members, axis=0)) == 3

    taught = network(n_iter=1, **options)
    expected = isotonic_regression(0.2 * HUMP + 0.8 * np.mean(members, axis=0)).x
    np.testing.assert_allclose(taught.targets_, expected, atol=1e-5)
    assert len(taught.model_.function.members) == 1
    assert [record["learner_epochs"] for record in taught.history_] == [15, 5]


def test_a_kept_mean_of_initial_fits_is_the_model_that_the_history_describes(tmp_path):
    model = network(n_iter=0, n_initial_fits=3, keep="best")
    save_model(model, tmp_path / "model.mtb")
    errors = load_model(tmp_path / "model.mtb").predict(X) - HUMP
    assert np.mean(errors**2) / np.var(HUMP) == pytest.approx(model.history_[0]["loss"], rel=1e-4)


def test_the_best_iterate_is_not_changed_by_later_warm_starts():
    learner = SGDRegressor(max_iter=1, tol=None, learning_rate="constant", eta0=0.5)
    model = fitted(learner, n_iter=8, warm_start=True, keep="best")
    assert model.kept_iteration_ < 8
    stopped_there = fitted(learner, n_iter=model.kept_iteration_, warm_start=True)
    np.testing.assert_array_equal(model.estimator_.coef_, stopped_there.estimator_.coef_)
    np.testing.assert_array_equal(model.predict(X), stopped_there.predict(X))


def profile_settings(profile, constraints=RISING, **given):
    situation = Situation("regression", tuple(constraints), profile, n_rows=60, copies=5, random_rows=0, given=given)
    return METHOD.settings(situation)


@pytest.mark.parametrize("profile", ["quick", "standard"])
def test_profiles_repeat_the_initial_fit_only_for_the_network_under_shapes(profile):
    assert profile_settings(profile)["n_initial_fits"] > 1
    assert "n_initial_fits" not in profile_settings(profile, estimator="linear")
    assert "n_initial_fits" not in profile_settings(profile, [*RISING, DIDI("group")])


def test_the_thesis_profile_keeps_its_settings_and_its_seeded_fit():
    settings = profile_settings("thesis")
    assert settings == {"n_iter": 30, "min_delta_units": "labels", "inputs": "plain", "n_copies": 5, "n_random_rows": 0}
    model = METHOD.build("regression", RISING, settings | TINY | {"n_iter": 2}, seed=0).fit(X, HUMP)
    # Recorded from an earlier commit. If these move, reports/reproduction must be made again.
    np.testing.assert_allclose(model.predict(X[::20]), [0.34055, 0.34331, 0.39694], atol=1e-4)


def test_the_mae_losses_follow_the_median():
    outliers = np.where(X.index % 10 == 0, 50.0, 0.0)
    options = {"n_iter": 0, "hidden": (16,), "learning_rate": 0.01, "max_epochs": 100, "random_state": 0}
    mse, mae = (MovingTargetsRegressor(learner_loss=loss, **options).fit(X, outliers) for loss in ("mse", "mae"))
    assert abs(mae.predict(X).mean()) < 1 < mse.predict(X).mean()
    projected = fitted(labels=outliers, master_loss="mae", initial_step="projection", n_iter=0, pairs="all", n_copies=0)
    assert abs(projected.targets_).max() < 1e-3


@pytest.mark.parametrize(("learner_loss", "metric"), [("mse", brier_score_loss), ("auto", log_loss)])
def test_a_classifiers_network_reaches_the_minimum_of_its_learner_loss(learner_loss, metric):
    """With no hidden layer it is a logistic curve. One stray label moves the two losses' optima far apart."""
    labels = (X.index >= 30) ^ X.index.isin([0, 25, 28, 32, 35])
    best = minimize(lambda line: metric(labels, expit(line[0] + line[1] * X.x)), [-4.0, 8.0], tol=1e-7).x
    options = {"hidden": (), "learning_rate": 0.05, "batch_size": 64, "max_epochs": 1500, "min_delta": 0}
    model = MovingTargetsClassifier(learner_loss=learner_loss, n_iter=0, random_state=0, **options).fit(X, labels)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expit(best[0] + best[1] * X.x), atol=0.01)


@pytest.mark.parametrize(
    ("loss", "hard"),
    [
        ("mse", False),
        ("hamming", True),
        ("cross_entropy", True),
        ("reversed_cross_entropy", False),
        ("symmetric_cross_entropy", False),
    ],
)
def test_master_losses_give_monotone_classes_or_probabilities(loss, hard):
    model = MovingTargetsClassifier("linear", constraints=RISING, master_loss=loss, pairs="all", n_copies=0, n_iter=1)
    targets = model.fit(X, HUMP > 0.5).targets_
    assert (np.diff(targets) >= -1e-5).all()
    assert np.isin(targets, (0, 1)).all() == hard


def test_classes_in_place_of_probabilities_round_what_the_master_sees():
    def distinct_targets(use):
        model = MovingTargetsClassifier("linear", use_probabilities=use, n_iter=1).fit(X, HUMP > 0.5)
        return set(model.targets_.round(9))

    assert distinct_targets(False) <= {0.0, 0.5, 1.0}
    assert len(distinct_targets(True)) > 30


def test_min_delta_can_be_in_label_units():
    def epochs(units):
        model = MovingTargetsRegressor(n_iter=0, min_delta_units=units, hidden=(16,), max_epochs=30, random_state=0)
        return model.fit(X, HUMP / 1e4).history_[0]["learner_epochs"]

    assert (epochs("labels"), epochs("standardised")) == (11, 30)


def test_the_solver_and_its_status_are_recorded():
    assert fitted().solver_statuses_ == ["stars: optimal"]
    assert fitted(solver="clarabel").solver_statuses_ == ["clarabel: optimal"]
    np.testing.assert_allclose(fitted(solver="clarabel").targets_, fitted().targets_, atol=1e-4)


def unfair_data(n_classes):
    rng = np.random.default_rng(1)
    group = rng.choice(3, 1500, p=[0.6, 0.3, 0.1])
    table = pd.DataFrame({"group": np.array(list("pqr"))[group], "x": rng.normal(size=1500) + group})
    return table, np.digitize(table.x + rng.logistic(size=1500) / 2, np.arange(1, n_classes) + 0.3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_feedback_brings_the_learners_own_predictions_inside_the_bound(n_classes):
    table, labels = unfair_data(n_classes)

    def ratio(**options):
        timid = LogisticRegression(C=0.01)  # it follows its targets only in part, which is what feedback is for
        model = MovingTargetsClassifier(timid, constraints=[DIDI("group")], n_iter=8, **options).fit(table, labels)
        return audit(model, table, y=labels).value[0]

    assert ratio() <= 0.2
    assert ratio(feedback=0) > 0.25


@pytest.mark.parametrize("rows", [slice(60, 125), slice(150, 220)])
def test_three_classes_are_made_fair_on_so_few_rows_that_rounding_fails(rows):
    table, labels = (array[rows] for array in unfair_data(3))
    model = MovingTargetsClassifier("linear", constraints=[DIDI("group", 0.05)], n_iter=3, feedback=0.0)
    assert len(model.fit(table, labels).history_) == 4
    totals = model.constraints_[0].compile(model.rows_of(table), model.schema_, np.eye(3)[labels])
    assert set(model.targets_.ravel()) == {0, 1}
    assert totals.value(model.targets_) <= totals.bound + 1e-9


def test_class_balance_evens_out_three_classes():
    table, labels = unfair_data(3)
    model = MovingTargetsClassifier("linear", constraints=[ClassBalance()], n_iter=3, feedback=0.5).fit(table, labels)
    assert model.targets_.sum(axis=0).max() <= 600
    assert audit(model, table).value[0] < history(model).train_class_frequency_std[0] / 4


def test_shape_and_fairness_hold_together():
    table, _ = unfair_data(2)
    labels = table.x + np.sin(3 * table.x)
    constraints = [Increasing("x"), DIDI("group")]
    learner = make_pipeline(SplineTransformer(n_knots=12), Ridge(1e-3))
    free, taught = (
        audit(fitted(learner, labels, table, constraints=constraints, n_iter=n, alpha=0.02), table, y=labels)
        for n in (0, 15)
    )
    assert taught.avg_violation[0] < free.avg_violation[0] / 10
    assert taught.value[1] < 0.25 < 0.9 < free.value[1]


@pytest.mark.parametrize(
    "learner", [LogisticRegression(), KNeighborsClassifier(), LinearSVC(), DecisionTreeRegressor()]
)
def test_any_classifier_takes_soft_targets(learner):
    labels = np.where(X.x < 0.4, "yes", "no")
    free, taught = (
        MovingTargetsClassifier(learner, constraints=RISING, n_iter=n, alpha=0.1, random_state=0).fit(X, labels)
        for n in (0, 6)
    )
    assert audit(taught, X).avg_violation[0] < audit(free, X).avg_violation[0] / 2


def test_a_logit_constraint_binds_the_log_odds():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.uniform(-2, 2, 300)})
    labels = rng.logistic(size=300) < 2 * np.sin(2 * table.x)
    learner = make_pipeline(SplineTransformer(), LogisticRegression(C=100))
    options = {"constraints": [Concave("x", scale="logit")], "alpha": 0.1, "random_state": 0}
    free, taught = (MovingTargetsClassifier(learner, n_iter=n, **options).fit(table, labels) for n in (0, 6))
    assert audit(taught, table).avg_violation[0] < audit(free, table).avg_violation[0] / 5


def test_without_scaling_a_pipeline_sees_the_users_columns():
    pipeline = make_pipeline(make_column_transformer((SplineTransformer(), ["x"])), Ridge())
    model = fitted(pipeline, table=X.assign(note="text"), scaling=None, pairs="all", n_copies=0)
    expected = pipeline.fit(X, model.targets_).predict(X)
    np.testing.assert_allclose(model.predict(X.assign(note="new")), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 0}, "alpha must be a number above 0"),
        ({"pairs": "grup"}, "Did you mean 'group'"),
        ({"master_loss": "hamming"}, "Regression has no classes"),
        ({"n_copies": 0}, "nothing to compare"),
        ({"batch_size": 8}, "only be set for the built-in network"),
        ({"n_initial_fits": 3}, "only be set for the built-in network"),
        ({"n_initial_fits": 0}, "n_initial_fits must be"),
        ({"feedback": 0.5}, "there is neither"),
        ({"directions": "learner"}, "needs scikit-learn's histogram booster"),
        ({"keep": "mix"}, "there is neither"),
        ({"estimator": "linear", "scaling": None}, "needs encoded input"),
        ({"estimator": RandomForestRegressor(), "warm_start": True}, "cannot continue"),
        ({"constraints": [ClassBalance()]}, "needs classes"),
    ],
)
def test_an_option_that_could_have_no_effect_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fitted(**options)


def test_monotonicity_of_several_classes_is_refused_with_the_reason():
    with pytest.raises(UnsupportedError, match="no single output"):
        MovingTargetsClassifier("linear", constraints=RISING).fit(X, X.index % 3)
