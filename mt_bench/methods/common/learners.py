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
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from mt_bench.arrays import Array
from mt_bench.errors import InputError, require_choice
from mt_bench.master.problem import per_class
from mt_bench.methods.common.training_data import to_scores

_NAMED = {
    "linear": (LinearRegression(), LogisticRegression(solver="newton-cholesky")),
    "forest": (RandomForestRegressor(min_samples_leaf=3), RandomForestClassifier(min_samples_leaf=3)),
    "boosting": (HistGradientBoostingRegressor(), HistGradientBoostingClassifier()),
}


def new_learner(estimator: Any, n_classes: int, rng: np.random.Generator) -> Any:
    """An unfitted copy of an estimator, or of a named one, with every open random_state set."""
    if isinstance(estimator, str):
        require_choice("estimator", estimator, _NAMED)
        estimator = _NAMED[estimator][n_classes > 0]
    if not all(hasattr(estimator, method) for method in ("fit", "predict", "get_params")):
        raise InputError(
            f"estimator must be a scikit-learn estimator or one of {', '.join(_NAMED)}, not {estimator!r}."
        )
    if is_classifier(estimator) and not n_classes:
        raise InputError(f"{type(estimator).__name__} is a classifier, but the target is numeric. Pass a regressor.")
    learner = clone(estimator)
    unseeded = [name for name, value in learner.get_params().items() if name.endswith("random_state") and value is None]
    return learner.set_params(**{name: int(rng.integers(2**31)) for name in unseeded})


def keep_warm(learner: Any) -> None:
    final = learner[-1] if isinstance(learner, Pipeline) else learner
    # For an ensemble, warm_start adds members and would never see the new targets.
    if "warm_start" not in final.get_params() or type(final).__module__.startswith("sklearn.ensemble"):
        raise InputError(f"{type(final).__name__} cannot continue from its last fit. Set warm_start=False.")
    final.set_params(warm_start=True)


def fit_weighted(learner: Any, inputs: Any, labels: Array, weights: Array, rng: np.random.Generator) -> Any:
    """Fit with sample weights or, if the learner takes none, on rows resampled in proportion to them."""
    if np.ptp(weights) == 0:
        return learner.fit(inputs, labels)
    name, final = learner.steps[-1] if isinstance(learner, Pipeline) else ("", learner)
    if has_fit_parameter(final, "sample_weight"):
        return learner.fit(inputs, labels, **{f"{name}__sample_weight" if name else "sample_weight": weights})
    marks = (np.arange(len(weights)) + rng.random()) * weights.mean()
    picked = np.minimum(np.searchsorted(weights.cumsum(), marks), len(weights) - 1)
    return learner.fit(inputs.take(picked, axis=0), labels[picked])


def teach(learner: Any, inputs: Any, targets: Array, weights: Array, rng: np.random.Generator) -> Any:
    """Fit on (n, outputs) targets. A classifier gets each row once for each class, weighted by its target."""
    if not is_classifier(learner):
        return fit_weighted(learner, inputs, targets[:, 0] if targets.shape[1] == 1 else targets, weights, rng)
    shares = per_class(targets)
    rows, classes = np.nonzero(shares > 1e-9)
    if np.ptp(classes) == 0:
        learner = DummyClassifier()  # most classifiers refuse a single class
    return fit_weighted(learner, inputs.take(rows, axis=0), classes, weights[rows] * shares[rows, classes], rng)


def learner_scores(learner: Any, inputs: Any, n_classes: int) -> Array:
    """The scores of a learner that `teach` has fitted."""
    if not is_classifier(learner):
        return to_scores(np.asarray(learner.predict(inputs), dtype=float).reshape(len(inputs), -1), n_classes)
    if not hasattr(learner, "predict_proba") and hasattr(learner, "decision_function") and n_classes == 2:
        return np.asarray(learner.decision_function(inputs), dtype=float)[:, None]
    probabilities = np.zeros((len(inputs), n_classes))
    if hasattr(learner, "predict_proba"):
        probabilities[:, learner.classes_.astype(int)] = learner.predict_proba(inputs)
    else:
        probabilities[np.arange(len(inputs)), learner.predict(inputs)] = 1
    return to_scores(probabilities[:, 1:] if n_classes == 2 else probabilities, n_classes)
