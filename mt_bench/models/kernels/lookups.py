"""A first layer that looks its inputs up in a table, so that its cost does not depend on the number of knots."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.compiling import kernel
from mt_bench.models.kernels.activations import compiled


@kernel(nogil=True, error_model="numpy")
def locate(inputs: Array, starts: Array, n_knots: Array, knots: Array, usual: Array) -> tuple[Array, Array, Array]:
    """Each row's entries: where they start, their cells, and how far each lies towards the next cell."""
    ends = np.zeros(len(inputs) + 1, np.int64)
    cells, fractions, count = np.empty(inputs.size, np.int32), np.empty(inputs.size), 0
    for row in range(len(inputs)):
        for column in range(inputs.shape[1]):
            value, first, size = inputs[row, column], starts[column], n_knots[column]
            cell, fraction = starts[column + 1] - 1, 0.0
            if size and value == value:
                cell, last = first, first + size - 1
                while size > 1:  # a search with no branch to mispredict
                    half = size >> 1
                    cell += half * (knots[np.uintp(cell + half)] <= value)
                    size -= half
                if cell < last and value > knots[cell]:
                    fraction = (0.5 * value - 0.5 * knots[cell]) / (0.5 * knots[cell + 1] - 0.5 * knots[cell])
                    fraction = fraction if fraction <= 1 else 1.0
            elif 0 <= value < cell - first:
                cell = first + int(value)
            cells[count], fractions[count] = cell, fraction
            count += cell != usual[column] or fraction != 0
        ends[row + 1] = count
    return ends, cells[:count], fractions[:count]


@compiled
def look_up(table: Array, bias: Array, ends: Array, cells: Array, fractions: Array, rows: Array, out: Array) -> None:
    """For each of `rows`, the bias plus its entries' lines of the table, in the precision of `out`."""
    width, flat = np.uintp(table.shape[1]), table.ravel()
    for number in range(len(rows)):
        total, entry, stop = out[number], ends[rows[number]], ends[rows[number] + 1]
        for at in range(width):
            total[at] = bias[at]
        while entry < stop:  # two at a time, which halves the stores
            other = min(entry + 1, stop - 1)
            one, two = np.uintp(cells[entry]) * width, np.uintp(cells[other]) * width
            counts = out.dtype.type(other > entry)
            b, d = out.dtype.type(fractions[entry]), out.dtype.type(fractions[other]) * counts
            a, c = out.dtype.type(1) - b, counts - d
            for at in range(width):
                total[at] += (
                    a * flat[one + at] + b * flat[one + width + at] + c * flat[two + at] + d * flat[two + width + at]
                )
            entry += 2


@compiled
def scatter(errors: Array, ends: Array, cells: Array, fractions: Array, rows: Array, table: Array) -> None:
    """The transpose of `look_up`: add each row's error to its entries' lines of the table."""
    width, flat = np.uintp(table.shape[1]), table.ravel()
    for number in range(len(rows)):
        error = errors[number]
        for entry in range(ends[rows[number]], ends[rows[number] + 1]):
            start, upper = np.uintp(cells[entry]) * width, np.float32(fractions[entry])
            lower = np.float32(1) - upper
            for at in range(width):
                flat[start + at] += lower * error[at]
            if upper:
                for at in range(width):
                    flat[start + width + at] += upper * error[at]
