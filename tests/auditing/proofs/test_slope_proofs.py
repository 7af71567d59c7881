"""The proofs for limits on a slope, against brute force."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mt_bench
from mt_bench.auditing.proofs.claim import Claim, Outcome
from mt_bench.auditing.proofs.models import prove_fitted
from mt_bench.auditing.proofs.slopes import prove_slope_limited
from mt_bench.constraints import (
    Concave,
    Decreasing,
    Edgeworth,
    Increasing,
    Interactions,
    JointMonotonic,
    Peak,
    Slope,
    Trapezoid,
)
from mt_bench.schema.special import Special

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(0, 10, (400, 3)), columns=["x", "up", "free"])
Y = 10 * np.sin(2 * X.x) + X.up * (1 + X.x / 5)
DECLARED = [Slope("x", 1, 2, within=(2, 4)), Slope("x", -3, 0, within=(4, 7)), Increasing("up")]


@pytest.fixture(scope="module")
def estimator():
    return mt_bench.SymmetricTreesRegressor(constraints=DECLARED, n_folds=2, max_trees=40, random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def fitted(estimator):
    return estimator.frozen()


def claim_of(fitted, constraint):
    def is_mark(position, values):
        return np.isnan(values)

    resolved = constraint.resolve(fitted.schema_)
    return Claim(resolved, fitted.schema_, X.to_numpy()[0], lambda rows: False, np.inf, is_mark)


def is_proved(fitted, constraint):
    return prove_fitted(fitted, claim_of(fitted, constraint)).is_proved


def test_what_is_declared_is_proved_from_the_model_file(estimator):
    mt_bench.save_model(estimator, "m.mtb")
    assert mt_bench.audit(mt_bench.load_model("m.mtb"), X[:20]).verdict.tolist() == ["proved"] * 3


def test_a_claim_is_proved_only_where_brute_force_finds_it_true(fitted):
    grid = np.linspace(0, 10, 1001)
    probes = X.iloc[np.repeat(np.arange(5), len(grid))].assign(x=np.tile(grid, 5))
    slopes = np.diff(fitted.predict(probes).reshape(5, -1)) / np.diff(grid)
    n_proved = 0
    for start, stop in [(2, 4), (2.5, 3), (1, 4), (2, 7), (3, 5), (4, 7), (4, 9), (0, 10)]:
        found = slopes[:, int(100 * start) : 100 * stop]
        claims = [Slope("x", *ends, within=(start, stop)) for ends in [(1, 2), (-3, 0), (-3, 2), (1.5, 2), (-2, 2)]]
        limits = {claim: claim.ends for claim in claims}
        limits[Increasing("x", within=(start, stop))] = (0, np.inf)
        limits[Decreasing("x", within=(start, stop))] = (-np.inf, 0)
        for claim, (low, high) in limits.items():
            if is_proved(fitted, claim):
                assert low - 1e-9 <= found.min() <= found.max() <= high + 1e-9, claim
                n_proved += 1
    assert n_proved == 13  # four claims each in (2, 4) and (2.5, 3), three in (4, 7), and one each in (2, 7) and (3, 5)


def with_entry(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    "damage",
    [
        lambda model, piece: {"high": with_entry(model.high, piece, 2 * model.high[piece])},
        lambda model, piece: {"low": with_entry(model.low, piece, np.nan)},
        lambda model, piece: {"low": with_entry(model.low, 0, np.inf)},
        lambda model, piece: {"low": model.low[1:]},
        lambda model, piece: {"knots": model.knots + 0.01},
        lambda model, piece: {"knots": with_entry(model.knots, -1, 3.0)},
        lambda model, piece: {"shares": 2 * model.shares},
        lambda model, piece: {"shares": np.ones(1)},
        lambda model, piece: {"position": 2},
        lambda model, piece: {"column": replace(model.column, special=Special(high=3))},
    ],
)
def test_a_damaged_model_is_not_proved(fitted, damage):
    model = fitted.model_
    damaged = replace(model, **damage(model, np.searchsorted(model.knots, 3)))
    assert not is_proved(replace(fitted, model_=damaged), DECLARED[0])


def test_one_limit_for_all_pieces_is_proved_as_earlier_releases_stored_it(fitted):
    unit = fitted.objective_.unit
    earlier = replace(fitted, model_=replace(fitted.model_, low=1 / unit, high=2 / unit))
    assert is_proved(earlier, Slope("x", 1, 2))
    assert not is_proved(earlier, Slope("x", 1, 1.9))


@pytest.mark.parametrize(
    ("constraint", "is_passed_on"),
    [
        (Increasing("up", within=(1, 2)), True),
        (JointMonotonic("up", "free"), True),
        (Trapezoid("up", "free"), True),
        (Peak("free", at=5), True),
        (Peak("x", at=5), False),
        (Interactions([]), False),
        (JointMonotonic("up", "x"), False),
        (Edgeworth("up", "free"), False),
        (Concave("up"), False),
    ],
    ids=str,
)
def test_only_comparisons_along_other_columns_are_left_to_the_model_inside(fitted, constraint, is_passed_on):
    outcome = prove_slope_limited(fitted.model_, claim_of(fitted, constraint), lambda model, claim: Outcome(True, ""))
    assert outcome.is_proved == is_passed_on
