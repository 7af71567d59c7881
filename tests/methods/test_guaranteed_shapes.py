"""Every shape in the blend and its members: brute force, the proof, the model file and the export must all agree."""

import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from brute_force import is_proved, worst_violation
from scipy.special import logit
from sklearn.metrics import roc_auc_score

import mt_bench
from mt_bench import BlendClassifier, BlendRegressor, MonotoneNetworkRegressor, SymmetricTreesRegressor
from mt_bench.auditing.importers.exported import feed_of
from mt_bench.constraints import (
    DIDI,
    Bounded,
    Concave,
    Convex,
    Decreasing,
    Edgeworth,
    Increasing,
    Interactions,
    JointMonotonic,
    MonotonicDominance,
    Ordered,
    Peak,
    RangeDominance,
    ShapeConstraint,
    Slope,
    Trapezoid,
    Valley,
)
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.methods.lightgbm import LightGBMClassifier, LightGBMRegressor
from mt_bench.training.outliers import OutlierWarning

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(0, 10, (400, 4)), columns=list("abcd"))
X["town"] = RNG.choice(["York", "Rio", "Oslo"], len(X))
# It has a trend in every column, and goes against every shape somewhere.
Y = (
    X.a / 2
    + X.b / 3
    + X.c / 4
    + np.sin(X.a) * np.cos(X.b / 2)
    + np.sin(X.b * X.c / 12)
    + np.sin(X.a * X.d / 15)
    + (X.town == "Rio") * np.cos(X.a)
)
GAPS = X.mask(RNG.random(X.shape) < 0.12)
GAPS.loc[::9, "a"] = -999
GRIDS = dict.fromkeys("abcd", np.concatenate([[-500, -20, -3, -1], np.linspace(0, 10, 21) + 0.01, [11, 13, 40, 900]]))
NEAR = dict.fromkeys("abcd", np.linspace(-1, 11, 25))  # far out, a link leaves no digits to compare

ON_ONE_COLUMN = {
    "concave": [Concave("a")],
    "four-curves": [Concave("a"), Increasing("a"), Convex("b"), Decreasing("b"), Concave("c"), Increasing("d")],
    "turns": [Peak("a"), Valley("b", at=4), Increasing("c")],
    "concave-peak": [Peak("a", at=7), Concave("a"), Valley("b"), Increasing("d")],
    "ranges": [Increasing("a", within=(None, 3)), Decreasing("a", within=(6, 8)), Increasing("b")],
    "s-curve": [Convex("a", within=(None, 4)), Concave("a", within=(4, 9)), Increasing("a"), Increasing("b")],
}
ON_TWO_COLUMNS = {
    "edgeworth": [Edgeworth("a", "b"), Convex("c"), Increasing("b"), Increasing("d")],
    "curved-edgeworth": [Edgeworth("a", "b"), Edgeworth("b", "c"), Concave("a"), Convex("b")],
    "trapezoid": [Trapezoid("a", "b"), Increasing("c")],
    "both-trusts": [Trapezoid("a", "b"), Edgeworth("a", "b")],
    "dominance": [MonotonicDominance("a", "b"), MonotonicDominance("b", "c")],
    "curved-dominance": [MonotonicDominance("a", "b"), Concave("a"), Decreasing("d")],
    "range-dominance": [RangeDominance("a", "b"), RangeDominance("a", "c"), Concave("b")],
    "one-pair": [MonotonicDominance("a", "b"), RangeDominance("a", "b"), Edgeworth("a", "b")],
    "joint": [JointMonotonic("a", "b"), Decreasing("b"), JointMonotonic("c", "d")],
    "additive": [Interactions([]), Increasing("b"), Peak("c")],
    "groups": [Interactions([("a", "b"), ("b", "c", "town")]), Concave("a"), Convex("d"), Increasing("b")],
}
COMBINATIONS = ON_ONE_COLUMN | ON_TWO_COLUMNS


def small_blend(constraints, classifies=False, **options):
    """It has each default member that takes the shapes, and with these few rows gives each some weight."""
    trees = mt_bench.SymmetricTreesClassifier if classifies else SymmetricTreesRegressor
    network = mt_bench.MonotoneNetworkClassifier if classifies else MonotoneNetworkRegressor
    booster = LightGBMClassifier if classifies else LightGBMRegressor
    members = [trees(max_trees=20, learning_rate=0.3), network(recipes=["smooth"], max_steps=150)]
    if all(booster().support_of(shape) == "guaranteed" for shape in constraints if isinstance(shape, ShapeConstraint)):
        members.append(booster(max_trees=15, learning_rate=0.3))
    kind = BlendClassifier if classifies else BlendRegressor
    return kind(constraints=constraints, members=members, n_folds=2, n_threads=1, random_state=0, **options)


