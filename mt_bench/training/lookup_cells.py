"""Where a lookup network has its knots, and the shapes of which its curves are made."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.lookup import Cells
from mt_bench.training.numba.curves import Shapes

_MOST_ROWS = 50_000  # that the knots are placed by
_TAIL_SHARES = np.array([1 / 3, 1 / 9, 1 / 27])  # of the outermost piece, for further knots in the tails
_LEAST_IN_TAIL = 8  # rows
_HALF_TRUSTED = 10  # rows of a category, at which its line is scaled by the square root of a half


class _Input(NamedTuple):
    """An input's part of `Cells` and `Shapes`. All arrays end with the gap's cell."""

    n_knots: int
    knots: Array
    usual: int
    rises: Array
    reached: Array


def cells_for(
    inputs: Array,
    coded: Collection[int],
    n_pieces: int,
    rng: np.random.Generator,
    spans: Mapping[int, tuple[float, float]] | None = None,
    straight: Collection[int] = (),
) -> tuple[Cells, Shapes]:
    """The inputs in `coded` are categories, and each of the rest gets about `n_pieces` ramps, or none if `straight`.

    An input's value runs on to at least the ends that `spans` has for it.
    """
    rows = rng.permutation(len(inputs))[:_MOST_ROWS] if len(inputs) > _MOST_ROWS else slice(None)
    parts = []
    for at in range(inputs.shape[1]):
        column = inputs[:, at] if at in coded else inputs[rows, at]
        known = np.sort(column[~np.isnan(column)])
        known = known if len(known) else np.zeros(1)
        span = (spans or {}).get(at, (np.inf, -np.inf))
        part = _categories(known, len(column)) if at in coded else _curve(known, len(column), n_pieces, span)
        if at in straight and part.rises[:, 2].any():
            part.rises[:-1] *= [0, 0, np.sqrt(2)]
        parts.append(part)
    starts = np.cumsum([0, *(len(part.knots) for part in parts)])
    usual = np.array(
        [part.usual + start if part.usual >= 0 else -1 for part, start in zip(parts, starts, strict=False)]
    )
    cells = Cells(starts, np.array([part.n_knots for part in parts]), np.concatenate([p.knots for p in parts]), usual)
    rises, reached = (
        np.concatenate([getattr(p, name) for p in parts], dtype=np.float32) for name in ("rises", "reached")
    )
    return cells, Shapes(starts, cells.n_knots, usual, rises, reached)


def _categories(codes: Array, n_rows: int) -> _Input:
    counts = np.append(np.bincount(codes.astype(int)), max(n_rows - len(codes), 0))
    rises = np.zeros((len(counts), 3))
    # Adam would move a rare category's line as far as a common one's.
    rises[:, 0] = np.sqrt(counts / (counts + _HALF_TRUSTED))
    usual = int(counts.argmax()) if 2 * counts.max() > n_rows else -1
    return _Input(0, np.zeros(len(counts)), usual, rises, np.zeros(len(counts)))


def _curve(ascending: Array, n_rows: int, n_pieces: int, span: tuple[float, float]) -> _Input:
    distinct, counts = np.unique(ascending, return_counts=True)
    knots = _knots(distinct, counts, n_pieces)
    ranks = np.searchsorted(ascending, knots, "left") + np.searchsorted(ascending, knots, "right")
    low, high = fences(ascending)
    if len(distinct) > 2:  # the value runs on a little beyond the data, and the rank does not
        reach = (high - low) / 6
        low, high = min(max(low, ascending[0] - reach), span[0]), max(min(high, ascending[-1] + reach), span[1])
        wider = np.union1d(knots, [low, high])
        knots, ranks = wider, np.interp(wider, knots, ranks)
    rises = np.zeros((len(knots) + 1, 3))
    rises[1:-1, 1] = _standard_rises(ascending, knots, ranks, 0.1 if len(distinct) > 2 else 0.3)
    if len(distinct) > 2:
        rises[1:-1, 0] = np.diff(ranks) > 0
        rises[1:-1, 2] = _standard_rises(ascending, knots, knots.clip(low, high), 0.1)
    rises[-1, 0] = 1
    usual = int(np.searchsorted(knots, distinct[counts.argmax()])) if 2 * counts.max() > n_rows else -1
    return _Input(len(knots), np.append(knots, 0), usual, rises, _reached(ascending, knots))


def fences(ascending: Array) -> tuple[float, float]:
    """The range beyond which a value is an outlier: three times that of the middle nine tenths."""
    low, high = np.quantile(ascending, [0.05, 0.95], method="nearest")
    return (2 * low - high, 2 * high - low) if high > low else (ascending[0], ascending[-1])


def _knots(distinct: Array, counts: Array, n_pieces: int) -> Array:
    """Quantiles, among which a value that fills many of them counts once."""
    if len(distinct) <= n_pieces + 1:
        return distinct
    per_piece = counts.sum() / n_pieces
    masses = np.cumsum(np.minimum(counts, per_piece))
    tails = _TAIL_SHARES[_TAIL_SHARES * per_piece >= _LEAST_IN_TAIL] / n_pieces
    shares = np.concatenate([np.linspace(0, 1, n_pieces + 1), tails, 1 - tails])
    quantiles = distinct[np.searchsorted(masses, shares * masses[-1]).clip(max=len(distinct) - 1)]
    return np.union1d(quantiles, distinct[counts >= per_piece])


def _standard_rises(values: Array, knots: Array, heights: Array, least_spread: float) -> Array:
    """The steps of a curve whose spread is 1. One that is nearly always flat would be too tall: it stays lower."""
    spread = max(np.interp(values, knots, heights).std(), least_spread * np.ptp(heights))
    return np.diff(heights) / (spread or 1)


def _reached(values: Array, knots: Array) -> Array:
    places = np.interp(values, knots, np.arange(len(knots)))
    below = np.floor(places).astype(int)
    passed = len(values) - np.cumsum(np.bincount(below, minlength=len(knots)))
    begun = np.bincount(below, places - below, len(knots))
    return np.concatenate([[0], (passed + begun)[:-1] / len(values), [0]])
