"""What MLflow calls to load a logged model. Stored models name this module, so it must not move."""

from typing import Any

import pandas as pd

from mt_bench.estimators.storage import load_model


class ServedModel:
    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    def predict(self, table: pd.DataFrame) -> Any:
        """Predictions or, for a density estimator, log-densities."""
        return getattr(self._estimator, "score_samples", getattr(self._estimator, "predict", None))(table)  # type: ignore[misc]

    def get_raw_model(self) -> Any:
        return self._estimator


def _load_pyfunc(path: str) -> ServedModel:
    return ServedModel(load_model(path))
