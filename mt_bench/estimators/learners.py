"""Fitting any scikit-learn estimator to real-valued or soft targets."""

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
    regressor, classifier = _NAMED[name]
    return clone(classifier if classifies else regressor)


def boosting_loss(objective: Tweedie) -> Any:
    """For scikit-learn's booster, which has no name for the powers between 1 and 2."""
    return HalfTweedieLoss(power=objective.power) if objective.name == "tweedie" else objective.name


def _with_log_link(name: str, learner: Any, objective: Tweedie) -> Any:
    if name == "linear":  # the faint penalty settles the weights that one-hot columns leave free
        return TweedieRegressor(power=objective.power, link="log", alpha=1e-8, solver="newton-cholesky", tol=1e-8)
    if name == "boosting":
        return learner.set_params(loss=boosting_loss(objective))
    return learner.set_params(criterion="poisson")


def objective_for(owner: Any) -> ObjectiveChoice:
    """That of an estimator with a learner. If it names none, a learner that takes no negative label sets it."""
    chosen = ObjectiveChoice.of(owner)
    learner = owner.estimator
    if chosen.objective or is_classifier(owner) or isinstance(learner, FrozenEstimator) or not _is_estimator(learner):
        return chosen
    for step in filter(_is_estimator, [learner, *learner.get_params().values()]):
        implied = _log_link_objective(step)
        if implied is not None:
            return implied
    return chosen


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type)


def _log_link_objective(learner: Any) -> ObjectiveChoice | None:
    """The objective for counts or amounts that the learner's class or loss is named after, if there is one."""
    options = learner.get_params(deep=False)
    losses = [value for name, value in options.items() if name in _LOSS_OPTIONS and isinstance(value, str)]
    match = re.search("poisson|gamma|tweedie", " ".join([type(learner).__name__, *losses]).lower())
    if match is None:
        return None
    if match[0] != "tweedie":
        return ObjectiveChoice(match[0])
    powers = [value for name, value in options.items() if name in _POWER_OPTIONS and value is not None]
    power = powers[0] if powers else 1.5
    return ObjectiveChoice("tweedie", min(power, 2)) if power >= 1 else None


def in_learners_units(targets: Array, estimator: Any, objective: Objective) -> Array:
    """A user's own learner of counts or amounts gets them in the user's units, for which its penalties are set."""
    if objective.has_log_link and not isinstance(estimator, str):
        return objective.labels(targets)[:, None]
    return targets


def new_learner(estimator: Any, objective: Objective, rng: np.random.Generator, *, has_ties: bool = False) -> Any:
    """An unfitted copy of an estimator, or of a named one, with every open random_state set."""
    if isinstance(estimator, str):
        name = estimator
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


def enable_warm_start(learner: Any) -> None:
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
    final = learner
    keyword = "sample_weight"
    if isinstance(learner, Pipeline):
        step_name, final = learner.steps[-1]
        keyword = f"{step_name}__sample_weight"
    if has_fit_parameter(final, "sample_weight"):
        return learner.fit(inputs, labels, **options, **{keyword: weights})
    # Systematic resampling: evenly spaced points along the summed weights each pick the row that they fall in.
    points = (np.arange(len(weights)) + rng.random()) * weights.mean()
    picked = np.minimum(np.searchsorted(weights.cumsum(), points), len(weights) - 1)
    for name in options.keys() & {"groups", "times", "protected"}:  # these have an entry for each row
        options[name] = options[name].take(picked, axis=0)
    return learner.fit(inputs.take(picked, axis=0), labels[picked], **options)


def fit_to_targets(learner: Any, inputs: Any, targets: Array, weights: Array, rng: np.random.Generator) -> Any:
    """Fit on (n, outputs) targets. A classifier gets each row once for each class, weighted by its target."""
    if not is_classifier(learner):
        return fit_weighted(learner, inputs, targets[:, 0] if targets.shape[1] == 1 else targets, weights, rng)
    shares = per_class(targets)
    rows, classes = np.nonzero(shares > 1e-9)
    if np.ptp(classes) == 0:
        learner = DummyClassifier()  # most classifiers refuse a single class
    return fit_weighted(learner, inputs.take(rows, axis=0), classes, weights[rows] * shares[rows, classes], rng)


def as_model(learner: Any, objective: Objective, *, named: bool) -> Model:
    """What `fit_to_targets` returned, as a model. A `named` learner, or an estimator of ours, becomes plain data."""
    classes = learner.classes_.astype(int) if is_classifier(learner) else None
    if isinstance(learner, ConstrainedEstimator):
        learner = learner.frozen() or learner
    if named and objective.has_log_link and not hasattr(learner, "estimators_"):
        return copy_of(learner)  # type: ignore[return-value]  # it stops short of the link, and so gives the scores
    if named:
        return Learner(copy_of(learner), objective, classes)
    return Learner(learner, objective, classes, in_labels=objective.has_log_link)
