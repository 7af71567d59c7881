"""Proving a direction or an order of a sum of trees: tree by tree, and where a tree fails, exactly.

The sum obeys the constraint if it does so between each two neighbouring cells, and only the splits that separate
those two matter.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.cells import Cells
from mt_bench.auditing.proofs.claim import Claim, Outcome
from mt_bench.auditing.proofs.forest import Box, Forest, Fork
from mt_bench.auditing.proofs.lowest import lowest_sum
from mt_bench.auditing.proofs.moves import input_signs
from mt_bench.models.sums import WeightedTrees, together
from mt_bench.models.symmetric import Binning, SymmetricTrees

_TREE_BY_TREE = Outcome(True, "tree by tree")
_OUT_OF_TIME = Outcome(False, "the proof ran out of time")
_N_GUESSES = 20  # falls of single trees that are tried before the solver
_ROUNDING = 1e-12  # of the steps' total size


class _CellPair(NamedTuple):
    """Two cells of the constrained column, and the splits that separate them."""

    lower: int
    higher: int
    splits: Array


def prove_trees(terms: Sequence[WeightedTrees], encoder: Any, claim: Claim) -> Outcome:
    """Prove the claim for a weighted sum of trees over an encoder's inputs."""
    if not all(_has_sorted_edges(trees.binning) for _, trees in terms if isinstance(trees, SymmetricTrees)):
        return Outcome(False, "its bins are out of order")
    # A symmetric tree is a table, which is quicker to read than to walk.
    signs = input_signs(encoder, claim)
    to_walk = [(weight, trees) for weight, trees in terms if not _is_rising_table(weight, trees, signs)]
    if not to_walk:
        return _TREE_BY_TREE
    if len(to_walk) < len(terms) and _falling_pairs(_forest_of(to_walk, encoder, claim), claim) == []:
        return _TREE_BY_TREE
    return prove_forest(_forest_of(terms, encoder, claim), claim)


def _has_sorted_edges(binning: Binning) -> bool:
    edges = binning.tables[~binning.are_codes]
    return bool((edges[:, 1:] >= edges[:, :-1]).all())


def _is_rising_table(weight: float, trees: Any, signs: Array | None) -> bool:
    if not isinstance(trees, SymmetricTrees) or signs is None or weight < 0:
        return False
    return table_follows_signs(trees, signs)


def table_follows_signs(trees: SymmetricTrees, signs: Array) -> bool:
    """Whether no tree goes against an input's sign."""
    category_inputs = trees.binning.sources[trees.binning.are_codes]
    return _has_sorted_edges(trees.binning) and not signs[category_inputs].any() and not trees.breaks(signs).any()


def _forest_of(terms: Sequence[WeightedTrees], encoder: Any, claim: Claim) -> Forest:
    """Built once for all claims on the model."""
    key = hash((id(encoder), *(id(trees) for _, trees in terms)))
    if key not in claim.prepared:
        trees = together(terms, len(encoder.sources))
        forest = Forest(trees, claim, encoder.sources, lambda rows: claim.encoded(encoder, rows), encoder.states)
        claim.prepared[key] = forest
    return claim.prepared[key]


def prove_forest(forest: Forest, claim: Claim) -> Outcome:
    """Where some tree falls, find rows for which the whole sum falls, or prove that there are none."""
    pairs = _falling_pairs(forest, claim)
    if pairs is None:
        return _OUT_OF_TIME
    if not pairs:
        return _TREE_BY_TREE
    failure = None
    solver = ""
    for pair in pairs:
        if claim.seconds_left <= 0:
            return _OUT_OF_TIME
        candidates = (forest.fork(node, pair.lower, pair.higher) for node in pair.splits.tolist())
        forks = [fork for fork in candidates if fork is not None]
        cells = _guess_a_fall(forest, forks, claim)
        if cells is None:
            lowest = lowest_sum(forest, forks, max(claim.seconds_left, 0.01))
            solver = lowest.solver
            cells = None if lowest.box is None else _nearest_cells(forest, claim, lowest.box)
            if cells is None or not _sum_falls(forks, cells):
                if not lowest.never_falls:
                    failure = _OUT_OF_TIME
                continue
        failure = Outcome(False, "its trees go against it somewhere, but no prediction there does")
        if claim.confirm(_counter_example(forest, claim, cells, pair)):
            break
    return failure or Outcome(True, f"for the sum of its trees, by {solver}")


def _falling_pairs(forest: Forest, claim: Claim) -> list[_CellPair] | None:
    """The pairs of cells between which some tree falls. None if time ran out."""
    if claim.sign:
        cells = np.flatnonzero(~np.isnan(_quantities(forest.cells[claim.position], claim)))
        neighbours = np.column_stack([cells[:-1], cells[1:]])[:, :: claim.sign]
    else:
        neighbours = claim.pairs
    splits = forest.splits_on(claim.position)
    pairs = []
    for lower, higher in neighbours.tolist():
        if claim.seconds_left <= 0:
            return None
        separating, doubtful = forest.separating(splits, lower, higher)
        forks = (forest.fork(node, lower, higher, only_falls=True) for node in doubtful.tolist())
        if any(fork and fork.steps for fork in forks):
            pairs.append(_CellPair(lower, higher, separating))
    return pairs


def _quantities(cells: Cells, claim: Claim) -> Array:
    """For each interval of the constrained column, a value that the direction speaks of, or NaN if it has none.

    An interval that holds nothing but codes has none, so the intervals on either side of it are neighbours.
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


def _guess_a_fall(forest: Forest, forks: Sequence[Fork], claim: Claim) -> list[int] | None:
    """A cell for each column at which the sum falls, if there is one where a single tree falls most."""
    falls = [step for fork in forks for step in fork.steps if step.rise < 0]
    falls.sort(key=lambda step: step.rise)
    for step in falls[:_N_GUESSES]:
        cells = _nearest_cells(forest, claim, step.box)
        if _sum_falls(forks, cells):
            return cells
    return None


def _nearest_cells(forest: Forest, claim: Claim, box: Box) -> list[int]:
    """For each column, the cell of the box that is nearest to the anchor's value."""
    nearest = []
    for column, (cells, value) in enumerate(zip(forest.cells, claim.anchor, strict=True)):
        distances = np.nan_to_num(np.abs(cells.values - value), nan=np.inf)
        by_distance = np.argsort(distances, stable=True).tolist()
        allowed = box.get(column, forest.every_cell(column))
        nearest.append(next(cell for cell in by_distance if allowed >> cell & 1))
    return nearest


def _sum_falls(forks: Sequence[Fork], cells: Sequence[int]) -> bool:
    def is_in(box: Box) -> bool:
        return all(allowed >> cells[column] & 1 for column, allowed in box.items())

    rises = [step.rise for fork in forks if is_in(fork.reach) for step in fork.steps if is_in(step.box)]
    return sum(rises) < -_ROUNDING * sum(map(abs, rises))


def _counter_example(forest: Forest, claim: Claim, cells: Sequence[int], pair: _CellPair) -> Array:
    """Two rows in these cells, which differ only in the constrained column."""
    row = [column_cells.values[cell] for column_cells, cell in zip(forest.cells, cells, strict=True)]
    rows = np.tile(row, (2, 1))
    constrained = forest.cells[claim.position]
    values = _quantities(constrained, claim) if claim.sign else constrained.values
    rows[:, claim.position] = values[[pair.lower, pair.higher]]
    return rows
