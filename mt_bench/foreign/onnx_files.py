"""A model in ONNX, with one input for each column or with one matrix."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.arrays import Array
from mt_bench.errors import InputError
from mt_bench.foreign.base import Copy, Reader
from mt_bench.models.codec import Reader as Decoder
from mt_bench.models.trees import Trees
from mt_bench.schema.columns import category_key, days_since_1970

METADATA_KEY, METADATA_FORMAT = "mt_bench", 1
_TYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": float,
    "tensor(int64)": np.int64,
    "tensor(int32)": np.int32,
    "tensor(bool)": bool,
}
_PASSING = ("Identity", "Cast", "ZipMap")  # what converters put after a tree ensemble


def open_session(content: bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


class Onnx(Reader):
    classes = ("onnx.ModelProto",)

    def __init__(self, model: Any) -> None:
        self._content = model.read_bytes() if isinstance(model, Path) else model.SerializeToString()
        super().__init__(session := open_session(self._content))
        self._inputs, outputs = session.get_inputs(), session.get_outputs()
        first = self._inputs[0]
        self._is_matrix = len(self._inputs) == 1 and len(first.shape) == 2 and first.shape[1] != 1
        self.names = None if self._is_matrix else [own.name for own in self._inputs]
        self.n_inputs = first.shape[1] if self._is_matrix else len(self._inputs)
        self.text_columns = [own.name for own in self._inputs if own.type == "tensor(string)"]
        chances = [own for own in outputs if "prob" in own.name.lower()]
        self._output, self.n_classes = (chances or outputs)[0].name, 2 * bool(chances)
        ours = Decoder([], []).read(json.loads(session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "{}")))
        if ours.get("format", 0) > METADATA_FORMAT:
            raise InputError("This ONNX file was written by a newer release. Upgrade mt-bench.")
        self.constraints, self.special, self.labels = (
            ours.get("constraints", []),
            ours.get("special", {}),
            ours.get("classes"),
        )
        if chances and not self.labels:
            self.labels = self._class_labels()

    def _graph(self) -> Any:
        import onnx

        return onnx.load_model_from_string(self._content).graph

    def _class_labels(self) -> list[Any] | None:
        for node in self._graph().node:
            for own in (own for own in node.attribute if own.name.startswith("classlabels_")):
                return list(own.ints) or [label.decode() for label in own.strings]
        return None

    def answers(self, inputs: pd.DataFrame) -> Array:
        if self._is_matrix:
            feed = {self._inputs[0].name: self.coded(inputs).astype(_TYPES[self._inputs[0].type])}
        else:
            pairs = zip(self._inputs, inputs.items(), strict=True)
            feed = {own.name: _typed(cells, own.type).reshape([-1, 1][: len(own.shape)]) for own, (_, cells) in pairs}
        (answer,) = self.model.run([self._output], feed)
        answer = pd.DataFrame(answer).to_numpy(np.float32) if isinstance(answer, list) else answer
        return np.asarray(answer[:, 0] if answer.shape[1:] == (1,) else answer)

    def copy(self, inputs: pd.DataFrame) -> Copy | None:
        """Of a graph that is one classic tree ensemble on the matrix itself, with splits on numbers alone."""
        import onnx

        graph = self._graph()
        nodes = [node for node in graph.node if node.op_type not in _PASSING]
        if not self._is_matrix or [node.op_type for node in nodes] not in (
            ["TreeEnsembleRegressor"],
            ["TreeEnsembleClassifier"],
        ):
            return None
        given = {own.name: onnx.helper.get_attribute_value(own) for own in nodes[0].attribute}
        modes = np.array(given["nodes_modes"])
        if nodes[0].input[0] != self._inputs[0].name or self._inputs[0].type != "tensor(float)":
            return None
        if (
            given.get("aggregate_function", b"SUM") not in (b"SUM", b"AVERAGE")
            or not np.isin(modes, [b"LEAF", b"BRANCH_LEQ", b"BRANCH_LT"]).all()
        ):
            return None
        trees, kind = np.array(given["nodes_treeids"]), "class" if "class_ids" in given else "target"
        places = pd.MultiIndex.from_arrays([trees, given["nodes_nodeids"]])
        children = [
            places.get_indexer(list(zip(trees, given[f"nodes_{side}nodeids"], strict=True)))
            for side in ("true", "false")
        ]
        leaves = places.get_indexer(list(zip(given[f"{kind}_treeids"], given[f"{kind}_nodeids"], strict=True)))
        outputs = np.array(given[f"{kind}_ids"])
        if np.ptp(outputs):
            return None
        values, thresholds = (
            np.bincount(leaves, given[f"{kind}_weights"], len(trees)),
            np.array(given["nodes_values"], np.float32),
        )
        thresholds = np.where(modes == b"BRANCH_LT", np.nextafter(thresholds, np.float32(-np.inf)), thresholds).astype(
            float
        )
        roots, features = (
            np.unique(trees, return_index=True)[1],
            np.where(modes == b"LEAF", -1, given["nodes_featureids"]),
        )
        gaps_go_left = np.array(given.get("nodes_missing_value_tracks_true", 0 * trees), bool)
        splits = features, thresholds, np.column_stack(children), gaps_go_left
        return Copy(Trees(self.n_inputs, roots, 0 * roots, *splits, values[:, None], np.zeros(1), rounds_inputs=True))


def _typed(cells: pd.Series, kind: str) -> Array:
    if kind == "tensor(string)":
        return cells.astype(object).map(category_key, "ignore").fillna("").to_numpy(object)
    numbers = days_since_1970(cells) if cells.dtype.kind == "M" else cells.to_numpy(float, na_value=np.nan)
    return np.asarray(numbers.astype(_TYPES[kind]))
