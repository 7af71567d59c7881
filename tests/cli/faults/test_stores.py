"""Stores that are damaged, moved, shared or oddly named."""

import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient
from sqlalchemy import Engine, event

from mt_bench.cli import main

from .harness import FIT, ONE_JOB, TUNE, complaint, n_ended, resume_command

ONE_TRIAL = [*TUNE, "--trials=1"]


def query(file, statement):
    with closing(sqlite3.connect(file)) as connection:
        return [row[0] for row in connection.execute(statement)]


def overwrite(path):
    path.write_text("Not a database. " * 100)


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def scramble(path):
    """The schema still reads, so the damage shows only once the store is in use."""
    pages = query(path, "SELECT rootpage FROM sqlite_master WHERE tbl_name IN ('runs', 'tags', 'studies', 'trials')")
    (size,) = query(path, "PRAGMA page_size")
    with path.open("r+b") as file:
        for page in pages:
            file.seek((page - 1) * size)
            file.write(b"\xff" * size)


@pytest.fixture(scope="module")
def optuna_template(tmp_path_factory):
    from optuna.storages import RDBStorage

    path = tmp_path_factory.mktemp("template") / "optuna.db"
    RDBStorage(f"sqlite:///{path}").engine.dispose()
    return path


@pytest.mark.parametrize("damage", [overwrite, truncate, scramble])
@pytest.mark.parametrize("name", ["mlflow.db", "optuna.db"])
def test_a_damaged_database_is_named_and_left_alone(name, damage, empty_store, optuna_template, capfd):
    shutil.copy(optuna_template, "optuna.db")
    damage(Path(name))
    before = Path(name).read_bytes()
    assert main(ONE_TRIAL) == 3
    message = complaint(capfd)
    assert name in message
    assert "The file is damaged" in message
    assert Path(name).read_bytes() == before


def test_an_experiment_named_by_id_must_exist_and_be_active(empty_store, monkeypatch, capfd):
    client = MlflowClient(f"sqlite:///{Path('mlflow.db').resolve()}")
    deleted = client.create_experiment("old")
    client.delete_experiment(deleted)
    for given, expected in {deleted: f"mlflow experiments restore -x {deleted}", "77": "no experiment '77'"}.items():
        monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", given)
        assert main(ONE_JOB) == 2
        assert expected in complaint(capfd)


def test_one_sqlite_file_is_refused_for_both_stores(empty_store, optuna_template, monkeypatch, capfd):
    shutil.copy("mlflow.db", "copy.db")
    shutil.copy(optuna_template, "optuna.db")
    before = {path: path.read_bytes() for path in (Path("copy.db"), Path("optuna.db"))}
    for storage in ("mlflow.db", "sqlite:///./mlflow.db?timeout=5", "copy.db"):
        assert main([*ONE_TRIAL, "--storage", storage]) == 2
        assert "cannot share a database" in complaint(capfd)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///optuna.db")
    assert main(ONE_JOB) == 2
    assert "cannot share a database" in complaint(capfd)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("nth", [1, 4, 7])
def test_ctrl_c_inside_a_transaction_waits_for_its_end(nth, empty_store, capfd):
    writes = []

    def press(connection, cursor, statement, *_):
        if statement.startswith(("INSERT", "UPDATE")) and (writes or "INTO runs" in statement):
            writes.append(statement)
            if len(writes) == nth:
                signal.raise_signal(signal.SIGINT)

    event.listen(Engine, "after_cursor_execute", press)
    try:
        assert main(ONE_JOB) == 130
    finally:
        event.remove(Engine, "after_cursor_execute", press)
    assert set(query("mlflow.db", "SELECT status FROM runs")) == {"KILLED"}
    assert resume_command(complaint(capfd))[-1] in query("mlflow.db", "SELECT run_uuid FROM runs")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["My%20Project", "50% of a #1? é"])
