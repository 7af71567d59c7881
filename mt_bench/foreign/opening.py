"""Recognising another library's model, as an object or as a file."""

from pathlib import Path
from typing import Any

import pandas as pd

from mt_bench.constraints import Constraint, Decreasing, Increasing
from mt_bench.errors import InputError
from mt_bench.foreign.base import ClassPredictor, Predictor, Reader
from mt_bench.foreign.boosters import CatBoost, LightGBM, XGBoost
from mt_bench.foreign.onnx_files import Onnx
from mt_bench.foreign.scikit import ScikitTrees
from mt_bench.methods.common.bagging import library

_READERS = {name: kind for kind in (LightGBM, XGBoost, CatBoost, ScikitTrees, Onnx) for name in kind.classes}
_RAW = ("lightgbm.Booster", "xgboost.Booster", "catboost.CatBoost", "onnx.ModelProto")
_PICKLES = (".pkl", ".pickle", ".joblib", ".sav", ".dill")


def _class_name(model: Any) -> str:
    package = type(model).__module__.partition(".")[0]
    return f"{'onnx' if package == 'onnx_ml_pb2' else package}.{type(model).__name__}"


def reader_of(model: Any) -> Reader | None:
    if isinstance(model, Predictor):
        return model.reader
    kind = _READERS.get(_class_name(model))
    return kind(model) if kind and "predict" not in getattr(model, "__dict__", {}) else None


def as_predictor(model: Any) -> Any:
    """A raw booster or an ONNX model gets the `predict` of an estimator. Anything else stays as it is."""
    return _predictor(_READERS[name](model)) if (name := _class_name(model)) in _RAW else model


def _predictor(reader: Reader) -> Predictor:
    return (ClassPredictor if reader.n_classes else Predictor)(reader)


def declared_by(reader: Reader | None, table: pd.DataFrame) -> list[Constraint]:
    """The constraints that the model was trained under, as far as it remembers them."""
    if reader is None or reader.constraints:
        return list(reader.constraints if reader else ())
    columns = reader.columns(table)
    signs = {columns[at] if isinstance(at, int) else at: sign for at, sign in reader.signs().items() if sign}
    return [(Increasing if sign > 0 else Decreasing)(name) for name, sign in signs.items()]


def open_foreign(path: Path, head: bytes) -> Predictor | None:
    """The model in a file that starts with `head`, if that is another library's. None of these forms can run code."""
    if head.startswith(b"\x80") or path.suffix.lower() in _PICKLES:
        raise InputError(
            f"{path} is a pickle, and loading one can run any code. If you trust it, load it yourself in Python, with "
            "joblib.load or pickle.load, and pass the model to mt_bench.audit. Or save it in its library's own format."
        )
    start = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    try:
        if start.startswith(b"tree"):
            name = "LightGBM"
            return _predictor(LightGBM(library("lightgbm").Booster(model_str=_whole_text(path))))
        if start.startswith(b"{") and b"learner" in start[:40]:
            name = "XGBoost"
            return _predictor(XGBoost(library("xgboost").Booster(model_file=bytearray(path.read_bytes()))))
        if start.startswith(b"CBM1") or (
            start.startswith(b"{") and (b"features_info" in start or b"ctr_data" in start)
        ):
            name, form = "CatBoost", "cbm" if start.startswith(b"CBM1") else "json"
            return _predictor(CatBoost(library("catboost").CatBoost().load_model(str(path), format=form)))
        if head.startswith(b"\x08") or path.suffix.lower() == ".onnx":
            name = "ONNX"
            return _predictor(Onnx(path))
    except InputError:
        raise
    except Exception as error:  # each library has errors of its own
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"{path} looks like a model of {name}, but does not load ({cause}). Save it again.") from None
    return None


def _whole_text(path: Path) -> str:
    if "\nend of trees" not in (text := path.read_text("utf-8-sig")):
        raise ValueError("it is cut short")  # on which LightGBM would end the process
    return text
