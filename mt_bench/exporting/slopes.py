"""A model with limits on its slope in ONNX, step by step as `SlopeLimited` predicts.

The rows are repeated, once for each knot, so the model inside is in the graph only once. A matrix of curves has a line
for each knot, and a column for each output and row.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.exporting.columns import Columns
from mt_bench.exporting.graph import Graph, Value
from mt_bench.exporting.links import export_outputs, export_scores_of_outputs
from mt_bench.models.sloped import SlopeLimited


def export_slope_limited(
    graph: Graph, columns: Columns, model: SlopeLimited, weight: float, export_inner: Callable[..., Value]
) -> list[Value]:
    values, is_off_scale = _limited_column(graph, columns, model)
    # A row with a gap or a code keeps it in all its copies, so that any copy gives its score.
    read_at = graph.Where(is_off_scale, values, model.read_at[:, None])
    inner_scores = export_inner(graph, _repeated_rows(graph, columns, model, read_at), model.model)
    at_knots = _by_knot(graph, inner_scores, len(model.knots), values)

    heights = export_outputs(graph, at_knots, model.link) if model.link else at_knots
    curves = _limited_curves(graph, graph.Flatten(heights, axis=1), model)
    curves = graph.Reshape(curves, graph.Shape(at_knots), allowzero=1)  # a batch may have no rows
    limited = _interpolated(graph, curves, values, model)
    if model.link:
        limited = export_scores_of_outputs(graph, limited, model.link)
    scores = graph.Where(is_off_scale, graph.Gather(at_knots, 0), limited)
    return [scores if weight == 1 else graph.Mul(scores, weight)]


def _limited_column(graph: Graph, columns: Columns, model: SlopeLimited) -> tuple[Value, Value]:
    """A line with the column's values, and one that tells which of them the model takes as a gap or a code."""
    column = columns.schema.columns[model.position]
    if model.position in columns.codes:
        values = graph.as_floats(graph.Unsqueeze(columns.codes[model.position], [0]))
        is_off_scale = graph.Equal(values, float(len(column.categories)))
    else:
        line = [columns.positions.index(model.position)]
        values = graph.Gather(columns.numbers, line)
        is_off_scale = graph.Gather(columns.is_off_scale, line)
    if columns.fills:
        return graph.Where(is_off_scale, float(column.fill), values), graph.And(is_off_scale, False)
    return values, is_off_scale


def _repeated_rows(graph: Graph, columns: Columns, model: SlopeLimited, read_at: Value) -> Columns:
    """All rows at the first knot, then all at the second, and so on. `read_at` is (knots, rows)."""
    n_knots = len(model.knots)
    values = graph.Reshape(read_at, [-1])
    codes = {
        position: graph.as_integers(values) if position == model.position else graph.Tile(line, [n_knots])
        for position, line in columns.codes.items()
    }
    if not columns.positions:
        return replace(columns, codes=codes)
    numbers = graph.Tile(columns.numbers, [1, n_knots])
    is_off_scale = graph.Tile(columns.is_off_scale, [1, n_knots])
    is_limited = np.equal(columns.positions, model.position)[:, None]
    if is_limited.any():
        numbers = graph.Where(is_limited, values, numbers)
        if columns.fills:
            is_off_scale = graph.And(is_off_scale, ~is_limited)
    return replace(columns, numbers=numbers, is_off_scale=is_off_scale, codes=codes)


def _by_knot(graph: Graph, scores: Value, n_knots: int, values: Value) -> Value:
    """The scores of the repeated rows, as (knots, outputs, rows)."""
    shape = graph.Concat(graph.Shape(scores, end=1), [n_knots], graph.Shape(values, start=1), axis=0)
    return graph.Transpose(graph.Reshape(scores, shape, allowzero=1), perm=[1, 0, 2])


def _limited_curves(graph: Graph, heights: Value, model: SlopeLimited) -> Value:
    least_rises, most_rises = (limits[1:-1] * np.diff(model.knots) for limits in model.piece_limits)
    lines = [graph.lines(heights, knot, knot + 1) for knot in range(len(model.knots))]
    upwards = _walked(graph, lines, model.shares, least_rises, most_rises)
    downwards = _walked(graph, lines[::-1], model.shares[::-1], -most_rises[::-1], -least_rises[::-1])
    at_own_knot = graph.Mul(heights, model.shares[:, None])
    return graph.Sum(at_own_knot, graph.stacked(upwards), graph.stacked(downwards[::-1]))


def _walked(graph: Graph, lines: list[Value], shares: Array, least_rises: Array, most_rises: Array) -> list[Value]:
    """For each knot, the walks that arrive there from all earlier knots, summed by their shares."""
    sums = [graph.Mul(lines[0], 0.0)]
    walks: list[Value] = []
    for step in range(1, len(lines)):
        departing = graph.stacked([*walks, lines[step - 1]])
        floor = graph.Add(departing, least_rises[step - 1])
        cap = graph.Add(departing, most_rises[step - 1])
        arriving = graph.Min(graph.Max(lines[step], floor), cap)
        sums.append(graph.MatMul(shares[None, :step], arriving))
        walks = [arriving]
    return sums


def _interpolated(graph: Graph, curves: Value, values: Value, model: SlopeLimited) -> Value:
    """Each row's curves at its value. `curves` is (knots, outputs, rows)."""
    knots = model.knots
    fractions = graph.Clip(graph.Div(graph.Sub(values, knots[:-1, None]), np.diff(knots)[:, None]), 0.0, 1.0)
    # A knot's weight is how much of the piece before it lies below the value, less how much of the piece after it does.
    weights = graph.Sub(graph.Pad(fractions, [1, 0, 0, 0], 1.0), graph.Pad(fractions, [0, 0, 1, 0]))
    between = graph.ReduceSum(graph.Mul(curves, graph.Unsqueeze(weights, [1])), [0], keepdims=0)
    first_slope, last_slope = model.outer_slopes
    before = graph.Mul(graph.Min(graph.Sub(values, knots[0]), 0.0), first_slope)
    after = graph.Mul(graph.Max(graph.Sub(values, knots[-1]), 0.0), last_slope)
    return graph.Sum(between, before, after)
