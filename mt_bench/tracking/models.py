"""Logging fitted estimators as MLflow models, and loading any MLflow model as a predictor."""

import atexit
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
import yaml
from mlflow.entities import LoggedModelOutput
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType
from sklearn.base import BaseEstimator

from mt_bench._utils.databases import shown_url, without_secrets
from mt_bench.bench.recording import parameters_of
from mt_bench.errors import InputError
from mt_bench.estimators.storage import load_model, save_model
from mt_bench.models.answers import quantile_columns
from mt_bench.models.predictor import Predictor
from mt_bench.tracking.bundle import CODE, LOADER, write_bundle
from mt_bench.tracking.describing import model_name
from mt_bench.tracking.faults import is_outage, store_fault
from mt_bench.tracking.serving import exposure_column, served_predictor
from mt_bench.tracking.store import Store, connect, tracking_uri

_LONGEST_PARAMETER = 500
_DATA = "data/model.mtb"
_OUR_LOADERS = (LOADER, "mt_bench.tracking.serving")  # the first release's models name the second
_WHOLE = (DataType.integer, DataType.long, DataType.boolean)


def _signature(predictor: Predictor, example: pd.DataFrame) -> ModelSignature:
    # MLflow's own types reject whole numbers for doubles, and pandas categories. The estimator checks its input.
    inputs: Schema | None = Schema([ColSpec(AnyType(), str(name)) for name in example.columns])
    if exposure_column(predictor):
        # MLflow drops the columns that a signature lacks. An exposure in another letter case would then be lost.
        inputs = None
    if len(predictor.classes):
        parameters = ParamSchema([ParamSpec("probabilities", "boolean", False)])
        return ModelSignature(inputs, Schema([ColSpec(AnyType())]), parameters)
    outputs = [ColSpec("double", name) for name in quantile_columns(predictor)] or [ColSpec("double")]
    return ModelSignature(inputs, Schema(outputs))


def log_model(
    store: Store, run_id: str, name: str, model: Any, example: pd.DataFrame, parameters: Mapping[str, Any]
) -> str:
    """Log `model` with a signature for the columns of `example`, and return its id.

    There is no input example, which would put a row of the user's data in every model.
    """
    spelled = {
        name: str(value)[:_LONGEST_PARAMETER] for name, value in (parameters_of(model) | dict(parameters)).items()
    }
    logged = store.client.create_logged_model(store.experiment_id, model_name(name), run_id, params=spelled)
    model_id = logged.model_id
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "data").mkdir()
        write_bundle(folder, save_model(model, folder / _DATA))
        size = (folder / _DATA).stat().st_size
        signature = _signature(served_predictor(model), example)
        described = Model(run_id=run_id, model_id=model_id, signature=signature, model_size_bytes=size)
        environments = {"conda": "conda.yaml", "virtualenv": "python_env.yaml"}
        described.add_flavor(
            "python_function",
            loader_module=LOADER,
            code=CODE,
            data=_DATA,
            env=environments,
            python_version=platform.python_version(),
        )
        described.save(folder / "MLmodel")
        with store.files_at(logged.artifact_location) as files:
            files.log_artifacts(scratch)
    store.client.finalize_logged_model(model_id, "READY")
    store.client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
    return str(model_id)


def register_model(store: Store, run_id: str, uri: str, name: str) -> str:
    """Add the logged model at `uri` to the registry as the next version of `name`, and return that version's URI."""
    try:
        store.client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise InputError(f"The model is logged as {uri}, but cannot be registered ({error.message}).") from None
    added = store.client.create_model_version(name, uri, run_id, model_id=uri.removeprefix("models:/"))
    return f"models:/{name}/{added.version}"


class _Pyfunc(Predictor):
    """An MLflow model of any flavour. Columns get the types that its signature insists on, where that loses nothing."""

    def __init__(self, loaded: Any) -> None:
        self._loaded = loaded
        schema = loaded.metadata.get_input_schema()
        specs = schema.inputs if schema and schema.has_input_names() else []
        self._types = {spec.name: spec.type for spec in specs}

    def predict(self, X: pd.DataFrame) -> Any:
        casts = {}
        for name, kind in self._types.items():
            if kind == DataType.float or (kind in _WHOLE and (X[name] % 1 == 0).all()):
                casts[name] = kind.to_numpy()
        return self._loaded.predict(X.astype(casts))

    @property
    def input_names(self) -> list[str]:
        return list(self._types)

    @property
    def text_inputs(self) -> list[str]:
        return [name for name, kind in self._types.items() if kind == DataType.string]


def load_logged(uri: str, *, allow_pickle: bool = False) -> Any:
    """The scikit-learn estimator behind an MLflow model's URI or folder where there is one, and otherwise its pyfunc.

    Of a model that mt-bench logged, only the model file is read, so nothing in its folder runs.
    """
    with _explained_failures(uri):
        folder = Path(uri) if Path(uri).is_dir() else _download(uri)
        model_file = _our_model_file(folder)
    if model_file is not None:
        try:
            return load_model(model_file, allow_pickle=allow_pickle)
        except InputError as error:
            raise InputError(str(error).replace(str(model_file), shown_url(uri))) from None
    if not allow_pickle:
        raise InputError(
            f"{shown_url(uri)} was not logged by mt-bench, so MLflow would have to load it, and that can run any code. "
            "If you trust the model, give --pickle."
        )
    with _explained_failures(uri):
        # MLflow reads a local model's path as a URI once more, so that %20 becomes a space. A copy has a plain path.
        loaded = mlflow.pyfunc.load_model(folder.resolve().as_uri(), dst_path=_scratch_folder())
    with suppress(NotImplementedError):
        raw_model = loaded.get_raw_model()
        if isinstance(raw_model, BaseEstimator):
            return raw_model
    return _Pyfunc(loaded)


def _in_store(uri: str) -> bool:
    return uri.startswith(("models:", "runs:"))


def _scratch_folder() -> str:
    folder = tempfile.mkdtemp(prefix="mt-bench-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)  # a model may read its files when it predicts
    return folder


def _download(uri: str) -> Path:
    if _in_store(uri):
        connect(create=False)  # refuses at once a store that is absent or does not answer
    before = os.environ.get("MLFLOW_TRACKING_URI")
    mlflow.set_tracking_uri(tracking_uri())
    try:
        return Path(mlflow.artifacts.download_artifacts(uri, dst_path=_scratch_folder()))
    finally:
        # MLflow keeps it in a global and in the environment, where it would outlive this call.
        mlflow.set_tracking_uri(None)
        if before is not None:
            os.environ["MLFLOW_TRACKING_URI"] = before


def _our_model_file(folder: Path) -> Path | None:
    """The model file of a folder that mt-bench logged, or None for any other MLflow model."""
    match yaml.safe_load((folder / "MLmodel").read_bytes()):
        case {"flavors": {"python_function": {"loader_module": loader, "data": str(data)}}} if loader in _OUR_LOADERS:
            return folder / data
    return None


@contextmanager
def _explained_failures(uri: str) -> Iterator[None]:
    try:
        yield
    except (MlflowException, OSError, ImportError, yaml.YAMLError) as error:
        if _in_store(uri) and is_outage(error):
            raise store_fault(tracking_uri(), error) from error
        raise InputError(
            f"Cannot load the MLflow model {shown_url(uri)} ({without_secrets(str(error))}). "
            "Check the URI and MLFLOW_TRACKING_URI."
        ) from None
