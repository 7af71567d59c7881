"""The blend, its members and the distilled network."""

import time

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator

import mt_bench
from mt_bench import audit
from mt_bench.constraints import DIDI, Concave, Decreasing, Increasing, Ordered
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators.fit_metadata import FitMetadata
from mt_bench.methods import lightgbm
from mt_bench.models.lookup import LookupNetworks
from mt_bench.models.plain_data import nested_values
from mt_bench.objectives import SquaredError
from mt_bench.training.budget import ComputeBudget
from mt_bench.training.data import TrainingData
from mt_bench.training.mixing import mix_weights

CONSTRAINTS = [
    Increasing("up"),
    Decreasing("down"),
    Ordered("chain", [("a", "b"), ("b", "c")]),
    Ordered("diamond", [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")]),
]
SPECIAL = {"down": [-9, 3]}
SHORT = {
    "Blend": {"n_folds": 2},
    "Distilled": {"teacher": "mlp", "n_made_up": 500, "max_steps": 150},
    "MonotoneNetwork": {"n_folds": 2, "max_steps": 150},
    "SymmetricTrees": {"n_folds": 2, "max_trees": 80},
}


def messy(n_rows=300, seed=0):
    """Labels that rise and fall along every constraint, with gaps, codes and a category that no order names."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"up": rng.lognormal(size=n_rows), "down": rng.choice([-9, *range(8)], n_rows).astype(float)})
    X = X.assign(chain=rng.choice(list("abc"), n_rows), diamond=rng.choice(list("abcde"), n_rows))
    X["free"] = rng.normal(size=n_rows)
    y = np.sin(2 * X.up) * X.free + np.cos(X.down) + (X.chain == "b") + X.diamond.isin(["a", "d"]) + np.log(X.up)
    return X.mask(rng.random(X.shape) < 0.08), y


@pytest.mark.parametrize("kind", ["Regressor", "Classifier"])
@pytest.mark.parametrize("stem", SHORT)
def test_no_violation_with_gaps_codes_and_extreme_inputs(stem, kind):
    X, y = messy()
    model = getattr(mt_bench, stem + kind)(constraints=CONSTRAINTS, random_state=0, **SHORT[stem])
    model.fit(X, y if kind == "Regressor" else y > y.median(), special=SPECIAL)
    answer = model.predict if kind == "Regressor" else lambda rows: model.predict_proba(rows)[:, 1]
    anchors = messy(40, 1)[0]
    anchors["free"] *= np.resize([1, 1e12, -1e300], 40)
    numbers = np.sort([*np.linspace(-1, 9, 48), -1e300, -1e6, 1e6, 1e300])
    lines = [("up", numbers), ("down", numbers[::-1]), *(("diamond", list(path)) for path in ("abd", "acd"))]
    for name, line in [*lines, ("chain", list("abc"))]:
        probes = anchors.loc[anchors.index.repeat(len(line))].assign(**{name: np.tile(line, len(anchors))})
        assert np.diff(answer(probes).reshape(len(anchors), -1)).min() > -1e-12
    assert np.corrcoef(answer(X), y)[0, 1] > 0.5


@pytest.mark.parametrize("stem", ["Blend", "MonotoneNetwork", "SymmetricTrees"])
def test_threads_change_no_result(stem):
    X, y = messy(150)
    kind = getattr(mt_bench, f"{stem}Regressor")
    options = {**SHORT[stem], "n_folds": 3, "random_state": 0}
    one, three = (kind(constraints=CONSTRAINTS, n_threads=n, **options).fit(X, y).predict(X) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_weights_find_a_known_mix_drop_a_far_member_and_stay_even_on_few_rows():
    rng = np.random.default_rng(0)
    first, second, noise = rng.normal(size=(3, 20_000, 1))
    targets = 0.7 * first + 0.3 * second + noise
    held = TrainingData(targets, targets, np.ones(len(targets)), SquaredError(0.0, 1.0))
    np.testing.assert_allclose(mix_weights(held, [first, second, first + 50]), [0.7, 0.3, 0], atol=0.015)
    assert abs(mix_weights(held.take(np.arange(10)), [first[:10], second[:10]])[0] - 0.5) < 0.15


def test_a_blend_of_one_member_is_that_method_and_its_table_has_the_loss_of_unseen_rows(capsys):
    X, y = messy(600)  # so that no gap is rare, as only the blend would shrink it
    shared = {"constraints": CONSTRAINTS, "random_state": 0}
    blend = mt_bench.BlendRegressor(members=["lightgbm"], verbose=True, **shared).fit(X, 100 * y)
    alone = lightgbm.LightGBMRegressor(**shared).fit(X, 100 * y)
    np.testing.assert_array_equal(blend.predict(X), alone.predict(X))
    assert "[1/1] lightgbm" in capsys.readouterr().out
    fresh, truth = messy(3000, 1)
    assert blend.members_.held_out_loss[0] == pytest.approx(np.mean((blend.predict(fresh) - 100 * truth) ** 2), rel=0.2)


def test_a_spent_budget_leaves_a_guaranteed_model_and_says_so(monkeypatch):
    ticks = iter(range(10**9))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    X, y = messy()
    for members in (None, ["lightgbm"], ["monotone-net"]):
        model = mt_bench.BlendRegressor(constraints=CONSTRAINTS, members=members, time_budget=1, random_state=0)
        assert model.fit(X, y).members_.cut_short.tolist() == [True]
        assert audit(model, X[:30]).max_violation.max() == 0
        assert 0 < model.score(X, y) < 0.5


def test_it_does_without_a_member_that_cannot_run(monkeypatch):
    X, y = messy(90)
    classes = mt_bench.BlendClassifier(n_folds=2, random_state=0).fit(X, pd.qcut(y, 3, labels=False))
    assert classes.members_.member.tolist() == ["lightgbm", "monotone-net"]
    monkeypatch.setattr(lightgbm.LightGBM, "package", "lightgbm_without_openmp")
    assert classes.fit(X, pd.qcut(y, 3, labels=False)).members_.member.tolist() == ["monotone-net"]
    assert mt_bench.BlendRegressor(n_folds=2).fit(X, y).members_.member.tolist() == ["symmetric-trees", "monotone-net"]


def test_a_network_that_cannot_help_the_trees_stops_early_and_is_not_kept():
    rng = np.random.default_rng(0)
    X = rng.integers(40, size=(2500, 2)).astype(float)
    y = rng.normal(size=40)[X[:, 0].astype(int)] * (X[:, 1] > 19)  # no smooth curve follows this
    shared = {"n_folds": 2, "random_state": 0}
    network = mt_bench.MonotoneNetworkRegressor(recipes=["compact"], n_ramps=3, max_steps=900, **shared)
    blend = mt_bench.BlendRegressor(members=["symmetric-trees", network], **shared).fit(X, y)
    assert blend.members_.weight.tolist() == [1, 0]
    assert not any(isinstance(part, LookupNetworks) for part in nested_values(blend.model_))
    (stopped,) = blend.estimators_["MonotoneNetworkRegressor"].recipes_
    assert stopped["steps"] < 400 < network.fit(X, y).recipes_[0]["steps"]


def test_a_network_can_keep_its_best_recipe_alone():
    X, y = messy()
    network = mt_bench.MonotoneNetworkRegressor(recipes=["compact", "stiff"], n_folds=2, random_state=0)
    assert all(recipe["weight"] > 0 for recipe in network.fit(X, y).recipes_)
    best, other = sorted(network.set_params(keep="best").fit(X, y).recipes_, key=lambda each: each["held_out_loss"])
    assert (best["weight"], other["weight"]) == (1, 0)


@pytest.mark.slow
def test_other_shapes_get_the_members_that_guarantee_them():
    X, y = messy(100)
    X = X[["up", "free"]]
    shapes = [Increasing("up"), Concave("up")]
    assert [name for name, _ in parts_of(mt_bench.BlendRegressor(constraints=shapes), X, y)] == [
        "symmetric-trees",
        "monotone-net",
    ]
    members = [mt_bench.LatticeRegressor(max_epochs=5), mt_bench.UMNNRegressor(max_epochs=10, n_networks=1)]
    model = mt_bench.BlendRegressor(constraints=shapes, members=members, n_folds=2, random_state=0).fit(X, y)
    assert audit(model, X).max_violation.max() == 0
    assert model.score(X, y) > 0.2


def parts_of(blend, X, y):
    return blend._members(blend._prepare(X, y, FitMetadata()))


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"members": ["mt-adaptive"]}, UnsupportedError, "does not guarantee"),
        ({"members": ["mine.py:Mine"]}, InputError, "member"),
        ({"members": "lightgbm"}, InputError, "list"),
        ({"members": [mt_bench.TreesClassifier()]}, InputError, "not a regressor"),
        ({"time_budget": 0}, InputError, "time_budget"),
        ({"constraints": [Increasing("up", within=(0, 1))], "members": ["trees"]}, UnsupportedError, "within"),
        ({"constraints": [DIDI("chain")], "objective": "quantile"}, UnsupportedError, "DIDI"),
    ],
)
def test_a_blend_that_would_not_be_guaranteed_is_refused(options, error, cause):
    with pytest.raises(error, match=cause):
        mt_bench.BlendRegressor(**{"constraints": CONSTRAINTS} | options).check(*messy(40))


def test_distilling_repairs_a_fitted_model_and_saves_without_it():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(600), "z": rng.random(600)})
    y = np.where(rng.random(600) < X.x * X.z, "yes", "no")
    forest = RandomForestClassifier(20, min_samples_leaf=10, random_state=0).fit(X, y)
    model = mt_bench.DistilledClassifier(teacher=FrozenEstimator(forest), constraints=[Increasing("x")], random_state=0)
    model.fit(X, y)
    assert audit(model, X).max_violation[0] == 0 < audit(forest, X, [Increasing("x")]).max_violation[0]
    ours, theirs = (np.std(fitted.predict_proba(X)[:, 1] - X.x * X.z) for fitted in (model, forest))
    assert ours < theirs
    assert mt_bench.save_model(model, "student.mtb") == []
    np.testing.assert_array_equal(mt_bench.load_model("student.mtb").predict_proba(X), model.predict_proba(X))
    again = mt_bench.DistilledClassifier(teacher="student.mtb", max_steps=500, random_state=0).fit(X, y)
    assert np.abs(again.predict_proba(X) - model.predict_proba(X)).mean() < 0.02
    with pytest.raises(InputError, match="FrozenEstimator"):
        mt_bench.DistilledClassifier(teacher=forest).fit(X, y)


def test_an_error_in_one_thread_tells_the_others_to_stop():
    effort = ComputeBudget(2)

    def work(number):
        return effort.abandoned.wait(60) if number else 1 / number

    with pytest.raises(ZeroDivisionError):
        list(effort.map(work, range(2)))
    assert effort.is_spent()
