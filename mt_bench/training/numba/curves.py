"""From a first layer's parameters to its table, and a table's gradient back to them.

An input's curve is a sum of rising shapes: two that span its range, and a ramp between each two knots. A ramp is 1
from its upper knot on, so the table is a running sum. The curve rises if all its weights are positive.
"""

from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled


class Shapes(NamedTuple):
    """The parameters have a line for each cell (for a knot, that of the ramp up to it), then two for each input."""

    starts: Array
    n_knots: Array
    usual: Array
    rises: Array  # (cells, 3) how far the cell's own shape, and the input's two broad ones, rise from the knot before
    reached: Array  # (cells,) the mean of the ramp up to a knot, by which the curve is centred


@compiled
def fill_table(parameters: Array, shapes: Shapes, table: Array, offset: Array) -> None:
    """`offset` gets the sum of the usual cells' lines, which are taken out of the table."""
    starts, n_knots, usual, rises, reached = shapes
    width, mean = table.shape[1], np.empty(table.shape[1], np.float32)
    offset[:] = 0
    for column in range(len(usual)):
        first, after, stop = starts[column], starts[column] + n_knots[column], starts[column + 1]
        broad, other = parameters[starts[-1] + 2 * column], parameters[starts[-1] + 2 * column + 1]
        for at in range(width):
            mean[at], table[first, at] = 0, 0
        for cell in range(first + 1, after):
            own, by_broad, by_other, share = rises[cell, 0], rises[cell, 1], rises[cell, 2], reached[cell]
            for at in range(width):
                step = own * parameters[cell, at] + by_broad * broad[at] + by_other * other[at]
                table[cell, at] = table[cell - 1, at] + step
                mean[at] += share * step
        for cell in range(after, stop):
            own = rises[cell, 0]
            for at in range(width):
                table[cell, at] = own * parameters[cell, at] + mean[at]
        if usual[column] >= 0:
            for at in range(width):
                offset[at] += table[usual[column], at] - mean[at]
                mean[at] = table[usual[column], at]
        for cell in range(first, stop):
            for at in range(width):
                table[cell, at] -= mean[at]


@compiled
def pull_back(table: Array, for_offset: Array, shapes: Shapes, gradient: Array) -> None:
    """The transpose of `fill_table`. It leaves zeros in `table`."""
    starts, n_knots, usual, rises, reached = shapes
    width = table.shape[1]
    total, above = np.empty(width, np.float32), np.empty(width, np.float32)
    for column in range(len(usual)):
        first, after, stop = starts[column], starts[column] + n_knots[column], starts[column + 1]
        broad, other = gradient[starts[-1] + 2 * column], gradient[starts[-1] + 2 * column + 1]
        if usual[column] >= 0:  # the rows that were skipped are all the rest
            for at in range(width):
                total[at] = for_offset[at]
            for cell in range(first, stop):
                for at in range(width):
                    total[at] -= table[cell, at]
            for at in range(width):
                table[usual[column], at] += total[at]
        for at in range(width):
            total[at], above[at], broad[at], other[at] = for_offset[at], 0, 0, 0
        for cell in range(after, stop):
            own = rises[cell, 0]
            for at in range(width):
                total[at] -= table[cell, at]
                gradient[cell, at], table[cell, at] = own * table[cell, at], 0
        for cell in range(after - 1, first - 1, -1):
            own, by_broad, by_other, share = rises[cell, 0], rises[cell, 1], rises[cell, 2], reached[cell]
            for at in range(width):
                above[at] += table[cell, at]
                step = above[at] - share * total[at]
                gradient[cell, at], table[cell, at] = own * step, 0
                broad[at] += by_broad * step
                other[at] += by_other * step
