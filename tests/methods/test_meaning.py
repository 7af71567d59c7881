"""An estimator carries what its codes and classes mean, on every route."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_score

import mt_bench
from mt_bench.cli import main
from mt_bench.constraints import DIDI, Increasing
from mt_bench.errors import InputError
from mt_bench.estimators.registry import find_method

SMALL = {"lightgbm.n_folds": 2, "lightgbm.max_trees": 60}


@pytest.fixture(scope="module")
def loans():
    """`arrears` is -7 where there were none, `income` is -1 where it is unknown, and `branch` is a code."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "debt": rng.random(900),
            "arrears": rng.choice([-7, 1, 2, 3], 900),
            "income": np.where(rng.random(900) < 0.2, -1, rng.uniform(1, 9, 900).round(2)),
            "branch": rng.choice([10, 20, 30], 900),
            "smoker": rng.choice(["yes", "no"], 900),
            "sex": rng.choice(["f", "m"], 900),
        }
    )
    table["debt"] += 0.3 * (table.sex == "f")
    logits = 4 * table.debt - 4.5 + 2 * (table.arrears == -7) + (table.branch == 20) + 0.5 * (table.smoker == "yes")
    return table.assign(outcome=np.where(rng.random(900) < 1 / (1 + np.exp(-logits)), "bad", "good"))


@pytest.fixture(scope="module")
def X(loans):
    return loans.drop(columns=["outcome", "sex"])


@pytest.fixture(scope="module")
def fitted(loans):
    return mt_bench.fit(
        loans,
        "outcome",
        positive="bad",
        favourable="good",
        threshold=0.2,
        increasing=["debt", "arrears", "smoker"],
        special={"arrears": [-7]},
        categorical=["branch"],
        ignore=["sex"],
        reading={"missing": ("-1",)},
        method="lightgbm",
        settings=SMALL,
    ).model


def risk(model, X):
    return model.predict_proba(X)[:, list(model.classes_).index("bad")]


def saved_and_loaded(model):
    mt_bench.save_model(model, "model.mtb")
    return mt_bench.load_model("model.mtb")


@pytest.mark.parametrize("route", [clone, lambda model: clone(clone(model)), saved_and_loaded])
def test_a_second_fit_means_what_the_first_did(route, fitted, X, loans):
    again = route(fitted).fit(X, loans.outcome)
    assert risk(again, X.assign(debt=0.9)).mean() > risk(again, X.assign(debt=0.1)).mean() + 0.3
    assert risk(again, X.assign(arrears=-7)).mean() > risk(again, X.assign(arrears=3)).mean() + 0.1
    assert [column.kind for column in again.schema_.columns] == ["number", "number", "number", "category", "ordinal"]
    assert again.schema_["income"].low >= 1
    np.testing.assert_array_equal(risk(again, X.assign(income=-1)), risk(again, X.assign(income=np.nan)))
    np.testing.assert_array_equal(again.predict(X) == "bad", risk(again, X) >= 0.2)
    assert set(mt_bench.audit(again, X[:50]).verdict) == {"proved"}


def test_scikit_learn_scores_a_clone_by_the_right_class(fitted, X, loans):
    (train, test), _ = folds = list(KFold(2).split(X))
    model = clone(fitted).fit(X.iloc[train], loans.outcome[train])
    expected = roc_auc_score(loans.outcome[test] == "bad", risk(model, X.iloc[test]))
    assert expected > 0.75
    assert cross_val_score(fitted, X, loans.outcome, cv=folds, scoring="roc_auc")[0] == pytest.approx(expected)


