"""A proof reads the stored model, and not what its method claims."""

import numpy as np
import pandas as pd
import pytest

import mt_bench
from mt_bench.constraints import Bounded, Concave, Decreasing, Edgeworth, Increasing, Ordered, Slope
from mt_bench.estimators.registry import find_method
from mt_bench.models.lattice import CalibratedLattice
from mt_bench.models.lookup import LookupNetworks
from mt_bench.models.plain_data import nested_values
from mt_bench.models.symmetric import SymmetricTrees

DIRECTIONS = [Increasing("up"), Decreasing("down")]
GRADES = Ordered("grade", [("c", "a"), ("a", "b")])
QUICK = {"n_folds": 2, "max_epochs": 20, "n_settling": 10}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["up", "down", "free"])
    grades = rng.integers(3, size=300)
    y = X.up - X.down + np.sin(3 * X.free) + grades + rng.normal(0, 0.5, 300)
    X = X.mask(rng.random(X.shape) < 0.08).assign(grade=np.array(["c", "a", "b"])[grades])
    return X.assign(town=rng.choice(list("pqrs"), 300)), y


def fitted(name, constraints, table):
    """A proof holds however long the training was, so the training is short."""
    method = find_method(name)
    options = {key: value for key, value in QUICK.items() if key in method.parameter_names()}
    return method.build("regression", constraints, options, 0).fit(*table)


def parts(value, kind):
    return (nested for nested in nested_values(value) if isinstance(nested, kind))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "constraints"),
    [
        ("blend", [*DIRECTIONS, GRADES, Bounded(-20, 20)]),
        ("monotone-net", [*DIRECTIONS, GRADES]),
        ("monotone-net", [Slope("up", 0, 0.5), Decreasing("down")]),
        ("mt-distilled", DIRECTIONS),
        ("trees", DIRECTIONS),
        ("lightgbm", [*DIRECTIONS, GRADES]),
        ("xgboost", DIRECTIONS),
        ("lattice", [*DIRECTIONS, GRADES, Concave("free")]),
        ("lattice", [Increasing("up"), Edgeworth("up", "free")]),
        ("umnn", [*DIRECTIONS, GRADES]),
        ("mt-guaranteed", DIRECTIONS),
    ],
)
def test_what_a_method_guarantees_is_proved_and_the_opposite_is_not(method, constraints, table):
    model = fitted(method, constraints, table)
    rows = table[0][:20]
    found = mt_bench.audit(model, rows)
    assert (found.verdict == "proved").all(), found.evidence.tolist()
    assert mt_bench.audit(model, rows, [Increasing("down")]).verdict[0] != "proved"


def flip_a_weight(model):
    weights = next(parts(model.model_, LookupNetworks)).members[0].weights[-2]
    weights[0, 0] = -1e-30


def swap_two_leaves(model):
    for trees in parts(model.model_, SymmetricTrees):
        trees.values[:] *= -1
        trees.leaf_values[:] = trees.values  # which predictions read


def reverse_a_calibrator(model):
    values = next(parts(model.model_, CalibratedLattice)).values[0]
    values[:] = values[::-1].copy()


@pytest.mark.parametrize(
    ("method", "damage"),
    [
        ("monotone-net", flip_a_weight),
        ("blend", flip_a_weight),
        ("symmetric-trees", swap_two_leaves),
        ("lattice", reverse_a_calibrator),
    ],
)
def test_a_damaged_model_is_not_proved(method, damage, table):
    model = fitted(method, DIRECTIONS, table)
    rows = table[0][:20]
    assert mt_bench.audit(model, rows, DIRECTIONS[:1]).verdict.tolist() == ["proved"]
    damage(model)
    assert "proved" not in mt_bench.audit(model, rows, DIRECTIONS[:1]).verdict.tolist()


def test_a_network_that_was_only_encouraged_is_not_proved(table):
    model = fitted("sbr", DIRECTIONS, table)
    assert "proved" not in mt_bench.audit(model, table[0][:20]).verdict.tolist()
