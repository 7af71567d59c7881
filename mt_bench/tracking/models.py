"""Logging fitted estimators as MLflow models, and loading any MLflow model as a predictor."""

import functools
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow
import pandas as pd
from mlflow.entities import LoggedModelOutput
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import AnyType

from mt_bench.errors import InputError
from mt_bench.estimators.storage import save_model
from mt_bench.tracking.store import Store, tracking_uri

_LOADER = "mt_bench.tracking.serving"


@functools.cache
def _requirements() -> list[str]:
    """Written out, because inferring them takes MLflow several seconds for each model."""
    return [f"{name}=={version(name)}" for name in ("mlflow", "numba", "numpy", "pandas", "scikit-learn", "scipy")]


def log_model(store: Store, run_id: str, model: Any, example: pd.DataFrame) -> str:
    """Log `model` with a signature for the columns of `example`, and return its URI."""
    logged = store.client.create_logged_model(store.experiment_id, "model", source_run_id=run_id)
    # MLflow's own types reject whole numbers for doubles, and pandas categories. The estimator checks its input.
    inputs = Schema([ColSpec(AnyType(), str(name)) for name in example.columns])
    outputs = Schema([ColSpec(AnyType() if hasattr(model, "classes_") else "double")])
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        # An input example would put a row of the user's data in every model.
        warnings.filterwarnings("ignore", message=".*An input example was not provided")
        file, folder = Path(scratch) / "model.mtb", Path(scratch) / "model"
        save_model(model, file)
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=_LOADER,
            data_path=str(file),
            mlflow_model=Model(run_id=run_id, model_id=logged.model_id),
            signature=ModelSignature(inputs, outputs),
            pip_requirements=_requirements(),
        )
        store.client.log_model_artifacts(logged.model_id, str(folder))
    store.client.finalize_logged_model(logged.model_id, "READY")
    store.client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])
    return f"models:/{logged.model_id}"


def load_predictor(uri: str) -> Any:
    """The estimator behind an MLflow model URI where there is one, and otherwise its pyfunc."""
    mlflow.set_tracking_uri(tracking_uri())
    try:
        loaded = mlflow.pyfunc.load_model(uri)
    except (MlflowException, OSError) as error:
        raise InputError(
            f"Cannot load the MLflow model {uri} ({error}). Check the URI and MLFLOW_TRACKING_URI."
        ) from None
    try:
        return loaded.get_raw_model()
    except NotImplementedError:
        return loaded