def test_a_positive_class_that_sorts_first_is_the_positive_one_on_every_route(fitted, X, loans):
    model = clone(fitted).fit(X, loans.outcome)
    assert model.classes_.tolist() == ["bad", "good"]
    np.testing.assert_array_equal(saved_and_loaded(model).predict_proba(X), model.predict_proba(X))
    X.to_csv("x.csv", index=False)
    mt_bench.export(model, "model.onnx", X)
    for file in ("model.mtb", "model.onnx"):
        assert main(["predict", file, "x.csv", "--output", "p.csv"]) == 0
        np.testing.assert_allclose(pd.read_csv("p.csv").probability_bad, risk(model, X))
        assert pd.read_csv("p.csv").prediction.tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(1 / (1 + np.exp(-mt_bench.reasons(model, X[:9]).score)), risk(model, X[:9]))
    groups = mt_bench.fairness(model, X, loans.outcome, protected=loans[["sex"]])
    accepted = pd.Series(risk(model, X) < 0.2).groupby(loans.sex).mean()
    np.testing.assert_allclose(groups.selection_rate, accepted)


def test_codes_that_were_given_to_fit_reach_a_clone(X, loans):
    model = mt_bench.TreesClassifier(max_iter=2).fit(X, loans.outcome, special={"arrears": [-7]})
    assert clone(model).fit(X, loans.outcome).schema_["arrears"].low == 1


def test_a_clone_keeps_the_order_of_ordered_classes():
    x = np.linspace(0, 1, 300)
    table = pd.DataFrame({"x": x, "rank": 3 - np.digitize(x, [0.3, 0.6])})  # rank 1 is the highest
    options = {"objective": "ordinal", "order": [3, 2, 1], "increasing": ["x"], "settings": SMALL}
    first = mt_bench.fit(table, "rank", method="lightgbm", **options).model
    again = clone(first).fit(table[["x"]], table["rank"])
    assert list(map(int, again.predict(pd.DataFrame({"x": [0.1, 0.45, 0.9]})))) == [3, 2, 1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"positive": "worse"}, "positive class"),
        ({"favourable": "best"}, "favourable class"),
        ({"threshold": 1.5}, "threshold"),
        ({"order": ["good", "bad"]}, "objective ordinal"),
        ({"members": [mt_bench.TreesClassifier(threshold=0.1)]}, "its own threshold"),
        ({"members": ["blend"]}, "cannot be a member"),
    ],
)
def test_an_option_without_meaning_is_refused(options, words, X, loans):
    with pytest.raises(InputError, match=words):
        mt_bench.BlendClassifier(**options).check(X, loans.outcome)


@pytest.mark.parametrize(
    "model",
    [
        mt_bench.SymmetricTreesClassifier(n_folds=2, max_trees=40),
        mt_bench.MovingTargetsClassifier("linear", n_iter=25),
        pytest.param(mt_bench.SBRClassifier(hidden=(16,), max_epochs=30, learning_rate=0.01), marks=pytest.mark.slow),
    ],
)
def test_didi_counts_the_classes_that_the_threshold_gives(model, loans):
    X = loans[["debt", "sex"]]
    y = loans.outcome
    model.set_params(constraints=[DIDI("sex", 0.2)], positive="bad", threshold=0.3, random_state=0).fit(X, y)

    def disparity(classes):
        return abs((classes == "bad")[X.sex == "f"].mean() - (classes == "bad")[X.sex == "m"].mean())

    ratio = disparity(model.predict(X)) / disparity(y)
    assert ratio <= 0.2 + 1e-9
    assert 0.2 < (model.predict(X) == "bad").mean() < 0.8
    assert mt_bench.audit(model, X, y=y).value[0] == pytest.approx(ratio)


def test_accuracy_is_that_of_the_predicted_classes(loans):
    table = loans.assign(part=np.arange(900) % 3)
    table.to_csv("loans.csv", index=False)
    Path("task.yaml").write_text("data: loans.csv\ntarget: outcome\nthreshold: 0.9\nsplit: {column: part, test: [0]}")
    result = mt_bench.fit("task.yaml", method="linear")
    held_out = table[table.part == 0]
    assert result.figures["test_accuracy"] == pytest.approx((result.model.predict(held_out) == held_out.outcome).mean())


def test_a_fairness_table_does_not_guess_the_favourable_class(loans):
    with pytest.raises(InputError, match="--favourable one of: good, bad"):
        mt_bench.fit(loans, "outcome", positive="bad", protected=["sex"], report_to="fit.html")


