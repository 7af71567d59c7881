"""What MLflow calls to load a logged model. Stored models name this module, so it must not move."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from mt_bench.errors import InputError
from mt_bench.estimators.storage import load_model
from mt_bench.tables.answers import answer_columns
from mt_bench.tables.cells import CellReader
from mt_bench.tables.conforming import conform
from mt_bench.tables.options import ReadingOptions
from mt_bench.tables.reading import Sheet

_LOG = logging.getLogger(__name__)
_ADVICE_FOR_FILES = re.compile(r"\. (Correct the cell|Give --|Write the column).*")


class ServedModel:
    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    def predict(self, table: pd.DataFrame, params: Mapping[str, Any] | None = None) -> Any:
        """Predictions, with a classifier's probabilities if `params` asks; from a density estimator, log-densities."""
        try:
            inputs = self._read(table)
            if params and params.get("probabilities"):
                return answer_columns(self._estimator, inputs)
            if hasattr(self._estimator, "score_samples"):
                return self._estimator.score_samples(inputs)
            return self._estimator.predict(inputs)
        except InputError as error:  # MLflow passes only its own errors to the client as they are
            message = _ADVICE_FOR_FILES.sub(". Send numbers plain, dates as 2024-01-25 and gaps as null.", str(error))
            raise MlflowException.invalid_parameter_value(message) from None

    def _read(self, table: pd.DataFrame) -> pd.DataFrame:
        """A model that was fitted on a file reads a request's cells as `mt-bench predict` reads a file's."""
        if (origin := getattr(self._estimator, "origin_", None)) is None or table.empty:
            return table
        sheet = Sheet(Path("the request"), table.set_axis(range(1, len(table) + 1)), ",", "JSON")
        # Numbers follow JSON, whatever the training file did, and dates follow the training file.
        options = ReadingOptions(decimal=".", dates=origin.habits.dates, missing=origin.habits.missing)
        reader = CellReader(sheet, options)
        inputs = conform(reader, self._estimator.schema_)
        for note in reader.notes:
            _LOG.warning(note)
        return inputs.set_axis(table.index)

    def get_raw_model(self) -> Any:
        return self._estimator


def _load_pyfunc(path: str) -> ServedModel:
    return ServedModel(load_model(path))
