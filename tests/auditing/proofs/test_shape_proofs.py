"""The proofs for models with basis functions: against brute force, and on damaged models."""

from dataclasses import fields, is_dataclass, replace

import numpy as np
import pandas as pd
import pytest
from brute_force import is_proved, worst_violation

from mt_bench import MonotoneNetworkRegressor, SymmetricTreesRegressor
from mt_bench.constraints import (
    Concave,
    Convex,
    Decreasing,
    Edgeworth,
    Increasing,
    Interactions,
    JointMonotonic,
    MonotonicDominance,
    Peak,
    RangeDominance,
    Trapezoid,
    Valley,
)
from mt_bench.methods.lightgbm import LightGBMRegressor
from mt_bench.models.basis import Basis, BasisFunction, ColumnSum, Ramp
from mt_bench.models.basis_rules import obeys
from mt_bench.models.coefficients import CoefficientNetworks, CoefficientTrees
from mt_bench.models.shaped import Shaped, Shaping
from mt_bench.models.uncrossed import Uncrossed
from mt_bench.schema.columns import Schema

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(0, 10, (300, 3)), columns=list("abc"))
Y = np.sqrt(X.a) * (1 + X.b / 4) + X.c / 3 + np.sin(X.a * X.c / 10)
GRIDS = dict.fromkeys("abc", np.concatenate([[-60, -9], np.arange(-3, 14) + 0.5, [19, 70]]))
BOX = ((0, 10), (0, 10))
ALL_SHAPES = [
    *(kind("a", within=within) for kind in (Increasing, Decreasing, Concave, Convex) for within in (None, (2, 6))),
    Peak("a", at=5),
    Valley("a", at=5),
    Edgeworth("a", "b"),
    JointMonotonic("a", "b"),
    MonotonicDominance("a", "b"),
    RangeDominance("a", "b", bounds=BOX),
    Trapezoid("a", "b", bounds=BOX),
]


def random_function(rng):
    def ramp():
        axis = [((0,), (1,)), ((1,), (1,)), ((0, 1), (1, 1)), ((0, 1), (1, -1))][rng.choice(4, p=[0.4, 0.4, 0.1, 0.1])]
        start, stop = rng.choice([-2.0, 0, 2, 5, 6, 10, 12], 2, replace=False)
        return Ramp(ColumnSum(*axis), start, stop, int(rng.integers(-1, 2)))

    combination = rng.choice(["one", "all", "any", "mean"]).item()
    return BasisFunction((ramp(),)) if combination == "one" else BasisFunction((ramp(), ramp()), combination)


@pytest.mark.parametrize("n_functions", [60, pytest.param(1500, marks=pytest.mark.thorough)])
def test_a_function_that_the_rules_accept_obeys_by_brute_force(n_functions):
    rng = np.random.default_rng(1)
    schema = Schema.infer(X)
    shapes = [shape.resolve(schema) for shape in ALL_SHAPES]
    accepted = set()
    for _ in range(n_functions):
        basis = Basis((random_function(rng),))

        def score(table, basis=basis):
            # Its coefficient is 0.7 in these rows, and at most 1 in others.
            return 0.7 * basis.heights(table.to_numpy())[0] + basis.tails(table.to_numpy(), basis.ramp_slopes([1.0]))

        for shape in shapes:
            if 0 in basis.functions[0].positions and obeys(basis.functions[0], shape, schema):
                accepted.add(shape)
                assert worst_violation(score, X[:6], shape, GRIDS) < 1e-9, (shape, basis)
    assert accepted == set(shapes)


@pytest.mark.parametrize(
    ("tails", "weak_width", "holds"), [((-1, 1), 5, True), ((-1, 1), 4, False), ((0, 1), 5, False), ((-1, 0), 9, False)]
)
def test_a_line_dominates_a_ramp_only_if_it_is_endless_and_as_steep(tails, weak_width, holds):
    a, b = ColumnSum((0,), (1,)), ColumnSum((1,), (1,))
    basis = Basis((BasisFunction((Ramp(a, 0, 5, tails[0]), Ramp(a, 5, 10, tails[1]), Ramp(b, 2, 2 + weak_width))),))

    def score(table):
        return basis.heights(table.to_numpy())[0] + basis.tails(table.to_numpy(), basis.ramp_slopes([1.0]))

    shape = MonotonicDominance("a", "b")
    assert obeys(basis.functions[0], shape, Schema.infer(X)) == holds
    assert (worst_violation(score, X[:50], shape, GRIDS) < 1e-9) == holds


def fitted(kind, shapes, **options):
    sizes = {"recipes": ["smooth"], "max_steps": 200} if kind is MonotoneNetworkRegressor else {"max_trees": 30}
    return kind(constraints=shapes, n_folds=2, n_threads=1, random_state=0, **sizes, **options).fit(X, Y).frozen()


def damaged(value, kind, change):
    """A copy in which `change` is applied to each part of this kind."""
    if isinstance(value, kind):
        return change(value)
    if isinstance(value, tuple):
        return tuple(damaged(item, kind, change) for item in value)
    if is_dataclass(value) and type(value).__module__.startswith("mt_bench.models"):
        return replace(value, **{one.name: damaged(getattr(value, one.name), kind, change) for one in fields(value)})
    return value


