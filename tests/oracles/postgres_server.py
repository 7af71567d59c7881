"""A PostgreSQL server of a test's own, on the loopback address."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import sqlalchemy


@contextmanager
def postgres_server():
    """The URL, without a database's name, of a new server that has the databases `one` and `two`; and its `pg_ctl`."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), *filter(None, [shutil.which("pg_ctl")])]
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def control(*words, check=True):
            command = [found[0], "--silent", "--pgdata=data", *words]
            subprocess.run(command, cwd=folder, user=user, check=check, stdout=subprocess.DEVNULL)

        control("initdb", "-o", "--username=me --auth=trust --no-sync --encoding=UTF8 --locale=C")
        control("start", "--log=log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            url = f"postgresql://me:hunter2@127.0.0.1:{port}/"
            engine = sqlalchemy.create_engine(f"{url}postgres", poolclass=sqlalchemy.NullPool)
            with engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
                for name in ("one", "two"):
                    connection.exec_driver_sql(f"CREATE DATABASE {name}")
            yield url, control
        finally:
            control("stop", "--mode=immediate", check=False)
