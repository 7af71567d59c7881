"""The `mt-adaptive` method: Moving Targets with fresh probes in every iteration."""

from collections.abc import Iterator, Mapping
from typing import Any

from mt_bench.constraints.checks import shape_constraints
from mt_bench.estimators.dense_profiles import LAYERS
from mt_bench.estimators.method import Method, Parameters, Situation
from mt_bench.estimators.space import Dimension, around
from mt_bench.methods.mt_adaptive.estimator import AdaptiveMovingTargetsClassifier, AdaptiveMovingTargetsRegressor
from mt_bench.models.dense import ACTIVATIONS
from mt_bench.training.numba.lookup_trainer import load_kernels

__all__ = ["METHOD", "AdaptiveMovingTargetsClassifier", "AdaptiveMovingTargetsRegressor"]


def _settings(situation: Situation) -> Parameters:
    return {"n_members": 1} if situation.profile == "quick" else {}


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    if shape_constraints(situation.constraints):
        yield Dimension("alpha", low=0.01, high=10.0)
        yield Dimension("n_anchors", low=16, high=256)
        yield around("n_copies", default)
        yield around("n_settling", default)
    yield around("n_iter", default)
    yield around("patience", default)
    yield Dimension("hidden", LAYERS)
    yield Dimension("activation", ACTIVATIONS)
    yield Dimension("learning_rate", low=1e-3, high=3e-2)
    yield Dimension("weight_decay", low=0.01, high=3.0)


METHOD = Method(
    "mt-adaptive",
    "Moving Targets with fresh probes and a warm learner",
    regressor=AdaptiveMovingTargetsRegressor,
    classifier=AdaptiveMovingTargetsClassifier,
    settings=_settings,
    space=_space,
    warm_up=lambda _: load_kernels(),
    suites=("default", "field", "shapes"),
    position=90,
    fit_rank=30,
)
