"""From the user's columns to a model's encoded inputs, in ONNX."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.exporting.columns import Columns, category_values
from mt_bench.exporting.graph import Graph, Value
from mt_bench.schema.columns import Column
from mt_bench.schema.encoder import Encoder, Tails
from mt_bench.schema.native import NativeEncoder
from mt_bench.schema.states import States


@dataclass(frozen=True)
class Inputs:
    """An encoder's result, with a line for each input. `may_be_gap` marks the inputs that can be NaN."""

    values: Value
    may_be_gap: Array


class _Block(NamedTuple):
    """Some of the inputs, and their places among all of them."""

    values: Value
    indices: Array


def encode(graph: Graph, columns: Columns, encoder: Encoder | NativeEncoder) -> Inputs:
    """What a category, a gap or a code turns into is read off the encoder itself."""
    blocks = []
    for position, codes in columns.codes.items():
        indices = np.flatnonzero(encoder.sources == position)
        if len(indices):
            table = _inputs_at(columns, encoder, position, category_values(columns.schema.columns[position]))
            blocks.append(_Block(graph.Gather(table[:, indices].T, codes, axis=1), indices))
    if columns.positions:
        blocks += _numeric_blocks(graph, columns, encoder)
    for states in encoder.states:
        if states.position in columns.positions:
            done = np.concatenate([block.indices for block in blocks])
            indices = np.setdiff1d(np.flatnonzero(encoder.sources == states.position), done)
            if len(indices):
                blocks.append(_state_block(graph, columns, encoder, states, indices))

    values = graph.stacked([block.values for block in blocks])
    order = np.argsort(np.concatenate([block.indices for block in blocks]))
    if (np.diff(order) < 0).any():
        values = graph.Gather(values, order)
    with_gaps = [position for position, column in enumerate(encoder.schema.columns) if column.kind == "category"]
    with_gaps += [states.position for states in encoder.states]
    return Inputs(values, may_be_gap=np.isin(encoder.sources, with_gaps))


def _inputs_at(columns: Columns, encoder: Encoder | NativeEncoder, position: int, values: Any) -> Array:
    """The encoder's inputs for a usual row, with each of the values in one column."""
    schema = columns.schema
    usual_row = np.array([column.fill for column in schema.columns], float)
    rows = np.tile(usual_row, (len(values), 1))
    rows[:, position] = values
    return np.asarray(encoder(schema.impute(rows) if columns.fills else rows, float))


def _state_block(
    graph: Graph, columns: Columns, encoder: Encoder | NativeEncoder, states: States, indices: Array
) -> _Block:
    """The inputs that tell whether a numeric column holds a number, a gap or one of its codes."""
    fill = columns.schema.columns[states.position].fill
    table = _inputs_at(columns, encoder, states.position, [fill, np.nan, *states.codes])
    at_number, at_gap, *at_codes = table[:, indices]
    line = [columns.positions.index(states.position)]
    flags = [graph.Gather(columns.is_off_scale, line)]
    if at_codes:
        flags.append(graph.Equal(graph.Gather(columns.numbers, line), states.codes[:, None]))
    # A code sets the first flag too, so its own flag adds only its difference from a gap.
    matrix = np.array([at_gap - at_number, *(at_code - at_gap for at_code in at_codes)])
    return _Block(graph.affine(graph.as_floats(graph.stacked(flags)), matrix, at_number), indices)


def _numeric_blocks(graph: Graph, columns: Columns, encoder: Encoder | NativeEncoder) -> list[_Block]:
    """Each numeric column's first input, and any curves of it."""
    indices = np.array([np.argmax(encoder.sources == position) for position in columns.positions])
    fills = np.array([columns.schema.columns[position].fill for position in columns.positions])[:, None]
    has_states = np.isin(columns.positions, [states.position for states in encoder.states])[:, None]
    if isinstance(encoder, NativeEncoder):
        values = graph.Where(columns.is_off_scale, np.where(has_states, np.nan, fills), columns.numbers)
        return [_Block(values, indices)]
    filled = graph.Where(columns.is_off_scale, fills, columns.numbers)
    values = _scaled(graph, columns, encoder, filled)
    if encoder.keeps_gaps and has_states.any():
        values = graph.Where(graph.And(columns.is_off_scale, has_states), np.nan, values)
    return [_Block(values, indices), *_curve_blocks(graph, columns, encoder, filled)]


