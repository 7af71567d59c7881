"""Where a lookup network has its knots, and the shapes of which its curves are made."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.lookup import Cells
from mt_bench.training.numba.curves import CELL, RANK, VALUE, Shapes

_MOST_ROWS = 50_000  # that the knots are placed by
_TAIL_SHARES = np.array([1 / 3, 1 / 9, 1 / 27])  # of the outermost piece, for further knots in the tails
_LEAST_IN_TAIL = 8  # rows
_HALF_TRUSTED = 10  # rows of a category, at which its line is scaled by the square root of a half
NO_SPAN = (np.inf, -np.inf)


class _InputCells(NamedTuple):
    """One input's share of `Cells` and `Shapes`. All arrays end with the gap's cell."""

    n_knots: int
    knots: Array
    usual: int  # counted from the input's first cell, or -1
    rises: Array
    ramp_means: Array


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
    spans = spans or {}
    sample = rng.permutation(len(inputs))[:_MOST_ROWS] if len(inputs) > _MOST_ROWS else slice(None)
    by_input = []
    for position in range(inputs.shape[1]):
        if position in coded:
            cells = _category_cells(inputs[:, position])
        else:
            cells = _curve_cells(inputs[sample, position], n_pieces, spans.get(position, NO_SPAN))
        if position in straight and cells.rises[:, VALUE].any():
            cells.rises[:-1] *= [0, 0, np.sqrt(2)]  # the value alone, as tall as it would be with the rank
        by_input.append(cells)
    return _joined(by_input)


def _joined(by_input: list[_InputCells]) -> tuple[Cells, Shapes]:
    starts = np.cumsum([0, *(len(cells.knots) for cells in by_input)])
    n_knots = np.array([cells.n_knots for cells in by_input])
    knots = np.concatenate([cells.knots for cells in by_input])
    usual = np.array([cells.usual for cells in by_input])
    usual = np.where(usual >= 0, starts[:-1] + usual, -1)
    rises = np.concatenate([cells.rises for cells in by_input], dtype=np.float32)
    ramp_means = np.concatenate([cells.ramp_means for cells in by_input], dtype=np.float32)
    return Cells(starts, n_knots, knots, usual), Shapes(starts, n_knots, usual, rises, ramp_means)


def _sorted_without_gaps(column: Array) -> Array:
    """A column of nothing but gaps gives one zero."""
    known = np.sort(column[~np.isnan(column)])
    return known if len(known) else np.zeros(1)


def _category_cells(column: Array) -> _InputCells:
    codes = _sorted_without_gaps(column).astype(int)
    n_gaps = max(len(column) - len(codes), 0)
    counts = np.append(np.bincount(codes), n_gaps)
    rises = np.zeros((len(counts), 3))
    # Adam would move a rare category's line as far as a common one's.
    rises[:, CELL] = np.sqrt(counts / (counts + _HALF_TRUSTED))
    usual = int(counts.argmax()) if 2 * counts.max() > len(column) else -1
    return _InputCells(0, np.zeros(len(counts)), usual, rises, np.zeros(len(counts)))


def _curve_cells(column: Array, n_pieces: int, span: tuple[float, float]) -> _InputCells:
    ascending = _sorted_without_gaps(column)
    distinct, counts = np.unique(ascending, return_counts=True)
    knots = _quantile_knots(distinct, counts, n_pieces)
    ranks = doubled_ranks(ascending, knots)
    if len(distinct) > 2:
        low, high = _value_range(ascending, span)
        inner_knots = knots
        knots = np.union1d(inner_knots, [low, high])
        ranks = np.interp(knots, inner_knots, ranks)  # the value runs on beyond the data, and the rank does not
        rises = np.zeros((len(knots) + 1, 3))
        rises[1:-1, CELL] = np.diff(ranks) > 0
        rises[1:-1, RANK] = _standard_rises(ascending, knots, ranks, least_spread=0.1)
        rises[1:-1, VALUE] = _standard_rises(ascending, knots, knots.clip(low, high), least_spread=0.1)
    else:  # between two values, all shapes are the same
        rises = np.zeros((len(knots) + 1, 3))
        rises[1:-1, RANK] = _standard_rises(ascending, knots, ranks, least_spread=0.3)
    rises[-1, CELL] = 1

    commonest = distinct[counts.argmax()]
    usual = int(np.searchsorted(knots, commonest)) if 2 * counts.max() > len(column) else -1
    return _InputCells(len(knots), np.append(knots, 0), usual, rises, _ramp_means(ascending, knots))


def doubled_ranks(ascending: Array, knots: Array) -> Array:
    """Twice each knot's rank among the values. Equal values share the middle one of theirs."""
    return np.searchsorted(ascending, knots, "left") + np.searchsorted(ascending, knots, "right")


def fences(ascending: Array) -> tuple[float, float]:
    """The range beyond which a value is an outlier: three times that of the middle nine tenths."""
    low, high = np.quantile(ascending, [0.05, 0.95], method="nearest")
    if high > low:
        return 2 * low - high, 2 * high - low
    return ascending[0], ascending[-1]


def _value_range(ascending: Array, span: tuple[float, float]) -> tuple[float, float]:
    """Where the value's shape rises: a little beyond the data, within the fences, and at least over `span`."""
    low_fence, high_fence = fences(ascending)
    margin = (high_fence - low_fence) / 6
    low = max(low_fence, ascending[0] - margin)
    high = min(high_fence, ascending[-1] + margin)
    return min(low, span[0]), max(high, span[1])


def _quantile_knots(distinct: Array, counts: Array, n_pieces: int) -> Array:
    """Quantiles, among which a value that fills many of them counts once."""
    if len(distinct) <= n_pieces + 1:
        return distinct
    rows_per_piece = counts.sum() / n_pieces
    masses = np.cumsum(np.minimum(counts, rows_per_piece))
    tails = _TAIL_SHARES[_TAIL_SHARES * rows_per_piece >= _LEAST_IN_TAIL] / n_pieces
    levels = np.concatenate([np.linspace(0, 1, n_pieces + 1), tails, 1 - tails])
    positions = np.searchsorted(masses, levels * masses[-1]).clip(max=len(distinct) - 1)
    return np.union1d(distinct[positions], distinct[counts >= rows_per_piece])


def _standard_rises(values: Array, knots: Array, heights: Array, least_spread: float) -> Array:
    """The steps of a curve whose spread is 1. One that is nearly always flat would be too tall: it stays lower."""
    spread = max(np.interp(values, knots, heights).std(), least_spread * np.ptp(heights))
    return np.diff(heights) / (spread or 1)


def _ramp_means(values: Array, knots: Array) -> Array:
    """The mean over `values` of the ramp up to each knot. The first knot and the gap have none."""
    places = np.interp(values, knots, np.arange(len(knots)))
    knot_below = np.floor(places).astype(int)
    n_beyond_ramp = len(values) - np.cumsum(np.bincount(knot_below, minlength=len(knots)))
    heights_on_ramp = np.bincount(knot_below, places - knot_below, len(knots))
    means = (n_beyond_ramp + heights_on_ramp)[:-1] / len(values)
    return np.concatenate([[0], means, [0]])
