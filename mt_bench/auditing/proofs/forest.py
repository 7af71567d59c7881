"""A sum of trees over the cells of the user's columns, and what it does when one column moves between two cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.cells import cells_of, last_lefts
from mt_bench.auditing.proofs.claim import Claim
from mt_bench.models.sums import goes_left
from mt_bench.models.trees import Trees
from mt_bench.schema.states import States

Box = dict[int, int]  # a column -> the cells that a row may have there, as the bits of a number


@dataclass(frozen=True)
class Fork:
    """A split that parts the two cells. The rows in `reach` come to it, and `steps` has their rises."""

    reach: Box
    steps: list[tuple[Box, float]]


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
        self.trees, schema = trees, claim.schema
        codes, ends = {own.position: own.codes for own in states}, last_lefts(trees, schema, sources, encode)
        self.cells = [
            cells_of(column, ends[at], codes.get(at, np.zeros(0)), partial(claim.is_mark, at), has_gaps=has_gaps)
            for at, column in enumerate(schema.columns)
        ]
        depth = max(len(own.values) for own in self.cells)
        self._inputs = encode(np.column_stack([np.resize(own.values, depth) for own in self.cells]))  # (cells, inputs)
        splits = np.flatnonzero(trees.features >= 0)
        self._column_of = np.where(trees.features >= 0, sources[trees.features], -1)
        parents = np.full(len(trees.features), -1)
        parents[trees.children[splits]] = splits[:, None]
        self._least, self._most = (_over_leaves(trees, splits, pick) for pick in (np.minimum, np.maximum))
        # The walks take one node at a time, for which lists are several times as fast as arrays.
        self._parents, self._children, self._columns = (
            parents.tolist(),
            trees.children.tolist(),
            self._column_of.tolist(),
        )
        self._lows, self._highs = self._least.tolist(), self._most.tolist()
        self._masks: dict[tuple[float, ...], int] = {}
        self._node_masks: dict[int, int] = {}

    def every_cell(self, column: int) -> int:
        return (1 << len(self.cells[column].values)) - 1

    def _left(self, node: int) -> int:
        """The cells that go left at a split."""
        if node not in self._node_masks:
            trees = self.trees
            key = tuple(own[node] for own in (trees.features, trees.thresholds, trees.gaps_go_left, trees.set_numbers))  # type: ignore[index]
            if key not in self._masks:
                values = self._inputs[: len(self.cells[self._columns[node]].values), trees.features[node]]
                bits = np.packbits(goes_left(trees, np.array(node), values), bitorder="little")
                self._masks[key] = int.from_bytes(bits.tobytes(), "little")
            self._node_masks[node] = self._masks[key]
        return self._node_masks[node]

    def parting(self, column: int, pairs: Array) -> Iterator[tuple[int, int, Array, Array]]:
        """For each (lower, higher) pair of cells, the splits that part it, and those that might make it fall."""
        nodes = np.flatnonzero(self._column_of == column)
        features = self.trees.features[nodes]
        for lower, higher in pairs.tolist():
            lower_left, higher_left = (
                goes_left(self.trees, nodes, self._inputs[cell, features]) for cell in (lower, higher)
            )
            own, side = nodes[is_parted := lower_left != higher_left], lower_left[is_parted].astype(int)
            before, after = self.trees.children[own, 1 - side], self.trees.children[own, side]
            yield lower, higher, own, own[self._most[before] > self._least[after]]

    def fork(self, node: int, lower: int, higher: int, *, only_falls: bool = False) -> Fork | None:
        """None if the two cells cannot both come to the node. With `only_falls`, it stops at the first fall."""
        column, reach, child = self._columns[node], Box(), node
        while (parent := self._parents[child]) >= 0:
            mask, at = self._left(parent), self._columns[parent]
            reach[at] = reach.get(at, self.every_cell(at)) & (mask if self._children[parent][0] == child else ~mask)
            child = parent
        both = 1 << lower | 1 << higher
        if reach.pop(column, both) & both != both or not all(reach.values()):
            return None
        steps, waiting = list[tuple[Box, float]](), [(node, node, reach)]
        while waiting and not (only_falls and steps):
            before, after, box = waiting.pop()
            if only_falls and self._highs[before] <= self._lows[after]:
                continue
            is_first = self._lows[before] < self._highs[before]
            if self._lows[own := before if is_first else after] == self._highs[own]:
                steps.append((box, self._lows[after] - self._lows[before]))
                continue
            at, mask = self._columns[own], self._left(own)
            allowed = 1 << (lower if is_first else higher) if at == column else box.get(at, self.every_cell(at))
            for child, cells in zip(self._children[own], (allowed & mask, allowed & ~mask), strict=True):
                if cells:
                    narrowed = box if cells == allowed else box | {at: cells}
                    waiting.append((child, after, narrowed) if is_first else (before, child, narrowed))
        return Fork(reach, steps)


def _over_leaves(trees: Trees, splits: Array, pick: np.ufunc) -> Array:
    """For each node, the least or the most of the leaves under it."""
    found, is_known = trees.values[:, 0].copy(), trees.features < 0
    while len(splits):
        is_ready = is_known[trees.children[splits]].all(axis=1)
        ready, splits = splits[is_ready], splits[~is_ready]
        found[ready], is_known[ready] = pick.reduce(found[trees.children[ready]], axis=1), True
    return found
