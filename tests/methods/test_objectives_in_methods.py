import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy.special import expit
from scipy.stats import norm
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mt_bench
from mt_bench.bench.profiles import parameters_for
from mt_bench.constraints import Concave, Increasing
from mt_bench.datasets.task import Task
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators.registry import find_method
from mt_bench.methods.linear import LinearRegressor
from mt_bench.objectives.choice import ObjectiveChoice

RISING = [Increasing("x")]
IN_STAGES = ["blend", "monotone-net", "symmetric-trees", "lightgbm", "xgboost"]
WITH_LOG_LINK = [*IN_STAGES, "mt-distilled", "mt-adaptive", "mt", "sbr", "mlp", "trees", "catboost"]


def table(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(-1, 1, n)})
    return X, 0.8 * X.x + X.z, rng


def counts(n, seed):
    X, signal, rng = table(n, seed)
    rates = np.exp(signal - 1)
    exposure = rng.uniform(0.1, 2, n)
    return X, rng.poisson(rates * exposure), exposure, rates


def build(method, objective, **options):
    choice = ObjectiveChoice(objective, **options)
    task = Task("made-up", choice.problem, "", None, tuple(RISING))
    quick = parameters_for(task, 1000, method, "quick", {})
    return find_method(method).build(choice.problem, RISING, quick, 0, choice)


@pytest.mark.slow
@pytest.mark.parametrize("method", WITH_LOG_LINK)
def test_counts_are_positive_follow_the_true_rate_and_double_with_the_exposure(method):
    X, y, exposure, _ = counts(1000, 0)
    model = build(method, "poisson").fit(X, y, exposure=exposure)
    assert model.predict(X, exposure=exposure).sum() == pytest.approx(y.sum())
    np.testing.assert_allclose(model.predict(X, exposure=2 * exposure), 2 * exposure * model.predict(X))
    new, _, _, rates = counts(2000, 1)
    assert model.predict(new).min() > 0
    assert mean_poisson_deviance(rates, model.predict(new)) < 0.25 * mean_poisson_deviance(rates, 0 * rates + 0.6)
    mt_bench.save_model(model, "model.mtb")
    loaded = mt_bench.load_model("model.mtb", allow_pickle=method == "catboost")
    np.testing.assert_array_equal(loaded.predict(new, exposure=3), 3 * model.predict(new))


@pytest.mark.parametrize("objective", ["gamma", "tweedie"])
@pytest.mark.parametrize("method", ["blend", "xgboost", "trees", "mt"])
def test_amounts_follow_their_true_mean(method, objective):
    X, signal, rng = table(1000, 0)
    shapes = rng.poisson(3, 1000) if objective == "tweedie" else 3
    model = build(method, objective).fit(X, rng.gamma(shapes, 100 * np.exp(signal)))
    assert np.median(np.abs(np.log(model.predict(X) / 300) - signal)) < 0.2