def assert_obeyed(model, score, table=X, grids=GRIDS):
    anchors = table[:12].replace(-999, np.nan)  # a code would turn into a number on a diagonal
    for shape in model.constraints_:
        if isinstance(shape, ShapeConstraint):
            assert worst_violation(score, anchors, shape, grids) < 1e-8, shape
            assert is_proved(model.frozen(), shape), shape


def assert_exported(model, table=X):
    mt_bench.save_model(model, "m.mtb")
    loaded = mt_bench.load_model("m.mtb")
    mt_bench.export(loaded, "m.onnx")
    probes = pd.concat([table[:50], table[:50].assign(a=X.a * 3 - 10, b=X.b * 3 - 10)])
    answers = onnxruntime.InferenceSession("m.onnx").run(None, feed_of(loaded.schema_, loaded.rows_of(probes)))[-1]
    expected = model.predict_proba(probes) if hasattr(model, "classes_") else model.predict(probes)
    expected = expected[:, 1] if expected.ndim > answers.ndim else expected
    np.testing.assert_allclose(answers, expected, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("name", COMBINATIONS)
def test_the_labels_go_against_every_shape(name):
    """Or the test below could not fail."""
    free = SymmetricTreesRegressor(max_trees=30, n_folds=2, n_threads=1, random_state=0).fit(X, Y)
    for shape in COMBINATIONS[name]:
        shape = shape.resolve(free.schema_)
        if isinstance(shape, Peak | Valley):
            shape = shape.placed(5, free.schema_)
        assert worst_violation(free.predict, X[:40], shape, GRIDS) > 1e-3, shape


@pytest.mark.parametrize("table", [pytest.param(X, marks=pytest.mark.thorough), GAPS], ids=["filled", "states"])
@pytest.mark.parametrize("name", COMBINATIONS)
def test_a_blend_obeys_proves_and_exports_its_shapes(name, table):
    model = small_blend(COMBINATIONS[name]).fit(table, Y, special={"a": [-999]})
    assert model.score(table, Y) > 0.35
    assert_obeyed(model, model.predict, table)
    assert_exported(model, table)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(150))
def test_any_combination_is_refused_or_obeyed(seed):
    rng = np.random.default_rng(seed)
    shapes = []
    for _ in range(rng.integers(1, 5)):
        a, b = rng.choice(list("abcd"), 2, replace=False).tolist()
        within = [None, None, (None, 4), (3, 7), (6, None)][rng.integers(5)]
        choices = [kind(a, within=within) for kind in (Increasing, Decreasing, Concave, Convex)]
        choices += [kind(a, b) for kind in (Edgeworth, Trapezoid, MonotonicDominance, RangeDominance, JointMonotonic)]
        choices += [Peak(a), Valley(a), Interactions([(a, b)])]
        shapes.append(choices[rng.integers(len(choices))])
    model = small_blend(shapes, special={"a": [-999]})
    try:
        model.check(GAPS, Y)
    except InputError:
        return
    model.fit(GAPS, Y * rng.choice([-1, 1]))
    assert_obeyed(model, model.predict, GAPS)
    assert_exported(model, GAPS)


def log_odds(model):
    """Of lying above each cut between classes."""
    return lambda table: logit(model.predict_proba(table)[:, ::-1].cumsum(axis=1)[:, :-1])


@pytest.mark.parametrize("objective", ["binary", "ordinal", "poisson", "gamma", "tweedie"])
def test_curvature_holds_on_the_scale_of_each_link(objective):
    classifies = objective in ("binary", "ordinal")
    scale = "logit" if classifies else "log"
    shapes = [Concave("a", scale=scale), Edgeworth("b", "c", scale=scale), Increasing("d")]
    noisy = Y + np.random.default_rng(1).normal(0, 2, len(Y))
    labels = {"binary": noisy > 5, "ordinal": np.digitize(noisy, [4, 7])}.get(objective, np.exp(noisy / 5))
    model = small_blend(shapes, classifies, objective=None if objective == "binary" else objective).fit(X, labels)
    assert_obeyed(model, log_odds(model) if classifies else lambda table: np.log(model.predict(table)), grids=NEAR)
    assert_exported(model)


def test_a_convex_logarithm_gives_a_convex_rate():
    model = small_blend([Convex("a"), Increasing("b")], objective="poisson").fit(X, np.exp(Y / 4))
    assert_obeyed(model, model.predict, grids=NEAR)


