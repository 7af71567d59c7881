"""The `symmetric-trees` method: a booster of our own, whose trees are projected to be monotone."""

from collections.abc import Iterator, Mapping
from typing import Any

from mt_bench.estimators.method import Method, Parameters, Situation
from mt_bench.estimators.space import Dimension
from mt_bench.methods.symmetric_trees.estimator import SymmetricTreesClassifier, SymmetricTreesRegressor, load_kernels

__all__ = ["METHOD", "SymmetricTreesClassifier", "SymmetricTreesRegressor"]


def _settings(situation: Situation) -> Parameters:
    return {"n_folds": 3} if situation.profile == "quick" else {}


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("depth", low=2, high=8)
    yield Dimension("learning_rate", low=0.03, high=0.4)
    yield Dimension("fade", (0.0, 0.2, 0.4, 0.6, 0.75, 0.9))
    yield Dimension("l2", low=0.3, high=100.0)


METHOD = Method(
    "symmetric-trees",
    "Boosted symmetric trees with monotone leaves",
    regressor=SymmetricTreesRegressor,
    classifier=SymmetricTreesClassifier,
    settings=_settings,
    space=_space,
    warm_up=lambda _: load_kernels(),
    suites=("field",),
    position=104,
)
