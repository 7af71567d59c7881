"""Reasons, the table of groups, drift and the scores of the report."""

from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from scipy.stats import binomtest, ks_2samp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, roc_auc_score

import mt_bench
from mt_bench.auditing.drift import histogram_of_numbers, stability
from mt_bench.bench.evaluation import Part
from mt_bench.bench.judging import Judged
from mt_bench.constraints import Decreasing, Increasing, Ordered
from mt_bench.datasets.task import Roles
from mt_bench.errors import InputError
from mt_bench.methods.linear import LinearClassifier


def loans(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["debt", "income"]).assign(grade=rng.choice(list("ABBC"), n))
    risk = X.debt * (1 + (X.grade == "C")) - X.income + 0.5 * np.sin(4 * X.debt)
    return X, (risk + rng.logistic(size=n) > 0).astype(int), rng


def test_contributions_are_the_shapley_values_of_the_definition():
    X, y, _ = loans(400)
    model, typical = mt_bench.TreesClassifier(random_state=0).fit(X, y), {"grade": "B"}
    typical |= {name: X[name].quantile(0.5, "lower") for name in ("debt", "income")}

    def worth(own):
        return logit(model.predict_proba(X.assign(**{name: typical[name] for name in X if name not in own}))[:, 1])

    found, base = mt_bench.contributions(model, X)
    np.testing.assert_allclose(base, worth(()))
    for name in X:
        others = [own for size in range(3) for own in combinations(X.columns.drop(name), size)]
        shares = [factorial(len(own)) * factorial(2 - len(own)) / 6 for own in others]
        expected = sum(share * (worth((*own, name)) - worth(own)) for share, own in zip(shares, others, strict=True))
        np.testing.assert_allclose(found[name], expected, atol=1e-9)


@pytest.mark.parametrize("method", ["SymmetricTrees", "MovingTargets"])
def test_reasons_add_up_keep_the_directions_and_do_not_depend_on_the_other_rows(method):
    X, y, rng = loans(300)
    X = X.assign(**{f"noise{at}": rng.random(300) for at in range(4)}, income=X.income.mask(rng.random(300) < 0.1))
    constraints = [Increasing("debt"), Decreasing("income"), Ordered("grade", [("A", "B"), ("B", "C")])]
    unruly = {"estimator": "boosting", "n_iter": 0} if method == "MovingTargets" else {}
    model = getattr(mt_bench, f"{method}Classifier")(constraints=constraints, random_state=0, **unruly).fit(X, y)
    found = mt_bench.reasons(model, X, 7)
    np.testing.assert_allclose(found.score, logit(model.predict_proba(X)[:, 1]), atol=1e-8)
    np.testing.assert_allclose(found.filter(regex="base|contribution").sum(axis=1), found.score, atol=1e-8)
    middles = X[["debt", "income"]].quantile(0.5, interpolation="lower")
    signs = {"debt": X.debt - middles.debt, "income": middles.income - X.income, "grade": X.grade.map(ord) - ord("B")}
    for name, number in ((name, number) for name in signs for number in range(1, 8)):
        assert not ((found[f"reason_{number}"] == name) & (found[f"contribution_{number}"] * signs[name] < 0)).any()
    assert (found.other_contributions.abs().max() > 1e-6) == bool(unruly)
    assert (np.diff(found.filter(regex="^contribution").abs(), axis=1) <= 0).all()
    pd.testing.assert_frame_equal(mt_bench.reasons(model, X[200:203], 7), found[200:203])


def test_another_librarys_model_gets_no_reasons():
    X, y, _ = loans(50)
    with pytest.raises(InputError, match="model of mt-bench"):
        mt_bench.reasons(LogisticRegression().fit(X[["debt"]], y), X[["debt"]])


