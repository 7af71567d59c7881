"""A Rule as a declaration: what it measures, what is refused, and how it is copied."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression

from mt_bench import MovingTargetsRegressor, audit
from mt_bench.constraints import Rule
from mt_bench.errors import InputError, UnsupportedError

X = pd.DataFrame({"value": [100.0, 200.0, 300.0, 400.0], "region": list("nnss")}, index=[7, 5, 3, 1])
LABELS = np.array([10.0, 10.0, 30.0, 30.0])  # their standard deviation is 10


def measured(function, **options):
    """The audit's line for the predictions 50, 100, 150 and 200."""
    return audit(lambda rows: rows["value"] / 2, X, [Rule("mine", function)], y=LABELS, **options).iloc[0]


def one_level(p, X):
    level = cp.Variable()
    return [cp.mean(p[:2]) == level, cp.mean(p[2:]) == level]


@pytest.mark.parametrize(
    ("function", "violation", "scale"),
    [
        (lambda p, X: [cp.sum(p) == 400], 100, 400),
        (lambda p, X: [cp.sum(p) == 625], 125, 625),
        (lambda p, X: [cp.sum(p) - 400 <= 0], 100, 400),
        (lambda p, X: cp.sum(p[X["region"] == "n"]) >= 200, 50, 200),
        (lambda p, X: [p <= 0.4 * X["value"].to_numpy()], 40, 160),
        (lambda p, X: [p <= [np.inf, np.inf, 100, np.inf], p >= -np.inf], 50, 100),
        (lambda p, X: [cp.norm_inf(p - 100) <= 80], 20, 80),
        (lambda p, X: [cp.mean(p[2:]) <= cp.mean(p[:2])], 100, 20),  # each mean can move by 10
        (one_level, 50, 20),
    ],
)
def test_a_violation_is_measured_in_the_rules_units_and_against_its_bound(function, violation, scale):
    line = measured(function)
    assert line["max_violation"] == pytest.approx(violation)
    assert line["value"] == pytest.approx(violation / scale)
    assert (line["measure"], line["verdict"]) == ("rule_mine", "refuted")


def test_each_entry_is_a_check_that_may_be_missed_by_one_percent():
    line = measured(lambda p, X: [p <= [50 / 1.005, 100 / 1.02, 150, 999]])
    assert (line["n_checks"], line["pct_violation"]) == (4, 0.25)
    assert line["avg_violation"] == pytest.approx((150 - 50 / 1.005 - 100 / 1.02) / 4)
    assert measured(lambda p, X: [cp.sum(p) == 503])["verdict"] == "not refuted"


def test_a_prediction_outside_a_functions_domain_misses_the_rule():
    assert measured(lambda p, X: [cp.log(p - 60) >= 1])["verdict"] == "refuted"


def test_the_audit_follows_the_exposure_and_leaves_out_rows_of_no_weight():
    line = measured(lambda p, X: [cp.sum(p) <= 100], exposure=[1, 2, 1, 1], sample_weight=[5, 1, 1, 0])
    assert line["max_violation"] == pytest.approx(50 + 200 + 150 - 100)


def test_other_libraries_models_are_measured():
    rule = Rule("low", lambda p, X: [cp.max(p) <= 0.5])
    values = X[["value"]]
    classifier = LogisticRegression().fit(values, list("aabb"))
    expected = classifier.predict_proba(values)[:, 1].max() - 0.5
    assert audit(classifier, values, [rule], y=list("aabb"))["max_violation"].item() == pytest.approx(expected)

    two_outputs = LinearRegression().fit(values, np.outer(X["value"], [1, 2]))
    assert audit(two_outputs, values, [rule])["max_violation"].tolist() == pytest.approx([399.5, 799.5])

    with pytest.raises(UnsupportedError, match="more than two classes"):
        audit(LogisticRegression().fit(values / 100, list("aabc")), values, [rule])


def shown_to_a_rule(table, **options):
    seen = []
    rule = Rule("spy", lambda p, X: seen.append(X) or [p <= 1])
    audit(lambda rows: np.zeros(rows.shape[0]), table, [rule], **options)
    return seen[0]


def test_the_function_gets_the_table_as_it_was_given():
    import pyarrow as pa

    hidden = pd.DataFrame({"plan": [1.0, 2.0, 3.0, 4.0]})  # its index is not that of X
    pd.testing.assert_frame_equal(shown_to_a_rule(X, protected=hidden), X.assign(plan=[1.0, 2.0, 3.0, 4.0]))
    assert "plan" not in X

    arrow = shown_to_a_rule(pa.table(X.to_dict("list")), protected=hidden, sample_weight=[1, 0, 1, 1])
    assert arrow.to_pydict() == {"value": [100, 300, 400], "region": list("nss"), "plan": [1, 3, 4]}
    assert shown_to_a_rule(np.eye(4))[:, 1].tolist() == [0, 1, 0, 0]
    assert sparse.issparse(shown_to_a_rule(sparse.csr_matrix(np.eye(4))))


@pytest.mark.parametrize(
    ("name", "function", "message"),
    [("", abs, "name must be"), ("a\nb", abs, "one line"), (abs, "cap", "name must be"), ("cap", [], "a function")],
)
def test_a_bad_declaration_is_refused(name, function, message):
    with pytest.raises(InputError, match=message):
        Rule(name, function)


def test_two_rules_of_one_name_are_refused():
    rules = [Rule("a cap", lambda p, X: [p <= 1]), Rule("a-cap", lambda p, X: [p <= 2])]
    with pytest.raises(InputError, match="a name of its own"):
        audit(lambda rows: rows["value"], X, rules)
    with pytest.raises(InputError, match="a name of its own"):
        MovingTargetsRegressor("linear", constraints=rules).check(X, LABELS)


def test_an_estimator_with_a_lambda_is_cloned_pickled_and_printed():
    total = 120
    rule = Rule("total", lambda p, X: [cp.sum(p) == total])
    estimator = MovingTargetsRegressor("linear", constraints=[rule], n_iter=1)
    assert clone(estimator).get_params()["constraints"] == [rule]
    assert "Rule('total', <lambda>)" in repr(estimator)

    unpickled = pickle.loads(pickle.dumps(estimator)).fit(X, LABELS)
    again = pickle.loads(pickle.dumps(unpickled))
    assert again.predict(X).sum() == pytest.approx(120, rel=0.01)
    assert audit(again, X)["verdict"].item() == "not refuted"
