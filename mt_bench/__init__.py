"""Train and compare machine-learning models that must obey constraints."""

import importlib
from typing import TYPE_CHECKING, Any

from mt_bench.version import __version__

if TYPE_CHECKING:
    from mt_bench.auditing.violations import audit, worst_violations
    from mt_bench.estimators.adaptive import AdaptiveMovingTargetsClassifier, AdaptiveMovingTargetsRegressor
    from mt_bench.estimators.constant import ConstantClassifier, ConstantRegressor
    from mt_bench.estimators.flow import MonotonicFlow
    from mt_bench.estimators.guaranteed import GuaranteedClassifier, GuaranteedRegressor
    from mt_bench.estimators.lattice import LatticeClassifier, LatticeRegressor
    from mt_bench.estimators.mlp import MLPClassifier, MLPRegressor
    from mt_bench.estimators.moving_targets import MovingTargetsClassifier, MovingTargetsRegressor
    from mt_bench.estimators.rearranged import RearrangedClassifier, RearrangedRegressor
    from mt_bench.estimators.sbr import SBRClassifier, SBRRegressor
    from mt_bench.estimators.storage import load_model, save_model
    from mt_bench.estimators.trees import TreesClassifier, TreesRegressor
    from mt_bench.estimators.umnn import UMNNClassifier, UMNNRegressor

__all__ = [
    "AdaptiveMovingTargetsClassifier",
    "AdaptiveMovingTargetsRegressor",
    "ConstantClassifier",
    "ConstantRegressor",
    "GuaranteedClassifier",
    "GuaranteedRegressor",
    "LatticeClassifier",
    "LatticeRegressor",
    "MLPClassifier",
    "MLPRegressor",
    "MonotonicFlow",
    "MovingTargetsClassifier",
    "MovingTargetsRegressor",
    "RearrangedClassifier",
    "RearrangedRegressor",
    "SBRClassifier",
    "SBRRegressor",
    "TreesClassifier",
    "TreesRegressor",
    "UMNNClassifier",
    "UMNNRegressor",
    "__version__",
    "audit",
    "load_model",
    "save_model",
    "worst_violations",
]

# Names are imported on first use, so that `mt-bench --help` answers at once.
_HOMES = {
    "AdaptiveMovingTargets": "estimators.adaptive",
    "Constant": "estimators.constant",
    "Guaranteed": "estimators.guaranteed",
    "Lattice": "estimators.lattice",
    "MLP": "estimators.mlp",
    "MonotonicFlow": "estimators.flow",
    "MovingTargets": "estimators.moving_targets",
    "Rearranged": "estimators.rearranged",
    "SBR": "estimators.sbr",
    "Trees": "estimators.trees",
    "UMNN": "estimators.umnn",
    "audit": "auditing.violations",
    "load_model": "estimators.storage",
    "save_model": "estimators.storage",
    "worst_violations": "auditing.violations",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'mt_bench' has no attribute {name!r}")
    home = _HOMES[name.removesuffix("Regressor").removesuffix("Classifier")]
    return getattr(importlib.import_module(f"mt_bench.{home}"), name)


def __dir__() -> list[str]:
    return list(__all__)
