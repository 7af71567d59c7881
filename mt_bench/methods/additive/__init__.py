"""The `additive` method: a scorecard or a tariff, with a few bins for each column and a few pairs."""

from collections.abc import Iterator, Mapping
from typing import Any

from mt_bench.estimators.method import Method, Parameters, Situation
from mt_bench.estimators.space import Dimension
from mt_bench.methods.additive.estimator import AdditiveClassifier, AdditiveRegressor
from mt_bench.methods.symmetric_trees.estimator import load_kernels

__all__ = ["METHOD", "AdditiveClassifier", "AdditiveRegressor"]


def _settings(situation: Situation) -> Parameters:
    return {"n_folds": 3} if situation.profile == "quick" else {}


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("max_bins", low=4, high=32)
    yield Dimension("min_rows", (None, 10, 100, 300))
    yield Dimension("max_pairs", (0, 3, 6, 12))


METHOD = Method(
    "additive",
    "A short table of scores: a scorecard or a tariff",
    regressor=AdditiveRegressor,
    classifier=AdditiveClassifier,
    settings=_settings,
    space=_space,
    warm_up=lambda _: load_kernels(),
    suites=("field",),
    position=105,
)
