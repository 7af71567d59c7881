"""Groups, times, weights and protected columns, which `fit` takes beside the features."""

import numpy as np
import pandas as pd
import pytest

import mt_bench
from mt_bench import audit
from mt_bench.bench.profiles import build_estimator, parameters_for
from mt_bench.constraints import DIDI, Increasing
from mt_bench.datasets.task import Task
from mt_bench.errors import InputError
from mt_bench.methods.lightgbm import LightGBMClassifier, LightGBMRegressor
from mt_bench.schema.splitting import Ties
from mt_bench.training.data import TrainingData

HOLDING_OUT = [
    "blend",
    "lightgbm",
    "trees",
    "mlp",
    "mt",
    "mt-adaptive",
    "mt-distilled",
    "sbr",
    "lattice",
    "umnn",
    "pygam",
]


@pytest.mark.parametrize("seed", range(20))
def test_no_group_straddles_a_fold_and_no_fold_trains_on_the_future(seed):
    rng = np.random.default_rng(seed)
    keys = np.r_[0, 1, rng.zipf(1.5, rng.integers(1, 200)) % rng.integers(2, 50)]
    for is_time in (False, True):
        ties = Ties.of(rng.permutation(keys), is_time=is_time)
        for train, held in [*ties.folds(5, seed), ties.hold_out(rng.uniform(0.01, 0.9), seed)]:
            assert len(train)
            assert len(held)
            assert not set(ties.keys[train]) & set(ties.keys[held])
            assert not is_time or ties.keys[train].max() < ties.keys[held].min()


class Enough(Exception):
    pass


@pytest.mark.parametrize("keyword", ["groups", "times"])
@pytest.mark.parametrize("method", HOLDING_OUT)
def test_every_methods_inner_folds_follow_them(method, keyword, monkeypatch):
    """Feature `key` tells whose each row is, once the method has drawn its held-out rows."""
    rng = np.random.default_rng(0)
    splits = []
    X = pd.DataFrame({"key": rng.integers(40, size=300), "x": rng.random(300)})

    def watched(name, as_folds):
        original = getattr(TrainingData, name)

        def watch(data, *given):
            splits.extend((data.rows[train, 0], data.rows[held, 0]) for train, held in as_folds(original(data, *given)))
            raise Enough

        monkeypatch.setattr(TrainingData, name, watch)

    watched("folds", list)
    watched("held_rows", lambda held: [(np.setdiff1d(np.arange(300), held), held)])
    task = Task("made-up", "regression", "", None, (Increasing("x"),))
    given = {"validation_fraction": 0.2} if method == "lattice" else {}
    with pytest.raises(Enough):
        build_estimator(task, method, parameters_for(task, 300, method, "standard", given), 0).fit(
            X, X.x, **{keyword: X.key}
        )
    assert splits
    for train, held in splits:
        assert len(held)
        assert not set(train) & set(held)
        assert keyword == "groups" or train.max() < held.min()


def test_with_groups_the_inner_loss_is_as_honest_as_that_on_new_customers():
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(400, 3))
    customers = np.repeat(np.arange(400), 5)
    X = traits[customers, :2]
    y = traits[customers, 0] + traits[customers, 2] + rng.normal(0, 0.1, 2000)
    model = mt_bench.BlendRegressor(members=[LightGBMRegressor(learning_rate=0.3)], random_state=0)
    assert model.fit(X, y).members_.held_out_loss[0] < 0.5
    assert model.fit(X, y, groups=customers).members_.held_out_loss[0] > 0.9  # the trait that no feature shows


def applicants(n=1500):
    rng = np.random.default_rng(0)
    protected = pd.DataFrame({"race": rng.choice(["a", "b"], n, p=[0.7, 0.3]), "sex": rng.choice(["f", "m"], n)})
    X = pd.DataFrame({"income": rng.normal(size=n) + (protected.race == "a") + 0.5 * (protected.sex == "m")})
    X["savings"] = rng.normal(size=n)
    return X, X.income + X.savings + rng.logistic(size=n) / 2 - 1, protected, rng.gamma(2, 1, n)


def ratio(groups, outputs, labels, weights):
    """DIDI from its definition."""

    def index(values):
        table = pd.DataFrame({"mass": weights, "sum": weights * np.asarray(values, float)})
        sums = table.groupby([groups[name].to_numpy() for name in groups]).sum()
        return (sums["sum"] / sums.mass - table["sum"].sum() / weights.sum()).abs().sum()

    return index(outputs) / index(labels)


