"""A sum of tables in ONNX."""

import numpy as np

from mt_bench.exporting.columns import Columns, category_values
from mt_bench.exporting.functions import constant
from mt_bench.exporting.graph import Graph, Value
from mt_bench.models.additive import AdditiveTables
from mt_bench.models.bins import Bins


def export_additive(graph: Graph, columns: Columns, model: AdditiveTables, weight: float) -> list[Value]:
    terms = [constant(graph, columns.any_line(graph), np.array([weight * model.baseline]))]
    for table in model.tables:
        cells = _bin_numbers(graph, columns, table.positions[0], table.bins[0])
        for position, bins in zip(table.positions[1:], table.bins[1:], strict=True):
            cells = graph.Add(graph.Mul(cells, bins.count), _bin_numbers(graph, columns, position, bins))
        terms.append(graph.Gather(weight * table.scores.reshape(1, -1), cells, axis=1))
    return terms


def _bin_numbers(graph: Graph, columns: Columns, position: int, bins: Bins) -> Value:
    """As `Bins.of_values`."""
    column = columns.schema.columns[position]
    if position in columns.codes:
        values = np.array(category_values(column), float)
        return graph.Gather(bins.of_values(column, values), columns.codes[position])
    line = columns.positions.index(position)
    numbers = graph.Gather(columns.numbers, line)
    is_reached = graph.GreaterOrEqual(numbers, np.append(bins.edges, np.nan)[:, None])  # with no edge, still a line
    numbered = graph.ReduceSum(graph.as_integers(is_reached), [0], keepdims=0)
    numbered = graph.Where(graph.Gather(columns.is_off_scale, line), bins.other_bin, numbered)
    for code, code_bin in zip(bins.codes, bins.code_bins, strict=True):
        numbered = graph.Where(graph.Equal(numbers, code), code_bin, numbered)
    return numbered
