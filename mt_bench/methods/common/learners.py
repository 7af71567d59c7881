"""Teaching real-valued or soft targets to any scikit-learn estimator."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from mt_bench.arrays import Array
from mt_bench.errors import InputError, require_choice
from mt_bench.master.problem import per_class
from mt_bench.methods.common.copying import copy_of
from mt_bench.methods.common.estimator import ConstrainedEstimator
from mt_bench.models.learner import Learner
from mt_bench.objectives import Objective

_NAMED = {
    "linear": (LinearRegression(), LogisticRegression(solver="newton-cholesky")),
    "forest": (RandomForestRegressor(min_samples_leaf=3), RandomForestClassifier(min_samples_leaf=3)),
    "boosting": (HistGradientBoostingRegressor(), HistGradientBoostingClassifier()),
}


def named_learner(name: str, *, classifies: bool) -> Any:
    require_choice("estimator", name, _NAMED)
    return clone(_NAMED[name][classifies])


def new_learner(estimator: Any, objective: Objective, rng: np.random.Generator) -> Any:
    """An unfitted copy of an estimator, or of a named one, with every open random_state set."""
    if isinstance(estimator, str):
        estimator = named_learner(estimator, classifies=objective.classifies)
    if not all(hasattr(estimator, method) for method in ("fit", "predict", "get_params")):
        raise InputError(
            f"estimator must be a scikit-learn estimator or one of {', '.join(_NAMED)}, not {estimator!r}."
        )
    if is_classifier(estimator) and not objective.classifies:
        raise InputError(f"{type(estimator).__name__} is a classifier, but the target is numeric. Pass a regressor.")
    if isinstance(estimator, FrozenEstimator):
        raise InputError("A FrozenEstimator cannot be taught. Pass it unfitted, or give it to a Rearranged estimator.")
    learner = clone(estimator)
    unseeded = [name for name, value in learner.get_params().items() if name.endswith("random_state") and value is None]
    return learner.set_params(**{name: int(rng.integers(2**31)) for name in unseeded})


def keep_warm(learner: Any) -> None:
    final = learner[-1] if isinstance(learner, Pipeline) else learner
    # For an ensemble, warm_start adds members and would never see the new targets.
    if "warm_start" not in final.get_params() or type(final).__module__.startswith("sklearn.ensemble"):
        raise InputError(f"{type(final).__name__} cannot continue from its last fit. Set warm_start=False.")
    final.set_params(warm_start=True)


def fit_weighted(
    learner: Any, inputs: Any, labels: Array, weights: Array, rng: np.random.Generator, **options: Any
) -> Any:
    """Fit with sample weights or, if the learner takes none, on rows resampled in proportion to them."""
    if np.ptp(weights) == 0:
        return learner.fit(inputs, labels, **options)
    name, final = learner.steps[-1] if isinstance(learner, Pipeline) else ("", learner)
    if has_fit_parameter(final, "sample_weight"):
        options[f"{name}__sample_weight" if name else "sample_weight"] = weights
        return learner.fit(inputs, labels, **options)
    marks = (np.arange(len(weights)) + rng.random()) * weights.mean()
    picked = np.minimum(np.searchsorted(weights.cumsum(), marks), len(weights) - 1)
    return learner.fit(inputs.take(picked, axis=0), labels[picked], **options)


def teach(learner: Any, inputs: Any, targets: Array, weights: Array, rng: np.random.Generator) -> Any:
    """Fit on (n, outputs) targets. A classifier gets each row once for each class, weighted by its target."""
    if not is_classifier(learner):
        return fit_weighted(learner, inputs, targets[:, 0] if targets.shape[1] == 1 else targets, weights, rng)
    shares = per_class(targets)
    rows, classes = np.nonzero(shares > 1e-9)
    if np.ptp(classes) == 0:
        learner = DummyClassifier()  # most classifiers refuse a single class
    return fit_weighted(learner, inputs.take(rows, axis=0), classes, weights[rows] * shares[rows, classes], rng)


def as_model(learner: Any, objective: Objective, *, named: bool) -> Learner:
    """A learner that `teach` has fitted, as a model. A `named` one, or an estimator of ours, becomes plain data."""
    classes = learner.classes_.astype(int) if is_classifier(learner) else None
    if isinstance(learner, ConstrainedEstimator):
        learner = learner.frozen() or learner
    return Learner(copy_of(learner) if named else learner, objective, classes)
