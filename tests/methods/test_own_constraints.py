"""A user's own constraint is written, trained and audited in the user's units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import mt_bench
from mt_bench.constraints import Increasing, PopulationConstraint, ShapeConstraint, Stencil
from mt_bench.constraints.base import Totals
from mt_bench.errors import UnsupportedError
from mt_bench.objectives import SquaredError


@dataclass(frozen=True)
class AtMost(ShapeConstraint):
    """A share of a column's value."""

    feature: str
    share: float

    @property
    def features(self):
        return (self.feature,)

    def compile(self, anchors, schema, sampling):
        position = schema.position(self.feature)
        values = anchors[:, [position]]
        slots = np.zeros(len(values), int)
        active = np.ones((len(values), 1), bool)
        return [Stencil({position: values}, slots, np.array([[0]]), np.array([[1.0]]), active, self.share * values)]


@dataclass(frozen=True)
class RegionalMeans(PopulationConstraint):
    """Each region's mean prediction is at most `cap`, or within 1 in all of its `goals`."""

    cap: float = 1.0
    goals: tuple = ()
    measure_name = "regional_excess"

    @property
    def features(self):
        return ("region",)

    def compile(self, rows, schema, labels):
        regions = rows[:, schema.position("region")].astype(int)
        offset = -np.array(self.goals)[:, None] if self.goals else 0.0
        return Totals(str(self), regions, np.eye(2), self.cap, summed=bool(self.goals), offset=offset)

    def measure(self, totals, outputs, labels):
        return self.measure_name, totals.value(outputs), max(totals.value(outputs) - totals.bound, 0.0)


@pytest.fixture(scope="module")
def houses():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"value": rng.uniform(50, 150, 400), "region": rng.integers(2, size=400)})
    return X, 0.9 * X.value + 10 * X.region + rng.normal(size=400)


def linear(**options):
    return mt_bench.MovingTargetsRegressor("linear", random_state=0, **options)


def sbr(**options):
    return mt_bench.SBRRegressor(hidden=(16,), max_epochs=60, learning_rate=0.01, random_state=0, **options)


def adaptive(**options):
    return mt_bench.AdaptiveMovingTargetsRegressor(hidden=(16,), n_iter=12, n_members=1, random_state=0, **options)


def network(**options):
    return mt_bench.MovingTargetsRegressor(
        hidden=(16,), max_epochs=30, learning_rate=0.01, n_iter=3, random_state=0, **options
    )


@pytest.mark.parametrize(
    ("build", "objective"),
    [
        (linear, None),
        (adaptive, None),
        (adaptive, "gamma"),
        (network, "gamma"),
        pytest.param(sbr, None, marks=pytest.mark.slow),
    ],
)
def test_a_cap_that_follows_a_column(build, objective, houses):
    X, y = houses
    model = build(constraints=[AtMost("value", 0.75)], objective=objective).fit(X, y)
    excess = model.predict(X) - 0.75 * X.value  # the labels lie up to 33 above the cap
    assert excess.max() < 3
    assert excess.mean() > -12
    assert mt_bench.audit(model, X).max_violation[0] == pytest.approx(max(excess.max(), 0), abs=1)


def test_a_cap_on_a_probability(houses):
    X, y = houses
    options = {"hidden": (16,), "n_iter": 12, "n_members": 1, "random_state": 0}
    model = mt_bench.AdaptiveMovingTargetsClassifier(constraints=[AtMost("value", 0.005)], **options).fit(X, y > 90)
    excess = model.predict_proba(X)[:, 1] - 0.005 * X.value
    assert excess.max() < 0.03
    assert excess[X.value > 120].min() > -0.25


@pytest.mark.parametrize("build", [linear, pytest.param(sbr, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("constraint", "means"), [(RegionalMeans(80), [80, 80]), (RegionalMeans(1, (70, 120)), [70, 120])]
)
@pytest.mark.filterwarnings("ignore:.*is not met")
def test_regional_means(build, constraint, means, houses):
    X, y = houses
    model = build(constraints=[constraint]).fit(X, y)
    np.testing.assert_allclose(pd.Series(model.predict(X)).groupby(X.region).mean(), means, atol=2)
    excess = mt_bench.audit(model, X, y=y).max_violation[0]
    assert excess < 0.01
    assert bool(model.missed_bounds_) == (excess > 1e-6)


def test_a_missed_bound_is_given_in_the_users_units(houses):
    X, y = houses
    with pytest.warns(match="regional_excess is 10[0-9]"):
        linear(constraints=[RegionalMeans(80)], n_iter=0).fit(X, y)


@dataclass(frozen=True)
class SquaredLogError(SquaredError):
    def targets(self, labels):
        return super().targets(np.log(labels))

    def labels(self, targets):
        return np.exp(super().labels(targets))

    @classmethod
    def fit(cls, labels, weights):
        return super().fit(np.log(labels), weights)


def test_an_objective_that_bends_the_labels_takes_orders_alone(houses):
    class OnLogarithms(mt_bench.MovingTargetsRegressor):
        objective_kind = SquaredLogError

    OnLogarithms("linear", constraints=[Increasing("value")]).check(*houses)
    for constraint in (AtMost("value", 0.75), RegionalMeans(80)):
        with pytest.raises(UnsupportedError, match="another scale"):
            OnLogarithms("linear", constraints=[constraint]).check(*houses)
