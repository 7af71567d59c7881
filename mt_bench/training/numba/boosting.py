"""Newton boosting of symmetric trees, in which earlier trees are fitted again."""

from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled, sigmoid
from mt_bench.models.kernels.symmetric import route
from mt_bench.training.numba.growing import N_SLOTS, grow, monotone_leaves
from mt_bench.training.numba.losses import LOSS_CODES, single_loss

_OFFSETS = 4096  # each tree takes its rows from a random place in one long draw
_SQUARED, _BINARY = LOSS_CODES["mse"], LOSS_CODES["cross_entropy"]


class Rows(NamedTuple):
    bins: Array  # (features, rows)
    scores: Array  # which are kept up to date


class Settings(NamedTuple):
    loss: int
    constants: Array  # of the loss
    rate: float
    longest_step: float  # of a leaf, before the rate
    l2: float
    noise: float
    fade: float
    row_share: float
    n_columns: int


@compiled
def _fill_pulls(scores: Array, targets: Array, weights: Array, settings: Settings, pulls: Array) -> None:
    pairs, loss, constants = pulls.view(np.float32), settings.loss, settings.constants
    for row in range(len(scores) if loss == _BINARY else 0):
        chance = sigmoid(np.float32(scores[row]), np.float32(1))
        pairs[2 * row] = weights[row] * (targets[row] - chance)
        pairs[2 * row + 1] = weights[row] * max(chance * (np.float32(1) - chance), np.float32(1e-6))
    for row in range(len(scores) if loss == _SQUARED else 0):
        pairs[2 * row], pairs[2 * row + 1] = weights[row] * (targets[row] - np.float32(scores[row])), weights[row]
    for row in range(0 if loss in (_BINARY, _SQUARED) else len(scores)):
        _, slope, bend = single_loss(scores[row], targets[row], loss, constants)
        pairs[2 * row], pairs[2 * row + 1] = -weights[row] * slope, weights[row] * max(bend, 1e-6)


@compiled
def boost(
    train: Rows,
    held: Rows,
    targets: Array,
    weights: Array,
    n_bins: Array,
    signs: Array,
    settings: Settings,
    seed: int,
    features: Array,
    thresholds: Array,
    values: Array,
    first: int,
) -> None:
    """Fill in the trees from number `first` on. After each, fit an earlier one again if it has a constrained split."""
    np.random.seed(seed)  # of this thread alone
    depth, n_rows, usable = features.shape[1], len(targets), np.flatnonzero(n_bins > 1)
    pulls, bag = np.empty(n_rows, np.complex64), np.empty(n_rows + 1, np.uint32)
    leaves, held_leaves = np.empty(n_rows, np.uint8), np.empty(len(held.scores), np.uint8)
    counts = np.empty((settings.n_columns, N_SLOTS, 1 << (depth - 1)), np.complex64)
    is_drawn = np.random.random(n_rows + _OFFSETS) < settings.row_share
    for newest in range(first, len(features)):
        for is_new in (True, False):
            # The first trees are the largest, and so the most worth another visit.
            tree = newest if is_new else int((newest + 1) * np.random.random() ** 2)
            if not (is_new or signs[features[tree]].any()):
                continue
            _fill_pulls(train.scores, targets, weights, settings, pulls)
            if is_new:
                size, start = 0, np.random.randint(_OFFSETS)
                for row in range(n_rows):
                    bag[size] = row
                    size += is_drawn[start + row]
                np.random.shuffle(usable)
                chosen, out = (bag[: max(size, 1)], usable[: settings.n_columns]), (features[tree], thresholds[tree])
                grow(train.bins, n_bins, signs, pulls, *chosen, settings.l2, settings.noise, *out, leaves, counts)
            else:
                route(train.bins, np.intp(0), features[tree], thresholds[tree], leaves)
            sums = np.zeros(1 << depth, np.complex128)
            for row in range(n_rows):
                sums[leaves[row]] += pulls[row]
            masses, level_signs, change = sums.imag + settings.l2, signs[features[tree]], np.empty(1 << depth)
            for leaf in range(1 << depth):
                step, most = settings.rate * sums[leaf].real / masses[leaf], settings.rate * settings.longest_step
                change[leaf] = values[tree, leaf] * (1 - settings.fade) + min(max(step, -most), most)
            monotone_leaves(change, masses, level_signs)
            for leaf in range(1 << depth):
                rounded = np.float32(change[leaf])
                values[tree, leaf], change[leaf] = rounded, np.float64(rounded) - values[tree, leaf]
            for row in range(n_rows):
                train.scores[row] += change[leaves[row]]
            route(held.bins, np.intp(0), features[tree], thresholds[tree], held_leaves)
            for row in range(len(held_leaves)):
                held.scores[row] += change[held_leaves[row]]