def test_the_groups_figures_are_those_of_their_confusion_matrices():
    X, y, rng = loans(900)
    X, sex = X[["debt", "income"]], np.where(X.income + rng.normal(size=900) > 0, "m", "f")
    model, protected = LogisticRegression().fit(X, y), {"sex": sex, "age": rng.integers(18, 90, 900)}
    table = mt_bench.fairness(model, X, y, protected=protected, favourable=0, threshold=0.3)
    assert table.groupby("protected", sort=False).size().to_dict() == {"sex": 2, "age": 5, "sex and age": 10}
    chances, rates = model.predict_proba(X)[:, 1], {}
    for row in table[:2].itertuples():
        own = sex == row.group
        (good, false), (missed, caught) = confusion_matrix(y[own], chances[own] >= 0.3)
        rates[row.group] = (good + missed) / own.sum()
        interval = binomtest(good + missed, own.sum()).proportion_ci(method="wilson")
        assert (row.selection_rate_low, row.selection_rate_high) == pytest.approx(interval, abs=1e-5)
        assert row.false_positive_rate == pytest.approx(false / (good + false))
        assert row.false_negative_rate == pytest.approx(missed / (missed + caught))
        assert row.actual_over_expected == pytest.approx(y[own].sum() / chances[own].sum())
    assert table.adverse_impact_ratio[:2].tolist() == pytest.approx([rates["f"] / rates["m"], 1])
    spread = np.sqrt(sum((1 - rate) / rate / (sex == name).sum() for name, rate in rates.items()))  # Katz's
    interval = table.adverse_impact_ratio[0] * np.exp([-1.96 * spread, 1.96 * spread])
    assert (table.adverse_impact_ratio_low[0], table.adverse_impact_ratio_high[0]) == pytest.approx(interval, rel=0.05)


def test_copies_of_a_customer_do_not_narrow_an_interval():
    X, y, rng = loans(300)
    X, sex, again = X[["debt", "income"]], rng.choice(["f", "m"], 300), np.repeat(np.arange(300), 9)
    model = LogisticRegression().fit(X, y)
    once = mt_bench.fairness(model, X, y, protected=sex, favourable=0)
    copied = mt_bench.fairness(model, X.iloc[again], y.iloc[again], protected=sex[again], favourable=0, groups=again)
    pd.testing.assert_frame_equal(copied.drop(columns="rows"), once.drop(columns="rows"))


def test_gini_and_ks_are_the_usual_ones_and_their_intervals_match_new_samples():
    X, y, _ = loans(1500)
    model = LinearClassifier().fit(X, y)

    def figures(seed):
        new, labels, _ = loans(1500, seed)
        chances = model.predict_proba(new)[:, 1]
        return 2 * roc_auc_score(labels, chances) - 1, ks_2samp(chances[labels == 0], chances[labels == 1]).statistic

    found, spreads = Judged.of(model, Part(X, y)).estimates(), np.std([figures(seed) for seed in range(1, 100)], axis=0)
    for own, value, spread in zip((found["Gini"], found["KS"]), figures(0), spreads, strict=True):
        assert own.value == pytest.approx(value)
        assert own.high - own.low == pytest.approx(2 * 1.96 * spread, rel=0.25)


def test_a_weight_of_two_scores_as_a_repeated_row():
    X, y, rng = loans(200)
    model, counts = LinearClassifier().fit(X, y), rng.integers(3, size=200)
    weighted = Judged.of(model, Part(X.assign(w=counts), y, Roles(weight="w")))
    repeated = Judged.of(model, Part(X.loc[X.index.repeat(counts)], y.repeat(counts)))
    assert weighted.scores == pytest.approx(repeated.scores)
    assert [own.value for own in weighted.estimates().values()] == pytest.approx(
        [own.value for own in repeated.estimates().values()]
    )


def test_the_stability_index_and_how_often_chance_exceeds_its_line():
    earlier, later = np.repeat([0.0, 1.0], [50, 50]), np.repeat([0.0, 1.0], [20, 80])
    assert stability(histogram_of_numbers("x", earlier), later, (100, 100))[0] == pytest.approx(
        0.3 * np.log(0.5 / 0.2) + 0.3 * np.log(0.8 / 0.5)
    )
    rng = np.random.default_rng(0)
    pairs = [
        stability(histogram_of_numbers("x", rng.normal(size=2000)), rng.normal(size=500), (2000, 500))
        for _ in range(400)
    ]
    assert np.mean([index > line for index, line in pairs]) == pytest.approx(0.05, abs=0.03)
