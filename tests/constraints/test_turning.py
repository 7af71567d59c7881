"""Peak and Valley: their declaration, their learnt turning point, and the methods that take them."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.base import clone

import mt_bench
from mt_bench.constraints import Concave, Convex, Decreasing, Increasing, Interactions, Peak, Slope, Valley
from mt_bench.constraints.checks import resolve_all
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators.registry import all_methods
from mt_bench.methods.constant import ConstantClassifier, ConstantRegressor
from mt_bench.schema.columns import Schema
from mt_bench.training.turning_points import unimodal_error

SCHEMA = Schema.infer(pd.DataFrame({"x": [0.0, 4.5, 10.0], "z": [0.0, 1.0, 2.0]}))


def simulated(n_rows=3000):
    """The score peaks at x = 4. As z rises with x, the labels' plain mean along x rises throughout."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, n_rows)
    z = x + rng.normal(0, 3, n_rows)
    return pd.DataFrame({"x": x, "z": z}), 0.4 * (z - 5) - 0.35 * np.abs(x - 4) + 1, rng


@pytest.mark.parametrize(
    "constraints",
    [
        [Peak("x"), Valley("x")],
        [Peak("x"), Increasing("x")],
        [Valley("x", 3), Decreasing("x")],
        [Peak("x"), Convex("x")],
        [Valley("x"), Concave("x", scale="logit")],
        [Peak("x"), Slope("x", low=1)],
        [Peak("x", 3), Peak("x", 4)],
        [Peak("x", 3), Increasing("x", within=(None, 5))],
        [Peak("x"), Decreasing("x", within=(1, 2)), Increasing("x", within=(5, 6))],
    ],
    ids=str,
)
def test_contradictions_are_refused(constraints):
    with pytest.raises(InputError, match="contradict"):
        resolve_all(constraints, SCHEMA)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [Peak("x", within=(0, 1))], "takes no `within`"),
        (lambda: [Peak("x", (0, 1))], "one value"),
        (lambda: [Peak("x", "noon")], "finite number"),
        (lambda: [Interactions(["x", "z"])], "list of groups"),
        (lambda: [Interactions([("x", "x")])], "two different columns"),
        (lambda: [Interactions([]), Interactions([("x", "z")])], "Merge"),
        (lambda: [Slope("x", low=0, scale="log")], "scale of Slope"),
    ],
)
def test_bad_declarations_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        resolve_all(make(), SCHEMA)


def test_the_unimodal_fit_is_that_of_a_general_solver():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=7)
    weights = rng.uniform(0.2, 3, 7)
    for top in range(7):
        signs = np.where(np.arange(6) < top, 1, -1)
        shape = {"type": "ineq", "fun": lambda fit, signs=signs: signs * np.diff(fit)}
        best = minimize(lambda fit: weights @ (fit - scores) ** 2, np.zeros(7), constraints=shape, tol=1e-12)
        assert unimodal_error(scores, weights, top) == pytest.approx(best.fun, abs=1e-6)


@pytest.mark.parametrize("objective", [None, "quantile", "poisson", "gamma", "classes", "ordinal"])
def test_a_known_peak_is_found_under_each_objective(objective):
    X, score, rng = simulated()
    noisy = score + rng.logistic(size=len(X))
    labels = {
        "poisson": rng.poisson(np.exp(score / 2)),
        "gamma": rng.gamma(2, np.exp(score)),
        "classes": rng.random(len(X)) < expit(2 * score),
        "ordinal": np.digitize(noisy, [-1, 0, 1]),
    }
    kind = ConstantClassifier if objective in ("classes", "ordinal") else ConstantRegressor
    model = kind(constraints=[Peak("x"), Increasing("z")], objective=None if objective == "classes" else objective)
    assert model.fit(X, labels.get(objective, noisy)).turning_points_["x"] == pytest.approx(4, abs=1)


