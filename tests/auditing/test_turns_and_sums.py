"""Audits of Peak, Valley, Interactions and the log scale, on models whose shapes are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

from mt_bench import audit, worst_violations
from mt_bench.constraints import Concave, Convex, Edgeworth, Interactions, Peak, Valley
from mt_bench.errors import InputError
from mt_bench.methods.constant import ConstantRegressor


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0, 10, (60, 3)), columns=["a", "b", "c"])
    return table.assign(n=rng.integers(10, size=60), kind=rng.choice(["u", "v"], 60))


def line_of(model, X, constraint, **options):
    return audit(model, X, [constraint], **options).iloc[0]


@pytest.mark.parametrize(
    ("model", "constraint", "verdict"),
    [
        (lambda X: -np.abs(X.a - np.pi) * (1 + X.b), Peak("a"), "not refuted"),
        (lambda X: np.abs(X.n - 4.4) ** 0.5 + X.a, Valley("n"), "not refuted"),
        (lambda X: X.a, Peak("a"), "not refuted"),
        (lambda X: X.b, Peak("a"), "not refuted"),
        (lambda X: -np.abs(X.a - 5 - 0.01 * X.b), Peak("a"), "refuted"),
        (lambda X: np.sin(X.a), Peak("a"), "refuted"),
        (lambda X: (X.a - 5) ** 2, Peak("a"), "refuted"),
        (lambda X: (X.a - 5) ** 2, Valley("a", 5), "not refuted"),
        (lambda X: (X.a - 5) ** 2, Valley("a", 5.2), "refuted"),
    ],
)
def test_only_one_common_turning_point_passes(X, model, constraint, verdict):
    line = line_of(model, X, constraint)
    assert line["verdict"] == verdict
    assert line["n_checks"] > 0
    assert list(model(pd.DataFrame(line["rows"], columns=X.columns))) == pytest.approx(line["predictions"])


def test_a_flat_top_in_the_probed_rows_does_not_pin_the_point():
    """Only mixes of rows, which the search meets, show that the peak is at 7 and not in the middle of the top."""
    values = np.linspace(0, 10, 40)
    X = pd.DataFrame({"a": values, "b": values, "c": values})

    def model(X):
        return -np.maximum(np.abs(X.a - 5), 3) - np.abs(X.b - X.c) * np.abs(X.a - 7)

    assert line_of(model, X, Peak("a"))["verdict"] == "not refuted"
    assert line_of(model, X, Peak("a", 5))["verdict"] == "refuted"


def test_a_code_is_no_second_peak(X):
    X.loc[:5, "a"] = 98
    X.loc[6:9, "a"] = np.nan

    def model(X):
        return np.where(X.a < 50, -np.abs(X.a - 3), 5)

    assert line_of(model, X, Peak("a"), special={"a": [98]})["verdict"] == "not refuted"
    assert line_of(model, X, Peak("a"))["verdict"] == "refuted"


def test_the_models_own_turning_point_is_taken(X):
    model = ConstantRegressor(constraints=[Peak("a", 2.5)]).fit(X, X.b)
    assert line_of(model, X, Peak("a"))["evidence"].endswith("Peak(a) at 2.5")


@pytest.mark.parametrize(
    ("model", "groups", "culprits"),
    [
        (lambda X: 1e9 + np.sin(X.a) + X.b**2 + (X.kind == "u"), [], None),
        (lambda X: X.a * X.b + X.b * X.c, [("a", "b"), ("b", "c")], None),
        (lambda X: X.a * X.b + X.b * X.c, [("a", "b")], "b and c"),
        (lambda X: X.a * (X.kind == "u"), [], "a and kind"),
        (lambda X: X.a * X.b * X.c, [("a", "b"), ("b", "c"), ("a", "c")], "a, b and c"),
        (lambda X: X.a * X.b * X.c, [("a", "b", "c")], None),
    ],
)
def test_interactions_outside_the_groups_are_named(X, model, groups, culprits):
    line = line_of(model, X, Interactions(groups))
    assert line["verdict"] == ("refuted" if culprits else "not refuted")
    if culprits:
        assert line["evidence"].startswith(f"{culprits} interact by")
        assert model(pd.DataFrame(line["rows"])).tolist() == pytest.approx(line["predictions"])


@pytest.mark.parametrize("state", [np.nan, 98])
def test_a_gap_or_a_code_may_not_interact(X, state):
    X.loc[:5, "a"] = state
    line = line_of(lambda X: np.where(X.a < 50, X.a, X.b), X, Interactions([]), special={"a": [98]})
    assert line["evidence"].startswith("a and b interact")


def test_one_pair_is_found_in_a_wide_table_with_few_calls():
    X = np.random.default_rng(0).normal(size=(30, 80))
    calls = []

    def model(rows):
        rows = np.asarray(rows)
        calls.append(len(rows))
        return rows.sum(axis=1) + rows[:, 17] * rows[:, 61]

    worst = worst_violations(model, X, [Interactions([])], top=1)
    assert sorted(worst["points"][0][0]) == [17, 61]
    assert len(calls) < 600  # of 3,160 pairs


def test_interactions_are_judged_on_the_scale_of_the_link(X):
    X = X[["a", "b"]]
    rng = np.random.default_rng(1)
    classifier = LogisticRegression().fit(X, rng.random(len(X)) < expit(X.a - X.b))
    booster = HistGradientBoostingRegressor(loss="poisson", max_depth=1, max_iter=10).fit(X, X.a * X.b)
    for model in (classifier, booster):
        assert line_of(model, X, Interactions([]), decide=False)["pct_violation"] == 0
    assert line_of(booster.predict, X, Interactions([]), decide=False)["pct_violation"] > 0


def test_the_rounding_of_a_long_float32_sum_is_no_interaction(X):
    def model(X):
        total = np.full(len(X), 1000, np.float32)
        for step in range(300):
            total += np.sin(step * X["abc"[step % 3]].to_numpy(np.float32)) / 20
        return total

    assert line_of(model, X, Interactions([]))["verdict"] == "not refuted"


def test_the_log_scale_binds_the_logarithm(X):
    def model(X):
        return np.exp(X.a - X.b) * (1 + X.a) / (1 + X.a * X.b / 1000)

    table = audit(model, X, [Concave("a", scale="log"), Convex("a", scale="log"), Concave("a")])
    assert table["verdict"].tolist() == ["not refuted", "refuted", "refuted"]
    assert line_of(lambda X: X.a + X.b, X, Edgeworth("a", "b", scale="log"))["verdict"] == "refuted"
    with pytest.raises(InputError, match="logarithm"):
        audit(lambda X: X.a - 5, X, [Concave("a", scale="log")])
