"""Newton boosting of symmetric trees, in which earlier trees are fitted again."""

from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled, sigmoid
from mt_bench.models.kernels.symmetric import route
from mt_bench.training.numba.growing import N_SLOTS, Columns, grow, monotone_leaves
from mt_bench.training.numba.losses import LOSS_CODES, CodedLoss, single_loss

BAG_OFFSETS = 4096  # each tree takes its rows from a random place in one long draw
_SQUARED = LOSS_CODES["mse"]
_BINARY = LOSS_CODES["cross_entropy"]
_LEAST_CURVATURE = 1e-6


class Rows(NamedTuple):
    bins: Array  # (features, rows)
    scores: Array  # which are kept up to date


class TreeArrays(NamedTuple):
    features: Array  # (trees, levels)
    thresholds: Array  # (trees, levels)
    values: Array  # (trees, leaves)


class Settings(NamedTuple):
    loss: CodedLoss
    rate: float
    longest_step: float  # of a leaf, before the rate
    l2: float
    noise: float  # on a split's gain
    fade: float  # the share of its values that a tree loses before it is fitted again
    row_share: float  # of the rows that a tree's splits are chosen on
    n_columns: int  # that they are chosen from


@compiled
def fill_gradients(scores: Array, targets: Array, weights: Array, loss: CodedLoss, gradients: Array) -> None:
    """Write each row's negative gradient and its curvature, as the complex numbers that `grow` takes."""
    code, constants = loss
    pairs = gradients.view(np.float32)
    if code == _BINARY:
        for row in range(len(scores)):
            chance = sigmoid(np.float32(scores[row]), np.float32(1))
            pairs[2 * row] = weights[row] * (targets[row] - chance)
            pairs[2 * row + 1] = weights[row] * max(chance * (np.float32(1) - chance), np.float32(_LEAST_CURVATURE))
    elif code == _SQUARED:
        for row in range(len(scores)):
            pairs[2 * row] = weights[row] * (targets[row] - np.float32(scores[row]))
            pairs[2 * row + 1] = weights[row]
    else:
        for row in range(len(scores)):
            _, gradient, curvature = single_loss(scores[row], targets[row], code, constants)
            pairs[2 * row] = -weights[row] * gradient
            pairs[2 * row + 1] = weights[row] * max(curvature, _LEAST_CURVATURE)


@compiled
def draw_bag(is_drawn: Array, buffer: Array) -> Array:
    """The numbers of the rows that a tree's splits are chosen on, as a view of `buffer`."""
    start = np.random.randint(BAG_OFFSETS)
    size = 0
    for row in range(len(is_drawn) - BAG_OFFSETS):
        buffer[size] = row  # the next row overwrites one that is not drawn, which saves a branch
        size += is_drawn[start + row]
    return buffer[: max(size, 1)]


@compiled
def _fit_leaves(values: Array, level_signs: Array, leaves: Array, gradients: Array, settings: Settings) -> Array:
    """Fade one tree's `values`, add a Newton step and make them monotone, in place. Return each leaf's change."""
    sums = np.zeros(len(values), np.complex128)
    for row in range(len(leaves)):
        sums[leaves[row]] += gradients[row]
    curvatures = sums.imag + settings.l2

    longest = settings.rate * settings.longest_step
    fitted = np.empty(len(values))
    for leaf in range(len(values)):
        step = settings.rate * sums[leaf].real / curvatures[leaf]
        fitted[leaf] = values[leaf] * (1 - settings.fade) + min(max(step, -longest), longest)
    monotone_leaves(fitted, curvatures, level_signs)

    changes = np.empty(len(values))
    for leaf in range(len(values)):
        stored = np.float32(fitted[leaf])  # the scores must follow what the model will hold
        changes[leaf] = np.float64(stored) - values[leaf]
        values[leaf] = stored
    return changes


@compiled
def _add_to_scores(scores: Array, leaves: Array, changes: Array) -> None:
    for row in range(len(leaves)):
        scores[row] += changes[leaves[row]]


@compiled
def boost(
    train: Rows,
    held_out: Rows,
    targets: Array,
    weights: Array,
    columns: Columns,
    settings: Settings,
    seed: int,
    trees: TreeArrays,
    first: int,
) -> None:
    """Fill in the trees from number `first` on. After each, fit an earlier one again if it has a constrained split."""
    np.random.seed(seed)  # of this thread alone
    n_trees, depth = trees.features.shape
    n_rows = len(targets)
    signs = columns.signs
    usable_columns = np.flatnonzero(columns.n_bins > 1)
    gradients = np.empty(n_rows, np.complex64)
    bag_buffer = np.empty(n_rows + 1, np.uint32)
    leaves = np.empty(n_rows, np.uint8)
    held_out_leaves = np.empty(len(held_out.scores), np.uint8)
    histograms = np.empty((settings.n_columns, N_SLOTS, 1 << (depth - 1)), np.complex64)
    is_drawn = np.random.random(n_rows + BAG_OFFSETS) < settings.row_share

    for newest in range(first, n_trees):
        for is_new in (True, False):
            # The first trees are the largest, and so the most worth another visit.
            tree = newest if is_new else int((newest + 1) * np.random.random() ** 2)
            features = trees.features[tree]
            thresholds = trees.thresholds[tree]
            if not (is_new or signs[features].any()):
                continue

            fill_gradients(train.scores, targets, weights, settings.loss, gradients)
            if is_new:
                bag = draw_bag(is_drawn, bag_buffer)
                np.random.shuffle(usable_columns)
                grow(
                    train.bins,
                    columns,
                    gradients,
                    bag,
                    usable_columns[: settings.n_columns],
                    settings.l2,
                    settings.noise,
                    np.ones(columns.groups.shape[1], np.bool_),
                    features,
                    thresholds,
                    leaves,
                    histograms,
                )
            else:
                route(train.bins, np.intp(0), features, thresholds, leaves)

            changes = _fit_leaves(trees.values[tree], signs[features], leaves, gradients, settings)
            _add_to_scores(train.scores, leaves, changes)
            route(held_out.bins, np.intp(0), features, thresholds, held_out_leaves)
            _add_to_scores(held_out.scores, held_out_leaves, changes)
