"""The scores of a fitted model on some rows. It may be one of ours, or any with scikit-learn's interface."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, log_loss, mean_squared_error, r2_score, roc_auc_score

from mt_bench._utils.arrays import Array
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.models.fitted import FittedClassifier, FittedModel
from mt_bench.objectives import Objective, Quantiles
from mt_bench.objectives.decision import predicted_classes

SCORES = ("r2", "mse", "deviance", "d2", "pinball", "auc", "accuracy", "log_loss", "log_likelihood")
LOWER_IS_BETTER = ("mse", "deviance", "pinball", "log_loss")
_LEAST_PROBABILITY = 1e-15

ScoresAndRows = tuple[dict[str, float], dict[str, Array]]  # the scores, and columns with a value for each row


def direction(metric: str) -> str:
    """Which way is better, for a score or a violation under any of its logged names."""
    name = metric.removeprefix("train_").removeprefix("val_").removeprefix("test_")
    return "higher" if name in SCORES and name not in LOWER_IS_BETTER else "lower"


def predictions_of(model: Any, X: pd.DataFrame) -> Array:
    """Log-densities, the classes' probabilities or numbers, whichever the model gives."""
    if _is_density(model):
        return np.asarray(model.score_samples(X), dtype=float)
    if _is_classifier(model):
        return np.asarray(model.predict_proba(X), dtype=float)
    return np.asarray(model.predict(X), dtype=float)


def score(
    model: Any, X: pd.DataFrame, y: pd.Series, sample_weight: Array | None = None, exposure: Array | None = None
) -> dict[str, float]:
    """r2 and mse; auc (for two classes), accuracy and log_loss; log_likelihood; or those of another objective.

    Unlabelled rows are left out. With an exposure, a row's label is its rate, and its weight is multiplied by that.
    """
    scores, _ = score_rows(model, X, y, sample_weight, exposure)
    return scores


def score_rows(
    model: Any,
    X: pd.DataFrame,
    y: pd.Series,
    sample_weight: Array | None = None,
    exposure: Array | None = None,
    *,
    predict: Callable[[Any, pd.DataFrame], Array] = predictions_of,
) -> ScoresAndRows:
    """`score`, and its share for each row that has a label.

    That is the `loss` at the `position` in X, whose plain mean is the weighted one. A classifier adds `wrong`, and with
    two classes the `chance` that it gave the second and whether the row `is_second`. Any weights are `weight`.
    """
    if _is_density(model):
        losses = -predict(model, X)
        return {"log_likelihood": -float(losses.mean())}, {"position": np.arange(len(X)), "loss": losses}
    is_labelled = np.asarray(pd.notna(y))
    predictions = predict(model, X if is_labelled.all() else X[is_labelled])
    labels, weights = rates_and_weights(y, sample_weight, exposure)
    scores, per_row = score_predictions(model, predictions, labels, weights)
    return scores, {"position": np.flatnonzero(is_labelled), **per_row}


def rates_and_weights(
    y: Any, sample_weight: Array | None = None, exposure: Array | None = None
) -> tuple[Array, Array | None]:
    """The labelled rows' labels, over any exposure, and their weights. Those average 1, or are None if all are 1."""
    is_labelled = np.asarray(pd.notna(y))
    labels = np.asarray(y)[is_labelled]
    factors = [factor[is_labelled] for factor in (sample_weight, exposure) if factor is not None]
    if not factors:
        return labels, None
    if exposure is not None:
        labels = labels.astype(float) / exposure[is_labelled]
    weights = np.prod(factors, axis=0)
    if not weights.any():
        return labels, np.ones(len(weights))
    return labels, weights / weights.mean()


def score_predictions(model: Any, predictions: Array, labels: Array, weights: Array | None) -> ScoresAndRows:
    """`score_rows`, from what `predictions_of` and `rates_and_weights` gave."""
    if isinstance(model, Classifier | FittedClassifier) and model.randomises:
        scores, per_row = _expected_scores(labels, predictions, np.asarray(model.classes_), weights)
    elif _is_classifier(model):
        threshold = model.threshold if isinstance(model, Classifier | FittedClassifier) else None
        scores, per_row = _class_scores(labels, predictions, np.asarray(model.classes_), weights, threshold)
    elif isinstance(model, ConstrainedEstimator | FittedModel) and model.objective_.name:
        scores, per_row = _objective_scores(model.objective_, labels.astype(float), predictions, weights)
    else:
        with np.errstate(over="ignore"):
            scores, per_row = _squared_error_scores(labels.astype(float), predictions, weights)
    if weights is not None:
        for name in per_row.keys() & {"loss", "wrong"}:
            per_row[name] = per_row[name] * weights
        per_row["weight"] = weights
    return scores, per_row


def _is_density(model: Any) -> bool:
    return hasattr(model, "score_samples")


