"""Train and compare machine-learning models that must obey constraints."""

import importlib
from typing import TYPE_CHECKING, Any

from mt_bench.version import __version__

if TYPE_CHECKING:
    from mt_bench.auditing.fairness import fairness
    from mt_bench.auditing.reasons import contributions, reasons
    from mt_bench.auditing.violations import audit, worst_violations
    from mt_bench.estimators.storage import load_model, save_model
    from mt_bench.exporting.export import export
    from mt_bench.methods.additive.estimator import AdditiveClassifier, AdditiveRegressor
    from mt_bench.methods.blend import BlendClassifier, BlendRegressor
    from mt_bench.methods.constant import ConstantClassifier, ConstantRegressor
    from mt_bench.methods.flow.estimator import MonotonicFlow
    from mt_bench.methods.lattice.estimator import LatticeClassifier, LatticeRegressor
    from mt_bench.methods.mlp import MLPClassifier, MLPRegressor
    from mt_bench.methods.monotone_net import MonotoneNetworkClassifier, MonotoneNetworkRegressor
    from mt_bench.methods.mt.estimator import MovingTargetsClassifier, MovingTargetsRegressor
    from mt_bench.methods.mt_adaptive.estimator import AdaptiveMovingTargetsClassifier, AdaptiveMovingTargetsRegressor
    from mt_bench.methods.mt_distilled import DistilledClassifier, DistilledRegressor
    from mt_bench.methods.mt_guaranteed import GuaranteedClassifier, GuaranteedRegressor
    from mt_bench.methods.rearranged import RearrangedClassifier, RearrangedRegressor
    from mt_bench.methods.sbr.estimator import SBRClassifier, SBRRegressor
    from mt_bench.methods.symmetric_trees.estimator import SymmetricTreesClassifier, SymmetricTreesRegressor
    from mt_bench.methods.trees import TreesClassifier, TreesRegressor
    from mt_bench.methods.umnn.estimator import UMNNClassifier, UMNNRegressor
    from mt_bench.workflows.fit.table import FitResult, fit
    from mt_bench.workflows.run import run

__all__ = [
    "AdaptiveMovingTargetsClassifier",
    "AdaptiveMovingTargetsRegressor",
    "AdditiveClassifier",
    "AdditiveRegressor",
    "BlendClassifier",
    "BlendRegressor",
    "ConstantClassifier",
    "ConstantRegressor",
    "DistilledClassifier",
    "DistilledRegressor",
    "FitResult",
    "GuaranteedClassifier",
    "GuaranteedRegressor",
    "LatticeClassifier",
    "LatticeRegressor",
    "MLPClassifier",
    "MLPRegressor",
    "MonotoneNetworkClassifier",
    "MonotoneNetworkRegressor",
    "MonotonicFlow",
    "MovingTargetsClassifier",
    "MovingTargetsRegressor",
    "RearrangedClassifier",
    "RearrangedRegressor",
    "SBRClassifier",
    "SBRRegressor",
    "SymmetricTreesClassifier",
    "SymmetricTreesRegressor",
    "TreesClassifier",
    "TreesRegressor",
    "UMNNClassifier",
    "UMNNRegressor",
    "__version__",
    "audit",
    "contributions",
    "export",
    "fairness",
    "fit",
    "load_model",
    "reasons",
    "run",
    "save_model",
    "worst_violations",
]

# Names are imported on first use, so that `mt-bench --help` answers at once.
# A regressor and its classifier share one entry.
_MODULES = {
    "AdaptiveMovingTargets": "methods.mt_adaptive.estimator",
    "Additive": "methods.additive.estimator",
    "Blend": "methods.blend",
    "Constant": "methods.constant",
    "Distilled": "methods.mt_distilled",
    "FitResult": "workflows.fit.table",
    "Guaranteed": "methods.mt_guaranteed",
    "Lattice": "methods.lattice.estimator",
    "MLP": "methods.mlp",
    "MonotoneNetwork": "methods.monotone_net",
    "MonotonicFlow": "methods.flow.estimator",
    "MovingTargets": "methods.mt.estimator",
    "Rearranged": "methods.rearranged",
    "SBR": "methods.sbr.estimator",
    "SymmetricTrees": "methods.symmetric_trees.estimator",
    "Trees": "methods.trees",
    "UMNN": "methods.umnn.estimator",
    "audit": "auditing.violations",
    "contributions": "auditing.reasons",
    "export": "exporting.export",
    "fairness": "auditing.fairness",
    "fit": "workflows.fit.table",
    "load_model": "estimators.storage",
    "reasons": "auditing.reasons",
    "run": "workflows.run",
    "save_model": "estimators.storage",
    "worst_violations": "auditing.violations",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'mt_bench' has no attribute {name!r}")
    entry = name.removesuffix("Regressor").removesuffix("Classifier")
    module = importlib.import_module(f"mt_bench.{_MODULES[entry]}")
    return getattr(module, name)


def __dir__() -> list[str]:
    return list(__all__)
