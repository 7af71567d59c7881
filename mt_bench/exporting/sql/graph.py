"""A graph whose values are arrays of SQL expressions, for one row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.errors import UnsupportedError
from mt_bench.exporting.graph import Graph, Value
from mt_bench.exporting.sql.expressions import Sql
from mt_bench.exporting.sql.inputs import read_date, read_number, read_text
from mt_bench.exporting.sql.operators import OPERATORS
from mt_bench.schema.columns import Schema

MOST_TERMS = 50_000  # products and tests in a query. A database takes seconds to read that many
_TESTS_OF_A_LEAF = 3


def too_large(reason: str) -> UnsupportedError:
    return UnsupportedError(
        f"This model is too large for one SQL query: {reason}. Export it as .onnx, or fit the method additive, "
        "which is a short table."
    )


class SqlGraph(Graph):
    """`inputs` and `outputs` have the expressions under their names."""

    looks_up_tables = False

    def __init__(self, schema: Schema) -> None:
        self.inputs: dict[str, Sql] = {}
        self.outputs: dict[str, Array] = {}
        self._dates = {str(column.name) for column in schema.columns if column.kind == "date"}
        self._values: list[Array] = []
        self._n_terms = 0

    def __getitem__(self, value: Value) -> Array:
        return self._values[int(value)]

    def value_of(self, expressions: Any) -> Value:
        self._values.append(np.array(expressions, object))
        return str(len(self._values) - 1)

    def in_blocks(self, value: Value, function: Callable[[Value], Value]) -> Value:
        return function(value)

    def add_input(self, name: str, *, is_text: bool) -> Value:
        read = read_text if is_text else read_number
        self.inputs[name] = read_date(name) if name in self._dates else read(name)
        return self.value_of([self.inputs[name]])

    def add_output(self, name: str, value: Value, example: Array) -> None:
        self.outputs[name] = self[value].ravel()

    def _add_node(self, operator: str, *arguments: Any, n_results: int = 1, **attributes: Any) -> Value:
        if operator not in OPERATORS:  # only a Slope needs others
            raise too_large("a Slope takes a copy of the model for each of its knots")
        arrays = [self[argument] if isinstance(argument, str) else np.array(argument, object) for argument in arguments]
        # The two operators that can be huge are counted before they are worked out.
        if operator in ("Gemm", "MatMul"):
            self._n_terms += int(np.count_nonzero(arrays[0]))
        if operator == "TreeEnsemble":
            self._n_terms += _TESTS_OF_A_LEAF * len(attributes["leaf_weights"])
        if self._n_terms > MOST_TERMS:
            raise too_large(f"it needs over {MOST_TERMS:,} terms")
        return self.value_of(OPERATORS[operator](*arrays, **attributes))
