import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.utils import get_tags

from mt_bench import LatticeClassifier, LatticeRegressor, audit
from mt_bench.constraints import (
    DIDI,
    KINDS,
    Bounded,
    Concave,
    Convex,
    Decreasing,
    Edgeworth,
    Increasing,
    JointMonotonic,
    MonotonicDominance,
    Ordered,
    RangeDominance,
    Trapezoid,
)
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators.fit_metadata import FitMetadata
from mt_bench.methods.lattice.layout import draw_members
from mt_bench.methods.lattice.projection import make_feasible
from mt_bench.methods.lattice.start import initial_lattice
from mt_bench.methods.lattice.training import LatticeTrainer, tensorflow_lattice

ORDER = Ordered("kind", [("z", "x"), ("x", "y"), ("w", "y")])
GUARANTEED = [
    [Increasing("a"), Decreasing("b"), ORDER],
    [Concave("a"), Convex("b"), Increasing("c"), ORDER],
    [Concave("a"), Increasing("a"), Convex("b"), Decreasing("b")],
    [Concave("a"), Decreasing("a"), Convex("b"), Increasing("b")],
    [Edgeworth("a", "b"), Increasing("a")],
    [Edgeworth("a", "b"), Decreasing("b"), Convex("b"), Increasing("c")],
    [RangeDominance("a", "b", bounds=((0.2, 0.7), None)), Concave("a")],
    [Trapezoid("b", "a", bounds=((-5, 40), None)), Decreasing("c")],
    [Trapezoid("a", "b"), Decreasing("b")],
    [Trapezoid("a", "b"), Edgeworth("a", "b"), RangeDominance("a", "c"), MonotonicDominance("a", "c")],
]


def table(n=300, seed=0):
    rng = np.random.default_rng(seed)
    columns = {"a": rng.random(n), "b": 10 * rng.random(n), "c": rng.normal(size=n), "d": rng.integers(4, size=n)}
    return pd.DataFrame({**columns, "kind": rng.choice(list("wxyz"), n)})


def square(n, seed):
    return pd.DataFrame(np.random.default_rng(seed).random((n, 2)), columns=["a", "b"])


def with_hostile_weights(constraints, seed, project=make_feasible, **options):
    """An estimator whose weights are noise put through the final projection alone."""
    X = table()
    rng = np.random.default_rng(seed)
    model = LatticeRegressor(constraints=constraints, n_keypoints=6, **options)
    data = model._prepare(X, X.c, FitMetadata())
    layout = model._layout(data)
    start = initial_lattice(layout, draw_members(layout, 3, rng), data.rows, data.targets[:, 0], data.weights)
    values = [rng.uniform(-0.3, 1.3, len(values)) for values in start.values]
    model.model_ = project(dataclasses.replace(start, values=values, kernel=rng.normal(0, 5, start.kernel.shape)))
    return model


def far_audit(model, constraints):
    """Rows and probes reach ten times as far as the training rows, except where `bounds` is part of the claim."""
    near = table(40, seed=1)
    far = near.assign(a=20 * near.a - 10, b=20 * near.b - 100, c=10 * near.c, kind="unseen")
    rows = pd.concat([near, far, near.assign(a=far.a), near.assign(b=far.b)], ignore_index=True)
    resolved = [c.resolve(model.schema_) for c in constraints]
    wide = [c for c in constraints if not isinstance(c, RangeDominance | Trapezoid)]
    found = [audit(model, rows, resolved, decide=False), audit(model, rows, wide, reference=rows, decide=False)]
    return pd.concat(found).max_violation


@pytest.mark.parametrize(
    "options", [{"lattice_size": 2, "max_single_features": 5}, {"lattice_size": 3, "lattice_rank": 3}]
)
@pytest.mark.parametrize("constraints", GUARANTEED, ids=lambda listed: "+".join(map(str, listed)))
def test_guarantees_hold_for_any_weights_far_outside_the_data(constraints, options):
    promised = [c for c in constraints if LatticeRegressor.support_for(type(c)) == "guaranteed"]
    for seed in range(2):
        model = with_hostile_weights(constraints, seed, **options)
        assert model.predict(table()).std() > 1e-3
        assert (far_audit(model, promised) == 0).all()
    assert (far_audit(with_hostile_weights(constraints, 0, lambda model: model, **options), promised) > 0).any()


def test_every_guaranteed_kind_has_a_property_test():
    promised = {kind for kind in KINDS if LatticeRegressor.support_for(kind) == "guaranteed"}
    promised.remove(Bounded)  # the same clipping for all methods, which test_limits.py covers
    assert promised <= {type(constraint) for listed in GUARANTEED for constraint in listed}


