"""The `mt` method: Moving Targets. `estimator` has the algorithm, and `profiles` the settings for benchmarks."""

from collections.abc import Mapping
from typing import Any

from mt_bench.estimators.method import Method
from mt_bench.methods.mt import profiles
from mt_bench.methods.mt.estimator import MovingTargetsClassifier, MovingTargetsRegressor
from mt_bench.training.numba.trainer import load_kernel

__all__ = ["METHOD", "MovingTargetsClassifier", "MovingTargetsRegressor"]


def _warm_up(parameters: Mapping[str, Any]) -> None:
    if parameters.get("estimator") is None:
        load_kernel()


METHOD = Method(
    "mt",
    "Moving Targets",
    regressor=MovingTargetsRegressor,
    classifier=MovingTargetsClassifier,
    settings=profiles.settings,
    space=profiles.space,
    defaults={"feedback": 0.0, "keep": "last"},
    variants={f"mt-{alpha}": {"alpha": alpha} for alpha in (0.01, 0.1, 1.0)},
    warm_up=_warm_up,
    checkpoint_growth=1,
    suites=("default", "default/thesis", "population", "population/thesis", "tune", "field", "fairness"),
    position=80,
    fit_rank=40,
)
