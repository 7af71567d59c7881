"""A first layer that looks its inputs up in a table, so that its cost does not depend on the number of knots."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.compiling import kernel
from mt_bench.models.kernels.activations import compiled


@kernel(nogil=True, error_model="numpy")
def locate(inputs: Array, starts: Array, n_knots: Array, knots: Array, usual: Array) -> tuple[Array, Array, Array]:
    """Each row's entries: where they start, their cells, and how far each lies towards the next cell."""
    ends = np.zeros(len(inputs) + 1, np.int64)
    cells = np.empty(inputs.size, np.int32)
    fractions = np.empty(inputs.size)
    n_entries = 0
    for row in range(len(inputs)):
        for column in range(inputs.shape[1]):
            value = inputs[row, column]
            first = starts[column]
            n_candidates = n_knots[column]
            cell = starts[column + 1] - 1  # that of a gap
            fraction = 0.0
            if n_candidates and value == value:
                cell = first
                last = first + n_candidates - 1
                while n_candidates > 1:  # a search with no branch to mispredict
                    half = n_candidates >> 1
                    cell += half * (knots[np.uintp(cell + half)] <= value)
                    n_candidates -= half
                if cell < last and value > knots[cell]:  # in halves, so that no difference overflows
                    fraction = (0.5 * value - 0.5 * knots[cell]) / (0.5 * knots[cell + 1] - 0.5 * knots[cell])
                    fraction = fraction if fraction <= 1 else 1.0
            elif 0 <= value < cell - first:  # a category's code
                cell = first + int(value)
            cells[n_entries] = cell
            fractions[n_entries] = fraction
            n_entries += cell != usual[column] or fraction != 0  # else the next entry overwrites it
        ends[row + 1] = n_entries
    return ends, cells[:n_entries], fractions[:n_entries]


@compiled
def look_up(table: Array, bias: Array, ends: Array, cells: Array, fractions: Array, rows: Array, out: Array) -> None:
    """For each of `rows`, the bias plus its entries' lines of the table, in the precision of `out`."""
    width = np.uintp(table.shape[1])
    flat = table.ravel()
    for number in range(len(rows)):
        total = out[number]
        entry = ends[rows[number]]
        stop = ends[rows[number] + 1]
        for unit in range(width):
            total[unit] = bias[unit]
        while entry < stop:  # two entries at a time, which halves the stores; a missing second one has no weight
            second = min(entry + 1, stop - 1)
            has_second = out.dtype.type(second > entry)
            first_start = np.uintp(cells[entry]) * width
            second_start = np.uintp(cells[second]) * width
            first_upper = out.dtype.type(fractions[entry])
            second_upper = out.dtype.type(fractions[second]) * has_second
            first_lower = out.dtype.type(1) - first_upper
            second_lower = has_second - second_upper
            for unit in range(width):
                total[unit] += (
                    first_lower * flat[first_start + unit]
                    + first_upper * flat[first_start + width + unit]
                    + second_lower * flat[second_start + unit]
                    + second_upper * flat[second_start + width + unit]
                )
            entry += 2


@compiled
def scatter(errors: Array, ends: Array, cells: Array, fractions: Array, rows: Array, table: Array) -> None:
    """The transpose of `look_up`: add each row's error to its entries' lines of the table."""
    width = np.uintp(table.shape[1])
    flat = table.ravel()
    for number in range(len(rows)):
        error = errors[number]
        for entry in range(ends[rows[number]], ends[rows[number] + 1]):
            start = np.uintp(cells[entry]) * width
            upper = np.float32(fractions[entry])
            lower = np.float32(1) - upper
            for unit in range(width):
                flat[start + unit] += lower * error[unit]
            if upper:
                for unit in range(width):
                    flat[start + width + unit] += upper * error[unit]