@pytest.mark.parametrize(("objective", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_the_linear_model_is_scikit_learns_glm_scaled_to_the_total(objective, power):
    X, y, exposure, _ = counts(500, 0)
    y = y + (power == 2)
    weights = np.resize([1.0, 3.0], 500)
    glm = TweedieRegressor(power=power, alpha=0, tol=1e-10, solver="newton-cholesky")
    theirs = glm.fit(X, y / exposure, sample_weight=weights * exposure).predict(X) * exposure
    model = LinearRegressor(objective=objective).fit(X, y, weights, exposure=exposure)
    np.testing.assert_allclose(model.predict(X, exposure), theirs * (weights @ y) / (weights @ theirs), rtol=1e-5)
    if power == 1:
        assert model.score(X, y, weights, exposure) == pytest.approx(glm.score(X, y / exposure, weights * exposure))


@pytest.mark.parametrize("wrapper", [mt_bench.RearrangedRegressor, mt_bench.MovingTargetsRegressor])
@pytest.mark.parametrize(
    "learner",
    [
        PoissonRegressor(alpha=1e-4),
        make_pipeline(StandardScaler(), GammaRegressor(alpha=1e-4)),
        HistGradientBoostingRegressor(loss="poisson", max_iter=20, max_depth=3, learning_rate=0.2),
        LGBMRegressor(objective="tweedie", n_estimators=20, num_leaves=6, learning_rate=0.2, verbosity=-1),
    ],
    ids=["glm", "pipeline", "histogram", "lightgbm"],
)
def test_a_users_learner_of_counts_needs_no_further_option(wrapper, learner):
    X, signal, rng = table(500, 0)
    options = {"n_iter": 2} if wrapper is mt_bench.MovingTargetsRegressor else {}
    model = wrapper(learner, constraints=RISING, random_state=0, **options).fit(X, 1 + rng.poisson(20 * np.exp(signal)))
    assert np.median(np.abs(np.log(model.predict(X) / (1 + 20 * np.exp(signal))))) < 0.2


def test_a_rearranged_glm_is_that_glm_with_its_own_penalty():
    X, y, exposure, _ = counts(500, 0)
    theirs = PoissonRegressor(alpha=0.3, tol=1e-9)
    model = mt_bench.RearrangedRegressor(theirs, constraints=RISING, scaling=None).fit(X, y, exposure=exposure)
    np.testing.assert_allclose(model.predict(X), theirs.fit(X, y / exposure, exposure).predict(X), rtol=1e-4)


def test_a_curvature_binds_the_count_and_not_its_logarithm():
    X, y, exposure, _ = counts(600, 0)
    models = [
        mt_bench.AdaptiveMovingTargetsRegressor(objective="poisson", constraints=shapes, n_members=1, random_state=0)
        for shapes in ([Concave("x")], [])
    ]
    bound, free = (mt_bench.audit(m.fit(X, y, exposure=exposure), X, [Concave("x")]).avg_violation[0] for m in models)
    assert bound < 0.1 * free


@pytest.mark.parametrize("method", IN_STAGES)
def test_quantiles_cover_their_share_never_cross_and_never_fall(method):
    def make(n, seed):
        X, signal, rng = table(n, seed)
        spread = 0.2 + expit(-2 * X.x)  # so that the true upper quantile falls in places
        return X, 50 * (signal + spread * rng.normal(size=n)), 50 * (signal + spread * norm.ppf(0.1))

    X, y, _ = make(1200, 0)
    new, labels, lowest = make(5000, 1)
    model = build(method, "quantile", quantiles=[0.1, 0.5, 0.9]).fit(X, y)
    predicted = model.predict(new)
    np.testing.assert_allclose((labels.to_numpy()[:, None] <= predicted).mean(axis=0), [0.1, 0.5, 0.9], atol=0.04)
    assert np.abs(predicted[:, 0] - lowest).mean() < 12
    line = model.predict(pd.DataFrame({"x": np.linspace(-9, 9, 999), "z": 0.3}))
    assert np.diff(line, axis=0).min() > -1e-9
    assert np.diff(np.concatenate([line, predicted]), axis=1).min() >= 0
    mt_bench.save_model(model, "model.mtb")
    np.testing.assert_array_equal(mt_bench.load_model("model.mtb", allow_pickle=False).predict(new), predicted)


@pytest.mark.parametrize("method", IN_STAGES)
def test_ordered_classes_come_near_the_true_chances_and_each_tail_rises(method):
    names = np.array(["poor", "fair", "good", "best"])
    cuts = np.array([-3, 0, 2])

    def make(n, seed):
        X, signal, rng = table(n, seed)
        latent = 3 * signal.to_numpy()[:, None]
        chances = -np.diff(expit(latent - np.r_[-99, cuts, 99]), axis=1)
        return X, (latent + rng.logistic(size=(n, 1)) > cuts).sum(axis=1), chances

    X, y, _ = make(800, 0)
    new, labels, truth = make(4000, 1)
    model = build(method, "ordinal").fit(X, pd.Categorical(names[y], names, ordered=True))
    assert model.classes_.tolist() == names.tolist()
    assert log_loss(labels, model.predict_proba(new)) < 1.07 * log_loss(labels, truth)
    tails = model.predict_proba(pd.DataFrame({"x": np.linspace(-9, 9, 999), "z": 0.3}))[:, ::-1].cumsum(axis=1)
    assert np.diff(tails, axis=0).min() > -1e-12


def test_the_audit_looks_at_every_quantile():
    X, _, rng = table(1500, 0)
    y = X.x + np.exp(-X.x) * rng.random(1500)  # the lowest quantile rises, and the highest falls where x is under 0
    model = mt_bench.SymmetricTreesRegressor(objective="quantile", quantiles=[0.02, 0.05, 0.98], random_state=0)
    worst = mt_bench.worst_violations(model.fit(X, y), X[:50], RISING, top=1)
    assert worst.output[0] == "0.98 quantile"
    largest = mt_bench.audit(model, X[:50], RISING).max_violation[0]  # its search goes on from the probes
    assert worst.violation[0] <= largest < 1.05 * worst.violation[0]


@pytest.mark.parametrize(
    ("model", "labels", "options", "cause"),
    [
        (mt_bench.BlendRegressor(objective="poisson"), [-1, 2], {}, "no target below 0"),
        (mt_bench.BlendRegressor(objective="gamma"), [0, 2], {}, "no target of 0"),
        (mt_bench.BlendRegressor(objective="poisson"), [0, 2], {"exposure": [1, 0] * 10}, "position 1 has 0"),
        (mt_bench.BlendRegressor(), [0, 2], {"exposure": [1] * 20}, "needs the objective poisson"),
        (mt_bench.BlendRegressor(objective="ordinal"), [0, 2], {}, "Use the classifier"),
        (mt_bench.BlendClassifier(objective="poisson"), [0, 2], {}, "Use the regressor"),
        (mt_bench.BlendClassifier(objective="ordinal"), ["a", "b"], {}, "ordered=True"),
        (mt_bench.BlendClassifier(constraints=RISING), ["a", "b", "c"], {}, "objective ordinal"),
        (mt_bench.MovingTargetsRegressor(objective="quantile"), [0, 2], {}, "does not take the objective quantile"),
        (mt_bench.BlendRegressor(objective="poisson", members=["lattice"]), [0, 2], {}, "does not take the objective"),
    ],
)
def test_what_an_objective_cannot_take_is_refused_before_training(model, labels, options, cause):
    with pytest.raises(InputError, match=cause):
        model.check(table(20, 0)[0], np.resize(labels, 20), **options)


@pytest.mark.parametrize("method", ["lattice", "umnn", "ebm", "pygam"])
def test_other_methods_refuse_a_log_link(method):
    with pytest.raises(UnsupportedError, match="does not take the objective poisson"):
        build(method, "poisson")
