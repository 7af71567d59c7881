import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import SplineTransformer

from mt_bench.constraints import Concave, Convex, Decreasing, Edgeworth, Increasing, Ordered
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators.fit_metadata import FitMetadata
from mt_bench.methods.umnn.estimator import UMNNClassifier, UMNNRegressor
from mt_bench.methods.umnn.training import initial_parameters
from mt_bench.models.integral import network as integral
from mt_bench.models.integral.terms import Terms
from mt_bench.tasks import slides
from mt_bench.training.tensorflow import integrand

# feature: (sign of the slope, sign of the curvature)
SHAPES = dict(zip("abcdefgh", [(s, c) for s in (1, -1, 0) for c in (0, -1, 1) if s or c], strict=True))
PAIRS = [("low", "top"), ("side", "top"), ("floor", "low")]
EVERYTHING = [
    *({1: Increasing, -1: Decreasing}[slope](name) for name, (slope, _) in SHAPES.items() if slope),
    *({1: Convex, -1: Concave}[bend](name, scale="logit") for name, (_, bend) in SHAPES.items() if bend),
    Ordered("grade", PAIRS[:2]),
    Ordered("grade", PAIRS[2:]),
]


def table(n_rows, seed=0, scale=1.0):
    rng = np.random.default_rng(seed)
    numbers = pd.DataFrame(3 + scale * rng.normal(size=(n_rows, 9)), columns=[*SHAPES, "free"])
    return numbers.assign(grade=rng.choice(["floor", "low", "side", "top", "other"], n_rows))


def random_model(seed, kind=UMNNRegressor, quadrature="trapezoid"):
    """A model with every kind of constraint, whose weights are random instead of trained."""
    rng = np.random.default_rng(seed)
    X = table(60)
    model = kind(constraints=EVERYTHING)
    model._prepare(X, np.arange(60) % 2, FitMetadata())
    terms = Terms.of(model.constraints_, model.schema_, quadrature)
    initial = initial_parameters(terms, (8,), 0.0, 0.2, rng)
    networks = [[p + rng.normal(size=p.shape) for p in initial] for _ in range(2)]
    model.model_ = integral.IntegralNetworks(terms, tuple(networks))
    return model


def along(predict, rows, feature, grid):
    probes = rows.loc[rows.index.repeat(len(grid))].assign(**{feature: np.tile(grid, len(rows))})
    return predict(probes).reshape(len(rows), len(grid))


def assert_shapes(predict, rows, grid, tolerance):
    for feature, (slope, bend) in SHAPES.items():
        curves = along(predict, rows, feature, grid)
        slack = tolerance * np.abs(curves).max()
        assert np.ptp(curves, axis=1).max() > 10 * slack, feature
        assert (slope * np.diff(curves)).min() >= -slack, feature
        assert (bend * np.diff(curves, 2)).min() >= -slack, feature
    for pair in PAIRS:
        assert np.diff(along(predict, rows, "grade", pair)).min() >= -1e-9, pair


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("reach", [4, 1000])
def test_random_weights_keep_every_shape_far_outside_the_training_range(seed, reach):
    assert_shapes(random_model(seed).predict, table(8, seed, reach / 4), np.linspace(3 - reach, 3 + reach, 101), 1e-12)


def test_a_classifier_keeps_every_shape_on_the_logit():
    model = random_model(0, UMNNClassifier)
    logit = lambda X: np.diff(np.log(model.predict_proba(X)))  # noqa: E731
    assert_shapes(logit, table(8), np.linspace(-2, 8, 41), 1e-10)


def test_clenshaw_curtis_keeps_the_shapes_up_to_quadrature_error():
    assert_shapes(random_model(0, quadrature="clenshaw-curtis").predict, table(8), np.linspace(-9, 15, 41), 1e-4)


def test_the_two_rules_integrate_the_same_network():
    X = table(50, 1, 2.0)
    fixed, moving = (random_model(0, quadrature=rule).predict(X) for rule in ("trapezoid", "clenshaw-curtis"))
    assert 0 < np.abs(fixed - moving).max() < 0.03 * fixed.std()


@pytest.mark.parametrize("quadrature", ["trapezoid", "clenshaw-curtis"])
def test_a_prediction_does_not_depend_on_its_batch(quadrature):
    model = random_model(0, quadrature=quadrature)
    X = pd.concat([table(600), table(5, 1, 1000.0)])
    together = model.predict(X)
    for row in (0, 550, 604):
        assert model.predict(X.iloc[[row]])[0] == pytest.approx(together[row], rel=1e-12)


