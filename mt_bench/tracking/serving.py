"""What MLflow calls to load a logged model. Stored models name this module, so it must not move."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from mlflow.exceptions import MlflowException
from mlflow.models import Model

from mt_bench.errors import InputError
from mt_bench.estimators.storage import load_model
from mt_bench.models.adapters import ForeignModel, as_predictor
from mt_bench.models.answers import answer_columns, quantile_columns
from mt_bench.models.predictor import Predictor
from mt_bench.schema.columns import Schema
from mt_bench.schema.frames import as_table, has_column_names
from mt_bench.tables.cells import CellReader
from mt_bench.tables.conforming import conform
from mt_bench.tables.header import find_column, tidy
from mt_bench.tables.options import ReadingOptions
from mt_bench.tables.plain import plain_rows
from mt_bench.tables.reading import IN_MEMORY, Sheet
from mt_bench.tables.side_columns import read_exposures
from mt_bench.tracking.csv_requests import REQUEST, request_sheet, take_over_csv

_LOG = logging.getLogger(__name__)


class _LogDensity(ForeignModel):
    """A density estimator, which is served as a model that predicts log-densities."""

    schema: Schema | None = None

    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.schema = getattr(estimator, "schema_", None)

    def predict(self, X: Any) -> Any:
        return self.model.score_samples(X)


def served_predictor(estimator: Any) -> Predictor:
    """As `as_predictor`, which refuses a density estimator."""
    return _LogDensity(estimator) if hasattr(estimator, "score_samples") else as_predictor(estimator)


def exposure_column(predictor: Predictor) -> str | None:
    return None if predictor.origin is None else predictor.origin.exposure


class ServedModel:
    """An estimator behind MLflow's `predict`, which reads a request as `mt-bench predict` reads a file."""

    def __init__(self, estimator: Any) -> None:
        self.predictor = served_predictor(estimator)
        self._estimator = estimator
        self._origin = self.predictor.origin

    def predict(self, table: Any, params: Mapping[str, Any] | None = None) -> Any:
        """Predictions, with a classifier's probabilities if `params` asks; from a density estimator, log-densities."""
        with _refusing_bad_input():
            table = _as_frame(table)
            inputs = self._read(table)
            wants_probabilities = params and params.get("probabilities")
            if wants_probabilities or quantile_columns(self.predictor):
                return answer_columns(self.predictor, inputs)
            exposures = self._exposures(table)
            if exposures is None:
                return self.predictor.predict(inputs)
            return self.predictor.predict_amounts(inputs, exposures)

    def read_csv(self, body: bytes) -> pd.DataFrame:
        """The columns that the model needs, typed and under their names in training."""
        schema = self.predictor.schema
        assert schema is not None
        exposure = exposure_column(self.predictor)
        with _refusing_bad_input():
            sheet = request_sheet(body, list(map(str, schema.names)))
            reader = self._origin.reader(sheet) if self._origin else CellReader(sheet, ReadingOptions())
            table = conform(reader, schema).rename(columns=str)
            exposure_as_sent = find_column(exposure, sheet.names) if exposure else None
            if exposure_as_sent:
                table[exposure] = read_exposures(reader, exposure_as_sent)
        for note in reader.notes:
            _LOG.warning(note)
        return table.reset_index(drop=True)

    def _read(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows, read as the training file was. The model would read them alike, but without notes for the log."""
        schema = self.predictor.schema
        if self._origin is None or schema is None or table.empty:
            return table
        fitted = self.predictor.provable
        if fitted is not None and fitted.by_name and plain_rows(table, schema, self._origin) is not None:
            return table
        notes: list[str] = []
        inputs = self._origin.read(table, schema, str(REQUEST), notes)
        for note in notes:
            _LOG.warning(note)
        return inputs

    def _exposures(self, table: pd.DataFrame) -> pd.Series | None:
        """The request's exposures, or None if the model has none."""
        exposure = exposure_column(self.predictor)
        if exposure is None or self._origin is None:
            return None
        names = [tidy(name) for name in table.columns]
        name = find_column(exposure, names)
        if name is None:
            # An answer has no room for a note, so rates would pass for the counts that a misspelt column asked for.
            raise InputError(
                f"The request has no column {exposure!r}. Send the exposure under exactly that name, with 1 for rates."
            )
        if names.count(name) > 1:
            raise InputError(f"The column {name!r} appears more than once in the request. Drop the copies.")
        cells = table.iloc[:, names.index(name)]
        habits = self._origin.habits
        if cells.dtype.kind in "if" and not habits.missing:
            return cells  # plain numbers need no reading, which takes longer than the model does
        numbered = cells.set_axis(pd.RangeIndex(1, len(cells) + 1)).to_frame(name)
        sheet = Sheet(REQUEST, numbered, habits.separator, IN_MEMORY)
        return read_exposures(self._origin.reader(sheet), name)

    def get_raw_model(self) -> Any:
        return self._estimator


def _as_frame(rows: Any) -> pd.DataFrame:
    """Where a signature lists no inputs, MLflow passes a request's `inputs` or `instances` on as they came."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if has_column_names(rows):
        return as_table(rows)
    try:
        if isinstance(rows, Mapping):
            return pd.DataFrame({name: np.atleast_1d(cells) for name, cells in rows.items()})
        return pd.DataFrame([{name: np.asarray(cell).item() for name, cell in row.items()} for row in rows])
    except (AttributeError, TypeError, ValueError):
        raise InputError("The request is no table with column names. Send it as dataframe_records.") from None


@contextmanager
def _refusing_bad_input() -> Iterator[None]:
    """MLflow passes only its own errors to the client as they are."""
    try:
        yield
    except InputError as error:
        message = str(error)
        if " --" in message:
            message += " A request takes no flags: send commas between cells, numbers plain and dates as 2024-01-25."
        raise MlflowException.invalid_parameter_value(message) from None


def _load_pyfunc(path: str) -> ServedModel:
    estimator = load_model(path, allow_pickle=True)  # MLflow has run the folder's code already
    described = yaml.safe_load((Path(path).parents[1] / "MLmodel").read_bytes())
    input_schema = Model.from_dict(described).get_input_schema()
    served = ServedModel(estimator)
    if served.predictor.schema is not None:
        take_over_csv(input_schema, served.read_csv)
    return served
