"""Moving Targets under a Rule, from the checks before training to the saved model."""

import re
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression

import mt_bench
from mt_bench import MovingTargetsClassifier, MovingTargetsRegressor, audit, load_model, save_model
from mt_bench.cli import main
from mt_bench.constraints import DIDI, Bounded, Concave, Increasing, Rule
from mt_bench.errors import InfeasibleError, InputError, UnsupportedError
from mt_bench.estimators.registry import all_methods
from mt_bench.training.master import general

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

N_ROWS = 80
RNG = np.random.default_rng(0)
X = pd.DataFrame({"value": RNG.uniform(100, 300, N_ROWS), "region": RNG.choice(["north", "south"], N_ROWS)})
Y = (0.7 * X["value"] + 20 * (X["region"] == "north") + RNG.normal(0, 10, N_ROWS)).to_numpy()
IS_NORTH = (X["region"] == "north").to_numpy()
MEAN = Rule("mean", lambda p, X: [cp.mean(p) == 170])


class NeverFitted(DummyRegressor):
    def fit(self, X, y, sample_weight=None):
        raise AssertionError("Training began.")


def regressor(*constraints, learner="linear", **options):
    return MovingTargetsRegressor(learner, constraints=list(constraints), **{"n_iter": 1, **options})


def test_rules_a_shape_and_didi_all_bind_the_targets():
    cap = Rule("cap", lambda p, X: [p <= X["limit"].to_numpy()])
    limits = pd.DataFrame({"limit": 0.9 * X["value"], "is_north": IS_NORTH})
    constraints = [MEAN, cap, Increasing("value"), DIDI("is_north", ratio=0)]
    model = regressor(*constraints, pairs="all", n_copies=0, feedback=0)
    targets = model.fit(X[["value"]], Y, protected=limits).targets_
    assert targets.mean() == pytest.approx(170, rel=0.02)
    assert (targets <= 1.02 * limits["limit"]).all()
    assert np.diff(targets[X["value"].argsort()]).min() > -1e-3
    assert targets[IS_NORTH].mean() == pytest.approx(targets[~IS_NORTH].mean(), rel=0.05)


def test_under_a_log_link_a_rule_binds_the_rate_times_the_exposure():
    exposure = np.linspace(0.2, 3, N_ROWS)
    counts = np.random.default_rng(1).poisson(exposure * X["value"] / 100)
    rule = Rule("claims", lambda p, X: [cp.sum(p) == 150])
    model = regressor(rule, objective="poisson", n_iter=3).fit(X, counts, exposure=exposure)
    assert counts.sum() > 200
    assert model.predict(X, exposure=exposure).sum() == pytest.approx(150, rel=0.01)


@pytest.mark.parametrize("positive", ["high", "low"])
def test_a_classifiers_rule_binds_the_positive_class(positive):
    labels = np.where(np.median(Y) < Y, "high", "low")
    rule = Rule("rare", lambda p, X: [cp.mean(p) <= 0.3])
    model = MovingTargetsClassifier("linear", constraints=[rule], positive=positive, n_iter=3).fit(X, labels)
    mean = model.predict_proba(X)[:, list(model.classes_).index(positive)].mean()
    assert mean == pytest.approx(0.3, abs=0.01)
    stricter = Rule("rarer", lambda p, X: [cp.mean(p) <= 0.2])
    assert audit(model, X, [stricter], y=labels)["max_violation"].item() == pytest.approx(mean - 0.2)


def test_the_history_has_each_iterations_violation_and_a_miss_warns():
    stuck = DummyRegressor(strategy="constant", constant=0.0)  # the mean label, whatever the targets
    with pytest.warns(ConvergenceWarning, match=r"Rule\(mean\) is not met on the training rows"):
        model = regressor(MEAN, learner=stuck).fit(X, Y)
    miss = abs(170 - model.predict(X).mean())
    assert [record["train_max_violation_rule_mean"] for record in model.history_] == pytest.approx([miss] * 2)
    assert [record["train_rule_mean"] for record in model.history_] == pytest.approx([miss / 170] * 2)

    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        assert regressor(MEAN).fit(X, Y).missed_bounds_ == []


