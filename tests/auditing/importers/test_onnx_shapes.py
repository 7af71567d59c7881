"""ONNX files with unusual inputs and outputs are answered rightly, or refused clearly."""

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import TensorProto, helper

FLOAT, INT64, STRING = TensorProto.FLOAT, TensorProto.INT64, TensorProto.STRING
TABLE = pd.DataFrame({"a": [1.0, 2, 3, 4, 5], "b": [10.0, 30, 20, 50, 40]})


def save(nodes, inputs, outputs):
    described = ([helper.make_tensor_value_info(*each) for each in ends] for ends in (inputs, outputs))
    versions = [helper.make_opsetid("ai.onnx.ml", 2), helper.make_opsetid("", 11)]
    graph = helper.make_graph(nodes, "test", *described)
    onnx.save(helper.make_model(graph, opset_imports=versions, ir_version=8), "m.onnx")


def save_row_sums(shape, kind=FLOAT):
    save([helper.make_node("ReduceSum", ["X"], ["y"], axes=[1])], [("X", kind, shape)], [("y", kind, None)])


@pytest.mark.parametrize("shape", [[None, 2], [1, 2], [3, 2], [8, 2], ["rows", "columns"], [None, None]])
def test_any_batch_size_and_width(shape, predicted, cli):
    save_row_sums(shape)
    assert predicted("m.onnx", TABLE).prediction.tolist() == (TABLE.a + TABLE.b).tolist()
    if shape[0] == 3:
        assert "refuted" in cli("audit m.onnx x.csv --decreasing a --require-proof", 1)


def test_a_matrix_of_one_column_needs_no_name(predicted):
    save_row_sums([None, 1])
    assert predicted("m.onnx", TABLE[["a"]]).prediction.tolist() == TABLE.a.tolist()


def test_whole_inputs_are_not_rounded(predicted, cli):
    save_row_sums([None, 2], INT64)
    assert predicted("m.onnx", TABLE).prediction.tolist() == (TABLE.a + TABLE.b).tolist()
    (TABLE / 2).to_csv("x.csv", index=False)
    assert "cannot hold 0.5" in cli("predict m.onnx x.csv", 2)


@pytest.mark.parametrize(
    "inputs",
    [
        [("X", FLOAT, [])],
        [("X", FLOAT, None)],
        [("X", FLOAT, [None, 2, 1])],
        [("X", FLOAT, [None, 2]), ("Z", FLOAT, [None, 2])],
        [("X", STRING, [None, 2])],
        [("X", FLOAT, [2]), ("Z", FLOAT, [3])],
    ],
)
def test_other_inputs_are_refused(inputs, cli):
    save([helper.make_node("Cast", ["X"], ["y"], to=FLOAT)], inputs, [("y", FLOAT, None)])
    TABLE.to_csv("x.csv", index=False)
    for command in ("predict m.onnx x.csv", "audit m.onnx x.csv --increasing a"):
        assert "one input for each column" in cli(command, 2)


@pytest.mark.parametrize(
    ("node", "kind", "message"),
    [
        (helper.make_node("Cast", ["X"], ["y"], to=STRING), STRING, "gives no numbers"),
        (helper.make_node("ReduceSum", ["X"], ["y"], keepdims=0), FLOAT, "not one for each"),
        (helper.make_node("Transpose", ["X"], ["y"]), FLOAT, "not one for each"),
    ],
)
def test_outputs_of_no_use_are_refused(node, kind, message, cli):
    save([node], [("X", FLOAT, [None, 2])], [("y", kind, None)])
    TABLE.to_csv("x.csv", index=False)
    assert message in cli("predict m.onnx x.csv", 2)


def test_probabilities_without_labels_have_a_class_for_each_column(predicted):
    node = helper.make_node("Softmax", ["X"], ["probabilities"], axis=1)
    save([node], [("X", FLOAT, [None, 3])], [("probabilities", FLOAT, [None, 3])])
    added = predicted("m.onnx", pd.DataFrame(np.eye(3), columns=list("abc")))
    assert added.prediction.tolist() == [0, 1, 2] and added.shape[1] == 4


def test_text_reaches_an_encoder_as_it_is_written(predicted):
    keys = ["NA", "1.0", "true", " a", "a"]
    encoding = {"keys_strings": keys, "values_floats": [1.0, 2.0, 3.0, 4.0, 5.0], "default_float": 0.0}
    node = helper.make_node("LabelEncoder", ["kind"], ["y"], domain="ai.onnx.ml", **encoding)
    save([node], [("kind", STRING, [None])], [("y", FLOAT, None)])
    table = pd.DataFrame({"id": range(6), "kind": [*keys, "other"]})
    assert predicted("m.onnx", table).prediction.tolist() == [1, 2, 3, 4, 5, 0]
