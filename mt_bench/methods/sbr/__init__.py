"""The `sbr` method: a network with a penalty on violations."""

from collections.abc import Iterator, Mapping
from typing import Any

from mt_bench.constraints.checks import shape_constraints
from mt_bench.estimators.dense_profiles import augmentation, augmentation_space, network_space, stopped_network
from mt_bench.estimators.method import Method, Parameters, Situation
from mt_bench.estimators.space import BOTH, Dimension, around
from mt_bench.methods.sbr.estimator import SBRClassifier, SBRRegressor
from mt_bench.training.tensorflow.backend import tensorflow

__all__ = ["METHOD", "SBRClassifier", "SBRRegressor"]


def _settings(situation: Situation) -> Parameters:
    parameters = stopped_network(situation, max_epochs=60, patience=5) | augmentation(situation)
    if situation.profile == "thesis":
        parameters["n_settling"] = 0
    return parameters


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    shapes = shape_constraints(situation.constraints)
    yield Dimension("penalty", low=0.01, high=100.0, switch="fixed_penalty")
    yield Dimension("dual_rate", low=1e-3, high=3.0, when={"penalty": [None]})
    if len(shapes) > 1:
        yield Dimension("per_constraint", BOTH, when={"penalty": [None]})
    yield Dimension("violation_weight", low=1.0, high=100.0)
    if shapes:
        yield from augmentation_space(default)
    yield from network_space(default)
    yield around("patience", default)


METHOD = Method(
    "sbr",
    "Semantic-based regularisation with a Lagrangian dual",
    regressor=SBRRegressor,
    classifier=SBRClassifier,
    settings=_settings,
    space=_space,
    packages=("tensorflow",),
    warm_up=lambda _: tensorflow(),
    suites=("default", "default/thesis", "population", "tune", "field", "shapes", "fairness"),
    position=40,
)