@pytest.mark.parametrize(
    ("shapes", "widths_vary"),
    [
        ([Concave("a"), Increasing("b")], True),
        ([Convex("a"), Peak("b", at=6)], True),
        ([Concave("a"), Convex("b"), Edgeworth("c", "d")], False),
        pytest.param([Interactions([])], False, marks=pytest.mark.thorough),
    ],
    ids=["concave", "convex", "mixed", "additive"],
)
def test_quantiles_keep_their_shapes_and_never_cross(shapes, widths_vary):
    labels = Y + np.random.default_rng(1).normal(0, X.a / 4)
    model = small_blend(shapes, objective="quantile", quantiles=[0.2, 0.5, 0.55]).fit(X, labels)
    assert_obeyed(model, model.predict)
    assert_exported(model)
    widths = np.diff(model.predict(pd.concat([X, X.assign(a=X.a * 9 - 40)])), axis=1)
    assert widths.min() >= 0
    assert (np.ptp(widths, axis=0).max() > 0.1) == widths_vary
    assert (labels < model.predict(X)[:, 0]).mean() == pytest.approx(0.2, abs=0.07)


def test_shapes_hold_beside_didi():
    labels = Y + 3 * (X.town == "Rio")
    model = small_blend([Concave("a"), Valley("b"), DIDI("town", ratio=0.2)]).fit(X, labels)
    assert model.missed_bounds_ == []
    assert_obeyed(model, model.predict)
    assert_exported(model)


def test_a_slope_holds_beside_a_peak_in_another_column():
    model = small_blend([Peak("a", at=6), Slope("b", 0, 0.1)]).fit(X, Y)
    peak, slope = model.constraints_
    assert worst_violation(model.predict, X[:10], peak, GRIDS) < 1e-9
    assert is_proved(model.frozen(), peak)
    assert is_proved(model.frozen(), slope)


def test_an_order_of_categories_holds_beside_curvature():
    order = Ordered("town", [("Rio", "York")])
    model = small_blend([order, Concave("a")]).fit(X, Y)
    far = X.assign(a=X.a * 5 - 20)
    assert (model.predict(far.assign(town="Rio")) <= model.predict(far.assign(town="York")) + 1e-12).all()
    assert is_proved(model.frozen(), order)


