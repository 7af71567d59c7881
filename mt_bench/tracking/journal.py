"""Quicker commits to a SQLite store while jobs are logged to it.

A job makes a dozen commits, and with a write-ahead log each waits for the disk once instead of three times. That is as
safe. But such a store is three files and cannot be read in a read-only folder, so it is a plain one again afterwards.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from mt_bench._utils import databases, interrupts
from mt_bench.tracking import internals


@contextmanager
def write_ahead(uri: str) -> Iterator[None]:
    """Give a SQLite store a write-ahead log for this block. Any other kind of store is left as it is."""
    path = databases.sqlite_path(uri)
    if path is None:
        yield
        return
    _try_pragmas(path, "journal_mode = WAL")
    try:
        yield
    finally:
        with interrupts.held():
            internals.close_idle_connections(uri)  # they would hold the log open
            _try_pragmas(path, "wal_checkpoint(TRUNCATE)", "journal_mode = DELETE")


def _try_pragmas(path: Path, *pragmas: str) -> None:
    """While another program has the store open, such as MLflow's UI, its mode cannot change. Either mode works."""
    existing_file = f"{path.as_uri()}?mode=rw"
    with suppress(sqlite3.Error), closing(sqlite3.connect(existing_file, timeout=0.2, uri=True)) as connection:
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")
