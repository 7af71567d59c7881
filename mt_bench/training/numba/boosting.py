"""Newton boosting of symmetric trees, in which earlier trees are fitted again."""

from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled, sigmoid
from mt_bench.models.kernels.symmetric import route
from mt_bench.training.numba.growing import Columns, grow, new_histograms
from mt_bench.training.numba.leaf_order import monotone_leaves
from mt_bench.training.numba.losses import LOSS_CODES, CodedLoss, single_loss
from mt_bench.training.numba.sampling import clip_residuals, draw_bag, draw_columns, draw_rows

_FIRST_PACE = 0.15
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
    residual_limit: float  # for `clip_residuals`
    warm_up: int  # the trees over which the pace rises to 1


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
def pace_at(n_trees: int, settings: Settings) -> float:
    """The factor on the rate and the fade. A noisy table stops early, and so takes only short steps."""
    return min(_FIRST_PACE + (1 - _FIRST_PACE) * (n_trees + 1) / settings.warm_up, 1.0)


@compiled
def _fit_leaves(
    values: Array, level_signs: Array, leaves: Array, gradients: Array, settings: Settings, pace: float
) -> Array:
    """Fade one tree's `values`, add a Newton step and make them monotone, in place. Return each leaf's change."""
    sums = np.zeros(len(values), np.complex128)
    for row in range(len(leaves)):
        sums[leaves[row]] += gradients[row]

    curvatures = np.empty(len(values))
    fitted = np.empty(len(values))
    for leaf in range(len(values)):
        curvatures[leaf] = sums[leaf].imag + settings.l2
        step = min(max(sums[leaf].real / curvatures[leaf], -settings.longest_step), settings.longest_step)
        fitted[leaf] = values[leaf] * (1 - pace * settings.fade) + pace * settings.rate * step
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
    gradients = np.empty(n_rows, np.complex64)
    clipped_buffer = np.empty(n_rows, np.complex64)
    bag_buffer = np.empty(n_rows + 1, np.uint32)
    leaves = np.empty(n_rows, np.uint8)
    held_out_leaves = np.empty(len(held_out.scores), np.uint8)
    histograms = new_histograms(settings.n_columns, depth)
    is_drawn = draw_rows(n_rows, settings.row_share)

    for newest in range(first, n_trees):
        pace = pace_at(newest, settings)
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
                grow(
                    train.bins,
                    columns,
                    clip_residuals(gradients, settings.residual_limit, clipped_buffer),
                    bag,
                    draw_columns(columns.n_bins, trees.features[:newest], settings.n_columns),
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

            changes = _fit_leaves(trees.values[tree], signs[features], leaves, gradients, settings, pace)
            _add_to_scores(train.scores, leaves, changes)
            route(held_out.bins, np.intp(0), features, thresholds, held_out_leaves)
            _add_to_scores(held_out.scores, held_out_leaves, changes)
