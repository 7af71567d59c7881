"""Recognising another library's model, as an object or as a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from mt_bench._utils.libraries import library
from mt_bench.auditing.importers.base import ClassPredictor, Predictor, Reader, first_line
from mt_bench.auditing.importers.catboost_models import CatBoost
from mt_bench.auditing.importers.exported import BareExport, exported_model, read_metadata
from mt_bench.auditing.importers.lightgbm_models import LightGBM
from mt_bench.auditing.importers.onnx_files import Onnx, open_session
from mt_bench.auditing.importers.scikit import OnePerOutput, ScikitTrees
from mt_bench.auditing.importers.xgboost_models import XGBoost
from mt_bench.constraints import Constraint, Decreasing, Increasing
from mt_bench.errors import InputError

_READERS = {name: kind for kind in (LightGBM, XGBoost, CatBoost, ScikitTrees) for name in kind.classes}
_RAW = ("lightgbm.Booster", "xgboost.Booster", "catboost.CatBoost")
_PICKLES = (".pkl", ".pickle", ".joblib", ".sav", ".dill")


def _class_name(model: Any) -> str:
    package = type(model).__module__.partition(".")[0]
    return f"{'onnx' if package == 'onnx_ml_pb2' else package}.{type(model).__name__}"


@contextmanager
def _refusing(problem: str, advice: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each library has errors of its own
        raise InputError(f"{problem} ({first_line(error)}). {advice}") from None


def reader_of(model: Any) -> Reader | None:
    """None for a model that we cannot see into."""
    if isinstance(model, Predictor):
        return model.reader
    if {"predict", "predict_proba"} & set(getattr(model, "__dict__", ())):
        return None
    name = _class_name(model)
    with _refusing(f"This {type(model).__name__} cannot be read", "Give a fitted model."):
        if name in OnePerOutput.classes:
            members = list(filter(None, map(reader_of, model.estimators_)))
            return OnePerOutput(model, members) if len(members) == len(model.estimators_) else None
        return _READERS[name](model) if name in _READERS else None


def as_predictor(model: Any) -> Any:
    """A raw booster or an ONNX model gets the `predict` of an estimator. Anything else stays as it is."""
    name = _class_name(model)
    if name in Onnx.classes:
        with _refusing("This ONNX model does not load", "Convert it again."):
            return _open_onnx(model.SerializeToString())
    reader = reader_of(model) if name in _RAW else None
    return _predictor(reader) if reader else model


def _predictor(reader: Reader) -> Predictor:
    return ClassPredictor(reader) if reader.labels else Predictor(reader)


def _open_onnx(content: bytes) -> Any:
    session = open_session(content)
    metadata = read_metadata(session)
    if not metadata:
        return _predictor(Onnx(content, session))
    if metadata["format"] == 1:
        return _predictor(BareExport(content, session, metadata))
    return exported_model(session, metadata)


def declared_by(reader: Reader | None, table: pd.DataFrame) -> list[Constraint]:
    """The constraints that the model was trained under, as far as it remembers them."""
    if reader is None:
        return []
    if reader.constraints:
        return list(reader.constraints)
    columns = reader.columns(table)
    signs = {columns[key] if isinstance(key, int) else key: sign for key, sign in reader.signs().items() if sign}
    return [Increasing(name) if sign > 0 else Decreasing(name) for name, sign in signs.items()]


def open_foreign(path: Path, head: bytes) -> Any:
    """The model in a file that starts with `head`, or None if that is no library's. None of these can run code."""
    if head.startswith(b"\x80") or path.suffix.lower() in _PICKLES:
        raise InputError(
            f"{path} is a pickle, and loading one can run any code. If you trust it, load it yourself in Python, with "
            "joblib.load or pickle.load, and pass the model to mt_bench.audit. Or save it in its library's own format."
        )

    def loading(name: str) -> Any:
        return _refusing(f"{path} looks like a model of {name}, but does not load", "Save it again.")

    start = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    is_json = start.startswith(b"{")
    if start.startswith(b"tree"):
        with loading("LightGBM"):
            return _predictor(LightGBM(library("lightgbm").Booster(model_str=_whole_text(path))))
    if is_json and b"learner" in start[:40]:
        with loading("XGBoost"):
            booster = library("xgboost").Booster(model_file=bytearray(path.read_bytes()))
            return _predictor(XGBoost(booster, from_file=True))
    if start.startswith(b"CBM1") or (is_json and (b"features_info" in start or b"ctr_data" in start)):
        with loading("CatBoost"):
            model = library("catboost").CatBoost().load_model(str(path), format="json" if is_json else "cbm")
            return _predictor(CatBoost(model))
    if head.startswith(b"\x08") or path.suffix.lower() == ".onnx":
        with loading("ONNX"):
            return _open_onnx(path.read_bytes())
    return None


def _whole_text(path: Path) -> str:
    text = path.read_text("utf-8-sig")
    if "\nend of trees" not in text:
        raise ValueError("it is cut short")  # on which LightGBM would end the process
    return text
