"""A model says "guaranteed" only where that holds, and says so where it misses a bound."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import mt_bench
from mt_bench import audit
from mt_bench.cli import main
from mt_bench.constraints import DIDI, ClassBalance, Increasing, Stencil
from mt_bench.errors import InputError, UnsupportedError

X = pd.DataFrame({"x": np.linspace(0, 1, 80), "z": np.resize([0.0, 1.0, 2.0], 80)})
FALLING = 1 - X.x
QUICK = {"hidden": (8,), "n_iter": 6, "n_members": 1, "random_state": 0}


class Rising(Increasing):
    """Another name, and nothing more."""


class GainsMoreThanItLoses(Increasing):
    def compile(self, anchors, schema, sampling):
        (plain,) = super().compile(anchors, schema, sampling)
        return [Stencil(plain.values, plain.anchor_slot, plain.terms, plain.weights * [2, 1], plain.active)]


@pytest.mark.parametrize(
    "stem",
    ["Blend", "Constant", "Distilled", "Guaranteed", "Lattice", "MonotoneNetwork", "Rearranged", "Trees", "UMNN"],
)
def test_a_stricter_subclass_does_not_inherit_a_guarantee(stem):
    method = getattr(mt_bench, f"{stem}Regressor")
    assert method.support_for(GainsMoreThanItLoses) == "unsupported"
    with pytest.raises(UnsupportedError, match="GainsMoreThanItLoses"):
        method(constraints=[GainsMoreThanItLoses("x")]).fit(X, FALLING)
    assert method.support_for(Rising) == "guaranteed"


def test_methods_that_train_on_its_own_inequalities_still_take_it():
    assert mt_bench.MovingTargetsRegressor.support_for(GainsMoreThanItLoses) == "encouraged"


class Stop(Exception):
    pass


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("error", [Stop, KeyboardInterrupt])
def test_a_fit_that_a_callback_stops_keeps_the_guarantee(wrapped, error):
    model = mt_bench.GuaranteedRegressor(constraints=[Increasing("x")], **QUICK)
    if wrapped:
        model = mt_bench.RearrangedRegressor(mt_bench.MLPRegressor(learning_rate=0.01), constraints=[Increasing("x")])
    seen = []

    def stop(current, record):
        if record["step"] == 2:
            seen.append(audit(current, X).max_violation[0])
            raise error

    with pytest.raises(error):
        model.fit(X, FALLING, callback=stop)
    assert seen[0] > 0.01
    assert audit(model, X).max_violation[0] == 0


def test_a_model_claims_only_what_holds_under_its_options_and_at_that_moment():
    rising = Increasing("x")
    during = set()
    model = mt_bench.GuaranteedRegressor(constraints=[rising], **QUICK)
    model.fit(X, FALLING, callback=lambda current, _: during.add(current.support_of(rising)))
    assert (during, model.support_of(rising)) == ({"encouraged"}, "guaranteed")
    assert mt_bench.UMNNRegressor().support_of(rising) == "guaranteed"
    assert mt_bench.UMNNRegressor(quadrature="clenshaw-curtis").support_of(rising) == "encouraged"


def test_a_rearranged_classifier_wraps_one_of_our_own():
    model = mt_bench.RearrangedClassifier(mt_bench.TreesClassifier(), constraints=[Increasing("x")]).fit(X, X.x > 0.5)
    assert model.score(X, X.x > 0.5) > 0.9


def test_check_and_a_refused_fit_leave_a_model_as_it_was():
    model = mt_bench.TreesRegressor(constraints=[Increasing("x")]).fit(X, X.x)
    before = model.predict(X)
    assert model.check(X * 100, X.x * 7) is model
    with pytest.raises(InputError):
        model.fit(X * 100, X.x * np.nan)
    np.testing.assert_array_equal(model.predict(X), before)
    with pytest.raises(NotFittedError):
        mt_bench.TreesRegressor().check(X, X.x).predict(X)


def two_groupings(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"few": rng.random(2000) < 0.1, "half": rng.random(2000) < 0.5}).astype(int)
    table["x"] = rng.normal(size=2000) + table.few + 0.8 * table.half
    return table, (table.x + 0.7 * rng.logistic(size=2000) > 0.5).astype(int)


def disparity(groups, selected):
    """DIDI for two classes, from its definition."""
    selected = pd.Series(np.asarray(selected, float))
    return 2 * (selected.groupby(np.asarray(groups), dropna=False).mean() - selected.mean()).abs().sum()


@pytest.mark.parametrize("estimator", [None, "linear"])
def test_the_defaults_meet_two_fairness_bounds(estimator):
    table, labels = two_groupings(1)
    model = mt_bench.MovingTargetsClassifier(estimator, constraints=[DIDI("few"), DIDI("half")], random_state=0)
    selected = model.fit(table, labels).predict(table)
    assert max(disparity(table[name], selected) / disparity(table[name], labels) for name in ("few", "half")) <= 0.25
    assert (selected == labels).mean() > max(labels.mean(), 1 - labels.mean()) + 0.1


def test_gaps_in_a_numeric_protected_column_are_a_group_in_training():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"group": np.repeat([0, 1, np.nan], [100, 200, 100])})
    table["x"] = rng.normal(size=400) + np.repeat([0, 1, -1], [100, 200, 100])
    labels = (table.x + rng.normal(size=400) > 0).astype(int)
    model = mt_bench.MovingTargetsClassifier("linear", constraints=[DIDI("group", 100)], n_iter=0).fit(table, labels)
    expected = disparity(table.group, model.predict(table)) / disparity(table.group, labels)
    assert model.history_[0]["train_didi_ratio"] == pytest.approx(expected)


@pytest.mark.parametrize("constraint", [DIDI("half"), ClassBalance()])
@pytest.mark.parametrize(
    "model", [mt_bench.MovingTargetsClassifier("linear", n_iter=0), mt_bench.SBRClassifier(max_epochs=2, penalty=0)]
)
def test_a_model_that_ends_outside_its_bound_says_so(model, constraint):
    table, _ = two_groupings(0)
    with pytest.warns(ConvergenceWarning, match="is not met on the training rows"):
        model.set_params(constraints=[constraint], random_state=0).fit(table, table.x > -0.5)
    assert len(model.missed_bounds_) == 1


def test_the_commands_say_so_too(empty_store, capsys):
    table, labels = two_groupings(0)
    table.assign(y=labels).to_csv("fair.csv", index=False)
    Path("fair.yaml").write_text("data: fair.csv\ntarget: y\nconstraints:\n  - didi: half\n")
    untaught = ["--set", "mt.n_iter=0", "mt.estimator=linear"]
    assert main(["fit", "fair.yaml", "--method", "mt", *untaught]) == 0
    assert "- DIDI(half) is not met on the training rows" in capsys.readouterr().out
    assert main(["run", "--tasks", "fair.yaml", "--methods", "mt", *untaught]) == 0
    assert "Outside its bound: fair / mt / fold 0. DIDI(half) is not met" in capsys.readouterr().out
    assert "is not met" in pd.read_csv("results/results.csv").reason[0]


@pytest.mark.slow
def test_thirteen_constrained_features_skip_the_grid_and_keep_the_guarantee(empty_store, capsys):
    table = pd.DataFrame(np.random.default_rng(0).random((100, 13))).add_prefix("x")
    table.assign(y=table.sum(axis=1)).to_csv("wide.csv", index=False)
    Path("wide.yaml").write_text(
        "data: wide.csv\ntarget: y\nconstraints:\n" + "".join(f"  - increasing: {x}\n" for x in table)
    )
    assert main(["run", "--tasks", "wide.yaml", "--methods", "mt-guaranteed,trees"]) == 0
    results = pd.read_csv("results/results.csv")
    assert results.status.tolist() == ["skipped", "ok"]
    assert "8,192 points" in results.reason[0]
    assert main(["fit", "wide.yaml", "--model", "wide.mtb"]) == 0
    assert "Guaranteed by construction: Increasing(x0)" in capsys.readouterr().out
    assert audit(mt_bench.load_model("wide.mtb"), table).max_violation.max() == 0
