"""Noticing a target that least squares would serve badly."""

import pandas as pd

_SKEWED = 1.0
_VERY_SKEWED = 2.0
_MANY_ZEROS = 0.1  # as a share of the labels
_LARGEST_USUAL_COUNT = 20  # of the 99th percentile of the labels above 0


def objective_notes(labels: pd.Series) -> list[str]:
    """A note that suggests an objective with a log link, or none."""
    known = labels.dropna().astype(float)
    positive = known[known > 0]
    if known.min() < 0 or positive.empty:
        return []
    share_of_zeros = 1 - len(positive) / len(known)
    has_zeros = share_of_zeros > 0
    has_many_zeros = share_of_zeros >= _MANY_ZEROS
    skew = known.skew()
    are_whole = (known % 1 == 0).all()
    are_counts = are_whole and (known.isin([1, 2]).any() or positive.quantile(0.99) <= _LARGEST_USUAL_COUNT)

    if are_counts and has_zeros and (has_many_zeros or skew > _SKEWED):
        return [_note(labels, "counts", "--objective poisson, with any --exposure")]
    if has_zeros and (skew > _VERY_SKEWED or (has_many_zeros and skew > _SKEWED)):
        return [_note(labels, "skewed amounts with zeros", "--objective tweedie")]
    if skew > _VERY_SKEWED:
        return [_note(labels, "skewed amounts", "--objective gamma")]
    return []


def _note(labels: pd.Series, kind: str, flags: str) -> str:
    return f"{labels.name!r} looks like {kind}, for which least squares can predict values below 0. Consider {flags}."
