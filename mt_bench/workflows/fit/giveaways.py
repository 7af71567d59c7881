"""Finding a column that gives the target away, as one that is only known after the outcome does."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from mt_bench._utils.arrays import Array
from mt_bench.auditing.drift import bins_apart
from mt_bench.datasets.table_task import UserTable
from mt_bench.schema.columns import Column, Schema

_MOST_ROWS = 20_000
_LEAST_ROWS = 100
_LEAST_EVENTS = 10
_N_BINS = 50
_MOST_CATEGORIES = 200
# Honest columns reach 0.93 of the ranks (a diamond's weight, of its price), but seldom half of a class.
_SUSPECT_SHARE_OF_RANKS = 0.985
_SUSPECT_SHARE_OF_EVENTS = 0.85


def giveaway_warnings(table: UserTable, schema: Schema) -> list[str]:
    """Each column alone predicts half of the training rows from the other half."""
    labels = table.split.y_train.dropna()
    if len(labels) < _LEAST_ROWS:
        return []
    labels = labels.sample(min(len(labels), _MOST_ROWS), random_state=0)
    rows = schema.to_rows(table.split.X_train.loc[labels.index])
    outcomes = _outcomes(labels, has_classes=bool(table.target.classes))
    warnings = []
    for column, values in zip(schema.columns, rows.T, strict=True):
        bins = _bins(column, values)
        for what, (outcome, suspect_share) in outcomes.items():
            share = _share_explained(bins, outcome)
            if share >= suspect_share:
                warnings.append(
                    f"Warning: {column.name!r} alone gives the target away: it explains {share:.0%} of {what}. If it "
                    f"is known only after the outcome, the scores are too good to be true. Leave it out with --ignore."
                )
                break
    return warnings


def _outcomes(labels: pd.Series, *, has_classes: bool) -> dict[str, tuple[Array, float]]:
    """What a column might give away, in words, with a matrix of it and the share from which that is suspect."""
    if has_classes:
        is_class = pd.get_dummies(labels).to_numpy(float)
        is_varied = np.sort(is_class.sum(axis=0))[:-1].sum() >= _LEAST_EVENTS
        return {"which class a row has": (is_class, _SUSPECT_SHARE_OF_EVENTS)} if is_varied else {}
    numbers = labels.to_numpy(float)
    outcomes = {"how the labels rank": (rankdata(numbers)[:, None], _SUSPECT_SHARE_OF_RANKS)}
    is_zero = numbers == 0
    if min(is_zero.sum(), (~is_zero).sum()) >= _LEAST_EVENTS and is_zero.mean() > 0.1:
        outcomes["whether a label is 0"] = (is_zero[:, None].astype(float), _SUSPECT_SHARE_OF_EVENTS)
    return outcomes


def _bins(column: Column, values: Array) -> Array:
    numbers = values[~column.is_off_scale(values)]
    n_bins = min(_N_BINS, len(values) // 10)
    edges = np.unique(np.quantile(numbers, np.arange(n_bins + 1) / n_bins, method="lower")) if len(numbers) else numbers
    # A value that many rows share, such as an amount of 0, gets a bin to itself.
    distinct, counts = np.unique(numbers, return_counts=True)
    edges = np.union1d(edges[1:-1], np.nextafter(distinct[counts > len(values) / n_bins], np.inf))
    edges = np.union1d(edges, distinct[counts > len(values) / n_bins])
    return bins_apart(column, edges, _MOST_CATEGORIES).of_values(column, values)


def _share_explained(bins: Array, outcome: Array) -> float:
    """Of the outcome's variance, by the means in each bin of the other half of the rows."""
    centred = outcome - outcome.mean(axis=0)
    halves = np.arange(len(bins)) % 2
    sums = np.zeros((bins.max() + 1, 2, outcome.shape[1]))
    counts = np.zeros((bins.max() + 1, 2, 1))
    np.add.at(sums, (bins, halves), centred)
    np.add.at(counts, (bins, halves), 1)
    predicted = (sums / counts.clip(min=1))[bins, 1 - halves]
    total = (centred**2).sum()
    return float(1 - ((centred - predicted) ** 2).sum() / total) if total else 0.0
