"""From the user's columns to a model's encoded inputs, in ONNX."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.auditing.importers.exported import NUMERIC_KINDS, is_text
from mt_bench.exporting.graph import Graph, Value
from mt_bench.models.fitted import FittedModel
from mt_bench.schema.columns import NO_CATEGORY, Column, Schema, category_key
from mt_bench.schema.encoder import Encoder, Tails
from mt_bench.schema.native import NativeEncoder
from mt_bench.tables.marks import marks_of


@dataclass(frozen=True)
class Columns:
    """`numbers` has a line for each of the columns at `positions`, and `is_off` marks its gaps and codes.

    `codes` has each other column's category, with one past the last for none.
    """

    schema: Schema
    positions: list[int]
    numbers: Value
    is_off: Value
    codes: dict[int, Value]

    @classmethod
    def read(cls, graph: Graph, fitted: FittedModel) -> "Columns":
        columns = fitted.schema_.columns
        taken = [graph.take(str(column.name), is_text=is_text(column)) for column in columns]
        positions = [at for at, column in enumerate(columns) if column.kind in NUMERIC_KINDS]
        codes = {at: _codes(graph, column, taken[at]) for at, column in enumerate(columns) if at not in positions}
        if not positions:
            return cls(fitted.schema_, positions, "", "", codes)
        numbers = graph.Reshape(graph.stacked([taken[at] for at in positions]), [len(positions), -1])
        own = [columns[at] for at in positions]
        if fitted.origin_ and (marks := marks_of(tuple(fitted.origin_.habits.missing))).words:
            days = [(moment - pd.Timestamp(0)) / pd.Timedelta(days=1) for moment in marks.moments]
            for is_mark in _equal_to(
                graph, numbers, [days if column.kind == "date" else marks.numbers for column in own]
            ):
                numbers = graph.Where(is_mark, np.nan, numbers)
        is_off = graph.IsNaN(numbers)
        for is_code in _equal_to(graph, numbers, [column.special.codes if column.special else () for column in own]):
            is_off = graph.Or(is_off, is_code)
        ends = np.array([(c.special.low, c.special.high) if c.special else (-np.inf, np.inf) for c in own])
        if np.isfinite(ends).any():
            is_off = graph.Or(is_off, graph.Or(graph.Less(numbers, ends[:, :1]), graph.Greater(numbers, ends[:, 1:])))
        return cls(fitted.schema_, positions, numbers, is_off, codes)


def _equal_to(graph: Graph, numbers: Value, lists: list[Any]) -> list[Value]:
    """For the first of each line's values, for the second, and so on."""
    return [graph.Equal(numbers, own[:, None]) for own in np.array([*zip_longest(*lists, fillvalue=np.nan)], float)]


def _codes(graph: Graph, column: Column, given: Value) -> Value:
    count = len(column.categories)
    if is_text(column):
        keys = list(map(category_key, column.categories)) or [""]
        return str(
            graph.LabelEncoder(given, keys_strings=keys, values_int64s=list(range(len(keys))), default_int64=count)
        )
    return str(
        graph.LabelEncoder(
            given,
            keys_tensor=np.array(column.categories, float),
            values_tensor=np.arange(count),
            default_tensor=np.array([count]),
        )
    )


def encoded(graph: Graph, columns: Columns, encoder: Encoder | NativeEncoder, *, fills: bool) -> Value:
    """What a category or a state turns into is read off the encoder itself. With `fills`, it never sees a gap."""
    schema, sources, blocks = columns.schema, encoder.sources, list[tuple[Value, Array]]()
    usual = np.array([column.fill for column in schema.columns], float)

    def inputs_at(position: int, values: Any) -> Array:
        rows = np.tile(usual, (len(values), 1))
        rows[:, position] = values
        return np.asarray(encoder(schema.impute(rows) if fills else rows, float))

    for position, codes in columns.codes.items():
        column, own = schema.columns[position], np.flatnonzero(sources == position)
        values = [*range(len(column.categories)), NO_CATEGORY if column.kind == "category" else np.nan]
        if len(own):
            blocks.append((graph.Gather(inputs_at(position, values)[:, own].T, codes, axis=1), own))
    if columns.positions:
        blocks += _numbers(graph, columns, encoder)
    for states in (own for own in encoder.states if own.position in columns.positions):
        own = np.setdiff1d(np.flatnonzero(sources == states.position), np.concatenate([places for _, places in blocks]))
        if len(own):
            line, (number, gap, *coded) = (
                [columns.positions.index(states.position)],
                inputs_at(states.position, [usual[states.position], np.nan, *states.codes])[:, own],
            )
            flags = [graph.Gather(columns.is_off, line)]
            flags += [graph.Equal(graph.Gather(columns.numbers, line), states.codes[:, None])] if coded else []
            matrix = np.array([gap - number, *(each - gap for each in coded)])
            blocks.append((graph.affine(graph.as_numbers(graph.stacked(flags)), matrix, number), own))
    order, inputs = (
        np.argsort(np.concatenate([places for _, places in blocks])),
        graph.stacked([value for value, _ in blocks]),
    )
    return inputs if (np.diff(order) > 0).all() else str(graph.Gather(inputs, order))