def test_a_mean_that_is_compared_with_every_row_keeps_the_matrix_sparse(monkeypatch):
    sizes = []
    run = general._run

    def spy(problem, *arguments):
        sizes.append(problem.get_problem_data("CLARABEL")[0]["A"].nnz)
        return run(problem, *arguments)

    monkeypatch.setattr(general, "_run", spy)
    regressor(Rule("even", lambda p, X: [p <= 1.2 * cp.mean(p), cp.var(p) <= 400])).check(X, Y)
    assert 0 < max(sizes) < 15 * N_ROWS


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p, X: [p <= 500, cp.abs(p) >= 1], "Constraint 2 of .* is not convex"),
        (lambda p, X: [p[0] == cp.Variable(integer=True)], "is not convex"),
        (lambda p, X: [p <= 1, cp.sum(p) >= 100], "cannot be met: no predictions"),
        (lambda p, X: [p >= np.inf], "infinite value"),
        (lambda p, X: [p <= X["price"]], r"line \d+ of test_rules.py .*KeyError: 'price'"),
        (lambda p: [p <= 1], "TypeError"),
        (lambda p, X: None, "returned None"),
        (lambda p, X: [cp.sum(p)], "type Sum"),
        (lambda p, X: [[p <= 1]], "flat list"),
        (lambda p, X: [X["value"] >= p], "to_numpy"),
        (lambda p, X: [X["value"] <= 500], "does not involve p"),
        (lambda p, X: [cp.Variable() <= 1], "does not involve p"),
        (lambda p, X: [], "does not involve p"),
        (lambda p, X: [p <= X["value"].where(IS_NORTH).to_numpy()], "missing value"),
        (lambda p, X: [p <= X[["value"]].to_numpy()], "every row with every other"),
        (lambda p, X: [p <= cp.Parameter()], "no value"),
        (lambda p, X: [cp.SOC(cp.Constant(9.0), p)], "<=, >= or =="),
    ],
)
def test_a_bad_rule_is_refused_before_training(function, message):
    with pytest.raises(InputError, match=message) as refusal:
        regressor(Rule("mine", function), learner=NeverFitted()).fit(X, Y)
    assert "Rule(mine)" in str(refusal.value)


@pytest.mark.parametrize(
    ("other", "options"),
    [
        (Rule("cap", lambda p, X: [p <= 150]), {}),
        (Bounded(high=150), {}),
        (DIDI("region", ratio=0), {}),
        (Increasing("value"), {"pairs": "all"}),
    ],
)
def test_a_clash_names_only_the_constraints_in_it(other, options):
    falling = 300 - X["value"][IS_NORTH].to_numpy() / 2
    gap = Rule("gap", lambda p, X: [p[IS_NORTH] == falling, p[~IS_NORTH] == 100])
    harmless = Rule("harmless", lambda p, X: [p >= 0])
    with pytest.raises(InfeasibleError, match=r"^Rule\(gap\) and \w+\([^)]*\) cannot be met together"):
        regressor(harmless, gap, other, learner=NeverFitted(), **options).fit(X, Y)


def test_what_the_link_or_the_options_rule_out_is_refused():
    negative = Rule("negative", lambda p, X: [cp.sum(p) <= -1])
    with pytest.raises(InfeasibleError, match="no positive predictions"):
        regressor(negative, objective="poisson").check(X, Y)
    with pytest.raises(InfeasibleError, match="no probabilities"):
        MovingTargetsClassifier(constraints=[MEAN]).check(X, Y > 150)
    with pytest.raises(InputError, match="whole classes"):
        MovingTargetsClassifier(constraints=[MEAN], master_loss="hamming").check(X, Y > 150)
    with pytest.raises(UnsupportedError, match="3 classes"):
        MovingTargetsClassifier(constraints=[MEAN]).check(X, np.arange(N_ROWS) % 3)
    with pytest.raises(UnsupportedError, match="one scale"):
        regressor(MEAN, Concave("value", scale="log"), objective="poisson").check(X, Y)
    with pytest.raises(InputError, match="solver='auto'"):
        regressor(Rule("ball", lambda p, X: [cp.norm(p) <= 9]), solver="highs").check(X, Y)