def _is_classifier(model: Any) -> bool:
    return hasattr(model, "predict_proba")


def _squared_error_scores(labels: Array, predictions: Array, weights: Array | None) -> ScoresAndRows:
    per_row = {"loss": (predictions - labels) ** 2}
    if not np.isfinite(predictions).all():  # a fit that diverged has no score
        return {"r2": math.nan, "mse": math.nan}, per_row
    mse = float(mean_squared_error(labels, predictions, sample_weight=weights))
    # One row is scored as constant labels are: 1 if it is met exactly, else 0.
    r2 = r2_score(labels, predictions, sample_weight=weights) if len(labels) > 1 else mse == 0
    return {"r2": float(r2), "mse": mse}, per_row


def _objective_scores(objective: Objective, labels: Array, predictions: Array, weights: Array | None) -> ScoresAndRows:
    """Under a log link, or of quantiles."""
    if weights is None:
        weights = np.ones(len(labels))
    losses = objective.losses(predictions, labels)
    scores = {
        objective.loss_name: float(np.average(losses, weights=weights)),
        "d2": objective.explained(predictions, labels, weights),
    }
    if isinstance(objective, Quantiles):
        scores |= _quantile_shares(objective.levels, labels, predictions, weights)
    else:
        scores["actual_over_expected"] = float(weights @ labels / (weights @ predictions))
    return scores, {"loss": losses}


def _quantile_shares(levels: tuple[float, ...], labels: Array, predictions: Array, weights: Array) -> dict[str, float]:
    """The share of the labels up to each quantile, and between the outer two."""
    quantiles = predictions.reshape(len(labels), -1)
    shares_below = np.average(labels[:, None] <= quantiles, axis=0, weights=weights)
    shares = {f"below_{level:g}": float(share) for level, share in zip(levels, shares_below, strict=True)}
    if len(levels) > 1:
        is_inside = (labels >= quantiles[:, 0]) & (labels <= quantiles[:, -1])
        shares["coverage"] = float(np.average(is_inside, weights=weights))
    return shares


def _expected_scores(labels: Array, chances: Array, classes: Array, weights: Array | None) -> ScoresAndRows:
    """Of a classifier that draws its answers. Its chances are no probabilities, so it has no log loss and no AUC."""
    chances = chances.round(9)  # a sure answer's log-odds are finite, which leaves it a chance of 1e-12 to be wrong
    wrong = 1 - (chances * (labels[:, None] == classes)).sum(axis=1)
    return {"accuracy": 1 - float(np.average(wrong, weights=weights))}, {"loss": wrong, "wrong": wrong}


def calibration_error(per_row: dict[str, Array]) -> float:
    """The mean distance between the predicted and the actual share of the second class, over tenths of the rows.

    The tenths go by the predicted probability. `per_row` is what `score_rows` gives for two classes.

    >>> calibration_error({"chance": np.array([0.25, 0.25, 0.75, 0.75]), "is_second": np.array([0, 0, 1, 1])})
    0.25
    """
    chances = per_row["chance"]
    weights = per_row.get("weight", np.ones(len(chances)))
    edges = np.quantile(chances, np.arange(1, 10) / 10, weights=weights, method="inverted_cdf")
    excesses = np.bincount(np.searchsorted(edges, chances), weights * (chances - per_row["is_second"]))
    return float(np.abs(excesses).sum() / weights.sum())


def _class_scores(
    labels: Array, probabilities: Array, classes: Array, weights: Array | None, threshold: float | None
) -> ScoresAndRows:
    if not np.isfinite(probabilities).all():
        return {"accuracy": math.nan, "log_loss": math.nan}, {"loss": np.full(len(labels), np.nan)}
    # The classes that training never saw share one more column, to which the model gives no chance.
    is_class = labels[:, None] == classes
    true_classes = np.where(is_class.any(axis=1), is_class.argmax(axis=1), len(classes))
    padded = np.maximum(np.pad(probabilities, [(0, 0), (0, 1)]), _LEAST_PROBABILITY)
    padded /= padded.sum(axis=1, keepdims=True)
    predicted = predicted_classes(probabilities, threshold)
    scores = {
        "accuracy": float(accuracy_score(true_classes, predicted, sample_weight=weights)),
        "log_loss": float(log_loss(true_classes, padded, labels=np.arange(len(classes) + 1), sample_weight=weights)),
    }
    per_row = {"loss": -np.log(padded[np.arange(len(labels)), true_classes]), "wrong": true_classes != predicted}
    if len(classes) == 2 and is_class.any(axis=0).all():
        auc = float(roc_auc_score(is_class[:, 1], probabilities[:, 1], sample_weight=weights))
        scores = {"auc": auc, **scores}
        per_row |= {"chance": probabilities[:, 1], "is_second": is_class[:, 1]}
    return scores, per_row
