"""Following a project folder that was moved or copied. MLflow stores the absolute path of every artifact."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from mlflow.entities import Run
from sqlalchemy import Connection, NullPool, create_engine

from mt_bench._utils.databases import sqlite_url
from mt_bench.tracking import internals

ARTIFACTS = "mlruns"
_FIRST_FOLDER_TAG = "mt_bench.first_folder"


@dataclass(frozen=True)
class _Artifacts:
    """The artifacts of one experiment, run or model."""

    stored: internals.StoredLocation
    relative_path: str  # from the project's folder, so it starts with mlruns

    def are_in(self, project_folder: Path) -> bool:
        return (project_folder / self.relative_path).exists()


def follow_move(database: Path) -> None:
    """Point a SQLite store at the artifacts that came along with it, in one transaction."""
    if not os.access(database, os.W_OK):
        return
    engine = create_engine(sqlite_url(database), poolclass=NullPool, connect_args={"timeout": 20})
    with engine.begin() as connection:
        for old_folder, all_artifacts in _artifacts_elsewhere(connection, database.parent).items():
            _follow_from(old_folder, all_artifacts, database, connection)


def _artifacts_elsewhere(connection: Connection, here: Path) -> dict[Path, list[_Artifacts]]:
    """The artifacts that the store places in another project folder than `here`, by that folder."""
    by_folder = defaultdict(list)
    for stored in internals.stored_locations(connection):
        folder, relative_path = _split_at_project_folder(stored.uri)
        if folder is not None and folder != here:
            by_folder[folder].append(_Artifacts(stored, relative_path))
    return by_folder


def _split_at_project_folder(location: str) -> tuple[Path | None, str]:
    """The folder that holds mlruns, and the path from there. The folder is None for any other kind of location."""
    path = internals.local_path(location) or ""
    folder, separator, rest = path.rpartition(f"/{ARTIFACTS}/")
    if not separator:
        return None, ""
    return Path(folder or "/"), f"{ARTIFACTS}/{rest}"


def _follow_from(old_folder: Path, all_artifacts: list[_Artifacts], database: Path, connection: Connection) -> None:
    new_folder = _find_new_folder(database, old_folder, all_artifacts)
    if new_folder is None and old_folder.exists() and not (old_folder / database.name).exists():
        return  # the store has always been apart from its artifacts
    for artifacts in all_artifacts:
        if artifacts.stored.is_of_experiment:
            # New runs go to the new place in any case.
            _repoint(connection, artifacts, old_folder, new_folder or database.parent)
        elif new_folder is not None:
            # Files that were left behind are read where they are.
            were_left_behind = artifacts.are_in(old_folder) and not artifacts.are_in(new_folder)
            if not were_left_behind:
                _repoint(connection, artifacts, old_folder, new_folder)


def _find_new_folder(database: Path, old_folder: Path, all_artifacts: list[_Artifacts]) -> Path | None:
    """The ids of runs and models are unique, so the folder of any one of them shows where the artifacts are."""
    with_unique_id = [artifacts for artifacts in all_artifacts if not artifacts.stored.is_of_experiment]
    candidates = list(database.parents)
    # Several copies of a project may share one store, so the working folder counts only if the old one is gone.
    if not old_folder.exists():
        candidates.append(Path.cwd())
    for folder in candidates:
        if folder == old_folder:
            break
        if (folder / ARTIFACTS).is_dir() and any(artifacts.are_in(folder) for artifacts in with_unique_id):
            return folder
    return None


def _repoint(connection: Connection, artifacts: _Artifacts, old_folder: Path, new_folder: Path) -> None:
    if artifacts.stored.is_of_run:
        internals.tag_run_once(connection, artifacts.stored, _FIRST_FOLDER_TAG, str(old_folder))
    internals.set_location(connection, artifacts.stored, (new_folder / artifacts.relative_path).as_uri())


def current_path(run: Run, path: Path) -> Path:
    """Where a path is now, if it led into the project's folder when `run` began. Any other path stays as it is."""
    first_folder = run.data.tags.get(_FIRST_FOLDER_TAG)
    current_folder, _ = _split_at_project_folder(run.info.artifact_uri)
    if first_folder and current_folder and path.is_relative_to(first_folder):
        return current_folder / path.relative_to(first_folder)
    return path
