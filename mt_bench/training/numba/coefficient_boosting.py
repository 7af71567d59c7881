"""Newton boosting of the coefficients of basis functions. It follows `boosting`, with a line in each leaf.

A round moves some coefficients for all rows alike, adds a tree, and fits some earlier trees again. Without the first
step, each main effect would come with a tree's worth of needless splits.
"""

from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled
from mt_bench.models.kernels.symmetric import route
from mt_bench.training.numba.boosting import Rows, Settings, fill_gradients, pace_at
from mt_bench.training.numba.growing import Columns, grow, new_histograms, shares_a_group
from mt_bench.training.numba.sampling import clip_residuals, draw_bag, draw_columns, draw_rows
from mt_bench.training.numba.sloped_leaves import (
    NO_FUNCTION,
    Functions,
    best_function,
    monotone_lines,
    newton_steps,
    slope_penalty,
)

_SHARED_STEPS = 2  # in each round
_SHARED_RATE = 0.3
_SHARED_CANDIDATES = 32
_TREE_CANDIDATES = 12
_REFITS = 2  # in each round


class Coefficients(NamedTuple):
    """What has been learnt so far."""

    features: Array  # (trees, levels)
    thresholds: Array  # (trees, levels)
    ends: Array  # (trees, 2, leaves) the bottoms and the tops
    functions: Array  # (trees,)
    shared: Array  # (functions,) each multiplies its function less that function's mean


@compiled
def _shared_step(functions: Functions, shared: Array, gradients: Array, settings: Settings) -> tuple[int, float]:
    """Of some random functions, the one whose shared coefficient gains most from a step, and that step."""
    pulls = np.ascontiguousarray(gradients.real)
    curvatures = np.ascontiguousarray(gradients.imag)
    best = 0
    best_step = 0.0
    best_gain = 0.0
    for function in np.random.permutation(len(shared))[:_SHARED_CANDIDATES]:
        heights = functions.heights[function]
        mean = functions.means[function]
        pull = np.float32(0)
        curvature = np.float32(slope_penalty(functions, function, settings.l2))
        for row in range(len(heights)):
            height = heights[row] - mean
            pull += pulls[row] * height
            curvature += curvatures[row] * height * height
        newton_step = min(max(float(pull / curvature), -settings.longest_step), settings.longest_step)
        step = max(_SHARED_RATE * newton_step, -shared[function])
        gain = step * (pull - step * curvature / 2)
        if gain > best_gain:
            best = function
            best_step = step
            best_gain = gain
    return best, best_step


@compiled
def _add_shared_step(scores: Array, heights: Array, mean: float, step: float) -> None:
    for row in range(len(scores)):
        scores[row] += step * (heights[row] - mean)


@compiled
def _draw_function(functions: Functions, earlier: Array) -> int:
    """As often one that an earlier tree chose as any other."""
    if len(earlier) and np.random.random() < 0.5:
        return int(max(earlier[np.random.randint(len(earlier))], 0))
    return np.random.randint(len(functions.means))


@compiled
def _candidates(functions: Functions, open_groups: Array, first: int) -> Array:
    """Some random functions that may interact with the tree's splits, beginning with `first` if it may."""
    order = np.random.permutation(len(functions.means))
    order[np.argmax(order == first)] = order[0]
    order[0] = first
    n_kept = 0
    for function in order:
        if n_kept < _TREE_CANDIDATES and shares_a_group(functions.groups[function], open_groups):
            order[n_kept] = function
            n_kept += 1
    return order[:n_kept]


