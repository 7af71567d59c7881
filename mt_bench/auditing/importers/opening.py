"""Recognising another library's model, as an object or as a file."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from mt_bench._utils.libraries import library
from mt_bench.auditing.importers.adapters import LibraryModel, RawModel
from mt_bench.auditing.importers.base import Reader, first_line
from mt_bench.auditing.importers.catboost_models import CatBoost
from mt_bench.auditing.importers.exported import BareExport, exported_model, read_metadata
from mt_bench.auditing.importers.lightgbm_models import LightGBM
from mt_bench.auditing.importers.onnx_files import Onnx, open_session
from mt_bench.auditing.importers.scikit import OnePerOutput, ScikitTrees
from mt_bench.auditing.importers.xgboost_models import XGBoost
from mt_bench.constraints import Constraint, Decreasing, Increasing
from mt_bench.errors import InputError
from mt_bench.models.adapters import as_predictor
from mt_bench.models.predictor import Predictor

_READERS = {name: kind for kind in (LightGBM, XGBoost, CatBoost, ScikitTrees) for name in kind.classes}
_RAW = ("lightgbm.Booster", "xgboost.Booster", "catboost.CatBoost")
_PICKLES = (".pkl", ".pickle", ".joblib", ".sav", ".dill")


def import_model(model: Any) -> Predictor:
    """As `as_predictor`, but a model of a library that we know gets an adapter that can see into it."""
    if isinstance(model, Predictor):
        return model
    name = _class_name(model)
    if name in Onnx.classes:
        with _refusing("This ONNX model does not load", "Convert it again."):
            return _open_onnx(model.SerializeToString())
    reader = _new_reader(model)
    if reader is None:
        return as_predictor(model)
    return RawModel(reader) if name in _RAW else LibraryModel(model, reader)


def _class_name(model: Any) -> str:
    """As package.Class, so that no library has to be imported to recognise its models."""
    package = type(model).__module__.partition(".")[0]
    if package == "onnx_ml_pb2":
        package = "onnx"
    return f"{package}.{type(model).__name__}"


@contextmanager
def _refusing(problem: str, advice: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each library has errors of its own
        raise InputError(f"{problem} ({first_line(error)}). {advice}") from None


def _new_reader(model: Any) -> Reader | None:
    """None for a model that we cannot see into."""
    name = _class_name(model)
    if name not in _READERS and name not in OnePerOutput.classes:
        return None
    if "predict" in vars(model) or "predict_proba" in vars(model):
        return None  # someone has replaced the method, so the trees may not be what answers
    with _refusing(f"This {type(model).__name__} cannot be read", "Give a fitted model."):
        if name in _READERS:
            return _READERS[name](model)
        members = list(filter(None, map(_new_reader, model.estimators_)))
        return OnePerOutput(model, members) if len(members) == len(model.estimators_) else None


def _open_onnx(content: bytes) -> Predictor:
    session = open_session(content)
    metadata = read_metadata(session)
    if not metadata:
        return RawModel(Onnx(content, session))
    if metadata["format"] == 1:
        return RawModel(BareExport(content, session, metadata))
    return exported_model(session, metadata)


def declared_by(reader: Reader | None, table: pd.DataFrame) -> list[Constraint]:
    """The constraints that the model was trained under, as far as it remembers them."""
    if reader is None:
        return []
    if reader.constraints:
        return list(reader.constraints)
    columns = reader.columns(table)
    signs = {}
    for key, sign in reader.signs().items():
        name = columns[key] if isinstance(key, int) else key
        if sign:
            signs[name] = sign
    return [Increasing(name) if sign > 0 else Decreasing(name) for name, sign in signs.items()]


def open_foreign(path: Path, head: bytes) -> Predictor | None:
    """The model in a file that starts with `head`, or None if that is no library's. None of these can run code."""
    if head.startswith(b"\x80") or path.suffix.lower() in _PICKLES:
        raise InputError(
            f"{path} is a pickle, and loading one can run any code. If you trust it, load it yourself in Python, with "
            "joblib.load or pickle.load, and pass the model to mt_bench.audit. Or save it in its library's own format."
        )

    def loading(name: str) -> AbstractContextManager[None]:
        return _refusing(f"{path} looks like a model of {name}, but does not load", "Save it again.")

    start = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    is_json = start.startswith(b"{")
    if start.startswith(b"tree"):
        with loading("LightGBM"):
            booster = library("lightgbm").Booster(model_str=_whole_text(path))
            return RawModel(LightGBM(booster))
    if is_json and b"learner" in start[:40]:
        with loading("XGBoost"):
            booster = library("xgboost").Booster(model_file=bytearray(path.read_bytes()))
            return RawModel(XGBoost(booster, from_file=True))
    if start.startswith(b"CBM1") or (is_json and (b"features_info" in start or b"ctr_data" in start)):
        with loading("CatBoost"):
            model = library("catboost").CatBoost().load_model(str(path), format="json" if is_json else "cbm")
            return RawModel(CatBoost(model))
    if head.startswith(b"\x08") or path.suffix.lower() == ".onnx":
        with loading("ONNX"):
            return _open_onnx(path.read_bytes())
    return None


def _whole_text(path: Path) -> str:
    text = path.read_text("utf-8-sig")
    if "\nend of trees" not in text:
        raise ValueError("it is cut short")  # on which LightGBM would end the process
    return text
