"""A model's answers as table columns, the same from `predict` and from a served model."""

from typing import Any

import numpy as np
import pandas as pd


def answer_columns(model: Any, inputs: pd.DataFrame) -> pd.DataFrame:
    """`prediction` and, from a classifier, `probability_CLASS` for the second of two classes or for each of more."""
    if not hasattr(model, "predict_proba"):
        answers = np.asarray(model.predict(inputs)).reshape(len(inputs), -1)
        names = ["prediction"] if answers.shape[1] == 1 else [f"prediction_{at}" for at in range(answers.shape[1])]
        return pd.DataFrame(answers, inputs.index, names)
    probabilities, classes = np.asarray(model.predict_proba(inputs)), np.asarray(model.classes_)
    shown = range(1 if len(classes) == 2 else 0, len(classes))
    columns = {f"probability_{classes[at]}": probabilities[:, at] for at in shown}
    return pd.DataFrame({"prediction": classes[probabilities.argmax(axis=1)], **columns}, inputs.index)
