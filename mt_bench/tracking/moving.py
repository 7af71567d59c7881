"""Following a project folder that was moved or copied. MLflow stores the absolute path of every artifact."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow.utils.file_utils import get_local_path_or_none
from sqlalchemy import Connection, NullPool, create_engine, text

from mt_bench._utils.databases import sqlite_url

ARTIFACTS = "mlruns"
_FIRST_FOLDER_TAG = "mt_bench.first_folder"
_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


@dataclass(frozen=True)
class _Location:
    table: str
    column: str
    row: int
    inside: str  # the path from the project's folder, which starts with mlruns


def follow_move(database: Path) -> None:
    """Point a SQLite store at the artifacts that came along with it, in one transaction."""
    if not os.access(database, os.W_OK):
        return
    with create_engine(sqlite_url(database), poolclass=NullPool, connect_args={"timeout": 20}).begin() as connection:
        for old, locations in _locations_elsewhere(connection, database.parent).items():
            new = _new_folder(database, old, locations)
            if new is None and old.exists() and not (old / database.name).exists():
                continue  # the store has always been apart from its artifacts
            for location in locations:
                # New runs go to the new place in any case. Files that were left behind are read where they are.
                left_behind = (old / location.inside).exists() and not (new and (new / location.inside).exists())
                if location.table == "experiments" or (new and not left_behind):
                    _repoint(connection, location, old, new or database.parent)


def _new_folder(database: Path, old: Path, locations: list[_Location]) -> Path | None:
    """The ids of runs and models are unique, so the folder of any one of them shows where the artifacts are."""
    owned = [location.inside for location in locations if location.table != "experiments"]
    # Several copies of a project may share one store, so the working folder counts only if the old one is gone.
    for folder in [*database.parents, *([] if old.exists() else [Path.cwd()])]:
        if folder == old:
            break
        if (folder / ARTIFACTS).is_dir() and any((folder / path).exists() for path in owned):
            return folder
    return None


def _locations_elsewhere(connection: Connection, here: Path) -> dict[Path, list[_Location]]:
    found = defaultdict(list)
    for table, column in _COLUMNS:
        for row, stored in connection.execute(text(f"SELECT rowid, {column} FROM {table} WHERE {column} IS NOT NULL")):
            folder, inside = _split(stored)
            if folder is not None and folder != here:
                found[folder].append(_Location(table, column, row, inside))
    return found


def _split(location: str) -> tuple[Path | None, str]:
    folder, found, rest = (get_local_path_or_none(location) or "").rpartition(f"/{ARTIFACTS}/")
    return (Path(folder or "/"), f"{ARTIFACTS}/{rest}") if found else (None, "")


def _repoint(connection: Connection, location: _Location, old: Path, new: Path) -> None:
    values = {"row": location.row, "new": (new / location.inside).as_uri(), "old": str(old)}
    table, column = location.table, location.column
    if table == "runs":
        tag = f"SELECT '{_FIRST_FOLDER_TAG}', :old, run_uuid FROM runs WHERE rowid = :row"
        connection.execute(text(f"INSERT OR IGNORE INTO tags (key, value, run_uuid) {tag}"), values)
    connection.execute(text(f"UPDATE {table} SET {column} = :new WHERE rowid = :row"), values)


def present_place(run: Any) -> Callable[[Path], Path]:
    """Gives where a path is now that was in the project's folder when `run` began."""
    first, now = run.data.tags.get(_FIRST_FOLDER_TAG), _split(run.info.artifact_uri)[0]
    return lambda path: now / path.relative_to(first) if first and now and path.is_relative_to(first) else path
