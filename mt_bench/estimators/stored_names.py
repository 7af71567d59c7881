"""The estimators that a model file may name, and where they live today.

A file holds only a class's name, so a class may move as long as its line here follows. An estimator that is not
listed is saved as a pickle.
"""

import importlib

_PAIRS = {  # each has a ...Regressor and a ...Classifier
    "AdaptiveMovingTargets": "methods.mt_adaptive.estimator",
    "Additive": "methods.additive.estimator",
    "Blend": "methods.blend",
    "Boosting": "methods.boosting",
    "CatBoost": "methods.catboost",
    "Constant": "methods.constant",
    "Distilled": "methods.mt_distilled",
    "EBM": "methods.ebm",
    "GAM": "methods.pygam",
    "Guaranteed": "methods.mt_guaranteed",
    "Lattice": "methods.lattice.estimator",
    "LightGBM": "methods.lightgbm",
    "Linear": "methods.linear",
    "MLP": "methods.mlp",
    "MonotoneNetwork": "methods.monotone_net",
    "MovingTargets": "methods.mt.estimator",
    "Outside": "estimators.sklearn_adapter",
    "Rearranged": "methods.rearranged",
    "SBR": "methods.sbr.estimator",
    "SymmetricTrees": "methods.symmetric_trees.estimator",
    "Trees": "methods.trees",
    "TunedLightGBM": "methods.lightgbm_tuned",
    "UMNN": "methods.umnn.estimator",
    "XGBoost": "methods.xgboost",
}
HOMES = {
    **{stem + kind: home for stem, home in _PAIRS.items() for kind in ("Regressor", "Classifier")},
    "ExponentiatedGradientClassifier": "methods.exponentiated_gradient.estimator",
    "Mixture": "methods.mixture",
    "MonotonicFlow": "methods.flow.estimator",
    "OutsideDensity": "estimators.sklearn_adapter",
    "ThresholdOptimizerClassifier": "methods.threshold_optimizer",
}


def estimator_class(name: str) -> type:
    kind: type = getattr(importlib.import_module(f"mt_bench.{HOMES[name]}"), name)
    return kind


def is_registered(kind: type) -> bool:
    """A user's subclass is not, whatever its name."""
    return kind.__name__ in HOMES and estimator_class(kind.__name__) is kind
