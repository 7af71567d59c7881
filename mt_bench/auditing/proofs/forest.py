"""A sum of trees over the cells of the user's columns, and what it does when one column moves between two cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.cells import cells_of, split_points
from mt_bench.auditing.proofs.claim import Claim
from mt_bench.models.sums import goes_left
from mt_bench.models.trees import Trees
from mt_bench.schema.states import States

Box = dict[int, int]  # a column -> the cells that a row may have there, as the bits of a number


class Step(NamedTuple):
    """For the rows in `box`, a tree's value changes by `rise` between the lower and the higher cell."""

    box: Box
    rise: float


@dataclass(frozen=True)
class Fork:
    """A split that sends the two cells different ways. The rows in `reach` come to it, and `steps` divides them up."""

    reach: Box
    steps: list[Step]


class Forest:
    """`trees` comes from `together`. Its inputs are `encode` of rows, and `sources` has the column behind each."""

    def __init__(
        self,
        trees: Trees,
        claim: Claim,
        sources: Array,
        encode: Callable[[Array], Array],
        states: tuple[States, ...],
        *,
        has_gaps: bool = True,
    ) -> None:
        self._trees = trees
        points = split_points(trees, claim.schema, sources, encode)
        learnt_codes = {state.position: state.codes for state in states}
        self.cells = []
        for position, column in enumerate(claim.schema.columns):
            codes = learnt_codes.get(position, np.zeros(0))
            is_mark = partial(claim.is_mark, position)
            self.cells.append(cells_of(column, points[position], codes, is_mark, has_gaps=has_gaps))
        most_cells = max(len(cells.values) for cells in self.cells)
        rows = np.column_stack([np.resize(cells.values, most_cells) for cells in self.cells])
        self._inputs = encode(rows)  # (cells, inputs)

        splits = np.flatnonzero(trees.features >= 0)
        parents = np.full(len(trees.features), -1)
        parents[trees.children[splits]] = splits[:, None]
        self._column_array = np.where(trees.features >= 0, sources[trees.features], -1)
        self._lowest_array = _reduce_leaves(trees, splits, np.minimum)
        self._highest_array = _reduce_leaves(trees, splits, np.maximum)

        # The walks take one node at a time, for which lists are several times as fast as arrays.
        self._parents = parents.tolist()
        self._children = trees.children.tolist()
        self._columns = self._column_array.tolist()
        self._lowest = self._lowest_array.tolist()
        self._highest = self._highest_array.tolist()
        self._left_by_question: dict[tuple[float, ...], int] = {}
        self._left_by_node: dict[int, int] = {}

    def every_cell(self, column: int) -> int:
        return (1 << len(self.cells[column].values)) - 1

    def splits_on(self, column: int) -> Array:
        return np.flatnonzero(self._column_array == column)

    def separating(self, splits: Array, lower: int, higher: int) -> tuple[Array, Array]:
        """Those of a column's `splits` that separate two of its cells, and those of them that might cause a fall."""
        trees = self._trees
        features = trees.features[splits]
        lower_goes_left = goes_left(trees, splits, self._inputs[lower, features])
        higher_goes_left = goes_left(trees, splits, self._inputs[higher, features])
        is_separating = lower_goes_left != higher_goes_left
        nodes = splits[is_separating]
        higher_side = lower_goes_left[is_separating].astype(int)
        lower_children = trees.children[nodes, 1 - higher_side]
        higher_children = trees.children[nodes, higher_side]
        may_fall = self._highest_array[lower_children] > self._lowest_array[higher_children]
        return nodes, nodes[may_fall]

    def fork(self, node: int, lower: int, higher: int, *, only_falls: bool = False) -> Fork | None:
        """None if the two cells cannot both come to the node. With `only_falls`, it stops at the first fall."""
        reach = self._box_of(node)
        both_cells = 1 << lower | 1 << higher
        reaching_cells = reach.pop(self._columns[node], both_cells)
        if reaching_cells & both_cells != both_cells or not all(reach.values()):
            return None
        return Fork(reach, self._steps(node, lower, higher, reach, only_falls))

    def _box_of(self, node: int) -> Box:
        """The rows that come to a node."""
        box: Box = {}
        parent = self._parents[node]
        while parent >= 0:
            column = self._columns[parent]
            left = self._left_cells(parent)
            cells = left if self._children[parent][0] == node else ~left
            box[column] = box.get(column, self.every_cell(column)) & cells
            node = parent
            parent = self._parents[node]
        return box

    def _steps(self, start: int, lower: int, higher: int, reach: Box, only_falls: bool) -> list[Step]:
        """Walk the row with the lower cell down to its leaves, and from each of those the row with the higher cell."""
        lowest, highest = self._lowest, self._highest
        moving_column = self._columns[start]
        steps = []
        waiting = [(start, start, reach)]
        while waiting:
            lower_node, higher_node, box = waiting.pop()
            if only_falls and highest[lower_node] <= lowest[higher_node]:
                continue
            walks_lower = lowest[lower_node] < highest[lower_node]
            node = lower_node if walks_lower else higher_node
            if lowest[node] == highest[node]:  # both rows' values are settled
                steps.append(Step(box, lowest[higher_node] - lowest[lower_node]))
                if only_falls:
                    break
                continue
            column = self._columns[node]
            if column == moving_column:
                allowed = 1 << (lower if walks_lower else higher)
            else:
                allowed = box.get(column, self.every_cell(column))
            left = self._left_cells(node)
            for child, cells in zip(self._children[node], (allowed & left, allowed & ~left), strict=True):
                if cells:
                    narrowed = box if cells == allowed else box | {column: cells}
                    waiting.append((child, higher_node, narrowed) if walks_lower else (lower_node, child, narrowed))
        return steps

    def _left_cells(self, node: int) -> int:
        """The cells that go left at a split. Many splits ask the same question, so each is worked out once."""
        if node in self._left_by_node:
            return self._left_by_node[node]
        trees = self._trees
        assert trees.set_numbers is not None
        question = (trees.features[node], trees.thresholds[node], trees.gaps_go_left[node], trees.set_numbers[node])
        if question not in self._left_by_question:
            n_cells = len(self.cells[self._columns[node]].values)
            is_left = goes_left(trees, np.array(node), self._inputs[:n_cells, trees.features[node]])
            bits = np.packbits(is_left, bitorder="little")
            self._left_by_question[question] = int.from_bytes(bits.tobytes(), "little")
        self._left_by_node[node] = self._left_by_question[question]
        return self._left_by_node[node]


def _reduce_leaves(trees: Trees, splits: Array, operation: np.ufunc) -> Array:
    """For each node, the minimum or the maximum of the leaves under it."""
    values = trees.values[:, 0].copy()
    is_known = trees.features < 0
    while len(splits):
        is_ready = is_known[trees.children[splits]].all(axis=1)
        ready = splits[is_ready]
        values[ready] = operation.reduce(values[trees.children[ready]], axis=1)
        is_known[ready] = True
        splits = splits[~is_ready]
    return values
