"""Quicker commits to a SQLite store while jobs are logged to it.

A job makes a dozen commits, and with a write-ahead log each waits for the disk once instead of three times. That is as
safe. But such a store is three files and cannot be read in a read-only folder, so it is a plain one again afterwards.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from mt_bench._utils import databases, interrupts


@contextmanager
def write_ahead(uri: str) -> Iterator[None]:
    """Any other kind of store is left as it is."""
    if (path := databases.sqlite_path(uri)) is None:
        yield
        return
    _try(path, "journal_mode = WAL")
    try:
        yield
    finally:
        with interrupts.held():
            if engine := SqlAlchemyStore._engine_map.get(uri):
                engine.dispose()  # its idle connections would hold the log open
            _try(path, "wal_checkpoint(TRUNCATE)", "journal_mode = DELETE")


def _try(path: Path, *pragmas: str) -> None:
    """While another program has the store open, such as MLflow's UI, its mode cannot change. Either mode works."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", 0.2, uri=True)) as connection:
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")
