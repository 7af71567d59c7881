"""The `flow` method: a density estimator."""

from mt_bench.engines.tensorflow.backend import tensorflow
from mt_bench.methods.common.record import Method, Parameters, Situation
from mt_bench.methods.flow.estimator import MonotonicFlow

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
