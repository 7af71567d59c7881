"""The features that symmetric trees split on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.symmetric import N_BINS, Binning
from mt_bench.training.folds import FoldProblem

_MOST_ROWS = 100_000  # that the edges are placed by
_MOST_FLAGS = 12  # categories of one input that get a feature of their own
_LEAST_FLAGGED_ROWS = 5
_GAP_CODE = N_BINS - 1  # the encoder leaves the last code free
_PRIOR_ROWS = 10  # of the average label, which a category's mean is shrunk towards


class Feature(NamedTuple):
    """One entry of each of `Binning`'s arrays."""

    source: int  # the input that it comes from
    is_code: bool
    table: Array  # each category's bin, or else the bins' upper edges
    gap_bin: int


def binning_of(features: list[Feature]) -> Binning:
    return Binning(
        sources=np.array([feature.source for feature in features]),
        are_codes=np.array([feature.is_code for feature in features]),
        tables=np.array([feature.table for feature in features]),
        gap_bins=np.array([feature.gap_bin for feature in features]),
    )


def features_of(binning: Binning) -> list[Feature]:
    return list(map(Feature, binning.sources, binning.are_codes, binning.tables, binning.gap_bins))


def shared_features(problem: FoldProblem, rng: np.random.Generator) -> list[Feature]:
    """Those that need no label, and so serve all folds: a number's quantiles, and flags for gaps and categories."""
    n_rows = len(problem.inputs)
    sample = rng.permutation(n_rows)[:_MOST_ROWS] if n_rows > _MOST_ROWS else slice(None)
    features = []
    for position, sign in enumerate(problem.signs):
        values = problem.inputs[sample, position]
        if position in problem.encoder.coded:
            features += _category_flags(position, values)
            continue
        known = values[~np.isnan(values)]
        features.append(_quantile_bins(position, known))
        if len(known) < len(values) and not sign:  # a constrained input's gaps have an input of their own
            features.append(Feature(position, is_code=False, table=np.full(N_BINS, np.inf), gap_bin=1))
    return features


def ranked_categories(problem: FoldProblem, rows: Array) -> Iterator[Feature]:
    """Each input's categories in the order of their mean label on `rows`, so that one split parts many from many."""
    targets = problem.data.targets[rows, 0]
    weights = problem.data.weights[rows]
    weighted_excess = weights * (targets - np.average(targets, weights=weights))
    for position in problem.encoder.categorical:
        codes = _codes(problem.inputs[rows, position])
        masses = np.bincount(codes, weights, N_BINS)
        if np.count_nonzero(masses) > 3:  # of fewer categories, the flags give every split
            means = np.bincount(codes, weighted_excess, N_BINS) / (masses + _PRIOR_ROWS)
            _, ranks = np.unique(means, return_inverse=True)
            yield Feature(position, is_code=True, table=ranks.astype(float), gap_bin=ranks[_GAP_CODE])


def _codes(values: Array) -> Array:
    return np.nan_to_num(values, nan=_GAP_CODE).astype(int)


def _category_flags(position: int, values: Array) -> list[Feature]:
    """One for each common category. The commonest always gets one, and of two categories it alone does."""
    counts = np.bincount(_codes(values), minlength=N_BINS)
    n_flags = _MOST_FLAGS if np.count_nonzero(counts) > 2 else 1
    commonest = np.argsort(-counts, stable=True)[:n_flags]
    flags = []
    for code in commonest:
        if counts[code] >= _LEAST_FLAGGED_ROWS or code == commonest[0]:
            table = (np.arange(N_BINS) == code).astype(float)
            flags.append(Feature(position, is_code=True, table=table, gap_bin=int(code == _GAP_CODE)))
    return flags


def _quantile_bins(position: int, known: Array) -> Feature:
    """A gap goes to the bin of the median."""
    distinct, counts = np.unique(known, return_counts=True)
    edges = distinct[:-1] / 2 + distinct[1:] / 2  # halved first, so that the sum cannot overflow
    if len(distinct) > N_BINS:
        masses = np.cumsum(np.minimum(counts, len(known) / N_BINS))  # a value that fills many bins counts once
        picked = np.searchsorted(masses, np.arange(1, N_BINS) / N_BINS * masses[-1])
        edges = edges[np.unique(picked.clip(max=len(edges) - 1))]
    median_bin = int(np.searchsorted(edges, np.median(known))) if len(known) else 0
    table = np.pad(edges, (0, N_BINS - len(edges)), constant_values=np.inf)
    return Feature(position, is_code=False, table=table, gap_bin=median_bin)
