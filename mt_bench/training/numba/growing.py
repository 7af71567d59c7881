"""Growing a symmetric tree: choosing one split for each level.

Bit `level` of a leaf's number says whether its rows lie above that level's threshold.

`gradients` are complex: a row's negative gradient is the real part and its curvature the imaginary one, so that one
addition sums both. The histograms hold such sums.
"""

from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled

N_SLOTS = 34  # of a histogram: 32 groups of bins, and room for their random offset
_LAST_BIN = 255
_GRADIENT, _CURVATURE, _UNSPLIT_GAIN = range(3)  # the rows of the sums in `_split_gains`


class Columns(NamedTuple):
    """The features that a tree may split on."""

    n_bins: Array
    signs: Array
    groups: Array  # (features, groups) a tree's features must all lie in one group


@compiled
def _split_gains(
    histogram: Array, n_leaves: int, n_slots: int, sign: int, l2: np.float32, left: Array, whole: Array, gains: Array
) -> None:
    """Write to `gains` what a split after each slot would gain. A leaf whose halves go against `sign` gains nothing.

    `whole` gets each leaf's sums, and `left` is a buffer for those up to a slot.
    """
    leaf_count = np.uintp(n_leaves)
    for leaf in range(leaf_count):
        left[_GRADIENT, leaf] = 0
        left[_CURVATURE, leaf] = 0
        whole[_GRADIENT, leaf] = 0
        whole[_CURVATURE, leaf] = 0
    for slot in range(n_slots):
        for leaf in range(leaf_count):
            whole[_GRADIENT, leaf] += histogram[slot, leaf].real
            whole[_CURVATURE, leaf] += histogram[slot, leaf].imag
    for leaf in range(leaf_count):
        whole[_UNSPLIT_GAIN, leaf] = whole[_GRADIENT, leaf] ** 2 / (abs(whole[_CURVATURE, leaf]) + l2)

    direction = np.float32(sign)
    for slot in range(n_slots - 1):
        total = np.float32(0)
        for leaf in range(leaf_count):
            left_gradient = left[_GRADIENT, leaf] + histogram[slot, leaf].real
            left_curvature = left[_CURVATURE, leaf] + histogram[slot, leaf].imag
            left[_GRADIENT, leaf] = left_gradient
            left[_CURVATURE, leaf] = left_curvature
            right_gradient = whole[_GRADIENT, leaf] - left_gradient
            left_value = left_gradient / (abs(left_curvature) + l2)
            right_value = right_gradient / (abs(whole[_CURVATURE, leaf] - left_curvature) + l2)
            gain = left_value * left_gradient + right_value * right_gradient - whole[_UNSPLIT_GAIN, leaf]
            total += gain if (right_value - left_value) * direction >= 0 else np.float32(0)
        gains[slot] = total


@compiled
def _group_bins(n_bins: Array, columns: Array) -> tuple[Array, Array]:
    """Each column's shift and offset, by which a bin's slot in the histogram is `(bin + offset) >> shift`.

    Groups of bins are faster, and their random offset smooths the sum of many trees.
    """
    shifts = np.zeros(len(columns), np.uint8)
    offsets = np.zeros(len(columns), np.uint8)
    for i in range(len(columns)):
        while (n_bins[columns[i]] - 1) >> shifts[i] >= N_SLOTS - 2:
            shifts[i] += 1
        offsets[i] = np.random.randint(1 << shifts[i])
    return shifts, offsets


@compiled
def _slots(bins: Array, n_bins: Array, columns: Array, shifts: Array, offsets: Array) -> tuple[Array, Array]:
    """Each column's slot for each row, and its number of slots."""
    slots = np.empty((len(columns), bins.shape[1]), np.uint8)
    counts = np.empty(len(columns), np.int64)
    for i in range(len(columns)):
        column = bins[columns[i]]
        own_slots = slots[i]
        shift = np.uint16(shifts[i])
        offset = np.uint16(offsets[i])
        for row in range(len(column)):
            own_slots[row] = np.uint16(column[row] + offset) >> shift
        counts[i] = ((n_bins[columns[i]] - 1 + offsets[i]) >> shifts[i]) + 1
    return slots, counts


@compiled
def new_histograms(n_columns: int, depth: int) -> Array:
    """A buffer for `grow`, as (columns, slots, leaves). It has one spare column."""
    return np.zeros((n_columns + 1, N_SLOTS, 1 << (depth - 1)), np.complex64)


@compiled
def _clear(histogram: Array, n_slots: int, first_leaf: int, n_leaves: int) -> None:
    for slot in range(n_slots):
        for leaf in range(np.uintp(first_leaf), np.uintp(n_leaves)):
            histogram[slot, leaf] = 0


@compiled
def _count_two(histograms: Array, slots: Array, first: int, second: int, counted: tuple[Array, Array, Array]) -> None:
    """Add the rows to two columns' histograms. With one alone, each addition would wait for the one before."""
    rows, leaves, gradients = counted
    stride = np.uintp(histograms.shape[2])
    first_sums = histograms[first].ravel()
    second_sums = histograms[second].ravel()
    first_slots = slots[first]
    second_slots = slots[min(second, len(slots) - 1)]
    for entry in range(np.uintp(len(rows))):
        row = rows[entry]
        leaf = leaves[entry]
        gradient = gradients[entry]
        first_sums[first_slots[row] * stride + leaf] += gradient
        second_sums[second_slots[row] * stride + leaf] += gradient


