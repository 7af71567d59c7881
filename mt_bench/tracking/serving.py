"""What MLflow calls to load a logged model. Stored models name this module, so it must not move."""

import logging
from collections.abc import Mapping
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from mt_bench.errors import InputError
from mt_bench.methods.common.storage import load_model
from mt_bench.tables.answers import answer_columns
from mt_bench.tables.plain import plain_rows

_LOG = logging.getLogger(__name__)


def exposure_column(estimator: Any) -> str | None:
    return getattr(getattr(estimator, "origin_", None), "exposure", None)


def has_several_quantiles(estimator: Any) -> bool:
    return len(getattr(getattr(estimator, "objective_", None), "levels", ())) > 1


class ServedModel:
    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator
        self._frozen = estimator.frozen() if hasattr(estimator, "frozen") else None

    def predict(self, table: pd.DataFrame, params: Mapping[str, Any] | None = None) -> Any:
        """Predictions, with a classifier's probabilities if `params` asks; from a density estimator, log-densities."""
        try:
            model, inputs = self._read(table)
            if (params and params.get("probabilities")) or has_several_quantiles(self._estimator):
                return answer_columns(model, inputs)
            if hasattr(self._estimator, "score_samples"):
                return self._estimator.score_samples(inputs)
            if (name := exposure_column(self._estimator)) in table.columns:
                return model.predict(inputs, exposure=table[name].astype(object))
            return model.predict(inputs)
        except InputError as error:  # MLflow passes only its own errors to the client as they are
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _read(self, table: pd.DataFrame) -> tuple[Any, pd.DataFrame]:
        """What to ask, and with what. The estimator would read the rows alike, but without notes for the log."""
        if (own := self._frozen) and own.by_name and plain_rows(table, own.schema_, own.origin_) is not None:
            return own, table
        if (origin := getattr(self._estimator, "origin_", None)) is None or table.empty:
            return self._estimator, table
        notes: list[str] = []
        inputs = origin.read(table, self._estimator.schema_, "the request", notes)
        for note in notes:
            _LOG.warning(note)
        return self._estimator, inputs

    def get_raw_model(self) -> Any:
        return self._estimator


def _load_pyfunc(path: str) -> ServedModel:
    return ServedModel(load_model(path, allow_pickle=True))  # MLflow has run the folder's code already
