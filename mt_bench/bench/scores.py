"""The scores of a fitted model on some rows."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

SCORES = ("r2", "mse", "auc", "accuracy", "log_loss", "log_likelihood")
LOWER_IS_BETTER = ("mse", "log_loss")


def score(model: Any, X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
    """r2 and mse; or auc (for two classes), accuracy and log_loss; or log_likelihood. Unlabelled rows are left out."""
    if hasattr(model, "score_samples"):
        return {"log_likelihood": float(np.mean(model.score_samples(X)))}
    known = np.asarray(pd.notna(y))
    X, labels = (X, np.asarray(y)) if known.all() else (X[known], np.asarray(y)[known])
    if not hasattr(model, "predict_proba"):
        mse, variance = float(np.mean((model.predict(X) - labels) ** 2)), float(np.var(labels.astype(float)))
        return {"r2": 1 - mse / variance if variance else float(mse == 0), "mse": mse}
    probabilities, is_class = model.predict_proba(X), labels[:, None] == np.asarray(model.classes_)
    scores = {
        "accuracy": float(is_class[np.arange(len(labels)), probabilities.argmax(axis=1)].mean()),
        "log_loss": float(-np.log(np.maximum((probabilities * is_class).sum(axis=1), 1e-15)).mean()),
    }
    if is_class.shape[1] == 2 and is_class.any(axis=0).all():
        return {"auc": float(roc_auc_score(is_class[:, 1], probabilities[:, 1])), **scores}
    return scores
