"""A model's answers as table columns, the same from `predict` and from a served model."""

from typing import Any

import numpy as np
import pandas as pd

from mt_bench.models.predictor import Predictor


def answer_columns(predictor: Predictor, inputs: pd.DataFrame, exposure: Any = None) -> pd.DataFrame:
    """`prediction` and, from a classifier, `probability_CLASS` for the second of two classes or for each of more.

    With an `exposure`, `prediction` is that times the `rate`. Several quantiles give `quantile_LEVEL` for each.
    """
    if predictor.classifies:
        return _class_columns(predictor, inputs)
    answers = np.asarray(predictor.predict(inputs)).reshape(len(inputs), -1)
    table = pd.DataFrame(answers, inputs.index, _output_names(predictor, answers.shape[1]))
    if exposure is None:
        return table
    amounts = table * np.asarray(exposure)[:, None]
    return amounts.assign(rate=answers[:, 0])


def quantile_columns(predictor: Predictor) -> list[str]:
    """Empty unless the model predicts several quantiles."""
    levels = predictor.quantile_levels
    return [f"quantile_{level:g}" for level in levels] if len(levels) > 1 else []


def _output_names(predictor: Predictor, n_outputs: int) -> list[str]:
    if n_outputs == 1:
        return ["prediction"]
    return quantile_columns(predictor) or [f"prediction_{position}" for position in range(n_outputs)]


def _class_columns(predictor: Predictor, inputs: pd.DataFrame) -> pd.DataFrame:
    probabilities = np.asarray(predictor.outputs(inputs))
    columns = {"prediction": predictor.predict_classes(inputs, probabilities)}
    classes = predictor.classes
    first_shown = 1 if len(classes) == 2 else 0
    for position in range(first_shown, len(classes)):
        columns[f"probability_{classes[position]}"] = probabilities[:, position]
    return pd.DataFrame(columns, inputs.index)
