"""Bounded and Slope."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import lsq_linear

import mt_bench
from mt_bench import audit
from mt_bench.constraints import Bounded, Concave, Convex, Decreasing, Increasing, Sampling, Slope
from mt_bench.constraints.augmentation import augment
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.schema.columns import Schema
from mt_bench.training.master.blocks import project_blocks
from mt_bench.training.master.problem import FeasibleSet, Term
from mt_bench.training.master.step import Master

RNG = np.random.default_rng(0)
X = pd.DataFrame({"price": RNG.uniform(0, 100, 400), "size": RNG.uniform(0, 5, 400), "age": RNG.random(400)})
Y = 500 - 3 * X.price + 40 * X["size"] * X.age + 30 * np.sin(X.price / 5) + RNG.normal(0, 5, 400)
FAR = pd.concat([X[:40], 7 * X[40:80] - 200])


def slopes(predict, feature, rows=FAR):
    """By plain differences, far beyond the training range."""
    grid = np.linspace(-2, 3, 61) * X[feature].max()
    probes = rows.iloc[np.repeat(np.arange(len(rows)), 61)].assign(**{feature: np.tile(grid, len(rows))})
    return np.diff(predict(probes).reshape(len(rows), 61), axis=1) / np.diff(grid)


@pytest.mark.parametrize(
    "model",
    [mt_bench.BlendRegressor(n_folds=2), mt_bench.SymmetricTreesRegressor(n_folds=2), mt_bench.TreesRegressor()],
    ids=lambda model: type(model).__name__,
)
def test_two_slopes_and_a_direction_hold_together_everywhere(model):
    constraints = [Slope("price", -2, -0.5), Slope("size", high=15), Increasing("size"), Increasing("age")]
    model.set_params(constraints=constraints, random_state=0).fit(X, Y)
    assert {model.support_of(constraint) for constraint in constraints} == {"guaranteed"}
    for feature, low, high in (("price", -2, -0.5), ("size", 0, 15), ("age", 0, np.inf)):
        found = slopes(model.predict, feature, FAR[::8])
        assert low - 1e-9 <= found.min() <= found.max() <= high + 1e-9
    assert model.score(X, Y) > 0.75
    mt_bench.save_model(model, "model.mtb")
    np.testing.assert_array_equal(mt_bench.load_model("model.mtb", allow_pickle=False).predict(FAR), model.predict(FAR))


def test_a_line_that_is_too_steep_becomes_the_least_squares_line_of_the_steepest_allowed_slope():
    model = mt_bench.TreesRegressor(constraints=[Slope("price", 0, 1)], random_state=0).fit(X[["price"]], 5 * X.price)
    np.testing.assert_allclose(model.predict(X[["price"]]), X.price + 4 * X.price.mean(), atol=3)


def test_slopes_hold_in_their_ranges_and_elsewhere_the_curve_is_the_models():
    ranges = [Slope("price", 0, 1, within=(20.5, 40)), Slope("price", 7, within=(40, 50))]
    ranges.append(Slope("price", high=-1, within=(95, None)))
    rows = X[["price"]]
    model = mt_bench.TreesRegressor(constraints=ranges, random_state=0).fit(rows, 5 * X.price)
    free = mt_bench.TreesRegressor(random_state=0).fit(rows, 5 * X.price)
    for limit in ranges:
        prices = np.linspace(limit.domain[0], min(limit.domain[1], 1000), 500)
        found = np.diff(model.predict(pd.DataFrame({"price": prices}))) / np.diff(prices)
        assert limit.ends[0] - 1e-9 <= found.min() <= found.max() <= limit.ends[1] + 1e-9
    outside = rows[(X.price < 17) | X.price.between(55, 90)]
    np.testing.assert_allclose(model.predict(outside), free.predict(outside), atol=15)  # of labels up to 500


def test_a_range_that_ends_on_a_code_does_not_take_the_codes_prediction():
    rows = X[["price"]].mask(X.age < 0.2, 50.0, axis=0)
    labels = X.price.mask(X.age < 0.2, 1000)
    model = mt_bench.TreesRegressor(constraints=[Slope("price", 0, 2, within=(-5, 50))], random_state=0)
    model.fit(rows, labels, special={"price": "50, 0.."})
    prices = [1, 49.9, 50, 50.1]
    np.testing.assert_allclose(model.predict(pd.DataFrame({"price": prices})), [1, 50, 1000, 50], atol=15)


@pytest.mark.parametrize("scale", ["probability", "logit"])
def test_a_classifiers_slope_holds_on_its_scale_beside_gaps_and_bounds(scale):
    constraints = [Slope("price", -0.005, 0, scale=scale), Bounded(0.3, 0.7)]
    gaps = X.assign(price=X.price.mask(X.age < 0.2))
    labels = (Y.median() < Y) | gaps.price.isna()
    model = mt_bench.SymmetricTreesClassifier(constraints=constraints, random_state=0).fit(gaps, labels)

    def output(rows):
        chances = model.predict_proba(rows)
        assert 0.3 <= chances[:, 1].min() <= chances[:, 1].max() <= 0.7
        np.testing.assert_allclose(chances.sum(axis=1), 1)
        return chances[:, 1] if scale == "probability" else np.log(chances[:, 1] / chances[:, 0])

    assert slopes(output, "price").min() == pytest.approx(-0.005)
    assert slopes(output, "price").max() < 1e-12
    assert (model.predict_proba(gaps[gaps.price.isna()])[:, 1] == 0.7).all()


@pytest.mark.parametrize(
    "model",
    [
        mt_bench.MovingTargetsRegressor("linear", alpha=0.01, n_iter=6),
        mt_bench.AdaptiveMovingTargetsRegressor(n_members=1),
        mt_bench.SBRRegressor(hidden=(32,), max_epochs=80, learning_rate=0.01),
    ],
    ids=["mt", "mt-adaptive", "sbr"],
)
def test_other_methods_train_towards_a_slope_in_the_users_units(model):
    limit = Slope("price", -1, 0)
    model.set_params(constraints=[limit], random_state=0).fit(X, 500 - 3 * X.price)
    assert model.support_of(limit) == "encouraged"
    ends = [model.predict(X.assign(price=price)).mean() for price in (10, 90)]
    assert -1.25 < (ends[1] - ends[0]) / 80 < -0.5


def test_both_master_steps_match_bounded_least_squares():
    schema = Schema.infer(X)
    rng = np.random.default_rng(1)
    limit = Slope("price", -0.02, 0.01, whole=False).resolve(schema)
    anchor = schema.to_rows(X[:1])
    (stencil,) = limit.compile(anchor, schema, Sampling(7, "neighbours", np.random.default_rng(0)))
    (along,) = stencil.values[0]
    values = rng.normal(size=8)
    sums = np.tril(np.ones((8, 8)))
    widths = np.diff(along)
    best = sums @ lsq_linear(sums, values, (np.r_[-np.inf, -0.02 * widths], np.r_[np.inf, 0.01 * widths])).x
    np.testing.assert_allclose(project_blocks(stencil, values[None])[0], best, atol=1e-4)
    augmented = augment(anchor, schema, [limit], Sampling(7, "neighbours", np.random.default_rng(0)))
    slots = np.searchsorted(along, augmented.rows[:, 0])
    feasible = FeasibleSet(augmented.inequalities, limits=augmented.limits)
    found = Master(feasible, Term(values[slots, None], np.ones(8)), np.ones(8)).projection(values[slots, None])
    np.testing.assert_allclose(found.targets[:, 0], best[slots], atol=1e-4)


def test_the_audit_measures_both_in_the_users_units():
    def line(rows):
        return 2 * rows.price + rows["size"]

    found = audit(line, X, [Slope("price", 0, 2), Slope("price", 2.5), Bounded(0, 205), Bounded(high=line(X).max())])
    assert (found.max_violation > 0).tolist() == [False, True, False, True]
    assert found.pct_violation[1] > 0.999
    assert found.max_violation[1] == pytest.approx(0.5 * np.ptp(X.price), rel=0.02)
    assert found.max_violation[3] == pytest.approx(2 * X.price.max() + X["size"].max() - line(X).max())


@pytest.mark.parametrize(
    "model",
    [
        mt_bench.MovingTargetsRegressor("linear", n_iter=1),
        mt_bench.RearrangedRegressor("linear"),
        mt_bench.LatticeRegressor(max_epochs=3),
        mt_bench.TreesRegressor(objective="gamma"),
        mt_bench.SymmetricTreesRegressor(objective="quantile"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_kind_of_method_keeps_the_bounds_and_the_direction(model):
    model.set_params(constraints=[Bounded(300, 450), Decreasing("price")], random_state=0).fit(X, Y)
    mt_bench.save_model(model, "model.mtb")
    for form in (model, mt_bench.load_model("model.mtb"), model.frozen()):
        assert (form.predict(FAR).min(), form.predict(FAR).max()) == (300, 450)
    assert not audit(model, FAR).max_violation.any()


@pytest.mark.parametrize(
    ("constraints", "error", "cause"),
    [
        ([Bounded(0, 1)], InputError, "excludes the labels"),
        ([Bounded(0, 300), Bounded(400)], InputError, "no range"),
        ([Slope("price", 1, 2), Decreasing("price")], InputError, "contradict"),
        ([Slope("price", 1, 2), Slope("price", 3)], InputError, "contradict"),
        ([Slope("price", 50), Bounded(0, 900)], InputError, "outside its Bounded range"),
        ([Slope("price", 0.1), Bounded(0, 900)], UnsupportedError, "clipping"),
        ([Concave("price"), Bounded(low=0)], UnsupportedError, "clipping"),
        ([Slope("price", 1, 2, within=(0, 50)), Decreasing("price")], InputError, "contradict"),
        ([Slope("price", 1, 2, within=(0, 50)), Slope("price", 3, within=(40, 60))], InputError, "contradict"),
        ([Slope("price", -1, 0), Convex("size")], UnsupportedError, "cannot be guaranteed together"),
    ],
)
def test_what_cannot_be_kept_is_refused(constraints, error, cause):
    with pytest.raises(error, match=cause):
        mt_bench.BlendRegressor(constraints=constraints).check(X, Y)


@pytest.mark.parametrize("make", [Bounded, lambda: Bounded(2, 1), lambda: Slope("x"), lambda: Slope("x", "a")])
def test_limits_that_say_nothing_are_refused(make):
    with pytest.raises(InputError, match="low"):
        make()