@pytest.mark.parametrize(
    "constraint", [MonotonicDominance("a", "b"), MonotonicDominance("b", "a"), JointMonotonic("a", "b")]
)
def test_slope_comparisons_hold_in_the_users_units_only_within_the_ranges(constraint):
    models = [with_hostile_weights([constraint], seed) for seed in range(3)]
    assert all(audit(model, table()).max_violation[0] == 0 for model in models)
    assert any(far_audit(model, [constraint]).max() > 0 for model in models)
    assert LatticeRegressor.support_for(type(constraint)) == "encouraged"


def test_a_prediction_does_not_depend_on_its_batch():
    model = with_hostile_weights(GUARANTEED[1], 0)
    rows = table(9000, seed=2).assign(a=lambda X: 3 * X.a - 1)
    together = model.predict(rows)
    assert [model.predict(rows[row : row + 1])[0] for row in range(0, 9000, 450)] == together[::450].tolist()
    np.testing.assert_array_equal(model.predict(rows[::-1]), together[::-1])


@pytest.fixture(scope="module")
def classifier():
    X = table(1200).assign(constant=7.0)
    chance = expit(4 * X.a - 0.3 * X.b + 1.5 * (X.kind == "y") - 1)
    labels = np.where(np.random.default_rng(1).random(len(X)) < chance, "yes", "no")
    options = {"lattice_size": 3, "lattice_rank": 2, "max_epochs": 15, "validation_fraction": 0.2}
    return LatticeClassifier(constraints=GUARANTEED[0], random_state=0, **options).fit(X, labels)


def test_an_ensemble_classifier_nears_the_true_chance_without_a_violation(classifier):
    X = table(2000, seed=3).assign(constant=7.0)
    chance = expit(4 * X.a - 0.3 * X.b + 1.5 * (X.kind == "y") - 1)
    assert np.abs(classifier.predict_proba(X)[:, 1] - chance).mean() < 0.06
    assert set(classifier.lattice_.members.ravel()) == set(range(6))
    assert (audit(classifier, X[:200]).max_violation == 0).all()
    assert [set(record) for record in classifier.history_] == [{"step", "loss", "holdout_loss"}] * 15


def test_what_training_never_saw_has_a_neutral_effect(classifier):
    rows = table(50).assign(constant=7.0)
    by_kind = {kind: classifier.predict_proba(rows.assign(kind=kind))[:, 1] for kind in ("z", "y", "new", None)}
    np.testing.assert_array_equal(by_kind["new"], by_kind[None])
    assert (by_kind["z"] <= by_kind["new"]).all() and (by_kind["new"] < by_kind["y"]).all()
    np.testing.assert_array_equal(classifier.predict_proba(rows.assign(constant=99)), classifier.predict_proba(rows))


def test_predictions_equal_real_layers_with_the_same_weights(classifier):
    layers = tensorflow_lattice().layers
    lattice = classifier.lattice_
    X = table(100, seed=4).assign(constant=7.0, a=lambda X: 2 * X.a - 0.5)
    X.loc[:5, "kind"] = "new"
    rows = classifier.schema_.to_rows(X)
    calibrated = []
    for feature, (keypoints, values) in enumerate(zip(lattice.keypoints, lattice.values, strict=True)):
        if feature in lattice.layout.buckets:
            layer = layers.CategoricalCalibration(len(values))
            kernel = values
            inputs = lattice.layout.buckets[feature][rows[:, [feature]].astype(int)].astype(np.int32)
        else:
            layer = layers.PWLCalibration(keypoints)
            kernel = np.diff(values, prepend=0)
            inputs = rows[:, [feature]].astype(np.float32)
        layer.build(inputs.shape)
        layer.set_weights([kernel[:, None]])
        calibrated.append(layer(inputs).numpy()[:, 0])
    inputs = 2 * np.column_stack(calibrated)[:, lattice.members]
    layer = layers.Lattice(list(lattice.layout.sizes), units=len(lattice.members))
    layer(inputs)
    layer.set_weights([lattice.kernel])
    np.testing.assert_allclose(classifier.predict_proba(X)[:, 1], expit(layer(inputs).numpy().mean(axis=1)), atol=1e-5)


def test_the_training_loss_is_that_of_the_predictions(classifier):
    X = table(64).assign(constant=7.0)
    labels = np.arange(64) % 2
    options = {"batch_size": 32, "learning_rate": 0.0, "wrinkle": 1.0}
    trainer = LatticeTrainer(classifier.lattice_, classifier.objective_, np.random.default_rng(0), **options)
    loss, _ = trainer.epoch(trainer.arrays(classifier.schema_.to_rows(X), labels[:, None], np.ones(64)), 1.0)
    assert loss == pytest.approx(log_loss(labels, classifier.predict_proba(X)), rel=1e-3)


