"""Teaching real-valued or soft targets to any scikit-learn estimator."""

import re
from typing import Any

import numpy as np
from sklearn._loss import HalfTweedieLoss
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, TweedieRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError, require_choice
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.models.base import Model
from mt_bench.models.learner import Learner
from mt_bench.objectives import Objective, Tweedie
from mt_bench.objectives.choice import ObjectiveChoice
from mt_bench.training.master.problem import per_class
from mt_bench.training.sklearn_import import copy_of

_NAMED = {
    "linear": (LinearRegression(), LogisticRegression(solver="newton-cholesky")),
    "forest": (RandomForestRegressor(min_samples_leaf=3), RandomForestClassifier(min_samples_leaf=3)),
    "boosting": (HistGradientBoostingRegressor(), HistGradientBoostingClassifier()),
}
_LOSS_OPTIONS = ("loss", "objective", "criterion", "loss_function", "family")
_POWER_OPTIONS = ("power", "tweedie_power", "tweedie_variance_power")


def named_learner(name: str, *, classifies: bool) -> Any:
    require_choice("estimator", name, _NAMED)
    return clone(_NAMED[name][classifies])


def boosting_loss(objective: Tweedie) -> Any:
    """For scikit-learn's booster, which has no name for the powers between 1 and 2."""
    return HalfTweedieLoss(power=objective.power) if objective.name == "tweedie" else objective.name


def _with_log_link(name: str, learner: Any, objective: Tweedie) -> Any:
    if name == "linear":  # the faint penalty settles the weights that one-hot columns leave free
        return TweedieRegressor(power=objective.power, link="log", alpha=1e-8, solver="newton-cholesky", tol=1e-8)
    return learner.set_params(**{"loss": boosting_loss(objective)} if name == "boosting" else {"criterion": "poisson"})


def objective_for(whole: Any) -> ObjectiveChoice:
    """That of an estimator with a learner. If it names none, a learner that takes no negative label sets it."""
    if (given := ObjectiveChoice.of(whole)).objective or is_classifier(whole) or not hasattr(whole.estimator, "fit"):
        return given
    if isinstance(whole.estimator, FrozenEstimator) or not hasattr(whole.estimator, "get_params"):
        return given
    inner = [whole.estimator, *(part for part in whole.estimator.get_params().values() if hasattr(part, "fit"))]
    for part in (part for part in inner if hasattr(part, "get_params") and not isinstance(part, type)):
        options = part.get_params(deep=False)
        powers = [own for name, own in options.items() if name in _POWER_OPTIONS and own is not None]
        words = [type(part).__name__, *(own for name, own in options.items() if name in _LOSS_OPTIONS)]
        if found := re.search("poisson|gamma|tweedie", " ".join(w for w in words if isinstance(w, str)).lower()):
            if found[0] != "tweedie":
                return ObjectiveChoice(found[0])
            if (power := powers[0] if powers else 1.5) >= 1:
                return ObjectiveChoice("tweedie", min(power, 2))
    return given


def as_taught(targets: Array, estimator: Any, objective: Objective) -> Array:
    """A user's own learner of counts or amounts gets them in the user's units, for which its penalties are set."""
    return objective.labels(targets)[:, None] if objective.has_log_link and not isinstance(estimator, str) else targets


def new_learner(estimator: Any, objective: Objective, rng: np.random.Generator, *, has_ties: bool = False) -> Any:
    """An unfitted copy of an estimator, or of a named one, with every open random_state set."""
    if isinstance(name := estimator, str):
        estimator = named_learner(name, classifies=objective.classifies)
        if isinstance(objective, Tweedie):
            estimator = _with_log_link(name, estimator, objective)
        if has_ties and name == "boosting":
            estimator.set_params(early_stopping=False)  # it would hold rows out at random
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


def as_model(learner: Any, objective: Objective, *, named: bool) -> Model:
    """A learner that `teach` has fitted, as a model. A `named` one, or an estimator of ours, becomes plain data."""
    classes = learner.classes_.astype(int) if is_classifier(learner) else None
    if isinstance(learner, ConstrainedEstimator):
        learner = learner.frozen() or learner
    if named and objective.has_log_link and not hasattr(learner, "estimators_"):
        return copy_of(learner)  # type: ignore[return-value]  # it stops short of the link, and so gives the scores
    return Learner(copy_of(learner) if named else learner, objective, classes, objective.has_log_link and not named)
