"""The `exponentiated-gradient` method: fairlearn's reduction. `moments` translates our constraints for it."""

from collections.abc import Iterator, Mapping
from typing import Any

from mt_bench._utils.libraries import library
from mt_bench.estimators.method import Method, Situation
from mt_bench.estimators.space import Dimension
from mt_bench.methods.exponentiated_gradient.estimator import ExponentiatedGradientClassifier

__all__ = ["METHOD", "ExponentiatedGradientClassifier"]


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("eps", low=0.001, high=0.3)
    yield Dimension("eta0", low=0.5, high=20.0)


METHOD = Method(
    "exponentiated-gradient",
    "fairlearn's reduction: a random mix of reweighted learners",
    classifier=ExponentiatedGradientClassifier,
    space=_space,
    packages=("fairlearn",),
    extra="rivals",
    warm_up=lambda _: library("fairlearn.reductions"),
    checkpoint_growth=None,
    suites=("fairness",),
    position=170,
)
