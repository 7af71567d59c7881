"""The probability from which an audit takes a classifier to predict the second of its two classes."""

from typing import Any

from mt_bench.models.adapters import as_predictor


def threshold_of(model: Any, given: float | None = None) -> float | None:
    """The one that is `given`, or else the model's own. None stands for the likeliest class."""
    return as_predictor(model).threshold if given is None else given