def violation(model, shape):
    return worst_violation(model.predict, X[:15], shape.resolve(model.schema_), GRIDS)


@pytest.mark.parametrize("kind", [SymmetricTreesRegressor, MonotoneNetworkRegressor])
@pytest.mark.parametrize("declared", [Concave("a"), Peak("a", at=5), Edgeworth("a", "b"), Trapezoid("a", "b")], ids=str)
def test_no_shape_is_proved_that_the_model_breaks(kind, declared):
    model = fitted(kind, [declared])
    broken = [shape for shape in [*ALL_SHAPES, Interactions([])] if violation(model, shape) > 1e-9]
    assert is_proved(model, declared)
    assert len(broken) > 5
    assert [shape for shape in broken if is_proved(model, shape)] == []


def without_tails(shaping):
    return damaged(shaping, Ramp, lambda ramp: replace(ramp, tail=0))


def with_a_later_turn(shaping):
    return damaged(shaping, Ramp, lambda ramp: replace(ramp, start=ramp.start + 2, stop=ramp.stop + 2))


def with_tops_reversed(trees):
    return replace(trees, tops=np.maximum(trees.tops[:, ::-1], trees.bottoms.values))


def with_gates_reversed(model):
    def reverse(network):
        weights = [array.copy() for array in network.weights]
        weights[-2][:, 1:] *= -30
        return replace(network, weights=weights)

    return replace(model, networks=replace(model.networks, members=tuple(map(reverse, model.networks.members))))


TREES, NETWORK = SymmetricTreesRegressor, MonotoneNetworkRegressor
DAMAGES = {
    "no-tails": (TREES, Concave("a"), Shaping, without_tails),
    "later-turn": (LightGBMRegressor, Peak("a", at=5), Shaping, with_a_later_turn),
    "shared": (TREES, Concave("a"), CoefficientTrees, lambda trees: replace(trees, shared=trees.shared - 1)),
    "falling-lines": (TREES, Concave("a"), CoefficientTrees, lambda trees: replace(trees, tops=trees.tops - 1)),
    "tops": (TREES, Increasing("b"), CoefficientTrees, with_tops_reversed),
    "mixes": (NETWORK, Concave("a"), CoefficientNetworks, lambda one: replace(one, mixes=tuple(-m for m in one.mixes))),
    "gates": (NETWORK, Increasing("b"), CoefficientNetworks, with_gates_reversed),
}


@pytest.mark.parametrize("name", DAMAGES)
def test_a_damaged_model_is_not_proved(name):
    kind, shape, part, change = DAMAGES[name]
    model = fitted(kind, [shape] if isinstance(shape, Peak) else [Concave("a"), Increasing("b")])
    assert is_proved(model, shape)
    model = replace(model, model_=damaged(model.model_, part, change))
    assert violation(model, shape) > 1e-6
    assert not is_proved(model, shape)


@pytest.mark.parametrize("kind", [SymmetricTreesRegressor, MonotoneNetworkRegressor, LightGBMRegressor])
@pytest.mark.parametrize("curved", [False, True], ids=["plain", "curved"])
def test_interactions_are_proved_only_for_groups_that_hold_the_declared_ones(kind, curved):
    curvature = [Concave("a")] if curved and kind is not LightGBMRegressor else [Peak("a", at=8)] * curved
    model = fitted(kind, [Interactions([("a", "b")]), *curvature])
    assert is_proved(model, Interactions([("b", "a")]))
    assert is_proved(model, Interactions([("a", "b", "c")]))
    for narrower in (Interactions([]), Interactions([("a", "c"), ("b", "c")])):
        assert violation(model, narrower) > 1e-3
        assert not is_proved(model, narrower)


def test_quantiles_that_are_sorted_prove_no_curvature():
    model = fitted(SymmetricTreesRegressor, [Concave("a")], objective="quantile", quantiles=[0.45, 0.5, 0.55])
    assert is_proved(model, Concave("a"))
    for wrong in (model.model_.model, Uncrossed(model.model_.model, 1)):
        assert violation(replace(model, model_=wrong), Concave("a")) > 1e-6
        assert not is_proved(replace(model, model_=wrong), Concave("a"))


def test_parts_that_do_not_fit_are_refused_before_any_kernel_reads_them():
    model = fitted(SymmetricTreesRegressor, [Concave("a")]).model_
    with pytest.raises(ValueError, match="line in each leaf"):
        damaged(model, CoefficientTrees, lambda trees: replace(trees, functions=trees.functions + 999))
    with pytest.raises(ValueError, match="hidden inputs"):
        damaged(model, Shaping, lambda shaping: replace(shaping, hidden=(2,)))
    shorter = damaged(model, Shaped, lambda one: damaged(one, Basis, lambda basis: Basis(basis.functions[:2])))
    with pytest.raises(ValueError, match="basis functions"):
        shorter.predict(X.to_numpy())