def test_a_folder_with_an_odd_name_holds_all_that_is_written(name, table, tmp_path, monkeypatch):
    folder = tmp_path / name
    folder.mkdir()
    shutil.move("table.csv", folder)
    monkeypatch.chdir(folder)
    assert main([*FIT, "--method=trees", "--register=m"]) == 0
    for model in ("models:/m/latest", next(folder.rglob("MLmodel")).parent):
        assert main(["predict", str(model), "table.csv", "--output=out.csv"]) == 0
    assert main(ONE_JOB) == main(["report"]) == main(ONE_TRIAL) == 0
    assert {"mlflow.db", "optuna.db", "mlruns"} <= {path.name for path in folder.iterdir()}
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.slow
def test_sqlite_urls_may_have_a_query(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///runs.db?timeout=30")
    assert main([*ONE_TRIAL, "--storage=sqlite:///studies.db?timeout=30"]) == 0
    assert sorted(path.name for path in Path().glob("*.db*") if path.suffix != ".lock") == ["runs.db", "studies.db"]
    assert set(query("runs.db", "SELECT status FROM runs")) == {"FINISHED"}


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("transfer", [shutil.move, pytest.param(shutil.copytree, marks=pytest.mark.thorough)])
def test_a_moved_or_copied_project_goes_on_in_its_new_place(transfer, table, tmp_path, monkeypatch, capfd):
    old = tmp_path / "old"
    new = tmp_path / "new%20place"
    old.mkdir()
    shutil.move("table.csv", old)
    (old / "task.yaml").write_text("version: 1\nname: own\ndata: table.csv\ntarget: y\nconstraints: [increasing: x]\n")
    monkeypatch.chdir(old)
    predict = ["predict", "models:/m/latest", "table.csv"]
    resumes = []
    assert main([*FIT, "--method=trees", "--register=m"]) == main([*predict, "--output=before.csv"]) == 0

    def stop_after_one(text, **options):
        print(text, **options)
        if text.startswith("[1/"):
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr("mt_bench._utils.console.print", stop_after_one, raising=False)
        for command in (["run", "--folds=2"], ["tune", "--folds=1", "--trials=2"]):
            assert main([*command, "--tasks=task.yaml", "--methods=trees"]) == 130
            resumes.append(resume_command(capfd.readouterr().err))

    transfer(old, new)
    monkeypatch.chdir(new)
    left = files_in(old)
    # In a new process, since MLflow remembers where each run's artifacts were.
    commands = [*resumes, ["report"], ONE_JOB, [*predict, "--output=after.csv"]]
    script = f"from mt_bench.cli import main; assert [main(command) for command in {commands}] == [0] * 5"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert re.search(r"\[\d/2\]", printed)[0] == "[2/2]"
    assert set(query("mlflow.db", "SELECT status FROM runs")) <= {"FINISHED", "KILLED"}
    pd.testing.assert_frame_equal(pd.read_csv("after.csv"), pd.read_csv("before.csv"))
    assert n_ended(query("optuna.db", "SELECT state FROM trials")) == 2
    assert files_in(old) == left
    assert old.exists() == (transfer is shutil.copytree)


def test_a_store_has_a_write_ahead_log_only_while_jobs_are_logged(empty_store, monkeypatch):
    from mt_bench.tracking.store import Store

    modes = []
    end = Store.end

    def note_mode_and_end(*arguments):
        modes.extend(query("mlflow.db", "PRAGMA journal_mode"))
        end(*arguments)

    monkeypatch.setattr(Store, "end", note_mode_and_end)
    assert main(ONE_JOB) == 0
    assert set(modes) == {"wal"}
    assert query("mlflow.db", "PRAGMA journal_mode") == ["delete"]
    assert not list(Path().glob("mlflow.db-*"))


def test_the_file_alone_has_every_run_even_if_another_program_keeps_the_store_open(empty_store):
    with closing(sqlite3.connect("mlflow.db")) as viewer:
        viewer.execute("PRAGMA journal_mode = WAL")
        viewer.execute("SELECT * FROM runs").fetchall()
        assert main(ONE_JOB) == 0
        subprocess.run(["cp", "mlflow.db", "copy.db"], check=True)  # closing a file here would drop the viewer's locks
    assert query("copy.db", "SELECT status FROM runs") == ["FINISHED"] * 2


def test_the_log_of_a_removed_store_does_not_enter_a_new_one(empty_store):
    killed = "import os, sqlite3; c = sqlite3.connect('mlflow.db'); c.executescript('%s'); os._exit(0)"
    subprocess.run([sys.executable, "-c", killed % "PRAGMA journal_mode = WAL; DROP TABLE metrics"], check=True)
    Path("mlflow.db").unlink()
    assert Path("mlflow.db-wal").stat().st_size
    assert main(ONE_JOB) == 0