@pytest.mark.parametrize("quadrature", ["trapezoid", "clenshaw-curtis"])
def test_training_and_prediction_compute_the_same_function(quadrature):
    model = random_model(0, quadrature=quadrature)
    per_row, shared = model.terms_.arrays(model.schema_.to_rows(table(20)))
    ops = integrand.tensorflow_ops()
    parameters = [ops.reshape(parameter, parameter.shape) for parameter in model.networks_[0]]
    batch = {name: ops.reshape(array, array.shape) for name, array in {**per_row, **shared}.items()}
    expected = integral.predict(model.networks_[0], per_row, shared)
    np.testing.assert_allclose(integral.scores(ops, parameters, batch), expected, rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("task", slides.TASKS, ids=lambda task: task.name)
def test_the_slides_functions_are_recovered(task):
    split = task.load()
    model = UMNNRegressor(constraints=task.constraints, max_epochs=120, random_state=0)
    assert model.fit(split.X_train, split.y_train).score(split.X_test, split.y_test) >= 0.9999
    grid = np.linspace(-5, 5, 101)
    (curve,), (truth,) = (
        along(f, task.curve_rows(), "x1", grid) for f in (model.predict, lambda X: task.truth(X).to_numpy())
    )
    if slides.RISING in task.constraints:
        assert np.diff(curve).min() > 0
    else:
        assert abs(grid[curve.argmax()] - 0.5) < 1
    if slides.CONCAVE in task.constraints:
        assert np.diff(curve, 2).max() < 1e-12
    seen = np.abs(grid) <= 3
    assert np.std((curve - truth)[seen]) < 0.6 * np.std(truth[seen])


@pytest.mark.slow
def test_a_classifier_learns_interacting_features_and_ordered_categories():
    X = table(1500)[["a", "d", "grade"]]
    logit = 6 * np.minimum(X["a"] - 2.5, 3.5 - X["d"]) + 2 * (X["grade"] == "top") - 2 * (X["grade"] == "other")
    chance = 1 / (1 + np.exp(-logit))
    y = np.where(np.random.default_rng(0).random(len(X)) < chance, "yes", "no")
    constraints = [Increasing("a"), Decreasing("d"), Ordered("grade", PAIRS)]
    model = UMNNClassifier(constraints=constraints, n_networks=2, random_state=0).fit(X, y)
    splines = np.hstack([SplineTransformer().fit_transform(X[["a", "d"]]), pd.get_dummies(X["grade"])])
    additive = LogisticRegression(C=100, max_iter=1000).fit(splines, y).predict_proba(splines)
    ours, theirs = (np.abs(p[:, 1] - chance).mean() for p in (model.predict_proba(X), additive))
    assert ours < min(theirs, 0.05)
    assert {record["network"] for record in model.history_} == {0, 1}


@pytest.mark.slow
def test_the_constraint_wins_over_the_data_and_the_model_outlives_tensorflow(tmp_path):
    X = np.linspace(0, 1, 100)[:, None]
    y = np.where(np.arange(100) % 10, np.sin(5 * X[:, 0]), np.nan)
    seen = []
    model = UMNNRegressor(constraints=Decreasing(0), quadrature="clenshaw-curtis", n_networks=1, random_state=0)
    model.fit(X, y, callback=lambda fitted, record: seen.append((record["step"], fitted.predict(X[:1]))))
    assert [step for step, _ in seen] == list(range(len(model.history_)))
    predicted = model.predict(X)
    assert np.diff(predicted).max() < 1e-6
    assert np.abs(predicted - np.sin(5 * X[:, 0]))[55:90].max() < 0.15
    np.testing.assert_array_equal(model.fit(X, y).predict(X), predicted)
    (tmp_path / "model").write_bytes(pickle.dumps(model))
    script = (
        "import pickle, sys; print(pickle.load(open('model', 'rb')).predict([[0]])[0], 'tensorflow' in sys.modules)"
    )
    value, loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert (float(value), loaded) == (pytest.approx(predicted[0]), "False")


@pytest.mark.parametrize(
    ("model", "n_classes", "message"),
    [
        (UMNNRegressor(constraints=Increasing("a", within=(3, None))), 2, "Remove `within`"),
        (UMNNRegressor(constraints=Edgeworth("a", "b")), 2, "cannot honour Edgeworth"),
        (UMNNClassifier(constraints=Concave("a")), 2, "scale='logit'"),
        (UMNNClassifier(), 3, "Only binary"),
    ],
)
def test_what_it_cannot_honour_is_refused(model, n_classes, message):
    with pytest.raises(UnsupportedError, match=message):
        model.fit(table(30), np.arange(30) % n_classes)


@pytest.mark.parametrize(
    ("name", "value"),
    [("quadrature", "simpson"), ("n_networks", 0), ("weight_decay", -1), ("patience", None), ("hidden", 8)],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(InputError, match=name):
        UMNNRegressor(**{name: value}).fit(table(30), np.arange(30))
