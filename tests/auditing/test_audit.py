import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression

from mt_bench import audit, worst_violations
from mt_bench.auditing.curves import response_curves
from mt_bench.constraints import (
    DIDI,
    ClassBalance,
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
from mt_bench.errors import InputError

RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.choice(list("SML"), 300), "a": RNG.random(300), "b": RNG.random(300)})
UNIT = ((0, 1), (0, 1))

CASES = [
    (Increasing("a"), lambda t: t.a**3 - t.b, lambda t: np.sin(3 * t.a)),
    (Decreasing("a"), lambda t: -t.a * t.b, lambda t: (t.a - 0.8) ** 2),
    (Ordered("size", [("S", "L")]), lambda t: t["size"] != "S", lambda t: t["size"] == "S"),
    (Concave("a"), lambda t: np.sin(3 * t.a) + t.b**2, lambda t: t.a**1.2),
    (Convex("a"), lambda t: abs(t.a - t.b), lambda t: np.sqrt(t.a)),
    (Convex("a", within=(None, 0.5)), lambda t: expit(9 * (t.a - 0.5)), lambda t: expit(9 * (t.a - 0.3))),
    (Increasing("a", within=(0.5, None)), lambda t: (t.a - 0.5) ** 2, lambda t: (t.a - 0.7) ** 2),
    (MonotonicDominance("a", "b"), lambda t: 2 * t.a + t.b**2, lambda t: 1.5 * t.a + t.b**2),
    (MonotonicDominance("a", "b"), lambda t: t.a + t.b, lambda t: t.a - t.b),
    (RangeDominance("a", "b", bounds=UNIT), lambda t: t.a + t.b**3, lambda t: t.a + 1.1 * t.b),
    (Edgeworth("a", "b"), lambda t: t.a * t.b - 3 * t.a, lambda t: np.sqrt(t.a + t.b)),
    (Trapezoid("a", "b", bounds=UNIT), lambda t: (t.a - 0.5) * (1 + t.b), lambda t: t.a + t.b),
    (Trapezoid("a", "b", bounds=UNIT), lambda t: t.a * t.b, lambda t: t.a - t.b),
    (JointMonotonic("a", "b"), lambda t: 2 * t.a - t.b, lambda t: t.a - 2 * t.b),
]


@pytest.mark.parametrize(("constraint", "obeys", "breaks"), CASES, ids=[str(case[0]) for case in CASES])
def test_the_audit_passes_a_function_with_the_property_and_catches_one_without(constraint, obeys, breaks):
    assert audit(obeys, X, [constraint]).max_violation[0] == 0
    assert audit(breaks, X, [constraint]).pct_violation[0] > 0.01


def test_the_average_violation_has_its_closed_form():
    """Two uniform points lie 1/3 apart on average."""
    found = audit(lambda t: -6 * t.a, X, [Increasing("a", (0, 1))], n_copies=30).iloc[0]
    assert found.avg_violation == pytest.approx(2, rel=0.02)
    assert (found.pct_violation, found.n_checks) == pytest.approx((1, 300 * 31 * 30 / 2), rel=1e-4)


def test_dominance_holds_in_the_users_units():
    scaled = X.assign(a=X.a * 100)
    assert audit(lambda t: t.a / 50 + t.b, scaled, [MonotonicDominance("a", "b")]).pct_violation[0] > 0


def test_the_share_of_violations_does_not_depend_on_the_labels_unit():
    shares = [audit(lambda t, k=k: k * np.sin(5 * t.a), X, [Increasing("a")]).pct_violation[0] for k in (1e-9, 1e9)]
    assert shares[0] == shares[1] > 0


class Logistic:
    classes_ = np.array(["no", "yes"])

    def predict_proba(self, table):
        return expit(np.outer(4 * (table.a + table.b - 1), [-1, 1]))


def test_a_classifiers_curvature_is_checked_on_the_declared_scale():
    found = audit(Logistic(), X, [Concave("a", scale="logit"), Concave("a"), Edgeworth("a", "b")])
    assert (found.pct_violation > 0).tolist() == [False, True, True]


def test_population_measures_match_a_direct_count():
    y = np.where((X["size"] == "S") | (X.a > 0.7), "yes", "no")
    predicted = X.a + X.b > 1

    def index(values):
        return (pd.Series(values).groupby(X["size"]).mean() - values.mean()).abs().sum()

    found = audit(Logistic(), X, [DIDI("size", 0.01), ClassBalance()], y=y)
    assert found.value.tolist() == pytest.approx([index(predicted) / index(y == "yes"), abs(predicted.mean() - 0.5)])
    assert found.max_violation[0] == pytest.approx(found.value[0] - 0.01)
    with pytest.raises(InputError, match="Supply the target"):
        audit(Logistic(), X, [DIDI("size")])


def test_any_fitted_predictor_can_be_audited_on_an_array():
    rows = X[["a", "b"]].to_numpy()
    model = LinearRegression().fit(rows, rows @ [1, -1])
    assert audit(model, rows, [Increasing(0), Increasing(1)]).pct_violation.tolist() == [0, 1]


def test_the_worst_violations_can_be_replayed_in_the_users_units():
    def model(table):
        return np.sin(5 * table.a) * table.b

    worst = worst_violations(model, X, [Increasing("a")], top=3)
    assert worst.violation[0] == audit(model, X, [Increasing("a")], decide=False).max_violation[0]
    for found in worst.itertuples():
        lower, upper = (model(X.iloc[[found.row]].assign(**point)).item() for point in found.points)
        assert found.points[0]["a"] < found.points[1]["a"]
        assert lower - upper == pytest.approx(found.violation)


def test_response_curves_hold_the_other_features():
    curves = response_curves(lambda t: t.a * t.b, X, [Increasing("a")], n_rows=3)
    np.testing.assert_allclose(curves.prediction, curves.value.astype(float) * X.b[curves.row].to_numpy())
