"""Walking decision trees, and checking that they are monotone."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.compiling import kernel

_AT_ONCE = 256  # rows, which stay in the cache while all trees pass over them


@kernel(nogil=True)
def add_leaves(
    roots: Array,
    first_outputs: Array,
    features: Array,
    children: Array,
    set_numbers: Array,
    inputs: Array,
    thresholds: Array,
    values: Array,
    gaps_go_left: Array,
    sets: Array,
    totals: Array,
) -> None:
    """Add each tree's leaf to each row of `totals`, tree by tree, so that a row's sum never depends on its batch."""
    has_sets = len(sets) > 0
    for start in range(0, len(inputs), _AT_ONCE):
        for tree in range(len(roots)):
            for row in range(start, min(start + _AT_ONCE, len(inputs))):
                node = np.uintp(roots[tree])  # an unsigned index needs no test for counting from the end
                while features[node] >= 0:
                    value = inputs[row, np.uintp(features[node])]
                    goes_left = (value <= thresholds[node]) | ((value != value) & gaps_go_left[node])
                    if has_sets and set_numbers[node] >= 0 and 0 <= value < 8 * sets.shape[1]:
                        goes_left = (sets[set_numbers[node], int(value) >> 3] >> (int(value) & 7)) & 1 == 1
                    node = np.uintp(children[node, np.uintp(not goes_left)])
                for at in range(values.shape[1]):
                    totals[row, first_outputs[tree] + at] += values[node, at]


@kernel(nogil=True)
def find_breaks(
    roots: Array,
    features: Array,
    children: Array,
    set_numbers: Array,
    thresholds: Array,
    values: Array,
    gaps_go_left: Array,
    sets: Array,
    signs: Array,
) -> Array:
    """For each tree, whether some row gets a value against `signs` when one of its numbers rises.

    A leaf is a box: for each input, a range (low, high] or a set of categories, and perhaps the gap. Such a row
    exists if two leaves' boxes meet in all inputs but that one, and their values are in the wrong order.
    """
    breaks, slot_of = np.zeros(len(roots), np.bool_), np.full(len(signs), -1)
    queue, inputs = np.empty(len(features), np.int64), np.empty(len(signs), np.int64)
    for tree in range(len(roots)):
        queue[0], n_nodes, n_used, at = roots[tree], 1, 0, 0
        while at < n_nodes:  # breadth first, so that the n-th split's children are the entries 2n + 1 and 2n + 2
            feature = features[queue[at]]
            if feature >= 0:
                if n_nodes + 2 > len(queue):
                    raise ValueError("A node has two parents.")
                queue[n_nodes], queue[n_nodes + 1] = children[queue[at], 0], children[queue[at], 1]
                n_nodes += 2
                if slot_of[feature] < 0:
                    slot_of[feature], inputs[n_used] = n_used, feature
                    n_used += 1
            at += 1
        low, high = np.full((n_nodes, n_used), -np.inf), np.full((n_nodes, n_used), np.inf)
        gap, is_category = np.ones((n_nodes, n_used), np.bool_), np.zeros(n_used, np.bool_)
        allowed, left = np.full((n_nodes, n_used, sets.shape[1]), 255, np.uint8), 1
        for at in range(n_nodes):
            node = queue[at]
            if features[node] < 0:
                continue
            for child in range(left, left + 2):
                for slot in range(n_used):
                    low[child, slot], high[child, slot], gap[child, slot] = low[at, slot], high[at, slot], gap[at, slot]
                    for byte in range(sets.shape[1]):
                        allowed[child, slot, byte] = allowed[at, slot, byte]
            slot = slot_of[features[node]]
            gap[left + 1 if gaps_go_left[node] else left, slot] = False
            if set_numbers[node] >= 0:
                is_category[slot] = True
                for byte in range(sets.shape[1]):
                    allowed[left, slot, byte] &= sets[set_numbers[node], byte]
                    allowed[left + 1, slot, byte] &= 255 - sets[set_numbers[node], byte]
            else:
                high[left, slot] = min(high[at, slot], thresholds[node])
                low[left + 1, slot] = max(low[at, slot], thresholds[node])
            left += 2
        for a in range(n_nodes):
            for b in range(n_nodes if features[queue[a]] < 0 else 0):
                if features[queue[b]] >= 0 or values[queue[a], 0] <= values[queue[b], 0]:
                    continue
                n_apart, apart = 0, 0
                for slot in range(n_used):
                    meet = gap[a, slot] and gap[b, slot]
                    if is_category[slot]:
                        for byte in range(sets.shape[1]):
                            meet = meet or (allowed[a, slot, byte] & allowed[b, slot, byte]) > 0
                    elif max(low[a, slot], low[b, slot]) < min(high[a, slot], high[b, slot]):
                        meet = True
                    if not meet:
                        n_apart, apart = n_apart + 1, slot
                        if n_apart > 1:
                            break
                if n_apart == 1 and signs[inputs[apart]] != 0:
                    has_numbers = low[a, apart] < high[a, apart] and low[b, apart] < high[b, apart]
                    is_wrong = (low[a, apart] < low[b, apart]) == (signs[inputs[apart]] > 0)
                    breaks[tree] = breaks[tree] or is_category[apart] or (has_numbers and is_wrong)
        for slot in range(n_used):
            slot_of[inputs[slot]] = -1
    return breaks
