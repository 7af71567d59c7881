"""Estimators to model files, and back."""

import importlib
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from mt_bench.estimators.base import Classifier
from mt_bench.estimators.table import TableEstimator
from mt_bench.models.codec import ForeignObjectError, Reader, Writer
from mt_bench.models.file import PARTS, opened, write_file
from mt_bench.objectives import Ordinal

_PACKAGE = "mt_bench.methods."


def save_model(model: Any, path: str | Path) -> list[str]:
    """Write a fitted estimator to `path`, atomically.

    Our own methods are saved as data. What comes from elsewhere, such as a wrapped learner, takes a pickle:
    the names of those classes are returned.
    """
    writer = Writer(getattr(model, "schema_", None), lambda value: _unfitted(value, writer))
    if not (_is_ours(type(model)) and hasattr(model, "model_")):
        return write_file(Path(path), {"whole": writer.pickled(model)}, writer)
    state = vars(model)
    manifest = {"method": _described(model, writer), "schema": writer.fields(model.schema_)}
    writer.extend = lambda _: None  # an estimator inside the model is a fitted one, which only a pickle can hold
    manifest |= {key: writer.write(state[name]) for key, name in PARTS.items() if name in state}
    # The other fitted attributes only inform, so none of them is worth a pickle of its own.
    writer.takes_foreign, manifest["attributes"] = False, {}
    for name in (name for name in state if name.endswith("_") and not name.startswith("_")):
        if name not in ("schema_", *PARTS.values(), *model._unsaved):
            with suppress(ForeignObjectError):
                manifest["attributes"][name] = writer.write(state[name])
    return write_file(Path(path), manifest, writer)


def load_model(path: str | Path, *, allow_pickle: bool = False) -> Any:
    """Read what `save_model` wrote.

    That runs no code from the file. One that holds a pickle, as for a learner of your own or in model format 1, is
    refused unless you give `allow_pickle=True`. Do that only for a file that you trust.
    """
    with opened(Path(path), allow_pickle=allow_pickle) as contents:
        manifest, reader = contents.manifest, contents.reader
        if "whole" in manifest:
            return _with_meaning(reader.read(manifest["whole"]))
        reader.extensions = {"estimator": lambda node: _built(node, reader)}
        state, model = contents.state(), _built(manifest["method"], reader)
        attributes = reader.read(manifest["attributes"])
        vars(model).update({name: value for name, value in attributes.items() if name.endswith("_")}, **state)
        return _with_meaning(model)


def _with_meaning(model: Any) -> Any:
    """Up to format 2, only the order of `classes_` told which class is positive, and how ordered ones rise."""
    if not (isinstance(model, Classifier) and hasattr(model, "origin_")):
        return model
    classes = model.classes_.tolist()
    if isinstance(model.objective_, Ordinal):
        model.order = model.order or tuple(classes)
    elif len(classes) == 2 and model.positive is None:
        model.positive = classes[1]
    return model


def _is_ours(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, TableEstimator) and kind.__module__.startswith(_PACKAGE)


def _described(estimator: Any, writer: Writer) -> dict[str, Any]:
    kind, parameters = type(estimator), writer.write(estimator.saved_parameters())
    return {"module": kind.__module__.removeprefix(_PACKAGE), "class": kind.__name__, "parameters": parameters}


def _unfitted(value: Any, writer: Writer) -> dict[str, Any] | None:
    """One of our estimators, as the parameter of another. That is cloned before use, so its fit does not matter."""
    return {"$": "estimator", **_described(value, writer)} if _is_ours(type(value)) else None


def _built(described: dict[str, Any], reader: Reader) -> Any:
    module, kind = described["module"], None
    if re.fullmatch(r"[a-z]\w*(\.[a-z]\w*)*", module):
        kind = getattr(importlib.import_module(_PACKAGE + module), described["class"])
    if kind is None or not _is_ours(kind):
        raise ValueError(f"{module}.{described['class']} is not one of our estimators")
    return kind(**reader.read(described["parameters"]))
