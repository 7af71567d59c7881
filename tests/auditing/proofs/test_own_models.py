"""A proof reads the stored model, and not what its method claims."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import mt_bench
from mt_bench.constraints import Bounded, Concave, Decreasing, Edgeworth, Increasing, Ordered, Slope
from mt_bench.estimators.registry import find_method
from mt_bench.models.lattice import CalibratedLattice
from mt_bench.models.lookup import LookupNetworks
from mt_bench.models.symmetric import SymmetricTrees

DIRECTIONS = [Increasing("up"), Decreasing("down")]
GRADES = Ordered("grade", [("c", "a"), ("a", "b")])


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["up", "down", "free"])
    y = X.up - X.down + np.sin(3 * X.free) + (places := rng.integers(3, size=300)) + rng.normal(0, 0.5, 300)
    X = X.mask(rng.random(X.shape) < 0.08).assign(grade=np.array(["c", "a", "b"])[places])
    return X.assign(town=rng.choice(list("pqrs"), 300)), y


def fitted(method, constraints, table, **options):
    return find_method(method).build("regression", constraints, options, 0).fit(*table)


def parts(value, kind):
    if isinstance(value, kind):
        yield value
    elif isinstance(value, tuple | list):
        for each in value:
            yield from parts(each, kind)
    elif dataclasses.is_dataclass(value):
        yield from parts(list(vars(value).values()), kind)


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
    model, rows = fitted(method, constraints, table), table[0][:20]
    found = mt_bench.audit(model, rows)
    assert (found.verdict == "proved").all(), found.evidence.tolist()
    assert mt_bench.audit(model, rows, [Increasing("down")]).verdict[0] != "proved"


def flip_a_weight(model):
    weights = next(parts(model.model_, LookupNetworks)).members[0].weights[-2]
    weights[0, 0] = -1e-30


def swap_two_leaves(model):
    for trees in parts(model.model_, SymmetricTrees):
        trees.values[:] *= -1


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
    damage(model := fitted(method, DIRECTIONS, table))
    assert "proved" not in mt_bench.audit(model, table[0][:20], DIRECTIONS[:1]).verdict.tolist()


def test_a_network_that_was_only_encouraged_is_not_proved(table):
    assert (
        "proved" not in mt_bench.audit(fitted("sbr", DIRECTIONS, table, max_epochs=20), table[0][:20]).verdict.tolist()
    )
