"""Our own ONNX export: what its metadata holds, and the model that is opened from it."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.auditing.importers.base import Copy, NoProofError
from mt_bench.auditing.importers.onnx_files import Onnx
from mt_bench.constraints import KINDS, Rule
from mt_bench.constraints.checks import rule_constraints
from mt_bench.errors import InputError
from mt_bench.models import codec
from mt_bench.models.base import states_of
from mt_bench.models.fitted import FittedClassifier, FittedModel
from mt_bench.schema.columns import NO_CATEGORY, Column, Schema, category_key, days_since_1970
from mt_bench.schema.states import States
from mt_bench.tables.conforming import known_categories

# Format 1 has only the constraints, the special codes and the classes. Format 2 has all of a model but its weights.
METADATA_KEY = "mt_bench"
METADATA_FORMAT = 2
NUMERIC_KINDS = ("number", "date")
NO_PROOF_OF_EXPORT = "an export; audit its model file for one"
_BATCH_ROWS = 128  # few, as a graph that keeps a Slope repeats each row up to hundreds of times


def is_text(column: Column) -> bool:
    """Categories come as text, unless they are all numbers."""
    content = pd.api.types.infer_dtype(column.categories)
    return column.kind not in NUMERIC_KINDS and content not in ("integer", "floating", "mixed-integer-float")


def feed_of(schema: Schema, rows: Array) -> dict[str, Array]:
    """Unfilled rows as the file's inputs."""
    feed = {}
    for column, values in zip(schema.columns, rows.T, strict=True):
        if column.kind in NUMERIC_KINDS:
            feed[str(column.name)] = np.ascontiguousarray(values)
            continue
        if is_text(column):
            known = np.array([*map(category_key, column.categories), ""], object)
        else:
            known = np.array([*column.categories, np.nan], float)
        feed[str(column.name)] = known[np.nan_to_num(values, nan=NO_CATEGORY).astype(int)]
    return feed


def answers_of(session: Any, output: str, schema: Schema, rows: Array) -> Array:
    """One of the file's outputs for unfilled rows."""
    feed = feed_of(schema, rows)
    answers = []
    for start in range(0, max(len(rows), 1), _BATCH_ROWS):
        batch = {name: values[start : start + _BATCH_ROWS] for name, values in feed.items()}
        answers += session.run([output], batch)
    return np.concatenate(answers)


def metadata_of(fitted: FittedModel) -> str:
    """All that the model needs around its graph, to read rows and to answer as the fitted one does."""
    fields = {field.name: getattr(fitted, field.name) for field in dataclasses.fields(fitted)}
    del fields["model_"], fields["baseline"]
    if fitted.offset is None:  # so that earlier releases still read the file
        del fields["offset"]
    fields["constraints_"] = [constraint for constraint in fitted.constraints_ if type(constraint) in KINDS]
    # A category or a class of a type that JSON lacks is kept as the graph spells it.
    writer = codec.Writer(None, lambda value: {"$": "text", "text": category_key(value)})
    described = writer.write({"format": METADATA_FORMAT, "model": fields, "states": states_of(fitted.model_)})
    # Under a key of their own, which earlier releases pass over.
    described["rules"] = [rule.name for rule in rule_constraints(fitted.constraints_)]
    described["arrays"] = [{"type": array.dtype.str, "values": array.tolist()} for array in writer.arrays]
    return json.dumps(described, default=str)


def read_metadata(session: Any) -> dict[str, Any]:
    """It is empty for another library's file."""
    described = json.loads(session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "{}"))
    if described.get("format", 0) > METADATA_FORMAT:
        raise InputError("This ONNX file was written by a newer release. Upgrade mt-bench.")
    arrays = [np.array(array["values"], array["type"]) for array in described.pop("arrays", [])]
    return dict(codec.Reader(arrays, [], extensions={"text": lambda node: node["text"]}).read(described))


@dataclass(frozen=True)
class _Graph:
    """It gives final answers for unfilled rows, where a model of ours gives scores."""

    session: Any
    schema: Schema
    output: str
    states: tuple[States, ...]

    def predict(self, rows: Array) -> Array:
        return answers_of(self.session, self.output, self.schema, rows)


class ExportedModel(FittedModel):
    def predict_rows(self, rows: Array) -> Array:
        return self.model_.predict(rows)


class ExportedClassifier(FittedClassifier):
    def predict_rows(self, rows: Array) -> Array:
        probabilities = self.model_.predict(rows)
        return np.column_stack([1 - probabilities, probabilities]) if probabilities.ndim == 1 else probabilities


def exported_model(session: Any, metadata: dict[str, Any]) -> FittedModel:
    fields = metadata["model"]
    fields["constraints_"] += [Rule(name, None) for name in metadata.get("rules", ())]
    schema = fields["schema_"]
    classifies = "classes_" in fields
    graph = _Graph(session, schema, "probability" if classifies else "prediction", metadata["states"])
    graph.predict(np.array([[column.fill for column in schema.columns]], float))  # fails if the two do not match
    kind = ExportedClassifier if classifies else ExportedModel
    return kind(model_=graph, **fields)


class BareExport(Onnx):
    """An export of format 1. Its graph has its categories, but nothing says how its training file was written."""

    def __init__(self, content: bytes, session: Any, metadata: dict[str, Any]) -> None:
        super().__init__(content, session)
        self.constraints = metadata["constraints"]
        self.special = metadata["special"]
        self.labels = metadata["classes"]
        if not self.labels and any(node.op_type == "Exp" for node in self.graph.node[-5:]):
            self.notes = [
                "This export has not kept whether its model has an exposure, so each prediction is the rate for one "
                "unit. Export the model file again to get counts."
            ]

    def spellings(self, name: str) -> Sequence[str]:
        """Of the categories of an input of text."""
        encoder = next(node for node in self.graph.node if node.op_type == "LabelEncoder" and node.input[0] == name)
        keys = next(attribute for attribute in encoder.attribute if attribute.name == "keys_strings")
        return [key.decode() for key in keys.strings]

    def _feed(self, inputs: pd.DataFrame) -> dict[str, Array]:
        columns = {}
        for position, (name, (_, cells)) in enumerate(zip(self.names or (), inputs.items(), strict=True)):
            if position in self.text_inputs:
                text = cells.astype(object).map(category_key, "ignore")
                columns[name] = known_categories(text, self.spellings(name)).to_numpy()
            else:
                columns[name] = days_since_1970(cells) if cells.dtype.kind == "M" else cells.array
        return super()._feed(pd.DataFrame(columns))

    def copy(self, inputs: pd.DataFrame, output: int) -> Copy:
        raise NoProofError(NO_PROOF_OF_EXPORT)
