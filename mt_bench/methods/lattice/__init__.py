"""The `lattice` method: calibrated look-up tables."""

from collections.abc import Iterator, Mapping
from typing import Any

from mt_bench.estimators.method import Method, Parameters, Situation
from mt_bench.estimators.space import BOTH, Dimension
from mt_bench.methods.lattice.estimator import LatticeClassifier, LatticeRegressor
from mt_bench.training.tensorflow.backend import tensorflow

__all__ = ["METHOD", "LatticeClassifier", "LatticeRegressor"]


def _settings(situation: Situation) -> Parameters:
    if situation.profile == "thesis":
        # The thesis gives no rate, batch size or stopping rule for the lattice, so it has the MLP's.
        return {
            "lattice_size": 2,
            "n_keypoints": 25,
            "wrinkle": 1.0,
            "max_single_features": 8,
            "learning_rate": 1e-3,
            "cosine_decay": False,
            "batch_size": 32,
            "max_epochs": 1000,
            "patience": 50,
            "validation_fraction": 0.2,
        }
    return {"max_epochs": 20, "lattice_rank": 3} if situation.profile == "quick" and situation.is_large else {}


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("lattice_size", (2, 3, 5))
    yield Dimension("n_keypoints", (5, 10, 20, 40))
    yield Dimension("wrinkle", low=1e-4, high=3.0)
    yield Dimension("learning_rate", low=2e-3, high=0.2)
    yield Dimension("cosine_decay", BOTH)


METHOD = Method(
    "lattice",
    "TensorFlow Lattice",
    regressor=LatticeRegressor,
    classifier=LatticeClassifier,
    settings=_settings,
    space=_space,
    packages=("tensorflow", "tensorflow_lattice"),
    warm_up=lambda _: tensorflow(),
    suites=("default", "default/thesis", "field", "shapes"),
    position=50,
)
