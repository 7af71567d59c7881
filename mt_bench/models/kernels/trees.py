"""Walking decision trees."""

import numpy as np

from mt_bench.arrays import Array
from mt_bench.compiling import kernel

_AT_ONCE = 256  # rows, which stay in the cache while all trees pass over them


@kernel(nogil=True)
def add_leaves(
    roots: Array,
    first_outputs: Array,
    features: Array,
    children: Array,
    inputs: Array,
    thresholds: Array,
    values: Array,
    gaps_go_left: Array,
    totals: Array,
) -> None:
    """Add each tree's leaf to each row of `totals`, tree by tree, so that a row's sum never depends on its batch."""
    for start in range(0, len(inputs), _AT_ONCE):
        for tree in range(len(roots)):
            for row in range(start, min(start + _AT_ONCE, len(inputs))):
                node = np.uintp(roots[tree])  # an unsigned index needs no test for counting from the end
                while features[node] >= 0:
                    value = inputs[row, np.uintp(features[node])]
                    goes_left = (value <= thresholds[node]) | ((value != value) & gaps_go_left[node])
                    node = np.uintp(children[node, np.uintp(not goes_left)])
                for at in range(values.shape[1]):
                    totals[row, first_outputs[tree] + at] += values[node, at]
