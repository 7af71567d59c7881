"""Walking decision trees, and checking that they are monotone."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.compiling import kernel

_AT_ONCE = 256  # rows, which stay in the cache while all trees pass over them

# For each node and slot: the range's low and high end, whether a gap belongs, and the categories as bits.
# Then, for each slot, whether it holds categories.
_Boxes = tuple[Array, Array, Array, Array, Array]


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
                for output in range(values.shape[1]):
                    totals[row, first_outputs[tree] + output] += values[node, output]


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
    breaks = np.zeros(len(roots), np.bool_)
    # Each input that the tree at hand splits on gets a slot, so that a box is no wider than it need be.
    slot_of_input = np.full(len(signs), -1)
    input_of_slot = np.empty(len(signs), np.int64)
    queue = np.empty(len(features), np.int64)
    for tree in range(len(roots)):
        nodes = _breadth_first(roots[tree], features, children, queue)
        n_slots = 0
        for node in nodes:
            if features[node] >= 0 and slot_of_input[features[node]] < 0:
                slot_of_input[features[node]] = n_slots
                input_of_slot[n_slots] = features[node]
                n_slots += 1
        boxes = _boxes(nodes, features, set_numbers, thresholds, gaps_go_left, sets, slot_of_input, n_slots)
        breaks[tree] = _has_leaves_out_of_order(nodes, features, values, boxes, input_of_slot, signs)
        for slot in range(n_slots):
            slot_of_input[input_of_slot[slot]] = -1
    return breaks


@kernel(nogil=True)
def _breadth_first(root: int, features: Array, children: Array, queue: Array) -> Array:
    """A tree's nodes, as the start of `queue`. The n-th split's children are the entries 2n + 1 and 2n + 2."""
    queue[0] = root
    n_nodes = 1
    n_visited = 0
    while n_visited < n_nodes:
        node = queue[n_visited]
        n_visited += 1
        if features[node] >= 0:
            if n_nodes + 2 > len(queue):
                raise ValueError("A node has two parents.")
            queue[n_nodes] = children[node, 0]
            queue[n_nodes + 1] = children[node, 1]
            n_nodes += 2
    return queue[:n_nodes]


@kernel(nogil=True)
def _boxes(
    nodes: Array,
    features: Array,
    set_numbers: Array,
    thresholds: Array,
    gaps_go_left: Array,
    sets: Array,
    slot_of_input: Array,
    n_slots: int,
) -> _Boxes:
    """The rows that come to each of a tree's nodes, which are in breadth-first order."""
    n_bytes = sets.shape[1]
    low = np.full((len(nodes), n_slots), -np.inf)
    high = np.full((len(nodes), n_slots), np.inf)
    has_gap = np.ones((len(nodes), n_slots), np.bool_)
    categories = np.full((len(nodes), n_slots, n_bytes), 255, np.uint8)
    is_categorical = np.zeros(n_slots, np.bool_)
    left = 1
    for parent in range(len(nodes)):
        node = nodes[parent]
        if features[node] < 0:
            continue
        right = left + 1
        for child in range(left, right + 1):
            for slot in range(n_slots):
                low[child, slot] = low[parent, slot]
                high[child, slot] = high[parent, slot]
                has_gap[child, slot] = has_gap[parent, slot]
                for byte in range(n_bytes):
                    categories[child, slot, byte] = categories[parent, slot, byte]
        slot = slot_of_input[features[node]]
        has_gap[right if gaps_go_left[node] else left, slot] = False
        if set_numbers[node] >= 0:
            is_categorical[slot] = True
            for byte in range(n_bytes):
                categories[left, slot, byte] &= sets[set_numbers[node], byte]
                categories[right, slot, byte] &= 255 - sets[set_numbers[node], byte]
        else:
            high[left, slot] = min(high[parent, slot], thresholds[node])
            low[right, slot] = max(low[parent, slot], thresholds[node])
        left += 2
    return low, high, has_gap, categories, is_categorical


@kernel(nogil=True)
def _has_leaves_out_of_order(
    nodes: Array, features: Array, values: Array, boxes: _Boxes, input_of_slot: Array, signs: Array
) -> bool:
    """Whether two leaves are apart in one input alone, and the one with the larger value is on the wrong side."""
    low, high, has_gap, categories, is_categorical = boxes
    for larger in range(len(nodes)):
        if features[nodes[larger]] >= 0:
            continue
        for smaller in range(len(nodes)):
            if features[nodes[smaller]] >= 0 or values[nodes[larger], 0] <= values[nodes[smaller], 0]:
                continue
            n_apart = 0
            apart = 0  # the last slot in which the two boxes do not meet
            for slot in range(len(is_categorical)):
                meet = has_gap[larger, slot] and has_gap[smaller, slot]
                if is_categorical[slot]:
                    for byte in range(categories.shape[2]):
                        meet = meet or (categories[larger, slot, byte] & categories[smaller, slot, byte]) > 0
                elif max(low[larger, slot], low[smaller, slot]) < min(high[larger, slot], high[smaller, slot]):
                    meet = True
                if not meet:
                    n_apart += 1
                    apart = slot
                    if n_apart > 1:
                        break
            if n_apart != 1 or signs[input_of_slot[apart]] == 0:
                continue
            have_numbers = low[larger, apart] < high[larger, apart] and low[smaller, apart] < high[smaller, apart]
            larger_comes_first = low[larger, apart] < low[smaller, apart]
            must_rise = signs[input_of_slot[apart]] > 0
            if is_categorical[apart] or (have_numbers and larger_comes_first == must_rise):
                return True
    return False
