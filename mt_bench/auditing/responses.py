"""What a report draws for a feature: the mean prediction if all rows had one value there, and some single rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.words import in_words
from mt_bench.auditing.averaging import affordable_rows, distinct_rows, prediction_cost
from mt_bench.auditing.curves import N_POINTS, constrained_grids, range_grid
from mt_bench.auditing.target import AuditTarget
from mt_bench.schema.columns import NO_CATEGORY, Feature

GAP = "(missing)"
OTHER_CATEGORIES = "(others)"
_N_SINGLE_ROWS = 10
_FEW_POINTS = 11  # along a feature, where a prediction is costly
_LEAST_ROWS = 1000  # behind a mean
_MOST_CELLS = 40_000_000  # that the model is shown for all the means, unless that leaves too few rows
_CELLS_AT_ONCE = 4_000_000
_MOST_UNNAMED_CODES = 10  # of those outside a range of real values, which may be countless


@dataclass(frozen=True)
class State:
    """A cell that is off its column's scale: a gap, a special code, or a category that the model lacks."""

    name: str
    share: float  # of the rows
    mean: float


@dataclass(frozen=True)
class Response:
    """`mean` is over `n_rows` rows, at each of `values`. `single_rows` has a line for each of a few rows' labels.

    Behind them are the `curves` of the target's rows at `anchors`, along `grid`, which is `values` as numbers.
    """

    feature: Hashable
    is_unordered: bool
    values: pd.Series
    mean: Array
    n_rows: int
    single_rows: pd.DataFrame
    states: list[State]
    anchors: Array
    grid: Array
    curves: Array


def responses(target: AuditTarget, others: Sequence[Feature] = ()) -> list[Response]:
    """Along the features of the target's shape constraints, and then along `others`.

    The means are over all of the target's rows, or over a random sample where that would take long.
    """
    grids = _grids(target, others)
    if not grids:
        return []
    n_points = sum(map(len, grids.values()))
    averaged = affordable_rows(target.predictor, target.table, n_points, most_cells=_MOST_CELLS, least=_LEAST_ROWS)
    return [_response(target, position, grid, averaged) for position, grid in grids.items()]


def _grids(target: AuditTarget, others: Sequence[Feature]) -> dict[int, Array]:
    """By the position of a column. One of categories has them all, whichever of them a constraint names."""
    n_points = N_POINTS if prediction_cost(target.predictor) == 1 else _FEW_POINTS
    grids = constrained_grids(target, n_points, zoom=True)
    for position in map(target.schema.position, others):
        column = target.schema.columns[position]
        grid = range_grid(target.seen(position), (column.low, column.high), n_points, zoom=True)
        if column.whole:
            grid = np.unique(grid.round())
        grids[position] = grid[~target.is_mark(position, grid)]
    for position in grids:
        categories = target.schema.columns[position].categories
        if categories:
            grids[position] = np.arange(len(categories), dtype=float)
    return {position: grid for position, grid in grids.items() if len(grid)}


def _response(target: AuditTarget, position: int, grid: Array, averaged: Array) -> Response:
    column = target.schema.columns[position]
    # Rows that differ in this feature alone have one curve, so it is predicted once.
    other_cells = target.table.iloc[averaged].copy()
    other_cells[column.name] = 0
    firsts, kind_of_row, counts = distinct_rows(other_cells)
    anchors = averaged[firsts]

    step = max(_CELLS_AT_ONCE // (len(grid) * target.table.shape[1]), 1)
    batches = np.split(anchors, range(step, len(anchors), step))
    curves = np.concatenate([target.responses(batch, {position: np.tile(grid, (len(batch), 1))}) for batch in batches])

    states = []
    for name, is_in_state in _states(target, position).items():
        # A real cell is copied, as only the table knows how its type spells a gap.
        table = target.table.iloc[anchors].reset_index(drop=True)
        table[column.name] = target.table[column.name].array.take(np.full(len(table), is_in_state.argmax()))
        predictions = target.predictions(table)
        states.append(State(name, float(is_in_state.mean()), float(np.average(predictions, weights=counts))))

    drawn = np.unique(np.linspace(0, len(averaged) - 1, _N_SINGLE_ROWS).astype(int))
    return Response(
        feature=column.name,
        is_unordered=column.kind == "category",
        values=pd.Series(column.to_values(grid)).astype(object),
        mean=np.average(curves, axis=0, weights=counts),
        n_rows=len(averaged),
        single_rows=pd.DataFrame(curves[kind_of_row[drawn]], target.table.index[averaged[drawn]]),
        states=states,
        anchors=anchors,
        grid=grid,
        curves=curves,
    )


def _states(target: AuditTarget, position: int) -> dict[str, Array]:
    """For each state that some row is in, which rows those are."""
    column = target.schema.columns[position]
    values = target.rows_with_gaps[:, position]
    rows_by_state = {}
    if column.categories:
        is_gap = target.table[column.name].isna().to_numpy()
        rows_by_state[OTHER_CATEGORIES] = (np.isnan(values) | (values == NO_CATEGORY)) & ~is_gap
    else:
        is_gap = np.isnan(values)
    if column.special:
        codes = pd.Series(values[column.special.holds(values)]).value_counts().index
        unnamed = [code for code in codes if code not in column.special.codes]
        for code in sorted([*column.special.codes, *unnamed[:_MOST_UNNAMED_CODES]]):
            rows_by_state[f"code {in_words(code)}"] = values == code
    rows_by_state[GAP] = is_gap
    return {name: is_in_state for name, is_in_state in rows_by_state.items() if is_in_state.any()}
