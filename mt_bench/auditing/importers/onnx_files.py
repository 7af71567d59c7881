"""A model in ONNX, with one input for each column or with one matrix."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.auditing.importers.base import Copy, NoProofError, Reader, as_numbers, first_line
from mt_bench.auditing.importers.onnx_trees import ensemble_trees
from mt_bench.errors import InputError, UnsupportedError

_TEXT = "tensor(string)"
_FLOATS = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}
_WHOLE = {f"tensor({name})": np.dtype(name) for name in ("int64", "int32", "int16", "int8", "uint8", "bool")}
_NUMBERS: dict[str, Any] = _FLOATS | _WHOLE
_INPUT_FORMS = "It must take one matrix of numbers, [rows, columns], or one input for each column, [rows] or [rows, 1]."


def open_session(content: bytes) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def _is_class_map(output: Any) -> bool:
    return bool(output.type.startswith("seq(map("))


class Onnx(Reader):
    classes = ("onnx.ModelProto",)

    def __init__(self, content: bytes, session: Any) -> None:
        super().__init__(session)
        self._content = content
        self._read_inputs()
        self._read_outputs()

    @cached_property
    def graph(self) -> Any:
        import onnx

        return onnx.load_model_from_string(self._content).graph

    def _read_inputs(self) -> None:
        self._inputs = self.model.get_inputs()
        if not self._inputs:
            raise UnsupportedError(f"This ONNX model has no input. {_INPUT_FORMS}")
        first = self._inputs[0]
        is_alone = len(self._inputs) == 1
        self._is_matrix = is_alone and len(first.shape) == 2 and first.shape[1] != 1 and first.type in _NUMBERS
        for given in self._inputs:
            is_column = len(given.shape) == 1 or given.shape[1:] == [1]
            if not self._is_matrix and not (is_column and given.type in (_TEXT, *_NUMBERS)):
                raise UnsupportedError(
                    f"This ONNX model's input {given.name!r} is a {given.type} of shape {given.shape}. {_INPUT_FORMS}"
                )
        batch_sizes = {given.shape[0] for given in self._inputs if isinstance(given.shape[0], int)}
        if len(batch_sizes) > 1 or 0 in batch_sizes:
            raise UnsupportedError(f"This ONNX model's inputs have the lengths {sorted(batch_sizes)}. {_INPUT_FORMS}")
        self._batch_size: int | None = min(batch_sizes, default=None)
        if self._is_matrix:
            self.n_inputs = first.shape[1] if isinstance(first.shape[1], int) else None
        else:
            self.n_inputs = len(self._inputs)
            self.may_be_unnamed = is_alone and len(first.shape) == 2
            self.names = [given.name for given in self._inputs]
            self.text_inputs = [position for position, given in enumerate(self._inputs) if given.type == _TEXT]

    def _read_outputs(self) -> None:
        outputs = self.model.get_outputs()
        scores = [output for output in outputs if output.type in _FLOATS or _is_class_map(output)]
        probabilities = [output for output in scores if "prob" in output.name.lower() or _is_class_map(output)]
        labels = self._class_labels()
        self._label_output = None
        if probabilities or (labels and scores):
            chosen = (probabilities or scores)[:1]
            self.labels = labels or list(range(max(self._width(chosen[0]), 2)))
            label_outputs = [output for output in outputs if output.type in (_TEXT, *_WHOLE)]
            self._label_output = label_outputs[0].name if labels and label_outputs else None
        else:
            chosen = scores or [output for output in outputs if output.type in _WHOLE]
            if not chosen:
                raise UnsupportedError("This ONNX model gives no numbers. Convert it with its probabilities or scores.")
            self.n_outputs = sum(map(self._width, chosen))
        self._outputs = [output.name for output in chosen]

    def _width(self, output: Any) -> int:
        """Converters often declare another shape than they give, so a made-up row is tried first."""
        row = {position: ["" if position in self.text_inputs else 0.0] for position in range(self.n_inputs or 1)}
        try:
            return int(self._run([output.name], pd.DataFrame(row)).shape[1])
        except InputError:
            last = output.shape[-1] if len(output.shape) == 2 else 1
            return last if isinstance(last, int) else 1

    def _class_labels(self) -> list[Any]:
        """The last node's, as a ZipMap may rename a classifier's."""
        for node in reversed(self.graph.node):
            for attribute in node.attribute:
                if attribute.name.startswith("classlabels_"):
                    return list(attribute.ints) or [label.decode() for label in attribute.strings]
        return []

    def tells_apart(self, inputs: pd.DataFrame, position: int) -> Array:
        """An encoder lists its categories in its attributes."""
        attributes = (attribute for node in self.graph.node for attribute in node.attribute)
        known = {text.decode(errors="replace") for attribute in attributes for text in attribute.strings}
        return np.asarray(inputs.iloc[:, position].isin(known))

    def _feed(self, inputs: pd.DataFrame) -> dict[str, Array]:
        if self._is_matrix:
            matrix = self._inputs[0]
            return {matrix.name: np.column_stack([self._typed(cells, matrix.type) for _, cells in inputs.items()])}
        feed = {}
        for graph_input, (_, cells) in zip(self._inputs, inputs.items(), strict=True):
            values = self._typed(cells, graph_input.type)
            feed[graph_input.name] = values if len(graph_input.shape) == 1 else values.reshape(-1, 1)
        return feed

    def _typed(self, cells: pd.Series, kind: str) -> Array:
        if kind == _TEXT:
            return np.array(["" if pd.isna(cell) else str(cell) for cell in cells], object)
        numbers = as_numbers(cells)
        with np.errstate(invalid="ignore", over="ignore"):
            typed = numbers.astype(_NUMBERS[kind])
        if kind in _WHOLE and (typed != numbers).any():
            raise InputError(
                f"The model takes a {kind} for the column {cells.name!r}, which cannot hold "
                f"{numbers[typed != numbers][0]:g}. Give that column as it was in training."
            )
        return np.asarray(typed)

    def _run(self, outputs: list[str], inputs: pd.DataFrame) -> Array:
        """The outputs side by side. Under a fixed batch size, the last batch is filled up with its last row."""
        feed = self._feed(inputs)
        size = self._batch_size or len(inputs)
        batches = []
        for start in range(0, len(inputs), size):
            rows = np.arange(start, start + size).clip(max=len(inputs) - 1)
            try:
                results = self.model.run(outputs, {name: values[rows] for name, values in feed.items()})
            except Exception as error:  # ONNX Runtime's errors share no base class
                raise InputError(f"The ONNX model refuses these rows ({first_line(error)}).") from None
            batches.append(np.hstack([self._as_rows(result, size) for result in results]))
        return np.concatenate(batches)[: len(inputs)]

    def _as_rows(self, result: Any, n_rows: int) -> Array:
        if isinstance(result, list):  # a mapping of classes to probabilities for each row
            result = pd.DataFrame(result, columns=self.labels or None).to_numpy(np.float32)
        if result.shape[:1] != (n_rows,) and n_rows > 1:
            raise InputError(f"The ONNX model answers {n_rows} rows with the shape {result.shape}, not one for each.")
        return np.asarray(result.reshape(n_rows, -1))

    def answers(self, inputs: pd.DataFrame) -> Array:
        answers = self._run(self._outputs, inputs)
        if self.labels and max(answers.shape[1], 2) != len(self.labels):
            raise InputError(f"The ONNX model gives {answers.shape[1]} scores for {len(self.labels)} classes.")
        return answers[:, 0] if answers.shape[1] == 1 else answers

    def predicted_labels(self, inputs: pd.DataFrame) -> Array | None:
        return self._run([self._label_output], inputs)[:, 0] if self._label_output else None

    def copy(self, inputs: pd.DataFrame, output: int) -> Copy:
        if len(self._inputs) > 1 or len(self._outputs) > 1:
            raise NoProofError("an ONNX graph with several inputs or results")
        return Copy(ensemble_trees(self.graph, self._outputs[0], self._inputs[0], inputs.shape[1], output))
