"""Growing a symmetric tree: one split for each level, and leaves that are projected to be monotone."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled

N_SLOTS = 34  # of a histogram: 32 groups of bins, and room for their random offset
_SWEEPS = 40


@compiled
def monotone_leaves(values: Array, weights: Array, level_signs: Array) -> None:
    """Move `values` to nearly the closest ones that never go against a level's sign, by weighted squares.

    Hildreth's method pools pairs of leaves, and can undo that later. What it leaves undone, the mean of the least
    monotone values above and the greatest below makes exact.
    """
    count, pushes = len(values), np.zeros((len(level_signs), len(values)))
    for _ in range(_SWEEPS):
        moved = 0.0
        for level in range(len(level_signs)):
            for low in range(count if level_signs[level] else 0):
                if (low >> level) & 1 == (level_signs[level] < 0):
                    high = low ^ (1 << level)
                    pooled = (values[low] - values[high]) / (1 / weights[low] + 1 / weights[high])
                    push = max(pooled, -pushes[level, low])
                    pushes[level, low] += push
                    values[low] -= push / weights[low]
                    values[high] += push / weights[high]
                    moved += abs(push)
        if moved == 0:
            break
    above, below = values.copy(), values.copy()
    for level in range(len(level_signs)):
        for low in range(count if level_signs[level] else 0):
            if (low >> level) & 1 == (level_signs[level] < 0):
                high = low ^ (1 << level)
                above[high], below[low] = max(above[high], above[low]), min(below[low], below[high])
    for leaf in range(count):
        values[leaf] = (above[leaf] + below[leaf]) / 2


@compiled
def _gains(
    counts: Array, n_leaves: int, n_slots: int, sign: int, l2: np.float32, left: Array, whole: Array, out: Array
) -> None:
    """What a split after each slot would gain. A leaf whose halves would go against `sign` gains nothing."""
    one = np.uintp(n_leaves)
    for leaf in range(one):
        left[0, leaf], left[1, leaf], whole[0, leaf], whole[1, leaf] = 0, 0, 0, 0
    for slot in range(n_slots):
        for leaf in range(one):
            whole[0, leaf] += counts[slot, leaf].real
            whole[1, leaf] += counts[slot, leaf].imag
    for leaf in range(one):
        whole[2, leaf] = whole[0, leaf] ** 2 / (abs(whole[1, leaf]) + l2)
    direction = np.float32(sign)
    for slot in range(n_slots - 1):
        total = np.float32(0)
        for leaf in range(one):
            g, h = left[0, leaf] + counts[slot, leaf].real, left[1, leaf] + counts[slot, leaf].imag
            left[0, leaf], left[1, leaf] = g, h
            low, high = g / (abs(h) + l2), (whole[0, leaf] - g) / (abs(whole[1, leaf] - h) + l2)
            gain = low * g + high * (whole[0, leaf] - g) - whole[2, leaf]
            total += gain if (high - low) * direction >= 0 else np.float32(0)
        out[slot] = total


@compiled
def grow(
    bins: Array,
    n_bins: Array,
    signs: Array,
    pulls: Array,
    bag: Array,
    columns: Array,
    l2: float,
    noise: float,
    features: Array,
    thresholds: Array,
    leaves: Array,
    counts: Array,
) -> None:
    """Choose each level's split from `columns` on the rows of `bag`, and set `leaves` for all rows.

    `pulls` has each row's negative gradient, with its curvature as the imaginary part, so that one addition sums both.
    A column's bins are taken in groups, from a random offset, which is faster and smooths the sum of many trees.
    """
    depth, n_rows = len(features), bins.shape[1]
    shifts, offsets = np.zeros(len(columns), np.uint8), np.zeros(len(columns), np.uint8)
    for at in range(len(columns)):
        while (n_bins[columns[at]] - 1) >> shifts[at] >= N_SLOTS - 2:
            shifts[at] += 1
        offsets[at] = np.random.randint(1 << shifts[at])
    left, whole, gains = (
        np.empty((2, 1 << depth), np.float32),
        np.empty((3, 1 << depth), np.float32),
        np.empty(N_SLOTS, np.float32),
    )
    rows, own, places = (
        np.empty(len(bag) + 1, np.uint32),
        np.empty(len(bag), np.complex64),
        np.empty(len(bag), np.uint32),
    )
    leaves[:] = 0
    spread = 0.0
    for row in bag:
        spread += pulls[row].real ** 2
    for level in range(depth):
        # Only the smaller side of the last split is counted. The other side is what is left of its parent.
        half, size, side = (1 << level) >> 1, 0, 0
        if level:
            for row in bag:
                size += leaves[row] >= half
            side, size = int(2 * size < len(bag)), 0
        for row in bag:
            rows[size] = row
            size += level == 0 or (leaves[row] >= half) == side
        for at in range(size):
            own[at], places[at] = pulls[rows[at]], (leaves[rows[at]] & (half - 1)) + half if level else 0
        best, features[level], thresholds[level] = -np.inf, columns[0], 255
        for at in range(len(columns)):
            column, table, shift, offset = bins[columns[at]], counts[at], np.uint32(shifts[at]), np.uint32(offsets[at])
            n_slots, flat, stride = (
                ((n_bins[columns[at]] - 1 + offsets[at]) >> shifts[at]) + 1,
                counts[at].ravel(),
                np.uint32(counts.shape[2]),
            )
            for slot in range(n_slots):
                for leaf in range(np.uintp(half), np.uintp(1 << level)):
                    table[slot, leaf] = 0
            for entry in range(np.uintp(size)):
                flat[np.uintp(((column[rows[entry]] + offset) >> shift) * stride + places[entry])] += own[entry]
            for slot in range(n_slots if level else 0):
                for leaf in range(np.uintp(half)):
                    counted, rest = (
                        table[slot, leaf + np.uintp(half)],
                        table[slot, leaf] - table[slot, leaf + np.uintp(half)],
                    )
                    table[slot, leaf], table[slot, leaf + np.uintp(half)] = (rest, counted) if side else (counted, rest)
            _gains(table, 1 << level, n_slots, signs[columns[at]], np.float32(l2), left, whole, gains)
            curvature, slot = whole[1, : 1 << level].sum(), int(np.argmax(gains[: n_slots - 1]))
            gain = gains[slot] + noise * np.random.randn() * spread / curvature * np.sqrt(1 << level)
            if gain > best:
                best, features[level] = gain, columns[at]
                thresholds[level] = min(((slot + 1) << shifts[at]) - offsets[at] - 1, 255)
        column, threshold, bit = bins[features[level]], thresholds[level], np.uint8(1 << level)
        for row in range(n_rows):
            leaves[row] |= bit if column[row] > threshold else np.uint8(0)
