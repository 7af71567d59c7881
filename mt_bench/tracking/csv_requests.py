"""Reading a CSV request as `predict` reads a file.

MLflow's server hands a model what `pandas.read_csv` made of the request. By then the category NA is a gap, 007 is 7,
and a row with a cell too many has shifted. No signature prevents that, so a loaded model takes over MLflow's parser.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from mt_bench.tables.options import ReadingOptions
from mt_bench.tables.reading import Sheet, sheet_of_bytes

REQUEST = Path("the request")
_SERVER = "mlflow.pyfunc.scoring_server"


def take_over_csv(input_schema: Any, read: Callable[[bytes], pd.DataFrame]) -> None:
    """Have `read` parse the CSV that MLflow gets for a model with this schema, in a process that serves one."""
    server: Any = sys.modules.get(_SERVER)
    if server is None:
        return
    mlflow_parser = getattr(server.parse_csv_input, "mlflow_parser", server.parse_csv_input)

    def parse_csv_input(csv_input: Any, schema: Any = None) -> Any:
        if schema != input_schema:
            return mlflow_parser(csv_input, schema)
        if isinstance(csv_input, str):  # `mlflow models predict` passes a path
            return read(Path(csv_input).read_bytes())
        return read(csv_input.read().encode())

    parse_csv_input.mlflow_parser = mlflow_parser  # type: ignore[attr-defined]
    server.parse_csv_input = parse_csv_input


def request_sheet(body: bytes, expected: list[str]) -> Sheet:
    """The request's cells. Answers go back by position, so no row is left out as a summary or for being all gaps."""
    options = ReadingOptions(header_row=1, summary_rows="keep")
    return sheet_of_bytes(body, REQUEST, options, expected, keep_empty_rows=True)