@compiled
def _smaller_side(bag: Array, leaves: Array, n_parents: int, rows: Array) -> tuple[int, bool]:
    """Put the rows on the smaller side of the last split in `rows`. Return their count, and whether it is the upper."""
    n_upper = 0
    for row in range(len(leaves)):  # the bag's share is much the same, and would be slower to count
        n_upper += leaves[row] >= n_parents
    is_upper = n_parents == 0 or 2 * n_upper < len(leaves)  # before the first split, all rows count as upper
    count = 0
    for row in bag:
        rows[count] = row  # the next row overwrites one that does not count, which saves a branch
        count += (leaves[row] >= n_parents) == is_upper
    return count, is_upper


@compiled
def _subtract_from_parents(histogram: Array, n_slots: int, n_parents: int, counted_upper: bool) -> None:
    """The first leaves hold the parents' sums, and the next those of the side that was counted. Leave both sides'."""
    for slot in range(n_slots):
        for lower in range(np.uintp(n_parents)):
            upper = lower + np.uintp(n_parents)
            counted = histogram[slot, upper]
            rest = histogram[slot, lower] - counted
            histogram[slot, lower] = rest if counted_upper else counted
            histogram[slot, upper] = counted if counted_upper else rest


@compiled
def shares_a_group(groups: Array, other_groups: Array) -> bool:
    for group in range(len(groups)):  # noqa: SIM110 (Numba has no generator expressions)
        if groups[group] and other_groups[group]:
            return True
    return False


@compiled
def grow(
    bins: Array,
    all_columns: Columns,
    gradients: Array,
    bag: Array,
    columns: Array,
    l2: float,
    noise: float,
    open_groups: Array,
    features: Array,
    thresholds: Array,
    leaves: Array,
    histograms: Array,
) -> None:
    """Choose each level's split from `columns` on the rows of `bag`.

    It fills in the tree's `features` and `thresholds`, and `leaves` for all rows. `histograms` is a buffer. The splits
    keep within one of `open_groups`, and each closes the groups that lack its column.
    """
    n_bins, signs, groups = all_columns
    depth = len(features)
    shifts, offsets = _group_bins(n_bins, columns)
    slots, slot_counts = _slots(bins, n_bins, columns, shifts, offsets)
    left_sums = np.empty((2, 1 << depth), np.float32)
    leaf_sums = np.empty((3, 1 << depth), np.float32)
    gains = np.empty(N_SLOTS, np.float32)
    counted_rows = np.empty(len(bag) + 1, np.uint32)
    counted_gradients = np.empty(len(bag), np.complex64)
    counted_leaves = np.empty(len(bag), np.uint32)
    open_columns = np.empty(len(columns), np.int64)
    leaves[:] = 0
    squared_gradients = 0.0
    for row in bag:
        squared_gradients += gradients[row].real ** 2

    for level in range(depth):
        n_leaves = 1 << level
        n_parents = n_leaves >> 1
        # Only the smaller side of the last split is counted. The other side is what is left of its parent.
        n_counted, counted_upper = _smaller_side(bag, leaves, n_parents, counted_rows)
        for entry in range(n_counted):
            counted_gradients[entry] = gradients[counted_rows[entry]]
            counted_leaves[entry] = (leaves[counted_rows[entry]] & (n_parents - 1)) + n_parents

        n_open = 0
        for i in range(len(columns)):
            if shares_a_group(groups[columns[i]], open_groups):
                open_columns[n_open] = i
                n_open += 1
                _clear(histograms[i], slot_counts[i], n_parents, n_leaves)
        counted = (counted_rows[:n_counted], counted_leaves, counted_gradients)
        for first in range(0, n_open, 2):
            second = open_columns[first + 1] if first + 1 < n_open else len(columns)  # else the spare one
            _count_two(histograms, slots, open_columns[first], second, counted)

        best_gain = -np.inf
        features[level] = columns[0] if len(columns) else 0
        thresholds[level] = _LAST_BIN
        for i in open_columns[:n_open]:
            histogram = histograms[i]
            n_slots = slot_counts[i]
            _subtract_from_parents(histogram, n_slots, n_parents, counted_upper)

            _split_gains(histogram, n_leaves, n_slots, signs[columns[i]], np.float32(l2), left_sums, leaf_sums, gains)
            best_slot = int(np.argmax(gains[: n_slots - 1]))
            curvature = leaf_sums[_CURVATURE, :n_leaves].sum()
            gain = gains[best_slot] + noise * np.random.randn() * squared_gradients / curvature * np.sqrt(n_leaves)
            if gain > best_gain:
                best_gain = gain
                features[level] = columns[i]
                thresholds[level] = min(((best_slot + 1) << shifts[i]) - offsets[i] - 1, _LAST_BIN)

        if best_gain > -np.inf:
            open_groups &= groups[features[level]]
        column = bins[features[level]]
        threshold = thresholds[level]
        bit = np.uint8(n_leaves)
        for row in range(len(column)):
            leaves[row] |= bit if column[row] > threshold else np.uint8(0)