def _scaled(graph: Graph, columns: Columns, encoder: Encoder, filled: Value) -> Value:
    numeric_columns = [columns.schema.columns[position] for position in columns.positions]
    scaled = filled
    if encoder.scaling != "raw":
        origins, units = np.array([_origin_and_unit(column, encoder) for column in numeric_columns]).T[:, :, None]
        varies = np.array([[column.high > column.low] for column in numeric_columns])
        scaled = graph.Mul(graph.Sub(filled, origins), varies / units)
    if not encoder.tails:
        return scaled
    # The columns with tails are scaled in their own way. Those lines are appended, and then picked instead.
    lines = [columns.positions.index(tails.position) for tails in encoder.tails]
    squeezed = _with_squeezed_tails(graph, graph.Gather(filled, lines), encoder.tails)
    picked = np.arange(len(numeric_columns))
    picked[lines] = len(numeric_columns) + np.arange(len(lines))
    return graph.Gather(graph.stacked([scaled, squeezed]), picked)


def _origin_and_unit(column: Column, encoder: Encoder) -> tuple[float, float]:
    if encoder.scaling == "standard":
        return column.mean, column.spread
    return column.low, (column.high - column.low) or 1.0


def _with_squeezed_tails(graph: Graph, values: Value, tails: tuple[Tails, ...]) -> Value:
    """As `Tails.__call__`, for a line of values each."""
    low, high, origin, unit = np.array([(tail.low, tail.high, tail.origin, tail.unit) for tail in tails]).T[:, :, None]
    knee = (high - low) / 30
    inside = graph.Min(graph.Max(values, low), high)
    excess = graph.Sub(values, inside)
    logarithm = graph.Sub(graph.Log(graph.Add(graph.Abs(excess), knee)), np.log(knee))
    distance = graph.Mul(logarithm, knee)
    squeezed = graph.Add(inside, graph.Mul(graph.Sign(excess), distance))
    return graph.Div(graph.Sub(squeezed, origin), unit)


def _curve_blocks(graph: Graph, columns: Columns, encoder: Encoder, filled: Value) -> list[_Block]:
    """One block with the curves of the numeric columns, or none if they have no curve."""
    numbered = enumerate(encoder.curves, encoder.first_curve)
    indices = [index for index, curve in numbered if curve.position in columns.positions]
    if not indices:
        return []
    curves = [encoder.curves[index - encoder.first_curve] for index in indices]
    lines = [columns.positions.index(curve.position) for curve in curves]
    all_ramps = ramps(graph, filled, lines, [curve.knots for curve in curves])
    one_hot = np.eye(len(curves))
    matrix = np.concatenate([np.outer(np.diff(curve.heights), one_hot[number]) for number, curve in enumerate(curves)])
    first_heights = np.array([curve.heights[0] for curve in curves])
    return [_Block(graph.affine(all_ramps, matrix, first_heights), np.array(indices))]


def ramps(graph: Graph, values: Value, lines: Any, knots_by_line: list[Array]) -> Value:
    """For each of `lines`, a ramp from 0 to 1 between each two of its knots. Any piecewise-linear curve is a sum."""
    repeated = graph.Gather(values, np.repeat(lines, [len(knots) - 1 for knots in knots_by_line]))
    starts = np.concatenate([knots[:-1] for knots in knots_by_line])[:, None]
    widths = np.concatenate([np.diff(knots) for knots in knots_by_line])[:, None]
    fractions = graph.Mul(graph.Sub(repeated, starts), 1 / np.maximum(widths, 1e-300))
    return graph.Clip(fractions, 0.0, 1.0)
