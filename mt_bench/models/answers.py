"""A model's answers as table columns, the same from `predict` and from a served model."""

from typing import Any

import numpy as np
import pandas as pd

from mt_bench.objectives.decision import predicted_classes


def answer_columns(model: Any, inputs: pd.DataFrame, exposure: Any = None) -> pd.DataFrame:
    """`prediction` and, from a classifier, `probability_CLASS` for the second of two classes or for each of more.

    With an `exposure`, `prediction` is that times the `rate`. Several quantiles give `quantile_LEVEL` for each.
    """
    if hasattr(model, "predict_proba"):
        return _class_columns(model, inputs)
    answers = np.asarray(model.predict(inputs)).reshape(len(inputs), -1)
    table = pd.DataFrame(answers, inputs.index, _output_names(model, answers.shape[1]))
    if exposure is None:
        return table
    amounts = table * np.asarray(exposure)[:, None]
    return amounts.assign(rate=answers[:, 0])


def _output_names(model: Any, n_outputs: int) -> list[str]:
    levels = getattr(getattr(model, "objective_", None), "levels", ())
    if len(levels) > 1:
        return [f"quantile_{level:g}" for level in levels]
    if n_outputs > 1:
        return [f"prediction_{position}" for position in range(n_outputs)]
    return ["prediction"]


def _class_columns(model: Any, inputs: pd.DataFrame) -> pd.DataFrame:
    probabilities = np.asarray(model.predict_proba(inputs))
    classes = np.asarray(model.classes_)
    if hasattr(model, "objective_") and hasattr(model, "schema_"):
        predictions = classes[predicted_classes(probabilities, getattr(model, "threshold", None))]
    else:
        # Another library's classifier may have a rule of its own, such as a tuned threshold.
        predictions = np.asarray(model.predict(inputs)).ravel()
    first_shown = 1 if len(classes) == 2 else 0
    columns = {f"probability_{classes[at]}": probabilities[:, at] for at in range(first_shown, len(classes))}
    return pd.DataFrame({"prediction": predictions, **columns}, inputs.index)
