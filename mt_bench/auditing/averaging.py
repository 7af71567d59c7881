"""Choosing the rows that a report's means are over: all of them, unless predicting for them would take long."""

from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Slope
from mt_bench.models.adapters import as_predictor
from mt_bench.models.predictor import Predictor

_MOST_PREDICTIONS = 1_000_000
_MOST_ROWS = 10_000
_READINGS_FOR_A_SLOPE = 32


def prediction_cost(predictor: Predictor) -> int:
    """To keep a slope, a model of ours is read at many knots for each prediction."""
    has_slope = any(isinstance(constraint, Slope) for constraint in predictor.constraints or ())
    return _READINGS_FOR_A_SLOPE if has_slope else 1


def affordable_rows(model: Any, table: pd.DataFrame, predictions_a_row: int, *, most_cells: int, least: int) -> Array:
    """The positions of all rows, or of a random sample of at `least` so many. Equal rows cost as one."""
    by_predictions = _MOST_PREDICTIONS // (predictions_a_row * prediction_cost(as_predictor(model)))
    by_cells = most_cells // (predictions_a_row * table.shape[1])
    count = max(min(by_predictions, by_cells, _MOST_ROWS), least)
    if len(distinct_rows(table)[0]) <= count:
        return np.arange(len(table))
    return np.sort(np.random.default_rng(0).permutation(len(table))[:count])


def distinct_rows(table: pd.DataFrame) -> tuple[Array, Array, Array]:
    """The position of the first row of each kind, each row's kind, and how many rows each kind has."""
    digests = pd.util.hash_pandas_object(table, index=False).to_numpy()
    _, firsts, kinds, counts = np.unique(digests, return_index=True, return_inverse=True, return_counts=True)
    return firsts, kinds, counts
