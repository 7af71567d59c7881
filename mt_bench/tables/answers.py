"""A model's answers as table columns, the same from `predict` and from a served model."""

from typing import Any

import numpy as np
import pandas as pd


def answer_columns(model: Any, inputs: pd.DataFrame, exposure: Any = None) -> pd.DataFrame:
    """`prediction` and, from a classifier, `probability_CLASS` for the second of two classes or for each of more.

    With an `exposure`, `prediction` is that times the `rate`. Several quantiles give `quantile_LEVEL` for each.
    """
    if not hasattr(model, "predict_proba"):
        answers = np.asarray(model.predict(inputs)).reshape(len(inputs), -1)
        names = ["prediction"] if answers.shape[1] == 1 else [f"prediction_{at}" for at in range(answers.shape[1])]
        if len(levels := getattr(getattr(model, "objective_", None), "levels", ())) > 1:
            names = [f"quantile_{level:g}" for level in levels]
        table = pd.DataFrame(answers, inputs.index, names)
        return table if exposure is None else (table * np.asarray(exposure)[:, None]).assign(rate=answers[:, 0])
    probabilities, classes = np.asarray(model.predict_proba(inputs)), np.asarray(model.classes_)
    shown = range(1 if len(classes) == 2 else 0, len(classes))
    columns = {f"probability_{classes[at]}": probabilities[:, at] for at in shown}
    return pd.DataFrame({"prediction": classes[probabilities.argmax(axis=1)], **columns}, inputs.index)