def test_a_saved_model_predicts_without_tensorflow(classifier, tmp_path):
    X = table(5).assign(constant=7.0)
    (tmp_path / "saved").write_bytes(pickle.dumps((classifier, X, classifier.predict_proba(X))))
    program = (
        "import pickle, sys; model, X, expected = pickle.load(open('saved', 'rb'));"
        "assert (model.predict_proba(X) == expected).all() and 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def sine_model(**options):
    return LatticeRegressor(**{"constraints": [Increasing("a")], "random_state": 0, **options})


@pytest.mark.parametrize("sign", [1, -1])
def test_a_free_feature_may_trend_either_way(sign):
    X = square(500, 0)
    fresh = square(500, 1)
    model = sine_model().fit(X, X.a + sign * np.sin(6 * X.b))
    assert np.mean((model.predict(fresh) - fresh.a - sign * np.sin(6 * fresh.b)) ** 2) < 0.005


def test_weights_decide_between_conflicting_labels():
    X = pd.concat([square(200, 0)] * 2, ignore_index=True)
    model = sine_model().fit(X, X.a + np.repeat([0, 1], 200), sample_weight=np.repeat([1, 9], 200))
    assert np.mean(model.predict(X) - X.a) == pytest.approx(0.9, abs=0.04)


def test_the_seed_repeats_and_wrinkle_smooths():
    X = square(100, 0)
    y = X.a + np.random.default_rng(1).normal(size=100)
    rough, again, smooth = (sine_model(wrinkle=w, validation_fraction=0).fit(X, y) for w in (0, 0, 10))
    np.testing.assert_array_equal(rough.predict(X), again.predict(X))
    wrinkles = [np.square(np.diff(model.lattice_.values[1], 3)).sum() for model in (rough, smooth)]
    assert wrinkles[1] < wrinkles[0] / 100


def test_a_callback_can_predict_and_end_the_fit():
    X = square(100, 0)
    seen = []

    def stop(model, record):
        seen.append(model.predict(X))
        if record["step"] == 2:
            raise KeyboardInterrupt

    model = sine_model()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X.b - X.a, callback=stop)
    assert len(seen) == 3 and audit(model, X).max_violation[0] == 0


@pytest.mark.parametrize(
    ("constraints", "truth"),
    [
        ([Concave("a"), Increasing("b"), Convex("b")], lambda X: X.b**2 - 4 * (X.a - 0.3) ** 2),
        ([Trapezoid("a", "b"), Edgeworth("a", "b")], lambda X: (2 * X.a - X.a**2 - 0.5) * (1 + 2 * X.b**2)),
        ([MonotonicDominance("a", "b")], lambda X: 2 * X.a + X.a * X.b),
    ],
)
@pytest.mark.slow
def test_training_under_shape_constraints_finds_a_truth_that_obeys_them(constraints, truth):
    X = square(400, 0)
    fresh = square(300, 1)
    noisy = truth(X) + np.random.default_rng(2).normal(0, 0.1, 400)
    model = LatticeRegressor(constraints=constraints, random_state=0).fit(X, noisy)
    assert model.score(fresh, truth(fresh)) > 0.98
    promised = [c for c in constraints if model.support_for(type(c)) == "guaranteed"]
    assert (audit(model, fresh, promised).max_violation == 0).all()


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ([Increasing("a", within=(0.2, None))], "whole range"),
        ([Edgeworth("a", "b")], "must be monotone"),
        ([JointMonotonic("a", "b"), Decreasing("b")], "is Decreasing"),
        ([Trapezoid("a", "b"), Concave("b")], "conditional"),
        ([Edgeworth("a", "b"), Increasing("a"), Convex("b")], "not monotone"),
        ([Trapezoid("a", "b"), RangeDominance("a", "c", bounds=((0, 2), None))], "different bounds"),
        ([DIDI("kind")], "cannot honour"),
    ],
)
def test_what_a_lattice_cannot_express_is_refused(constraints, message):
    with pytest.raises(UnsupportedError, match=message):
        LatticeRegressor(constraints=constraints).check(table(), table().c)


def test_a_classifier_is_binary_and_controls_curvature_only_on_the_logit():
    X = table()
    with pytest.raises(UnsupportedError, match="binary"):
        LatticeClassifier().check(X, X.d)
    assert not get_tags(LatticeClassifier()).classifier_tags.multi_class
    with pytest.raises(UnsupportedError, match="scale='logit'"):
        LatticeClassifier(constraints=[Concave("a")]).check(X, X.c > 0)
    LatticeClassifier(constraints=[Concave("a", scale="logit")]).check(X, X.c > 0)


@pytest.mark.parametrize(
    "options",
    [
        {"lattice_size": 1},
        {"lattice_size": 50, "max_single_features": 5},
        {"n_keypoints": 1},
        {"wrinkle": -1},
        {"n_lattices": 0},
        {"lattice_rank": 2.5},
        {"batch_size": 0},
        {"cosine_decay": "yes"},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        LatticeRegressor(**options).check(table(), table().c)
