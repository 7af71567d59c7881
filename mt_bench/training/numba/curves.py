"""From a first layer's parameters to its table, and a table's gradient back to them.

An input's curve is a sum of rising shapes: its rank, its value, and a ramp between each two knots. A ramp is 1 from
its upper knot on, so the table is a running sum. The curve rises if all its weights are positive.
"""

from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled

# The columns of `Shapes.rises`. A knot's own shape is the ramp up to it, and that of a category or a gap is a flag.
CELL, RANK, VALUE = range(3)


class Shapes(NamedTuple):
    """The parameters have a line for each cell, and then two for each input: for its rank and for its value."""

    starts: Array  # these three are those of `Cells`
    n_knots: Array
    usual: Array
    rises: Array  # (cells, 3) how far each shape rises from the knot before
    ramp_means: Array  # (cells,) the mean of the ramp up to a knot, by which the curve is centred


@compiled
def fill_table(parameters: Array, shapes: Shapes, table: Array, offset: Array) -> None:
    """Write each cell's line to `table`. The usual cells' lines are taken out of it, and `offset` gets their sum."""
    starts, n_knots, usual, rises, ramp_means = shapes
    width = table.shape[1]
    centre = np.empty(width, np.float32)
    offset[:] = 0
    for column in range(len(usual)):
        first = starts[column]
        after_knots = first + n_knots[column]
        stop = starts[column + 1]
        rank_weights = parameters[starts[-1] + 2 * column]
        value_weights = parameters[starts[-1] + 2 * column + 1]
        for unit in range(width):
            centre[unit] = 0
            table[first, unit] = 0
        for cell in range(first + 1, after_knots):
            by_ramp = rises[cell, CELL]
            by_rank = rises[cell, RANK]
            by_value = rises[cell, VALUE]
            ramp_mean = ramp_means[cell]
            for unit in range(width):
                rise = by_ramp * parameters[cell, unit] + by_rank * rank_weights[unit] + by_value * value_weights[unit]
                table[cell, unit] = table[cell - 1, unit] + rise
                centre[unit] += ramp_mean * rise
        for cell in range(after_knots, stop):  # the categories and the gap
            scale = rises[cell, CELL]
            for unit in range(width):
                table[cell, unit] = scale * parameters[cell, unit] + centre[unit]
        if usual[column] >= 0:
            for unit in range(width):
                offset[unit] += table[usual[column], unit] - centre[unit]
                centre[unit] = table[usual[column], unit]
        for cell in range(first, stop):
            for unit in range(width):
                table[cell, unit] -= centre[unit]


@compiled
def back_through_table(table_gradient: Array, offset_gradient: Array, shapes: Shapes, gradient: Array) -> None:
    """The transpose of `fill_table`. It writes the parameters' `gradient`, and leaves zeros in `table_gradient`."""
    starts, n_knots, usual, rises, ramp_means = shapes
    width = table_gradient.shape[1]
    total = np.empty(width, np.float32)
    above = np.empty(width, np.float32)  # the sum over this knot and the higher ones
    for column in range(len(usual)):
        first = starts[column]
        after_knots = first + n_knots[column]
        stop = starts[column + 1]
        rank_gradient = gradient[starts[-1] + 2 * column]
        value_gradient = gradient[starts[-1] + 2 * column + 1]
        if usual[column] >= 0:  # its rows were skipped, so it gets what the other cells leave of the total
            for unit in range(width):
                total[unit] = offset_gradient[unit]
            for cell in range(first, stop):
                for unit in range(width):
                    total[unit] -= table_gradient[cell, unit]
            for unit in range(width):
                table_gradient[usual[column], unit] += total[unit]
        for unit in range(width):
            total[unit] = offset_gradient[unit]
            above[unit] = 0
            rank_gradient[unit] = 0
            value_gradient[unit] = 0
        for cell in range(after_knots, stop):  # the categories and the gap
            scale = rises[cell, CELL]
            for unit in range(width):
                total[unit] -= table_gradient[cell, unit]
                gradient[cell, unit] = scale * table_gradient[cell, unit]
                table_gradient[cell, unit] = 0
        for cell in range(after_knots - 1, first - 1, -1):
            by_ramp = rises[cell, CELL]
            by_rank = rises[cell, RANK]
            by_value = rises[cell, VALUE]
            ramp_mean = ramp_means[cell]
            for unit in range(width):
                above[unit] += table_gradient[cell, unit]
                rise_gradient = above[unit] - ramp_mean * total[unit]
                gradient[cell, unit] = by_ramp * rise_gradient
                table_gradient[cell, unit] = 0
                rank_gradient[unit] += by_rank * rise_gradient
                value_gradient[unit] += by_value * rise_gradient
