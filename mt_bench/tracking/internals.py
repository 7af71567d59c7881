"""What the store needs from MLflow beyond its documented interface. Each function says why no public call does the job.

Any release of MLflow may change these. tests/tracking/test_internals.py then fails, and this is the file to mend.
"""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mlflow.entities import ExperimentTag
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.utils.file_utils import get_local_path_or_none
from sqlalchemy import Connection, text

# The tables and columns in which MLflow stores where artifacts are.
_LOCATION_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def create_schema(uri: str, artifact_root: Path) -> None:
    """Create MLflow's tables, and close the database so that its file can be renamed. A client keeps it open."""
    SqlAlchemyStore(uri, artifact_root.as_uri()).engine.dispose()


def create_experiment(uri: str, name: str, artifact_root: Path, tags: Mapping[str, str]) -> None:
    """Create an experiment in a database, with its artifacts under `artifact_root`.

    The client would store a plain path, which MLflow later reads as a URI, so that %20 in it becomes a space.
    """
    backend = SqlAlchemyStore(uri, artifact_root.as_uri())
    backend.create_experiment(name, tags=[ExperimentTag(key, value) for key, value in tags.items()])


def close_idle_connections(uri: str) -> None:
    """Close the connections that this process's clients keep to a database. A client has no call for it."""
    engine = SqlAlchemyStore._engine_map.get(uri)
    if engine is not None:
        engine.dispose()


def silence_database_errors() -> None:
    """MLflow logs a traceback for each error of the database that it then raises."""
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)


def artifact_repository(location: str, uri: str) -> Any:
    """An object with `log_artifact` and `log_artifacts`, which write to `location`.

    The client's own calls first read the whole run or model back, only to learn its location.
    """
    return get_artifact_repository(location, tracking_uri=uri)


def local_path(location: str) -> str | None:
    """The path that MLflow takes an artifact location to mean, or None if that is not on this machine."""
    path: str | None = get_local_path_or_none(location)
    return path


class StoredLocation(NamedTuple):
    """A cell of a SQLite store that says where artifacts are. No public call changes one."""

    table: str
    column: str
    row: int
    uri: str

    @property
    def is_of_experiment(self) -> bool:
        return self.table == "experiments"

    @property
    def is_of_run(self) -> bool:
        return self.table == "runs"


def stored_locations(connection: Connection) -> Iterator[StoredLocation]:
    for table, column in _LOCATION_COLUMNS:
        query = text(f"SELECT rowid, {column} FROM {table} WHERE {column} IS NOT NULL")
        for row, uri in connection.execute(query):
            yield StoredLocation(table, column, row, uri)


def set_location(connection: Connection, location: StoredLocation, uri: str) -> None:
    statement = text(f"UPDATE {location.table} SET {location.column} = :uri WHERE rowid = :row")
    connection.execute(statement, {"uri": uri, "row": location.row})


def tag_run_once(connection: Connection, location: StoredLocation, key: str, value: str) -> None:
    """Tag the run of this location, unless it has the tag. The client's `set_tag` would not share the transaction."""
    statement = text(
        "INSERT OR IGNORE INTO tags (key, value, run_uuid) SELECT :key, :value, run_uuid FROM runs WHERE rowid = :row"
    )
    connection.execute(statement, {"key": key, "value": value, "row": location.row})