def test_outliers_gaps_and_codes_do_not_move_the_turning_point():
    X, score, rng = simulated()
    y = -score + rng.normal(0, 0.3, len(X))
    y[:60] -= 1000
    X.loc[100:104, "x"] = 1e9
    X.loc[200:400, "x"] = np.nan
    X.loc[500:700, "x"] = 98
    y[200:700] -= 2
    model = ConstantRegressor(constraints=[Valley("x")], special={"x": [98]}).fit(X, y)
    assert model.turning_points_["x"] == pytest.approx(4, abs=0.7)


def test_weights_a_flat_top_and_other_constraints_decide_the_point():
    x = np.tile(np.arange(11.0), 40)
    X = pd.DataFrame({"x": x})

    def learnt(y, *others, weights=None):
        return ConstantRegressor(constraints=[Peak("x"), *others]).fit(X, y, weights).turning_points_["x"]

    assert learnt(-np.maximum(np.abs(x - 6), 2)) == 6
    assert learnt(-np.abs(x - 3), Increasing("x", within=(None, 5))) == 5
    is_early = np.arange(len(x)) < 220
    y = -np.abs(x - np.where(is_early, 2, 8))
    assert learnt(y, weights=np.where(is_early, 20, 1)) == 2
    assert learnt(y, weights=np.where(is_early, 1, 20)) == 8


def test_turning_points_are_in_the_users_units_and_are_stored(tmp_path):
    rng = np.random.default_rng(0)
    day, size = rng.integers(5, size=(2, 300))
    X = pd.DataFrame(
        {
            "day": pd.Timestamp("2024-06-01") + pd.to_timedelta(day, "D"),
            "size": pd.Categorical(size + 1, ordered=True),  # so that a category is not its position
        }
    )
    y = np.abs(size - 1.0) - np.abs(day - 3)
    expected = {"day": pd.Timestamp("2024-06-04"), "size": 2}
    for constraints in ([Peak("day"), Valley("size")], [Peak("day", "2024-06-04"), Valley("size", 2)]):
        model = ConstantRegressor(constraints=constraints).fit(X, y)
        mt_bench.save_model(model, tmp_path / "model.mtb")
        assert mt_bench.load_model(tmp_path / "model.mtb").turning_points_ == expected
        assert clone(model).constraints == constraints
        assert resolve_all(model.constraints_, model.schema_) == model.constraints_
        assert [shape.stated() for shape in model.constraints_] == ["Peak(day) at 2024-06-04", "Valley(size) at 2"]


def test_no_method_claims_a_new_kind_through_a_base_class():
    for name in ("mt-guaranteed", "mt-distilled", "lattice", "umnn", "pygam"):
        assert {all_methods()[name].support_for(kind) for kind in (Peak, Valley, Interactions)} == {"unsupported"}
    assert {mt_bench.RearrangedRegressor.support_for(kind) for kind in (Peak, Valley, Interactions)} == {"unsupported"}
    assert "encouraged" not in {method.support_for(Interactions) for method in all_methods().values()}


def test_the_log_scale_needs_a_log_link():
    X, score, _ = simulated(50)
    with pytest.raises(UnsupportedError, match="needs a log link"):
        ConstantRegressor(constraints=[Concave("x", scale="log")]).check(X, score)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["AdaptiveMovingTargetsRegressor", "MovingTargetsRegressor", "SBRRegressor"])
def test_methods_train_towards_a_peak_and_a_concave_logarithm(name):
    """The truth is a tent in logarithms, which is convex on both sides in rates, plus a second bump."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(0, 10, 400)})
    grid = pd.DataFrame({"x": np.linspace(0, 10, 11)})
    score = -0.3 * np.abs(X["x"] - 4) + 0.8 * np.exp(-2 * (X["x"] - 8) ** 2)
    kind = getattr(mt_bench, name)

    peaked = kind(constraints=[Peak("x")], random_state=0).fit(X, score).predict(grid)
    assert peaked.argmax() == 4
    assert np.diff(peaked[4:]).max() < 0.15  # the labels rise by 0.39

    model = kind(constraints=[Concave("x", scale="log")], objective="poisson", random_state=0)
    rates = model.fit(X, rng.poisson(np.exp(score + 2))).predict(grid)
    assert np.diff(np.log(rates), 2).max() < 0.2  # the truth reaches 0.58
    assert np.diff(rates, 2).max() > 0.02
