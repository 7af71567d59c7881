"""How far two samples of a column differ: the population stability index (PSI)."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import chi2

from mt_bench._utils.arrays import Array
from mt_bench.models.baseline import Histogram
from mt_bench.models.bins import Bins
from mt_bench.schema.columns import Column, Schema
from mt_bench.schema.edges import roundest

_N_BINS = 10
_MOST_CATEGORIES = 20


class Stability(NamedTuple):
    """Σ (a − b) · ln(a / b) over the two samples' shares of each bin, and what chance alone seldom exceeds."""

    psi: float
    by_chance: float


def histogram(column: Column, values: Array) -> Histogram:
    """The bins are the sample's tenths or its commonest categories, each special code, and the gaps."""
    bins = bins_apart(column, _edges(values[~column.is_off_scale(values)]), _MOST_CATEGORIES)
    return Histogram(column, bins, np.bincount(bins.of_values(column, values), minlength=bins.count))


def histogram_of_numbers(name: str, values: Array, *, are_classes: bool = False) -> Histogram:
    """Of predictions or labels. Classes are given by their positions."""
    if are_classes:
        n_classes = int(values.max()) + 1
        return histogram(Column(name, "category", 0, n_classes - 1, 0, 0, 1, True, tuple(range(n_classes))), values)
    (column,) = Schema.infer(pd.DataFrame({name: values})).columns
    return histogram(column, values)


def bins_apart(column: Column, edges: Array, most_categories: int) -> Bins:
    """Numbers go by the `edges`. Each common category and each special code has a bin, and the last has the rest."""
    if column.kind == "category":
        codes = np.arange(min(len(column.categories), most_categories))  # they go by frequency
        return Bins(np.zeros(0), codes.astype(float), codes, other_bin=len(codes))
    special_codes = np.unique(np.array(column.special.codes if column.special else (), float))
    first_code_bin = len(edges) + 1
    return Bins(
        edges, special_codes, first_code_bin + np.arange(len(special_codes)), first_code_bin + len(special_codes)
    )


def later_counts(earlier: Histogram, values: Array) -> Array:
    return np.bincount(earlier.bins.of_values(earlier.column, values), minlength=earlier.bins.count)


def stability(earlier: Histogram, later: Array, sizes: tuple[float, float], level: float = 0.05) -> Stability:
    """`sizes` count the independent cases in each sample. Chance exceeds `by_chance` with the probability `level`."""
    counts = np.array([earlier.counts, later_counts(earlier, later)], float)
    counts = np.maximum(counts[:, counts.any(axis=0)], 0.5)  # an empty bin would make it infinite
    before, after = counts / counts.sum(axis=1, keepdims=True)
    psi = (before - after) @ np.log(before / after)
    by_chance = chi2.ppf(1 - level, max(len(before) - 1, 1)) * (1 / sizes[0] + 1 / sizes[1])
    return Stability(float(psi), float(by_chance))


def _edges(numbers: Array) -> Array:
    """Each lies between two neighbouring values of the sample, and is as round as that allows."""
    distinct, counts = np.unique(numbers, return_counts=True)
    starts = np.arange(1, len(distinct))  # the positions of the values that start a bin
    if len(distinct) > _N_BINS:
        tenths = np.quantile(numbers, np.arange(1, _N_BINS) / _N_BINS, method="lower")
        starts = np.searchsorted(distinct, tenths, side="right")
    # A value that fills more than a tenth gets a bin of its own. A cap that most rows reach would hide all beyond it.
    common = np.flatnonzero(counts > len(numbers) / _N_BINS)
    starts = np.union1d(starts, np.concatenate([common, common + 1]))
    edges = []
    for start in starts.tolist():
        if start == 0:
            edges.append(distinct[0])
        elif start < len(distinct):
            edges.append(roundest(distinct[start - 1], distinct[start]))
        else:
            edges.append(roundest(distinct[-1], distinct[-1] + 1e-6 * (abs(distinct[-1]) or 1.0)))
    return np.array(edges, float)
