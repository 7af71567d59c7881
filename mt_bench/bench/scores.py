"""The scores of a fitted model on some rows."""

import math
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, log_loss, mean_squared_error, r2_score, roc_auc_score

from mt_bench._utils.arrays import Array
from mt_bench.objectives import Objective, Quantiles
from mt_bench.objectives.decision import predicted_classes

SCORES = ("r2", "mse", "deviance", "d2", "pinball", "auc", "accuracy", "log_loss", "log_likelihood")
LOWER_IS_BETTER = ("mse", "deviance", "pinball", "log_loss")
_LEAST_PROBABILITY = 1e-15

Scored = tuple[dict[str, float], dict[str, Array]]


def direction(metric: str) -> str:
    """Which way is better, for a score or a violation under any of its logged names."""
    name = metric.removeprefix("train_").removeprefix("val_").removeprefix("test_")
    return "higher" if name in SCORES and name not in LOWER_IS_BETTER else "lower"


def score(model: Any, X: pd.DataFrame, y: pd.Series, **weighing: Array) -> dict[str, float]:
    """r2 and mse; auc (for two classes), accuracy and log_loss; log_likelihood; or those of another objective.

    Unlabelled rows are left out. With an exposure, a row's label is its rate, and its weight is multiplied by that.
    """
    return score_rows(model, X, y, **weighing)[0]


def score_rows(
    model: Any, X: pd.DataFrame, y: pd.Series, sample_weight: Array | None = None, exposure: Array | None = None
) -> Scored:
    """`score`, and its share for each row that has a label.

    That is the `loss` at the `position` in X, whose plain mean is the weighted one. A classifier adds `wrong`, and with
    two classes the `chance` that it gave the second and whether the row `is_second`. Any weights are `weight`.
    """
    if hasattr(model, "score_samples"):
        losses = -np.asarray(model.score_samples(X), dtype=float)
        return {"log_likelihood": -float(losses.mean())}, {"position": np.arange(len(X)), "loss": losses}
    known = np.asarray(pd.notna(y))
    labels, weights = rates_and_weights(y, sample_weight, exposure)
    scores, rows = score_answers(model, answers_of(model, X if known.all() else X[known]), labels, weights)
    return scores, {"position": np.flatnonzero(known), **rows}


def answers_of(model: Any, X: pd.DataFrame) -> Array:
    return np.asarray(model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X), dtype=float)


def rates_and_weights(
    y: Any, sample_weight: Array | None = None, exposure: Array | None = None
) -> tuple[Array, Array | None]:
    """Of the labelled rows. The weights average 1."""
    known, labels = np.asarray(pd.notna(y)), np.asarray(y)
    if sample_weight is None and exposure is None:
        return labels[known], None
    weights = np.prod([factor[known] for factor in (sample_weight, exposure) if factor is not None], axis=0)
    weights = weights / weights.mean() if weights.any() else np.ones(len(weights))
    return labels[known] if exposure is None else labels[known].astype(float) / exposure[known], weights


def score_answers(model: Any, answers: Array, labels: Array, weights: Array | None) -> Scored:
    objective: Any = getattr(model, "objective_", None)
    if hasattr(model, "predict_proba"):
        threshold = getattr(model, "threshold", None)
        scores, rows = _class_scores(labels, answers, np.asarray(model.classes_), weights, threshold)
    elif getattr(objective, "name", None):
        scores, rows = _objective_scores(objective, labels.astype(float), answers, weights)
    else:
        with np.errstate(over="ignore"):
            labels = labels.astype(float)
            scores, rows = _number_scores(labels, answers, weights), {"loss": (answers - labels) ** 2}
    if weights is not None:
        rows |= {name: rows[name] * weights for name in ("loss", "wrong") if name in rows} | {"weight": weights}
    return scores, rows


def _number_scores(labels: Array, predictions: Array, weights: Array | None) -> dict[str, float]:
    if not np.isfinite(predictions).all():  # a fit that diverged has no score
        return {"r2": math.nan, "mse": math.nan}
    mse = float(mean_squared_error(labels, predictions, sample_weight=weights))
    # One row is scored as constant labels are: 1 if it is met exactly, else 0.
    return {
        "r2": float(r2_score(labels, predictions, sample_weight=weights) if len(labels) > 1 else mse == 0),
        "mse": mse,
    }


def _objective_scores(objective: Objective, labels: Array, predictions: Array, weights: Array | None) -> Scored:
    weights, losses = np.ones(len(labels)) if weights is None else weights, objective.losses(predictions, labels)
    scores = {objective.loss_name: float(np.average(losses, weights=weights))}
    scores["d2"] = objective.explained(predictions, labels, weights)
    if isinstance(objective, Quantiles):
        below = np.average(labels[:, None] <= predictions.reshape(len(labels), -1), axis=0, weights=weights)
        scores |= {f"below_{level:g}": float(share) for level, share in zip(objective.levels, below, strict=True)}
        if len(below) > 1:
            is_inside = (labels >= predictions[:, 0]) & (labels <= predictions[:, -1])
            scores["coverage"] = float(np.average(is_inside, weights=weights))
    else:
        scores["actual_over_expected"] = float(weights @ labels / (weights @ predictions))
    return scores, {"loss": losses}


def _class_scores(
    labels: Array, probabilities: Array, classes: Array, weights: Array | None, threshold: float | None
) -> Scored:
    if not np.isfinite(probabilities).all():
        return {"accuracy": math.nan, "log_loss": math.nan}, {"loss": np.full(len(labels), np.nan)}
    # The classes that training never saw share one more column, to which the model gives no chance.
    is_class = labels[:, None] == classes
    codes = np.where(is_class.any(axis=1), is_class.argmax(axis=1), len(classes))
    chances = np.maximum(np.pad(probabilities, [(0, 0), (0, 1)]), _LEAST_PROBABILITY)
    chances /= chances.sum(axis=1, keepdims=True)
    predicted = predicted_classes(probabilities, threshold)
    scores = {
        "accuracy": float(accuracy_score(codes, predicted, sample_weight=weights)),
        "log_loss": float(log_loss(codes, chances, labels=np.arange(len(classes) + 1), sample_weight=weights)),
    }
    rows = {"loss": -np.log(chances[np.arange(len(codes)), codes]), "wrong": codes != predicted}
    if len(classes) == 2 and is_class.any(axis=0).all():
        scores = {"auc": float(roc_auc_score(is_class[:, 1], probabilities[:, 1], sample_weight=weights)), **scores}
        rows |= {"chance": probabilities[:, 1], "is_second": is_class[:, 1]}
    return scores, rows