@pytest.mark.parametrize(("favourable", "sign"), [("good", 1), ("bad", -1)])
def test_reasons_are_the_largest_that_count_against_the_row(favourable, sign, fitted, X):
    model = saved_and_loaded(fitted).set_params(favourable=favourable)
    against = sign * mt_bench.contributions(model, X[:60])[0].to_numpy()
    given = sign * mt_bench.reasons(model, X[:60], 2)[["contribution_1", "contribution_2"]].to_numpy()
    np.testing.assert_allclose(given, -np.sort(-against.clip(0), axis=1)[:, :2], atol=1e-8)


@pytest.mark.parametrize(
    ("objective", "favourable"), [(None, "mid"), ("ordinal", "low"), ("ordinal", "mid"), ("ordinal", "high")]
)
def test_among_several_classes_a_reason_lowers_the_chance_of_the_favourable_one(objective, favourable):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(600)})
    order = ["low", "mid", "high"]
    y = np.array(order)[np.digitize(X.x + rng.normal(0, 0.2, 600), [0.2, 0.5])]
    options = {"objective": objective, "order": order if objective else None, "favourable": favourable}
    model = find_method("lightgbm").classifier(n_folds=2, max_trees=40, random_state=0, **options).fit(X, y)
    chances = model.predict_proba(X)[:, list(model.classes_).index(favourable)]
    typical = chances[(X.x == model.schema_["x"].fill).argmax()]
    has_reason = mt_bench.reasons(model, X, 1).reason_1 == "x"
    assert has_reason.any()
    np.testing.assert_array_equal(has_reason, chances < typical - 1e-12)


@pytest.mark.parametrize("convert", [pyarrow.table, polars.from_pandas, lambda table: polars.from_pandas(table).lazy()])
def test_any_table_with_names_is_read_by_name(convert, fitted, X, loans):
    shuffled = convert(X[X.columns[::-1]])
    np.testing.assert_array_equal(fitted.predict_proba(shuffled), fitted.predict_proba(X))
    pd.testing.assert_frame_equal(
        mt_bench.reasons(fitted, convert(X[X.columns[::-1]][:5])), mt_bench.reasons(fitted, X[:5])
    )

    model = mt_bench.TreesClassifier(constraints=[Increasing("debt")], max_iter=5, random_state=0)
    expected = clone(model).fit(X, loans.outcome).predict_proba(X)
    model.fit(convert(X), polars.Series(loans.outcome))
    np.testing.assert_array_equal(model.predict_proba(X[X.columns[::-1]]), expected)

    ours, theirs = (mt_bench.fit(table, "outcome", method="linear").model for table in (loans, convert(loans)))
    np.testing.assert_array_equal(theirs.predict_proba(loans), ours.predict_proba(loans))


@pytest.mark.parametrize("convert", [polars.from_pandas, pyarrow.table, lambda table: polars.Series(table.sex)])
def test_protected_columns_may_come_from_any_library(convert, X, loans):
    model = mt_bench.MovingTargetsRegressor("linear", constraints=[DIDI("sex")], n_iter=1)
    expected = clone(model).fit(X[["income"]], X.debt, protected=loans[["sex"]]).predict(X)
    np.testing.assert_array_equal(
        model.fit(X[["income"]], X.debt, protected=convert(loans[["sex"]])).predict(X), expected
    )


def test_no_default_fit_reads_the_clock(monkeypatch, X, loans):
    """Each look at the clock finds that an hour has passed."""
    models = [
        mt_bench.BlendClassifier(n_folds=2, members=["symmetric-trees", "lightgbm"], random_state=0),
        mt_bench.MovingTargetsClassifier("linear", constraints=[DIDI("smoker")], n_iter=2, random_state=0),
    ]
    expected = [model.fit(X, loans.outcome).predict_proba(X) for model in models]
    hours = iter(range(0, 10**12, 3600))
    monkeypatch.setattr("time.monotonic", lambda: next(hours))
    for model, probabilities in zip(models, expected, strict=True):
        np.testing.assert_array_equal(model.fit(X, loans.outcome).predict_proba(X), probabilities)
