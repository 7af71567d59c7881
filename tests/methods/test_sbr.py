import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from mt_bench import MLPClassifier, SBRClassifier, SBRRegressor, audit
from mt_bench.constraints import DIDI, ClassBalance, Concave, Decreasing, Increasing, Sampling
from mt_bench.schema.encoding import encode

X = pd.DataFrame(np.random.default_rng(0).random((100, 2)), columns=["a", "b"])
Y = np.sin(4 * X.a) - X.b
SHAPES = [Increasing("a"), Decreasing("b")]
SMALL = {"hidden": (16,), "learning_rate": 0.01, "max_epochs": 30, "random_state": 0}


def history(**options):
    return pd.DataFrame(SBRRegressor(constraints=SHAPES, **SMALL, **options).fit(X, Y).history_)


def test_lambda_rises_by_the_dual_or_stays_fixed():
    dual = history()
    slow = history(dual_rate=0.01)
    fixed = history(penalty=0.25)
    assert dual["lambda"].is_monotonic_increasing
    assert dual["lambda"].iloc[-1] > 5 * slow["lambda"].iloc[-1] > 0
    assert set(fixed["lambda"]) == {0.25}
    assert dual.penalty.iloc[-1] < history(penalty=0.0).penalty.iloc[-1] / 10


def test_each_constraint_can_have_its_own_multiplier():
    last = history(per_constraint=True).iloc[-1]
    assert last.lambda_0 > last.lambda_1


def test_the_compiled_penalty_is_the_mean_hinge_of_the_stencils():
    """One batch, and a rate so small that the weights stay as they started."""
    options = {"learning_rate": 1e-12, "max_epochs": 1, "batch_size": 128, "validation_fraction": 0.0, "hidden": (16,)}
    model = SBRRegressor(constraints=[Increasing("a"), Concave("b")], n_copies=12, random_state=0, **options).fit(X, Y)
    rows = model.schema_.to_rows(X)
    hinges = []
    for constraint in model.constraints_:
        (stencil,) = constraint.compile(rows, model.schema_, Sampling(12, "every", np.random.default_rng(1)))
        inputs = encode(model.schema_, stencil.rows(rows).reshape(-1, 2))
        outputs = np.maximum(inputs @ model.weights_[0], 0) @ model.weights_[2]
        hinges.append(np.maximum(stencil.excess(outputs.reshape(100, -1)), 0).ravel())
    assert model.history_[0]["penalty"] == pytest.approx(np.concatenate(hinges).mean(), rel=0.1)


def test_real_rows_alone_can_carry_the_penalty():
    options = {"constraints": [Increasing("a")], "n_copies": 0, "pairs": "all", **SMALL}
    free, model = (SBRRegressor(penalty=penalty, **options).fit(X[["a"]], Y) for penalty in (0.0, None))
    assert audit(model, X).avg_violation[0] < audit(free, X).avg_violation[0] / 10


@pytest.fixture(scope="module")
def unfair():
    """Three classes of unequal sizes, which depend on the group."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"group": rng.choice(3, 2000, p=[0.6, 0.3, 0.1])})
    table["x"] = table.group + rng.normal(size=2000)
    return table, np.digitize(table.x + rng.logistic(size=2000) / 2, [1.3, 2.3])


@pytest.fixture(scope="module")
def unconstrained(unfair):
    return MLPClassifier(**SMALL).fit(*unfair)


@pytest.mark.parametrize("constraint", [DIDI("group"), DIDI("group", scale="probability"), ClassBalance()], ids=repr)
def test_population_measures_fall_far_below_the_free_networks(constraint, unfair, unconstrained):
    table, labels = unfair
    model = SBRClassifier(constraints=[constraint], **SMALL).fit(table, labels)
    before = audit(unconstrained, table, [constraint], y=labels).value[0]
    after = audit(model, table, [constraint], y=labels).value[0]
    assert after < before / 4
    assert not model.missed_bounds_


@pytest.mark.parametrize("constraint", [DIDI("group"), ClassBalance()], ids=repr)
def test_settling_meets_a_bound_that_a_few_epochs_miss(constraint, unfair):
    table, labels = unfair
    model = SBRClassifier(constraints=[constraint], **SMALL | {"max_epochs": 1})
    with pytest.warns(ConvergenceWarning, match="not met"):
        model.set_params(n_settling=0).fit(table, labels)
    chosen = model.set_params(n_settling=300).fit(table, labels).predict(table)
    if isinstance(constraint, ClassBalance):
        assert np.bincount(chosen).max() <= 1.05 * 2000 / 3
    else:
        assert disparity(table.group, chosen) <= 0.2 * disparity(table.group, labels)


def disparity(groups, classes):
    """DIDI from its definition."""
    shares = pd.crosstab(groups, classes, normalize="index", margins=True)
    return (shares - shares.loc["All"]).abs().to_numpy().sum()
