"""A model whose rare states are shrunk, in ONNX."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mt_bench.exporting.columns import Columns, category_values
from mt_bench.exporting.graph import Graph, Value
from mt_bench.models.shrunk import RareStates, Shrunk


def export_shrunk(
    graph: Graph, columns: Columns, model: Shrunk, weight: float, export_inner: Callable[..., Value]
) -> list[Value]:
    shifts = []
    for rare in model.columns:
        with_stand_in = _in_levels if rare.states.position in columns.codes else _in_numbers
        columns, state_numbers = with_stand_in(graph, columns, rare)
        shifts.append(graph.Gather(weight * rare.shifts.T, state_numbers, axis=1))
    return [graph.Mul(export_inner(graph, columns, model.model), weight), *shifts]


def _in_levels(graph: Graph, columns: Columns, rare: RareStates) -> tuple[Columns, Value]:
    """For ordered categories: the columns with the stand-in for a rare gap, and each row's `States.numbers`."""
    position = rare.states.position
    values = category_values(columns.schema.columns[position])
    rows = np.zeros((len(values), len(columns.schema.columns)))
    rows[:, position] = values
    number_by_code = rare.states.numbers(columns.schema, rows)
    new_by_code = np.where(rare.is_rare[number_by_code], values.index(rare.stand_in), np.arange(len(values)))
    codes = columns.codes[position]
    new_codes = columns.codes | {position: graph.Gather(new_by_code, codes)}
    return replace(columns, codes=new_codes), graph.Gather(number_by_code, codes)


def _in_numbers(graph: Graph, columns: Columns, rare: RareStates) -> tuple[Columns, Value]:
    """The same for a column of numbers or dates."""
    states = rare.states
    line = columns.positions.index(states.position)
    values = graph.Gather(columns.numbers, line)
    state_numbers = graph.Where(graph.Gather(columns.is_off_scale, line), len(states.codes) + 1, 0)
    for number, code in enumerate(states.codes, 1):
        state_numbers = graph.Where(graph.Equal(values, code), number, state_numbers)

    is_line = np.equal(columns.positions, states.position)[:, None]
    is_replaced = graph.And(is_line, graph.Gather(rare.is_rare, state_numbers))
    columns = replace(columns, numbers=graph.Where(is_replaced, rare.stand_in, columns.numbers))
    if not columns.schema.columns[states.position].is_off_scale(np.array(rare.stand_in)):
        columns = replace(columns, is_off_scale=graph.And(columns.is_off_scale, graph.Not(is_replaced)))
    return columns, state_numbers