TRUE_SHAPES = {
    "concave": (np.sqrt(X.a) * (1 + X.b / 5), [Concave("a"), Increasing("a"), Increasing("b")]),
    "moving-peak": (-((X.a - 2 - X.b / 2) ** 2), [Concave("a")]),
    "two-curves": (np.log1p(X.a) * np.sqrt(X.b), [Concave("a"), Concave("b")]),
    "peak": (np.exp(-((X.a - 6) ** 2) / 4) * (2 + X.b), [Peak("a")]),
    "edgeworth": (np.tanh(X.a - 5) * X.b + 3 * np.sin(X.a), [Edgeworth("a", "b")]),
    "trapezoid": ((X.a - 5) * (1 + X.b), [Trapezoid("a", "b")]),
    "dominance": (np.sqrt(X.a + X.b) + X.a / 5, [MonotonicDominance("a", "b")]),
    "range-dominance": (np.sqrt(10 * X.a) + X.b**2 / 15, [RangeDominance("a", "b")]),
    "joint": (X.a + X.b + 4 * np.sin((X.a - X.b) / 2), [JointMonotonic("a", "b")]),
    "groups": (X.a * X.b / 10 + 2 * np.sin(X.c) + np.sqrt(X.d), [Interactions([("a", "b")]), Concave("d")]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TRUE_SHAPES)
def test_the_default_blend_recovers_a_function_that_has_the_shapes(name):
    labels, shapes = TRUE_SHAPES[name]
    model = BlendRegressor(constraints=shapes, n_folds=3, n_threads=1, random_state=0).fit(X[:300], labels[:300])
    assert model.score(X[300:], labels[300:]) > 0.97


def test_gaps_and_codes_in_a_curved_column_are_states_of_their_own():
    labels = np.select([GAPS.a == -999, GAPS.a.isna()], [9.0, -4.0], np.sqrt(X.a))
    model = small_blend([Concave("a"), Increasing("a")]).fit(GAPS, labels, special={"a": [-999]})
    predictions = model.predict(X[:3].assign(a=[-999, np.nan, 4.0]))
    np.testing.assert_allclose(predictions, [9, -4, 2], atol=0.6)


def with_outliers(curve):
    table = X.assign(a=X.a.mask(X.index < 3, 1e5))
    return table, curve(X.a) + np.random.default_rng(2).normal(0, 0.1, len(X))


def test_a_curve_that_can_end_flat_predicts_its_outliers_well():
    table, labels = with_outliers(np.sqrt)
    with warnings.catch_warnings(action="error"):
        model = small_blend([Concave("a")]).fit(table, labels)
    assert model.score(table[3:], labels[3:]) > 0.93
    assert model.predict(X[:1].assign(a=1e9)).item() == pytest.approx(np.sqrt(10), abs=0.5)
    assert_obeyed(model, model.predict)


def test_outliers_do_not_flatten_a_curve_that_bends_away():
    table, labels = with_outliers(lambda a: a**2 / 20)
    with pytest.warns(OutlierWarning, match=r"3 training row\(s\) have 'a' far above .* within=\(None, 9.9"):
        model = small_blend([Convex("a")]).fit(table, labels)
    assert model.score(table[3:], labels[3:]) > 0.97
    assert_obeyed(model, model.predict)

    with warnings.catch_warnings(action="error"):
        limited = small_blend([Convex("a", within=(None, 10))]).fit(table, labels)
    assert limited.score(table, labels) > 0.9


@pytest.mark.parametrize(
    ("shapes", "options", "message"),
    [
        ([Concave("a")], {"objective": "poisson"}, 'Give it scale="log"'),
        ([Edgeworth("a", "b")], {"classifies": True}, 'Give it scale="logit"'),
        ([Concave("a"), Slope("b", 0, 1)], {}, "Leave the Slope out"),
        ([Peak("a"), Slope("a", -1, 1)], {}, "Leave the Slope out"),
        ([Concave("a"), Bounded(low=0)], {}, "Leave Bounded out"),
        ([MonotonicDominance("a", "b"), Interactions([])], {}, "ignores 'b'.* in one group"),
    ],
)
def test_what_cannot_be_guaranteed_is_refused_with_a_way_that_works(shapes, options, message):
    labels = Y > 5 if "classifies" in options else Y.abs()
    with pytest.raises(UnsupportedError, match=message):
        small_blend(shapes, **options).check(X, labels)


@pytest.mark.parametrize("shape", [Concave("a"), Peak("a"), Edgeworth("a", "b"), Trapezoid("a", "b")], ids=str)
@pytest.mark.parametrize("values", [[3.0], [0.0, 1.0], [np.nan, 2.0]], ids=["constant", "two-values", "gaps"])
def test_a_shaped_column_with_hardly_any_values(shape, values):
    table = X[:40].assign(a=np.resize(values, 40))
    for columns in (["a", "b"], ["a"]):
        if set(shape.features) <= set(columns):
            model = small_blend([shape]).fit(table[columns], Y[:40])
            assert np.isfinite(model.predict(X[columns])).all()


# On public tables.


@pytest.mark.slow
def test_concavity_in_age_costs_concrete_little(task_data):
    task, split = task_data("concrete")
    losses = []
    for shapes in ([], [Concave("age")]):
        model = BlendRegressor(constraints=[*task.constraints, *shapes], n_threads=1, random_state=0)
        losses.append(np.mean((model.fit(split.X_train, split.y_train).predict(split.X_test) - split.y_test) ** 2))
    assert losses[1] < 1.15 * losses[0]


@pytest.mark.slow
def test_convexity_in_utilisation_keeps_the_ranking_the_level_and_the_codes(task_data):
    task, split = task_data("give-me-credit")
    shapes = [*task.constraints, Convex("RevolvingUtilizationOfUnsecuredLines", scale="logit")]
    with pytest.warns(OutlierWarning):
        model = BlendClassifier(constraints=shapes, special=task.special, n_threads=1, random_state=0)
        model.fit(split.X_train, split.y_train)
    chances = model.predict_proba(split.X_test)[:, 1]
    assert 2 * roc_auc_score(split.y_test, chances) - 1 > 0.7
    assert split.y_train.mean() / model.predict_proba(split.X_train)[:, 1].mean() == pytest.approx(1, abs=0.05)
    assert chances[split.X_test["NumberOfTimes90DaysLate"] >= 96].mean() > 0.35


@pytest.mark.slow
def test_curvature_under_poisson_keeps_the_direction_of_bonus_malus(task_data):
    task, split = task_data("motor-claims")
    table = split.X_train[:8000]
    shapes = [*task.constraints, Convex("ageph", scale="log")]
    model = BlendRegressor(constraints=shapes, objective="poisson", n_threads=1, random_state=0)
    model.fit(table.drop(columns="expo"), split.y_train[:8000], exposure=table["expo"])
    assert (mt_bench.audit(model, table[:100].drop(columns="expo"), shapes)["verdict"] == "proved").all()
