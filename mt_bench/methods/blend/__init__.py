"""The `blend` method: trees and networks on shared inner folds, mixed with weights that are chosen out of fold."""

from collections.abc import Iterator, Mapping
from typing import Any

from mt_bench._utils.listener import Silent
from mt_bench.estimators.method import Method, Parameters, Situation
from mt_bench.estimators.space import Dimension
from mt_bench.methods.blend.compiling import load_kernels
from mt_bench.methods.blend.estimator import BlendClassifier, BlendRegressor

__all__ = ["METHOD", "BlendClassifier", "BlendRegressor"]


def _settings(situation: Situation) -> Parameters:
    return {"n_folds": 3} if situation.profile == "quick" else {}


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("n_folds", (3, 5, 8))


METHOD = Method(
    "blend",
    "Monotone networks and boosters, mixed out of fold",
    regressor=BlendRegressor,
    classifier=BlendClassifier,
    settings=_settings,
    space=_space,
    warm_up=lambda _: load_kernels(Silent(), n_threads=1),
    suites=("default", "field", "shapes", "fairness"),
    position=108,
    fit_rank=5,
)
