"""Proving a direction or an order of a sum of trees: tree by tree, and where a tree fails, exactly.

The sum obeys the constraint if it does so between each two neighbouring cells, and only the splits that part
those two matter.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.cells import Cells
from mt_bench.auditing.proofs.claim import Claim, Outcome
from mt_bench.auditing.proofs.forest import Box, Forest, Fork
from mt_bench.auditing.proofs.lowest import lowest_sum
from mt_bench.auditing.proofs.moves import input_signs
from mt_bench.models.sums import together
from mt_bench.models.symmetric import SymmetricTrees
from mt_bench.models.trees import Trees

_BY_TREE, _OUT_OF_TIME = Outcome(True, "tree by tree"), Outcome(False, "the proof ran out of time")
_GUESSES = 20  # falls of single trees that are tried before the solver
_ROUNDING = 1e-12  # of the steps' total size


def prove_trees(terms: Sequence[tuple[float, Trees | SymmetricTrees]], encoder: Any, claim: Claim) -> Outcome:
    def forest(chosen: Sequence[tuple[float, Trees | SymmetricTrees]]) -> Forest:
        key = hash((id(encoder), *(id(own) for _, own in chosen)))
        if key not in claim.prepared:
            trees = together(chosen, len(encoder.sources))
            claim.prepared[key] = Forest(
                trees, claim, encoder.sources, lambda rows: claim.encoded(encoder, rows), encoder.states
            )
        return claim.prepared[key]

    edges = [own.binning.tables[~own.binning.are_codes] for _, own in terms if isinstance(own, SymmetricTrees)]
    if not all((own[:, 1:] >= own[:, :-1]).all() for own in edges):
        return Outcome(False, "its bins are out of order")
    # A symmetric tree is a table, which is quicker to read than to walk.
    signs = input_signs(encoder, claim)
    walked = [(weight, own) for weight, own in terms if not _is_rising_table(weight, own, signs)]
    if not walked or (len(walked) < len(terms) and _falling_pairs(forest(walked), claim) == []):
        return _BY_TREE
    return prove_forest(forest(terms), claim)


def _is_rising_table(weight: float, trees: Any, signs: Array | None) -> bool:
    if not isinstance(trees, SymmetricTrees) or signs is None or weight < 0:
        return False
    return not signs[trees.binning.sources[trees.binning.are_codes]].any() and not trees.breaks(signs).any()


def prove_forest(forest: Forest, claim: Claim) -> Outcome:
    if not (falling := _falling_pairs(forest, claim)):
        return _OUT_OF_TIME if falling is None else _BY_TREE
    left_open, solver = None, ""
    for lower, higher, nodes in falling:
        if claim.seconds_left <= 0:
            return _OUT_OF_TIME
        forks = list(filter(None, (forest.fork(node, lower, higher) for node in nodes.tolist())))
        guesses = sorted((step for fork in forks for step in fork.steps if step[1] < 0), key=lambda step: step[1])
        cells = (_cells_in(forest, claim, box) for box, _ in guesses[:_GUESSES])
        if (found := next((own for own in cells if _falls(forks, own)), None)) is None:
            lowest = lowest_sum(forest, forks, max(claim.seconds_left, 0.01))
            solver, found = lowest.solver, None if lowest.box is None else _cells_in(forest, claim, lowest.box)
            if found is None or not _falls(forks, found):
                left_open = left_open if lowest.never_falls else _OUT_OF_TIME
                continue
        rows = np.tile([own.values[cell] for own, cell in zip(forest.cells, found, strict=True)], (2, 1))
        cells_along = forest.cells[claim.position]
        values = _quantities(cells_along, claim) if claim.sign else cells_along.values
        rows[:, claim.position] = values[[lower, higher]]
        left_open = Outcome(False, "its trees go against it somewhere, but no prediction there does")
        if claim.confirm(rows):
            break
    return left_open or Outcome(True, f"for the sum of its trees, by {solver}")


def _quantities(cells: Cells, claim: Claim) -> Array:
    """For each stretch of the constrained column, a value that the direction speaks of, or NaN if it has none.

    A stretch that holds nothing but codes has none, so the stretches on either side of it are neighbours.
    """
    low, high = claim.domain
    first = np.maximum(np.nextafter(cells.lows, np.inf), low)
    last = np.minimum(cells.highs, high)
    usual = cells.values[: len(first)].clip(low, high)
    quantities = np.full(len(first), np.nan)
    # The later ones are preferred, as they are easier to read.
    for values in (first, last, np.nextafter(usual, -np.inf), np.nextafter(usual, np.inf), usual):
        is_usable = (values >= first) & (values <= last) & ~claim.is_mark(claim.position, values)
        quantities = np.where(is_usable, values, quantities)
    return quantities


def _falling_pairs(forest: Forest, claim: Claim) -> list[tuple[int, int, Array]] | None:
    """The pairs of cells between which some tree falls, each with the splits that part it. None if out of time."""
    if claim.sign:
        line = np.flatnonzero(~np.isnan(_quantities(forest.cells[claim.position], claim)))
        pairs = np.column_stack([line[:-1], line[1:]])[:, :: claim.sign]
    else:
        pairs = claim.pairs
    found = []
    for lower, higher, nodes, doubtful in forest.parting(claim.position, pairs):
        if claim.seconds_left <= 0:
            return None
        forks = (forest.fork(node, lower, higher, only_falls=True) for node in doubtful.tolist())
        if any(fork and fork.steps for fork in forks):
            found.append((lower, higher, nodes))
    return found


def _cells_in(forest: Forest, claim: Claim, box: Box) -> list[int]:
    """For each column, the cell of the box that is nearest to the anchor's value."""
    chosen = []
    for column, (cells, own) in enumerate(zip(forest.cells, claim.anchor, strict=True)):
        distances = np.nan_to_num(np.abs(cells.values - own), nan=np.inf)
        mask = box.get(column, -1)
        chosen.append(next(cell for cell in np.argsort(distances, stable=True).tolist() if mask >> cell & 1))
    return chosen


def _falls(forks: Sequence[Fork], cells: Sequence[int]) -> bool:
    def holds(box: Box) -> bool:
        return all(mask >> cells[column] & 1 for column, mask in box.items())

    rises = [rise for fork in forks if holds(fork.reach) for box, rise in fork.steps if holds(box)]
    return sum(rises) < -_ROUNDING * sum(map(abs, rises))
