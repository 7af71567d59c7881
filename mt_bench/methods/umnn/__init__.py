"""The `umnn` method: networks that integrate a positive network."""

from collections.abc import Iterator, Mapping
from typing import Any

from mt_bench.estimators.method import Method, Parameters, Situation
from mt_bench.estimators.space import Dimension, around
from mt_bench.methods.umnn.estimator import UMNNClassifier, UMNNRegressor
from mt_bench.training.tensorflow.backend import tensorflow

__all__ = ["METHOD", "UMNNClassifier", "UMNNRegressor"]


def _settings(situation: Situation) -> Parameters:
    if situation.profile != "quick":
        return {}
    return {"n_networks": 1, "max_epochs": 10 if situation.is_large else 40}


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("hidden", ([16, 16], [32, 32], [64, 64], [32, 32, 32]))
    yield Dimension("learning_rate", low=1e-3, high=5e-2)
    yield Dimension("weight_decay", low=1e-4, high=1.0)
    yield around("patience", default)


METHOD = Method(
    "umnn",
    "Integral networks",
    regressor=UMNNRegressor,
    classifier=UMNNClassifier,
    settings=_settings,
    space=_space,
    packages=("tensorflow",),
    warm_up=lambda _: tensorflow(),
    suites=("field", "shapes"),
    position=70,
)
