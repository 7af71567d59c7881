"""A sum of tables in SQL, as a person would write it: a named CASE for each table, in the order of the card."""

from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.importers.exported import is_text
from mt_bench.exporting.columns import Columns
from mt_bench.exporting.graph import Value
from mt_bench.exporting.sql import expressions as sql
from mt_bench.exporting.sql.graph import SqlGraph
from mt_bench.exporting.sql.inputs import is_category
from mt_bench.models.additive import AdditiveTables
from mt_bench.models.bins import Bins
from mt_bench.models.offset import Offset
from mt_bench.schema.columns import category_key


def table_scores(graph: SqlGraph, columns: Columns, model: AdditiveTables, offset: Offset | None) -> Value:
    terms: list[Any] = [model.baseline]
    for table in model.tables:
        score = _looked_up(graph, columns, list(zip(table.positions, table.bins, strict=True)), table.scores, indent=4)
        names = " and ".join(str(columns.schema.names[position]) for position in table.positions)
        terms.append(sql.Sql("{}", score, name=f"score of {names}"))
    if offset:
        terms.append(sql.Sql("({} / {})", sql.subtract(graph[columns.numbers][-1, 0], offset.column.mean), offset.unit))
    return graph.value_of([[sql.Sql("{}", sql.add(terms, gap="\n    "), name="score")]])


def _looked_up(graph: SqlGraph, columns: Columns, axes: list[tuple[int, Bins]], scores: Array, indent: int) -> Any:
    if not axes:
        return float(scores)
    (position, bins), *further = axes
    *tests, (_, last_bin) = _tests(graph, columns, position, bins)

    def in_bin(number: int) -> Any:
        return _looked_up(graph, columns, further, scores[number], indent + 2)

    return sql.case([(holds, in_bin(number)) for holds, number in tests], in_bin(last_bin), gap="\n" + " " * indent)


def _tests(graph: SqlGraph, columns: Columns, position: int, bins: Bins) -> list[tuple[Any, int]]:
    """Conditions, each with its bin. A row is in that of the first which holds, and the last always does."""
    column = columns.schema.columns[position]
    if position in columns.codes:
        known = [category_key(category) if is_text(column) else category for category in column.categories]
        category_bins = bins.of_values(column, np.arange(len(known), dtype=float))
        tests: list[tuple[Any, int]] = []
        for number in np.setdiff1d(category_bins, bins.other_bin).tolist():
            wanted = [known[code] for code in np.flatnonzero(category_bins == number)]
            tests.append((is_category(graph.inputs[str(column.name)], wanted, known), number))
        return [*tests, (True, bins.other_bin)]

    line = columns.positions.index(position)
    value = graph[columns.numbers][line, 0]
    is_off_scale = graph[columns.is_off_scale][line, 0]
    tests = [(sql.compare(value, "=", code), number) for code, number in zip(bins.codes, bins.code_bins, strict=True)]
    tests.append((is_off_scale, bins.other_bin))
    tests += [(sql.compare(value, "<", edge), number) for number, edge in enumerate(bins.edges)]
    return [*tests, (True, len(bins.edges))]
