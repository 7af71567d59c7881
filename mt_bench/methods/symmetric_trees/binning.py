"""The features that symmetric trees split on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.symmetric import N_BINS, Binning
from mt_bench.training.folds import FoldProblem

_MOST_ROWS = 100_000  # that the edges are placed by
_MOST_FLAGS, _LEAST_FLAGGED = 12, 5  # categories of one input that get a feature of their own, and their rows
_PRIOR_ROWS = 10  # of the average label, which a category's mean is shrunk towards


class Feature(NamedTuple):
    """One entry of each of `Binning`'s arrays."""

    source: int
    is_code: bool
    table: Array
    gap_bin: int


def binning_of(features: list[Feature]) -> Binning:
    return Binning(*map(np.array, zip(*features, strict=True)))


def shared_features(problem: FoldProblem, rng: np.random.Generator) -> list[Feature]:
    """Those that need no label: a number's quantiles, and flags for gaps and for common categories."""
    rows = rng.permutation(len(problem.inputs))[:_MOST_ROWS] if len(problem.inputs) > _MOST_ROWS else slice(None)
    features = []
    for at, sign in enumerate(problem.signs):
        values = problem.inputs[rows, at]
        if at in problem.encoder.coded:
            features += _flags(at, values)
            continue
        features.append(_quantiles(at, known := values[~np.isnan(values)]))
        if len(known) < len(values) and not sign:  # a constrained input's gaps have an input of their own
            features.append(Feature(at, False, np.full(N_BINS, np.inf), 1))
    return features


def ranked_categories(problem: FoldProblem, rows: Array) -> Iterator[Feature]:
    """Each input's categories in the order of their mean label on `rows`, so that one split parts many from many."""
    targets, weights = problem.data.targets[rows, 0], problem.data.weights[rows]
    excess = weights * (targets - np.average(targets, weights=weights))
    for at in problem.encoder.categorical:
        codes = _codes(problem.inputs[rows, at])
        masses = np.bincount(codes, weights, N_BINS)
        if np.count_nonzero(masses) > 3:
            means = np.bincount(codes, excess, N_BINS) / (masses + _PRIOR_ROWS)
            ranks = np.unique(means, return_inverse=True)[1]
            yield Feature(at, True, ranks.astype(float), ranks[-1])


def _codes(values: Array) -> Array:
    """The encoder leaves the last code free, for a gap."""
    return np.nan_to_num(values, nan=N_BINS - 1).astype(int)


def _flags(at: int, values: Array) -> list[Feature]:
    counts = np.bincount(_codes(values), minlength=N_BINS)
    commonest = np.argsort(-counts, stable=True)[: _MOST_FLAGS if np.count_nonzero(counts) > 2 else 1]
    return [
        Feature(at, True, (np.arange(N_BINS) == code).astype(float), int(code == N_BINS - 1))
        for code in commonest
        if counts[code] >= _LEAST_FLAGGED or code == commonest[0]
    ]


def _quantiles(at: int, known: Array) -> Feature:
    distinct, counts = np.unique(known, return_counts=True)
    edges = distinct[:-1] / 2 + distinct[1:] / 2
    if len(distinct) > N_BINS:
        masses = np.cumsum(np.minimum(counts, len(known) / N_BINS))  # a value that fills many bins counts once
        picked = np.searchsorted(masses, np.arange(1, N_BINS) / N_BINS * masses[-1])
        edges = edges[np.unique(picked.clip(max=len(edges) - 1))]
    middle = int(np.searchsorted(edges, np.median(known))) if len(known) else 0
    return Feature(at, False, np.pad(edges, (0, N_BINS - len(edges)), constant_values=np.inf), middle)