def test_only_mt_takes_a_rule_and_the_others_name_it():
    methods = [method for method in all_methods().values() if method.constrained]
    taking = {method.name for method in methods if method.support_for(Rule) != "unsupported"}
    assert taking == {"mt", "mt-boosting"}  # the second is mt with another learner
    with pytest.raises(UnsupportedError, match="the method mt"):
        mt_bench.BlendRegressor(constraints=[MEAN]).fit(X, Y)


class Subclass(MovingTargetsRegressor):
    """A model file holds all of it as a pickle."""


@pytest.mark.parametrize(
    ("kind", "learner", "is_pickled"),
    [
        (MovingTargetsRegressor, "linear", False),
        (MovingTargetsRegressor, LinearRegression(), True),
        (Subclass, "linear", True),
    ],
)
def test_a_saved_model_has_the_rules_name_and_not_its_code(kind, learner, is_pickled):
    rule = Rule("mean", lambda p, X: [cp.mean(p) == 10 * len("a secret of rules")])
    model = kind(learner, constraints=[rule], n_iter=1).fit(X, Y)
    assert bool(save_model(model, "model.mtb")) == is_pickled
    assert b"a secret" not in Path("model.mtb").read_bytes()
    assert model.constraints_ == [rule]

    loaded = load_model("model.mtb", allow_pickle=is_pickled)
    assert loaded.constraints_ == loaded.constraints == [Rule("mean", None)]
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    table = audit(loaded, X)
    assert table["verdict"].item() == "not measured"
    assert "not its code" in table.attrs["notes"][0]
    assert audit(loaded, X, [rule])["value"].item() < 0.01
    with pytest.raises(InputError, match="has no code"):
        loaded.fit(X, Y)


@pytest.mark.slow
def test_the_commands_predict_export_and_audit_a_saved_model(capsys):
    model = regressor(MEAN, Increasing("value"), learner=None, hidden=[4], max_epochs=2).fit(X, Y)
    save_model(model, "model.mtb")
    X.to_csv("rows.csv", index=False)
    assert main(["export", "model.mtb", "--output", "model.onnx"]) == 0
    assert main(["predict", "model.onnx", "rows.csv", "--output", "out.csv"]) == 0
    assert pd.read_csv("out.csv").iloc[:, -1].to_numpy() == pytest.approx(model.predict(X), rel=1e-5)
    assert main(["audit", "model.onnx", "rows.csv"]) == 0
    assert pd.read_csv("results/audit.csv")["constraint"].tolist() == ["Increasing(value)", "Rule(mean)"]

    save_model(regressor(MEAN).fit(X, Y), "model.mtb")
    capsys.readouterr()
    assert main(["audit", "model.mtb", "rows.csv"]) == 0
    said = capsys.readouterr().out
    assert "Not measured, as a model file holds no code: Rule(mean)." in said
    assert "No violation was found" not in said
    assert main(["audit", "model.mtb", "rows.csv", "--max-violation", "1"]) == 1


@pytest.mark.slow
def test_the_guide_works(root):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (root / "docs" / "how-to" / "rules.md").read_text(), re.DOTALL):
        exec(block, names)
    houses = names["X"]
    predicted = pd.Series(names["planned"].predict(houses)).groupby(houses["region"]).sum()
    assert predicted.to_dict() == pytest.approx(names["plan"], rel=0.01)
    assert (names["loans"].groupby(houses["region"]).sum() / 1e6).round().tolist() == [66, 46]

    shares = names["capped"].predict(houses) / houses["value"]
    assert shares.max() < 0.808
    assert names["table"]["value"].item() == pytest.approx(max(shares.max() / 0.8 - 1, 0))

    in_parts = pd.DataFrame({"plan": names["planned"].predict(houses)})
    rule = Rule("parts", names["planned_totals"])
    assert audit(names["planned"], houses, [rule], protected=in_parts)["value"].item() < 1e-9
