"""What a new tree's splits are chosen from: some rows, some columns, and gradients without their outliers."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled

BAG_OFFSETS = 4096  # each tree takes its rows from a random place in one long draw
_PRIOR_USES = 2.0  # so that a column with no split yet is still drawn now and then


@compiled
def draw_rows(n_rows: int, share: float) -> Array:
    """The long draw: whether each place is in the bag."""
    is_drawn = np.empty(n_rows + BAG_OFFSETS, np.bool_)
    for place in range(len(is_drawn)):
        is_drawn[place] = np.random.random() < share
    return is_drawn


@compiled
def draw_bag(is_drawn: Array, buffer: Array) -> Array:
    """The numbers of the rows that a tree's splits are chosen on, as a view of `buffer`."""
    start = int(np.random.random() * BAG_OFFSETS)
    size = 0
    for row in range(len(is_drawn) - BAG_OFFSETS):
        buffer[size] = row  # the next row overwrites one that is not drawn, which saves a branch
        size += is_drawn[start + row]
    return buffer[: max(size, 1)]


@compiled
def draw_columns(n_bins: Array, earlier_features: Array, count: int) -> Array:
    """`count` columns that have two bins or more, each with odds that follow its splits in the earlier trees.

    On a wide table most columns are noise. This spends little time on them, and gives them few chances to overfit.
    """
    odds = np.empty(len(n_bins))
    for column in range(len(odds)):
        odds[column] = _PRIOR_USES
    for tree in range(len(earlier_features)):
        for column in earlier_features[tree]:
            odds[column] += 1

    drawn = np.empty(count, np.int64)
    for number in range(count):
        total = 0.0
        for column in range(len(odds)):
            total += odds[column] * (n_bins[column] > 1)
        left = np.random.random() * total
        for column in range(len(odds)):
            if n_bins[column] > 1 and odds[column] > 0:
                drawn[number] = column
                left -= odds[column]
                if left < 0:
                    break
        odds[drawn[number]] = 0
    return drawn


@compiled
def clip_residuals(gradients: Array, limit: float, buffer: Array) -> Array:
    """The gradients of a squared error, with no residual beyond `limit` times their root mean square.

    Splits that are chosen on these do not chase single rows. The leaves take the true gradients, so no mean is biased.
    """
    if limit == np.inf:
        return gradients
    pairs = gradients.view(np.float32)  # each row's weighted residual, and then its weight
    clipped = buffer.view(np.float32)
    squares = np.float32(0)
    total_weight = np.float32(0)
    for row in range(len(gradients)):
        squares += pairs[2 * row] * pairs[2 * row] / max(pairs[2 * row + 1], np.float32(1e-30))
        total_weight += pairs[2 * row + 1]
    largest = np.float32(limit * np.sqrt(squares / total_weight))
    for row in range(len(gradients)):
        weight = pairs[2 * row + 1]
        clipped[2 * row] = min(max(pairs[2 * row], -largest * weight), largest * weight)
        clipped[2 * row + 1] = weight
    return buffer
