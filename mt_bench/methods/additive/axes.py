"""A column's bins, together with what the constraints ask of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint, Ordered
from mt_bench.constraints.monotonic import Monotonic, merged_orders
from mt_bench.constraints.turning import Turning
from mt_bench.models.bins import Bins
from mt_bench.schema.columns import Schema
from mt_bench.schema.edges import round_edges
from mt_bench.schema.states import States
from mt_bench.training.data import TrainingData

_MOST_CATEGORIES = 250  # in one column, which the trees' codes can hold
_PRIOR_ROWS = 10  # of the average label, which a category's mean is shrunk towards
_FINER = 4  # a fine bin may have this many times fewer rows than a merged one
_TAILS = np.array([0.001, 0.002, 0.005, 0.01])  # further cuts at each end, where effects are often steep
_SHARES = np.concatenate([np.arange(1, 48) / 48, _TAILS, 1 - _TAILS])  # of the rows, at which fine bins are cut
_NONE = np.zeros(0)


@dataclass(frozen=True)
class Axis:
    """The first bins lie *in line*: they are ranges of a number, or ordered categories. The others lie *apart*.

    `signs` has an entry for each step along the line: 1 if the score may only rise there, -1 if it may only fall, and
    else 0. `n_rows` and `weights` are of the training rows in each bin.
    """

    position: int
    bins: Bins
    n_in_line: int
    signs: Array
    n_rows: Array
    weights: Array
    is_category: bool

    @property
    def count(self) -> int:
        return len(self.weights)

    @property
    def usual_bin(self) -> int:
        """The bin in line that holds the median row."""
        running = np.cumsum(self.weights[: self.n_in_line])
        return int(np.searchsorted(running, running[-1] / 2))

    def of_rows(self, schema: Schema, rows: Array) -> Array:
        return self.bins.of_values(schema.columns[self.position], rows[:, self.position])

    def merged(self, new_bins: Array) -> "Axis":
        """With each bin's number replaced by its entry of `new_bins`. Along the line, those must not fall."""
        is_kept_step = np.diff(new_bins[: self.n_in_line]) > 0
        bins = replace(
            self.bins,
            edges=_NONE if self.is_category else self.bins.edges[is_kept_step],
            code_bins=new_bins[self.bins.code_bins],
            other_bin=int(new_bins[self.bins.other_bin]),
        )
        n_in_line = len(np.unique(new_bins[: self.n_in_line]))
        n_rows = np.bincount(new_bins, self.n_rows)
        weights = np.bincount(new_bins, self.weights)
        return Axis(self.position, bins, n_in_line, self.signs[is_kept_step], n_rows, weights, self.is_category)

    def in_order(self, scores: Array, axis: int = 0) -> Array:
        """`scores`, raised just so far that no step along this axis goes against its sign."""
        scores = np.moveaxis(scores.copy(), axis, 0)
        for step in np.flatnonzero(self.signs > 0):
            scores[step + 1] = np.maximum(scores[step + 1], scores[step])
        for step in np.flatnonzero(self.signs < 0)[::-1]:
            scores[step] = np.maximum(scores[step], scores[step + 1])
        return np.moveaxis(scores, 0, axis)


def fine_axes(
    data: TrainingData, schema: Schema, states: Sequence[States], constraints: Sequence[Constraint], min_rows: int
) -> list[Axis]:
    """One for each column, with many more bins than its table will keep. Merging brings each to `min_rows`."""
    orders = merged_orders(constraints, schema)
    states_at = {column.position: column for column in states}
    directions = [side for turning in constraints if isinstance(turning, Turning) for side in turning.sides()]
    directions += [constraint for constraint in constraints if isinstance(constraint, Monotonic)]
    axes = []
    for position, column in enumerate(schema.columns):
        if column.kind == "category":
            axes.append(_category_axis(data, schema, position, orders.get(position), min_rows))
        else:
            own = [direction for direction in directions if schema.position(direction.feature) == position]
            axes.append(_number_axis(data, schema, position, states_at.get(position), own, min_rows))
    return axes


def _number_axis(
    data: TrainingData, schema: Schema, position: int, states: States | None, directions: list[Monotonic], min_rows: int
) -> Axis:
    column = schema.columns[position]
    values = data.unfilled[:, position]
    edges = round_edges(values[~column.is_off_scale(values)], _SHARES, math.ceil(min_rows / _FINER), whole=column.whole)

    must_rise = np.zeros(len(edges), bool)
    must_fall = np.zeros(len(edges), bool)
    for direction in directions:
        low, high = direction.domain
        bound = must_rise if direction.sign > 0 else must_fall
        bound |= (low < edges) & (edges <= high)
    may_step = ~(must_rise & must_fall)
    edges = edges[may_step]
    signs = (must_rise.astype(int) - must_fall)[may_step]

    n_in_line = len(edges) + 1
    codes = states.codes if states else _NONE
    # Where training showed no gap, one counts as the median.
    other_bin = n_in_line + len(codes) if states and states.has_gaps else np.searchsorted(edges, column.fill, "right")
    bins = Bins(edges, codes, n_in_line + np.arange(len(codes)), int(other_bin))
    return Axis(position, bins, n_in_line, signs, *_sizes(position, bins, schema, data), is_category=False)


def _category_axis(data: TrainingData, schema: Schema, position: int, order: Ordered | None, min_rows: int) -> Axis:
    """Rare categories share the last bin with the gaps, unless an order names them."""
    codes = data.unfilled[:, position].astype(int)
    counts = np.bincount(codes[codes >= 0])
    in_line = _one_chain(order, schema, codes, data) if order else []
    common = [code for code in np.flatnonzero(counts >= min_rows)[:_MOST_CATEGORIES].tolist() if code not in in_line]
    by_bin = np.array(in_line + common, float)
    bins = Bins(_NONE, np.sort(by_bin), np.argsort(by_bin), other_bin=len(by_bin))
    signs = np.ones(max(len(in_line) - 1, 0), int)
    return Axis(position, bins, len(in_line), signs, *_sizes(position, bins, schema, data), is_category=True)


def _one_chain(order: Ordered, schema: Schema, codes: Array, data: TrainingData) -> list[int]:
    """The order's categories from the lowest. Their mean labels settle what the order leaves open."""
    named = order.codes(schema).astype(int)
    excess = data.weights * (data.targets[:, 0] - np.average(data.targets[:, 0], weights=data.weights))
    is_named = codes[:, None] == named
    means = (excess @ is_named) / (data.weights @ is_named + _PRIOR_ROWS)
    is_below = order.closure()
    # A category ranks at least as high as any below it, and a tie goes to the one with more below it.
    heights = np.maximum(means, np.where(is_below, means[:, None], -np.inf).max(axis=0))
    return list(named[np.lexsort((is_below.sum(axis=0), heights))].tolist())


def _sizes(position: int, bins: Bins, schema: Schema, data: TrainingData) -> tuple[Array, Array]:
    """The number and the weight of the rows in each bin."""
    of_rows = bins.of_values(schema.columns[position], data.unfilled[:, position])
    return np.bincount(of_rows, minlength=bins.count), np.bincount(of_rows, data.weights, bins.count)