@compiled
def _fit_lines(
    ends: Array,
    level_signs: Array,
    leaves: Array,
    gradients: Array,
    functions: Functions,
    function: int,
    settings: Settings,
    pace: float,
) -> Array:
    """Fade one tree's `ends`, add a Newton step and make them obey, in place. Return the change in each."""
    n_leaves = ends.shape[1]
    is_flat = function == NO_FUNCTION
    steps, inverses = newton_steps(functions, max(function, 0), leaves, gradients, n_leaves, settings.l2, is_flat)
    fitted = np.empty((2, n_leaves))
    for end in range(2):
        for leaf in range(n_leaves):
            step = min(max(steps[end, leaf], -settings.longest_step), settings.longest_step)
            fitted[end, leaf] = ends[end, leaf] * (1 - pace * settings.fade) + pace * settings.rate * step
    monotone_lines(fitted, inverses, level_signs)

    changes = np.empty((2, n_leaves))
    for end in range(2):
        for leaf in range(n_leaves):
            stored = np.float32(fitted[0 if is_flat else end, leaf])  # the scores must follow what the model will hold
            changes[end, leaf] = np.float64(stored) - ends[end, leaf]
            ends[end, leaf] = stored
    return changes


@compiled
def _add_to_scores(scores: Array, leaves: Array, heights: Array, changes: Array) -> None:
    for row in range(len(leaves)):
        scores[row] += (1 - heights[row]) * changes[0, leaves[row]] + heights[row] * changes[1, leaves[row]]


@compiled
def boost_coefficients(
    train: Rows,
    held_out: Rows,
    functions: Functions,
    held_out_heights: Array,
    targets: Array,
    weights: Array,
    columns: Columns,
    settings: Settings,
    caution: float,
    seed: int,
    learnt: Coefficients,
    first: int,
) -> None:
    """Do a round for each tree from number `first` on. `caution` is that of `best_function`."""
    np.random.seed(seed)  # of this thread alone
    n_trees, depth = learnt.features.shape
    n_rows = len(targets)
    gradients = np.empty(n_rows, np.complex64)
    clipped_buffer = np.empty(n_rows, np.complex64)
    bag_buffer = np.empty(n_rows + 1, np.uint32)
    leaves = np.empty(n_rows, np.uint8)
    held_out_leaves = np.empty(len(held_out.scores), np.uint8)
    histograms = new_histograms(settings.n_columns, depth)
    is_drawn = draw_rows(n_rows, settings.row_share)

    for newest in range(first, n_trees):
        pace = pace_at(newest, settings)
        for _ in range(_SHARED_STEPS):
            fill_gradients(train.scores, targets, weights, settings.loss, gradients)
            function, step = _shared_step(functions, learnt.shared, gradients, settings)
            learnt.shared[function] += step
            _add_shared_step(train.scores, functions.heights[function], functions.means[function], step)
            _add_shared_step(held_out.scores, held_out_heights[function], functions.means[function], step)

        for visit in range(1 + _REFITS):
            tree = newest if visit == 0 else int((newest + 1) * np.random.random() ** 2)
            features = learnt.features[tree]
            thresholds = learnt.thresholds[tree]
            fill_gradients(train.scores, targets, weights, settings.loss, gradients)
            if visit == 0:
                bag = draw_bag(is_drawn, bag_buffer)
                drawn = _draw_function(functions, learnt.functions[:newest])
                # Where interactions are limited, half the trees keep to the groups of that function.
                open_groups = functions.groups[drawn] | (np.random.random() < 0.5)
                grow(
                    train.bins,
                    columns,
                    clip_residuals(gradients, settings.residual_limit, clipped_buffer),
                    bag,
                    draw_columns(columns.n_bins, learnt.features[:newest], settings.n_columns),
                    settings.l2,
                    settings.noise,
                    open_groups,
                    features,
                    thresholds,
                    leaves,
                    histograms,
                )
                candidates = _candidates(functions, open_groups, drawn)
                learnt.functions[tree] = best_function(
                    functions, candidates, bag, leaves, gradients, 1 << depth, settings.l2, caution
                )
            else:
                route(train.bins, np.intp(0), features, thresholds, leaves)

            function = learnt.functions[tree]
            signs = columns.signs[features]
            changes = _fit_lines(learnt.ends[tree], signs, leaves, gradients, functions, function, settings, pace)
            # A flat tree's ends are equal, so any heights will do.
            _add_to_scores(train.scores, leaves, functions.heights[function], changes)
            route(held_out.bins, np.intp(0), features, thresholds, held_out_leaves)
            _add_to_scores(held_out.scores, held_out_leaves, held_out_heights[function], changes)
