"""A task's table as MLflow describes a dataset."""

import json

from mlflow.entities import Dataset

from mt_bench.bench.recording import TableFacts

_LONGEST_NAME = 500
_MOST_COLUMNS = 300  # so that their description fits the store
_TYPES = {"f": "double", "i": "long", "u": "long", "b": "boolean", "M": "datetime"}


def as_dataset(table: TableFacts) -> Dataset:
    """It has the columns' names and types, and no cell."""
    columns = [
        {"name": name[:100], "type": _TYPES.get(kind, "string"), "required": True}
        for name, kind in list(table.column_kinds.items())[:_MOST_COLUMNS]
    ]
    source_type, source = (
        ("http", {"url": table.url}) if table.url else ("code", {"tags": {"table": table.description}})
    )
    return Dataset(
        name=table.name[:_LONGEST_NAME],
        digest=table.digest or "unknown",
        source_type=source_type,
        source=json.dumps(source),
        schema=json.dumps({"mlflow_colspec": columns}),
        profile=json.dumps({"num_rows": table.n_rows, "num_elements": table.n_rows * len(table.column_kinds)}),
    )