def _numbers(graph: Graph, columns: Columns, encoder: Encoder | NativeEncoder) -> list[tuple[Value, Array]]:
    """Each column's own input, and any curves of it."""
    own = [columns.schema.columns[at] for at in columns.positions]
    places = np.array([np.argmax(encoder.sources == at) for at in columns.positions])
    fill = np.array([column.fill for column in own])[:, None]
    has_states = np.isin(columns.positions, [states.position for states in encoder.states])[:, None]
    if isinstance(encoder, NativeEncoder):
        return [(graph.Where(columns.is_off, np.where(has_states, np.nan, fill), columns.numbers), places)]
    plain = filled = graph.Where(columns.is_off, fill, columns.numbers)
    if encoder.scaling != "raw":
        scales = [
            (c.mean, c.spread) if encoder.scaling == "standard" else (c.low, (c.high - c.low) or 1.0) for c in own
        ]
        origin, unit = np.array(scales).T[:, :, None]
        plain = graph.Mul(graph.Sub(filled, origin), np.array([[c.high > c.low] for c in own]) / unit)
    if encoder.tails:
        lines, order = [columns.positions.index(tails.position) for tails in encoder.tails], np.arange(len(own))
        order[lines] = len(own) + np.arange(len(lines))
        plain = graph.Gather(
            graph.stacked([plain, _squeezed(graph, graph.Gather(filled, lines), encoder.tails)]), order
        )
    if encoder.keeps_gaps and has_states.any():
        plain = graph.Where(graph.And(columns.is_off, has_states), np.nan, plain)
    blocks = [(plain, places)]
    if curves := encoder.curves:
        lines = [columns.positions.index(curve.position) for curve in curves if curve.position in columns.positions]
        kept = [(at, curve) for at, curve in enumerate(curves) if curve.position in columns.positions]
        if kept:
            matrix = np.concatenate(
                [np.outer(np.diff(curve.heights), np.eye(len(kept))[at]) for at, (_, curve) in enumerate(kept)]
            )
            rising = ramps(graph, filled, lines, [curve.knots for _, curve in kept])
            blocks.append(
                (
                    graph.affine(rising, matrix, np.array([curve.heights[0] for _, curve in kept])),
                    encoder.first_curve + np.array([at for at, _ in kept]),
                )
            )
    return blocks


def _squeezed(graph: Graph, values: Value, tails: tuple[Tails, ...]) -> Value:
    low, high, origin, unit = np.array([(own.low, own.high, own.origin, own.unit) for own in tails]).T[:, :, None]
    inside, knee = graph.Min(graph.Max(values, low), high), (high - low) / 30
    rest = graph.Sub(values, inside)
    beyond = graph.Mul(graph.Sub(graph.Log(graph.Add(graph.Abs(rest), knee)), np.log(knee)), knee)
    return str(graph.Div(graph.Sub(graph.Add(inside, graph.Mul(graph.Sign(rest), beyond)), origin), unit))


def ramps(graph: Graph, values: Value, lines: Any, knots: list[Array]) -> Value:
    """For each of `lines`, a ramp from 0 to 1 between each two of its knots. Any broken line is a sum of these."""
    picked = graph.Gather(values, np.repeat(lines, [len(own) - 1 for own in knots]))
    starts, widths = (
        np.concatenate(each)[:, None] for each in ([own[:-1] for own in knots], list(map(np.diff, knots)))
    )
    return str(graph.Clip(graph.Mul(graph.Sub(picked, starts), 1 / np.maximum(widths, 1e-300)), 0.0, 1.0))
