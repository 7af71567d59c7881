"""The lowest that a sum of trees' steps can be, as an integer programme (after Kantchelian, Tygar and Joseph, 2016).

A whole variable picks each column's cell. A step's variable can be 1 only where its box holds those cells, and a fork's
steps add up to 1 wherever the fork is reached.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.forest import Box, Forest, Fork
from mt_bench.training.master import gurobi

RESOLUTION = 1e-7  # of the largest step: the solvers cannot tell a smaller fall from none
_SCALE = 1e4  # of the largest step in the programme, so that the solvers' absolute tolerances lie below that
_GAP = 0.9  # once the lowest value is known this closely, so is its sign


@dataclass(frozen=True)
class Lowest:
    """`box` holds the best rows that were found, if any. `never_falls` says that no row's sum is under 0."""

    box: Box | None
    never_falls: bool
    solver: str


def lowest_sum(forest: Forest, forks: Sequence[Fork], seconds: float) -> Lowest:
    steps = [step for fork in forks for step in fork.steps]
    parts, count = _parts(forest, [box for box, _ in steps] + [fork.reach for fork in forks]), len(steps)
    numbers = {}
    for column, own in parts.items():
        numbers[column], count = range(count, count + len(own)), count + len(own)

    def within(column: int, mask: int) -> list[int]:
        return [number for number, part in zip(numbers[column], parts[column], strict=True) if part & mask]

    # Each is (the variables that are added, those that are subtracted, the least, the most).
    rules: list[tuple[Sequence[int], Sequence[int], float, float]] = [(own, [], 1, 1) for own in numbers.values()]
    first = 0
    for fork in forks:
        places, first = range(first, first + len(fork.steps)), first + len(fork.steps)
        reached = [number for column, mask in fork.reach.items() for number in within(column, mask)]
        rules += [(places, reached, 1 - len(fork.reach), np.inf), (places, [], 0, 1)]
        for column, mask in {pair for box, _ in fork.steps for pair in box.items()}:
            inside = [at for at in places if column in steps[at][0] and not steps[at][0][column] & ~mask]
            rules.append((inside, within(column, mask), -np.inf, 0))
    entries = [
        (at, number, sign)
        for at, (added, subtracted, _, _) in enumerate(rules)
        for sign, side in ((1, added), (-1, subtracted))
        for number in side
    ]
    rows, columns, signs = np.array(entries).T
    matrix, (least, most) = (
        sparse.csr_array((signs * 1.0, (rows, columns)), (len(rules), count)),
        np.array([rule[2:] for rule in rules], float).T,
    )
    costs = np.pad([rise for _, rise in steps], (0, count - len(steps)))
    costs *= _SCALE / np.abs(costs).max()
    solver = "Gurobi" if gurobi.is_fully_licensed() else "HiGHS"
    solve = gurobi.lowest_binary if solver == "Gurobi" else _by_highs
    chosen, bound = solve(costs, matrix, least, most, np.arange(count) >= len(steps), seconds, _GAP)
    box = None if chosen is None else {at: parts[at][int(chosen[own].argmax())] for at, own in numbers.items()}
    return Lowest(box, bound >= -RESOLUTION * _SCALE, solver)


def _parts(forest: Forest, boxes: Sequence[Box]) -> dict[int, list[int]]:
    """Each column's cells, in sets that no box parts."""
    parts: dict[int, list[int]] = {}
    for column, mask in sorted({pair for box in boxes for pair in box.items()}):
        earlier = parts.get(column, [forest.every_cell(column)])
        parts[column] = [half for part in earlier for half in (part & mask, part & ~mask) if half]
    return parts


def _by_highs(
    costs: Array, matrix: sparse.csr_array, least: Array, most: Array, is_whole: Array, seconds: float, gap: float
) -> tuple[Array | None, float]:
    options = {"time_limit": seconds, "mip_rel_gap": gap}
    found = milp(
        costs, integrality=is_whole, bounds=(0, 1), constraints=LinearConstraint(matrix, least, most), options=options
    )
    bound = found.get("mip_dual_bound") if is_whole.any() else found.fun
    return found.x, -np.inf if bound is None else float(bound)
