"""Noticing a target that least squares would serve badly."""

import pandas as pd

_SKEWED, _VERY_SKEWED = 1.0, 2.0
_MANY_ZEROS = 0.1
_LARGEST_USUAL_COUNT = 20  # of the 99th percentile of the labels above 0


def objective_note(labels: pd.Series) -> list[str]:
    known = labels.dropna().astype(float)
    if known.min() < 0 or not (positive := known[known > 0]).size:
        return []
    zeros, skew = 1 - len(positive) / len(known), known.skew()
    are_counts = (known % 1 == 0).all() and (
        known.isin([1, 2]).any() or positive.quantile(0.99) <= _LARGEST_USUAL_COUNT
    )
    if are_counts and zeros and (zeros >= _MANY_ZEROS or skew > _SKEWED):
        kind, flags = "counts", "--objective poisson, with any --exposure"
    elif zeros and (skew > _VERY_SKEWED or (zeros >= _MANY_ZEROS and skew > _SKEWED)):
        kind, flags = "skewed amounts with zeros", "--objective tweedie"
    elif skew > _VERY_SKEWED:
        kind, flags = "skewed amounts", "--objective gamma"
    else:
        return []
    return [f"{labels.name!r} looks like {kind}, for which least squares can predict values below 0. Consider {flags}."]