@pytest.mark.parametrize("columns", [["race"], ["race", "sex"]], ids="+".join)
@pytest.mark.parametrize("kind", ["classes", "numbers", "counts"])
def test_a_monotone_model_meets_a_weighted_bound_on_columns_that_it_never_sees(kind, columns):
    X, latent, protected, weights = applicants()
    y = {"classes": latent > 0, "numbers": latent, "counts": np.random.default_rng(0).poisson(np.exp(latent / 2))}[kind]
    model = mt_bench.BlendClassifier() if kind == "classes" else mt_bench.BlendRegressor()
    model.set_params(constraints=[Increasing("income"), Increasing("savings"), DIDI(columns, 0.3)], random_state=0)
    model.set_params(
        members=["symmetric-trees", "lightgbm"], n_folds=3, objective="poisson" if kind == "counts" else None
    )
    model.fit(X, y, weights, protected=protected)
    reached = ratio(protected[columns], model.predict(X), y, weights)
    assert 0.27 < reached <= 0.3 + 1e-6
    found = audit(model, X, y=y, protected=protected, sample_weight=weights)
    assert found.max_violation.tolist() == [0, 0, 0]
    if kind != "numbers":  # where the audit may also leave stray labels out
        assert found.value[2] == pytest.approx(reached)
    assert model.score(X, y) > {"classes": 0.7, "numbers": 0.45, "counts": 0.2}[kind]
    if kind == "classes":
        assert weights @ model.predict_proba(X)[:, 1] == pytest.approx(weights @ y)


@pytest.mark.parametrize("cuts", [[2], [-1, 1]], ids=["a rare class", "three classes"])
def test_a_fair_classifier_gives_each_class_its_share(cuts):
    X, latent, protected, _ = applicants()
    y = np.digitize(latent, cuts)
    model = mt_bench.BlendClassifier(constraints=[DIDI("race", 0.3, scale="probability")], random_state=0)
    model.set_params(members=[LightGBMClassifier(learning_rate=0.3)], n_folds=2).fit(X, y, protected=protected)
    assert not model.missed_bounds_
    assert model.predict_proba(X).mean(axis=0) == pytest.approx(np.bincount(y) / len(y))


@pytest.mark.slow
def test_a_bound_on_classes_comes_before_their_shares():
    """On this table, the search that keeps the shares misses the bound."""
    X, latent, protected, _ = applicants()
    model = mt_bench.BlendClassifier(constraints=[DIDI(["race", "sex"], 0.2)], random_state=0)
    model.set_params(members=["lightgbm"], n_folds=2).fit(X, np.digitize(latent, [-1, 1]), protected=protected)
    assert not model.missed_bounds_


@pytest.mark.parametrize("stem", ["MovingTargets", "SBR"])
def test_moving_targets_and_sbr_follow_weights_and_a_hidden_column(stem):
    X, latent, protected, _ = applicants(800)
    weights = np.where((protected.race == "a") == (X.savings > 0), 4.0, 1.0)  # which widens the gap
    options = {"estimator": "linear", "n_iter": 15} if stem == "MovingTargets" else {"hidden": (16,), "max_epochs": 40}
    model = getattr(mt_bench, f"{stem}Regressor")(constraints=[DIDI("race", 0.5)], random_state=0, **options)
    model.fit(X, latent, weights, protected=protected.race)
    assert 0.3 < ratio(protected[["race"]], model.predict(X), latent, weights) < 0.51


def test_any_model_is_audited_by_a_column_beside_its_own():
    X, latent, protected, _ = applicants()
    found = audit(lambda rows: rows.to_numpy() @ [1, 1], X, [DIDI("sex")], y=latent, protected=protected)
    assert found.value[0] == pytest.approx(ratio(protected[["sex"]], X.sum(axis=1), latent, np.ones(len(X))))
    with pytest.raises(InputError, match="needs the column 'sex'"):
        audit(lambda rows: rows.income, X, [DIDI("sex")], y=latent)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"groups": [1, 2] * 10}, "2 group"),
        ({"groups": [None, *range(19)]}, "gap at position 0"),
        ({"times": range(7)}, "there are 20 rows"),
        ({"groups": range(20), "times": range(20)}, "not both"),
        ({"protected": pd.Series([0, 1] * 10, name="sex")}, "No constraint names"),
    ],
)
def test_wrong_metadata_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        mt_bench.TreesRegressor().check(np.arange(20.0)[:, None], np.arange(20.0), **options)
