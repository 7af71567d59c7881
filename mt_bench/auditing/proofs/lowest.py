"""The lowest that a sum of trees' steps can be, as an integer programme (after Kantchelian, Tygar and Joseph, 2016).

Binary variables pick each column's cell. A step's variable can be 1 only where its box holds those cells, and a fork's
steps add up to 1 wherever the fork is reached.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.forest import Box, Forest, Fork
from mt_bench.training.master import gurobi

RESOLUTION = 1e-7  # of the largest step: the solvers cannot tell a smaller fall from none
_SCALE = 1e4  # of the largest step in the programme, so that the solvers' absolute tolerances lie below that
_GAP = 0.9  # once the lowest value is known this closely, so is its sign

_Choices = dict[int, dict[int, int]]  # a column -> the number of a variable -> the cells that it picks, as bits


@dataclass(frozen=True)
class Lowest:
    """`box` holds the best rows that were found, if any. `never_falls` says that no row's sum is under 0."""

    box: Box | None
    never_falls: bool
    solver: str


class _Inequality(NamedTuple):
    """low <= the sum of the `added` variables - the sum of the `subtracted` ones <= high."""

    added: Sequence[int]
    subtracted: Sequence[int]
    low: float
    high: float


def lowest_sum(forest: Forest, forks: Sequence[Fork], seconds: float) -> Lowest:
    """The variables are one for each step, and then those that pick cells."""
    rises = [step.rise for fork in forks for step in fork.steps]
    choices = _cell_variables(forest, forks, first_variable=len(rises))
    n_variables = len(rises) + sum(map(len, choices.values()))
    is_binary = np.arange(n_variables) >= len(rises)
    matrix, lows, highs = _as_matrix(list(_inequalities(forks, choices)), n_variables)
    costs = np.pad(rises, (0, n_variables - len(rises)))
    costs *= _SCALE / np.abs(costs).max()

    solver = "Gurobi" if gurobi.is_fully_licensed() else "HiGHS"
    solve = gurobi.lowest_binary if solver == "Gurobi" else _solve_with_highs
    solution, bound = solve(costs, matrix, lows, highs, is_binary, seconds, _GAP)
    box = None if solution is None else _picked_cells(solution, choices)
    return Lowest(box, never_falls=bound >= -RESOLUTION * _SCALE, solver=solver)


def _cell_variables(forest: Forest, forks: Sequence[Fork], first_variable: int) -> _Choices:
    """Cells that no box tells apart share one variable."""
    boxes = [fork.reach for fork in forks] + [step.box for fork in forks for step in fork.steps]
    groups: dict[int, list[int]] = {}
    for column, cells in sorted({side for box in boxes for side in box.items()}):
        coarser = groups.get(column, [forest.every_cell(column)])
        groups[column] = [half for group in coarser for half in (group & cells, group & ~cells) if half]
    choices = {}
    for column, column_groups in groups.items():
        choices[column] = dict(enumerate(column_groups, first_variable))
        first_variable += len(column_groups)
    return choices


def _inequalities(forks: Sequence[Fork], choices: _Choices) -> Iterator[_Inequality]:
    def picking(column: int, cells: int) -> list[int]:
        return [variable for variable, group in choices[column].items() if group & cells]

    for variables in choices.values():
        yield _Inequality(list(variables), [], 1, 1)
    first_variable = 0
    for fork in forks:
        boxes = {variable: step.box for variable, step in enumerate(fork.steps, first_variable)}
        first_variable += len(fork.steps)
        # A step is taken if all columns lead to the fork, and never more than one.
        reaching = [variable for column, cells in fork.reach.items() for variable in picking(column, cells)]
        yield _Inequality(list(boxes), reaching, 1 - len(fork.reach), np.inf)
        yield _Inequality(list(boxes), [], 0, 1)
        # The steps that lie within some cells can be taken only if one of those cells is picked.
        for column, cells in {side for box in boxes.values() for side in box.items()}:
            within = [variable for variable, box in boxes.items() if column in box and not box[column] & ~cells]
            yield _Inequality(within, picking(column, cells), -np.inf, 0)


def _as_matrix(inequalities: Sequence[_Inequality], n_variables: int) -> tuple[sparse.csr_array, Array, Array]:
    entries = []
    for row, inequality in enumerate(inequalities):
        entries += [(row, variable, 1) for variable in inequality.added]
        entries += [(row, variable, -1) for variable in inequality.subtracted]
    rows, variables, signs = np.array(entries).T
    matrix = sparse.csr_array((signs.astype(float), (rows, variables)), (len(inequalities), n_variables))
    lows = np.array([inequality.low for inequality in inequalities], float)
    highs = np.array([inequality.high for inequality in inequalities], float)
    return matrix, lows, highs


def _picked_cells(solution: Array, choices: _Choices) -> Box:
    return {column: groups[max(groups, key=solution.item)] for column, groups in choices.items()}


def _solve_with_highs(
    costs: Array, matrix: sparse.csr_array, lows: Array, highs: Array, is_binary: Array, seconds: float, gap: float
) -> tuple[Array | None, float]:
    """The best solution that was found, if any, and a lower bound on the cost of every solution."""
    result = milp(
        costs,
        integrality=is_binary,
        bounds=(0, 1),
        constraints=LinearConstraint(matrix, lows, highs),
        options={"time_limit": seconds, "mip_rel_gap": gap},
    )
    bound = result.get("mip_dual_bound") if is_binary.any() else result.fun
    return result.x, -np.inf if bound is None else float(bound)
