"""The `flow` method: a density estimator."""

from mt_bench.estimators.method import Method, Parameters, Situation
from mt_bench.methods.flow.estimator import MonotonicFlow
from mt_bench.training.tensorflow.backend import tensorflow

__all__ = ["METHOD", "MonotonicFlow"]


def _settings(situation: Situation) -> Parameters:
    return {"max_epochs": 30} if situation.profile == "quick" else {}


METHOD = Method(
    "flow",
    "A monotonic autoregressive flow",
    density=MonotonicFlow,
    settings=_settings,
    constrained=False,
    packages=("tensorflow",),
    warm_up=lambda _: tensorflow(),
    suites=("density",),
    position=110,
)
