"""An ONNX graph, built one operator at a time.

Every matrix has a line for each feature and a column for each row, so that picking features copies whole lines. All is
in float64, as float32 would send a row on a split's threshold the wrong way.
"""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mt_bench._utils.arrays import Array

_OPSETS, _IR_VERSION = {"": 21, "ai.onnx.ml": 5}, 10
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")

Value = str  # the name of an input or of an operator's result


class Graph:
    """`graph.Add(a, b)` appends that operator. An argument that is no `Value` becomes a constant."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def __getattr__(self, operator: str) -> Any:
        if not operator[0].isupper():
            raise AttributeError(operator)

        def add(*arguments: Any, n_results: int = 1, **attributes: Any) -> Value:
            inputs = [own if isinstance(own, str) else self._constant(own) for own in arguments]
            results = [f"/{len(self._nodes)}.{number}" for number in range(n_results)]
            given = {
                name: numpy_helper.from_array(own) if isinstance(own, np.ndarray) else own
                for name, own in attributes.items()
            }
            self._nodes.append(
                helper.make_node(operator, inputs, results, domain="ai.onnx.ml" * (operator in _ML_OPERATORS), **given)
            )
            return results[0]

        return add

    def _constant(self, value: Any) -> Value:
        array = np.asarray(value)
        array = array.astype({"f": np.float64, "i": np.int64, "u": np.int64}.get(array.dtype.kind, array.dtype))
        self._constants.append(numpy_helper.from_array(array, name := f"/constant{len(self._constants)}"))
        return name

    def as_numbers(self, value: Value) -> Value:
        return str(self.Cast(value, to=onnx.TensorProto.DOUBLE))

    def as_places(self, value: Value) -> Value:
        return str(self.Cast(value, to=onnx.TensorProto.INT64))

    def stacked(self, values: list[Value]) -> Value:
        return values[0] if len(values) == 1 else str(self.Concat(*values, axis=0))

    def affine(self, value: Value, matrix: Array, bias: Array) -> Value:
        """`matrix` is (inputs, outputs), as in our models."""
        return str(self.Gemm(np.ascontiguousarray(matrix.T, float), value, np.asarray(bias, float)[:, None]))

    def take(self, name: str, *, is_text: bool) -> Value:
        kind = onnx.TensorProto.STRING if is_text else onnx.TensorProto.DOUBLE
        self._inputs.append(helper.make_tensor_value_info(name, kind, ["rows"]))
        return name

    def give(self, name: str, value: Value, like: Array) -> None:
        """`like` has the type and, but for the rows, the shape."""
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(like.dtype), ["rows", *like.shape[1:]])
        )

    def finished(self, metadata: dict[str, str], **about: Any) -> bytes:
        graph = helper.make_graph(self._nodes, "mt-bench", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid(*pair) for pair in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, **about)
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())
