"""An ONNX graph, built one operator at a time.

Every matrix has a line for each feature and a column for each row, so that picking features copies whole lines. All is
in float64, as float32 would send a row on a split's threshold the wrong way.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mt_bench._utils.arrays import Array

_OPSETS = {"": 21, "ai.onnx.ml": 5}
_IR_VERSION = 10
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")
_WIDEST_TYPES = {"f": np.float64, "i": np.int64, "u": np.int64}
_BLOCK = 256  # rows

Value = str  # the name of an input or of an operator's result


class Graph:
    """`graph.Add(a, b)` appends that operator, and returns its result. An argument that is no `Value` is a constant."""

    looks_up_tables = True  # or else a symmetric tree is written as an ordinary one

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return partial(self._add_node, operator)

    def _add_node(self, operator: str, *arguments: Any, n_results: int = 1, **attributes: Any) -> Value:
        inputs = [argument if isinstance(argument, str) else self._add_constant(argument) for argument in arguments]
        results = [self._new_name() for _ in range(n_results)]
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = numpy_helper.from_array(value)
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, inputs, results, domain=domain, **attributes))
        return results[0]

    def _add_constant(self, value: Any) -> Value:
        array = np.asarray(value)
        return self.exact_constant(array.astype(_WIDEST_TYPES.get(array.dtype.kind, array.dtype)))

    def _new_name(self) -> Value:
        return f"/{next(self._numbers)}"

    def exact_constant(self, array: Array) -> Value:
        """In the array's own type, where any other constant has 64 bits."""
        name = self._new_name()
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def as_floats(self, value: Value) -> Value:
        return self.Cast(value, to=onnx.TensorProto.DOUBLE)

    def as_integers(self, value: Value) -> Value:
        return self.Cast(value, to=onnx.TensorProto.INT64)

    def stacked(self, values: list[Value]) -> Value:
        """The lines of all the values, one below the other."""
        return values[0] if len(values) == 1 else self.Concat(*values, axis=0)

    def lines(self, value: Value, start: int, stop: int) -> Value:
        """`value[start:stop]`."""
        return self.Slice(value, [start], [stop], [0])

    def affine(self, value: Value, matrix: Array, bias: Array) -> Value:
        """`matrix` is (inputs, outputs), as in our models."""
        return self.Gemm(np.ascontiguousarray(matrix.T, float), value, np.asarray(bias, float)[:, None])

    def in_blocks(self, value: Value, function: Callable[[Value], Value]) -> Value:
        """`function(value)`, for a few rows at a time. So its steps stay in the cache, whatever the batch's size."""
        n_lines = self.Shape(value, end=1)
        n_rows = self.Shape(value, start=1)
        # The blocks are as even as can be, so that a lone row costs no more than itself.
        n_blocks = self.Add(self.Div(n_rows, [_BLOCK]), [1])
        block_size = self.Max(self._divided_up(n_rows, n_blocks), [1])
        n_spare = self.Sub(self.Mul(n_blocks, block_size), n_rows)
        padded = self.Pad(value, self.Concat([0, 0, 0], n_spare, axis=0))
        blocks = self.Reshape(padded, self.Concat(n_lines, n_blocks, block_size, axis=0))
        results = self.Scan(blocks, body=self._subgraph(function), num_scan_inputs=1, scan_input_axes=[1])
        joined = self.Reshape(self.Transpose(results, perm=[1, 0, 2]), [0, -1])
        return self.Slice(joined, [0], n_rows, [1])

    def _divided_up(self, dividend: Value, divisor: Value) -> Value:
        return self.Div(self.Add(dividend, self.Sub(divisor, [1])), divisor)

    def _subgraph(self, function: Callable[[Value], Value]) -> onnx.GraphProto:
        """Of one matrix to another. Its constants are the outer graph's."""
        outer_nodes = self._nodes
        self._nodes = []
        argument = self._new_name()
        result = self.Identity(function(argument))
        inner_nodes, self._nodes = self._nodes, outer_nodes
        inputs, outputs = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, [None, None])] for name in (argument, result)
        )
        return helper.make_graph(inner_nodes, self._new_name(), inputs, outputs)

    def add_input(self, name: str, *, is_text: bool) -> Value:
        element_type = onnx.TensorProto.STRING if is_text else onnx.TensorProto.DOUBLE
        self._inputs.append(helper.make_tensor_value_info(name, element_type, ["rows"]))
        return name

    def add_output(self, name: str, value: Value, example: Array) -> None:
        """`example` has the output's type and, but for the number of rows, its shape."""
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        element_type = helper.np_dtype_to_tensor_dtype(example.dtype)
        self._outputs.append(helper.make_tensor_value_info(name, element_type, ["rows", *example.shape[1:]]))

    def to_bytes(self, metadata: dict[str, str], **model_fields: Any) -> bytes:
        graph = helper.make_graph(self._nodes, "mt-bench", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, **model_fields)
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())
