"""The parts of MLflow that are not documented still do what `tracking.internals` expects of them."""

import logging
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

import mt_bench
from mt_bench._utils.databases import sqlite_url
from mt_bench.tracking import internals
from mt_bench.tracking.journal import write_ahead
from mt_bench.tracking.moving import current_path, follow_move


@pytest.fixture
def database(database_template, tmp_path):
    """A store in a project folder whose name means something else when it is read as a URI."""
    folder = tmp_path / "first%20place"
    folder.mkdir()
    return Path(shutil.copy(database_template, folder))


def query(database, statement):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(statement).fetchall()


def start_run(database):
    uri = sqlite_url(database)
    internals.create_experiment(uri, "trial", database.parent / "mlruns", {"kind": "test"})
    client = MlflowClient(uri, registry_uri=uri)
    return client, client.create_run(client.get_experiment_by_name("trial").experiment_id).info


def cells_that_mention(word, database):
    """Each table and column in which some row holds the word."""
    cells = set()
    for (table,) in query(database, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        columns = [name for (name,) in query(database, f"SELECT name FROM pragma_table_info('{table}')")]
        for row in query(database, f'SELECT * FROM "{table}"'):
            cells |= {(table, column) for column, value in zip(columns, row, strict=True) if word in str(value)}
    return cells


def test_no_other_file_reaches_behind_the_documented_interface():
    private_access = re.compile(r"mlflow\.store\b|mlflow\.utils\.file_utils|_engine_map")
    files = Path(mt_bench.__file__).parent.glob("tracking/*.py")
    assert [path.name for path in files if private_access.search(path.read_text("utf-8"))] == ["internals.py"]


def test_a_new_schema_is_the_one_that_the_client_expects(database):
    """`create_schema` made the template. A client would add any table that it missed."""
    before = database.read_bytes()
    (default,) = MlflowClient(sqlite_url(database)).search_experiments()
    assert default.name == "Default"
    assert database.read_bytes() == before


def test_artifacts_go_into_the_folder_given_and_the_client_finds_them(database):
    client, run = start_run(database)
    assert client.get_experiment(run.experiment_id).tags == {"kind": "test"}
    Path("note.txt").write_text("kept")
    internals.artifact_repository(run.artifact_uri, sqlite_url(database)).log_artifact("note.txt", "notes")

    folder = database.parent / "mlruns" / run.experiment_id / run.run_id / "artifacts"
    assert (folder / "notes" / "note.txt").read_text() == "kept"
    assert [file.path for file in client.list_artifacts(run.run_id, "notes")] == ["notes/note.txt"]
    assert internals.local_path(run.artifact_uri) == str(folder)
    assert internals.local_path("s3://bucket/mlruns/1") is None


def test_the_clients_connections_are_closed_so_that_the_log_can_end(database):
    """SQLite leaves the write-ahead mode only once no other connection is open."""
    client, run = start_run(database)
    with write_ahead(sqlite_url(database)):
        client.set_tag(run.run_id, "colour", "red")
        assert query(database, "PRAGMA journal_mode") == [("wal",)]
    assert query(database, "PRAGMA journal_mode") == [("delete",)]
    assert client.get_run(run.run_id).data.tags["colour"] == "red"


def test_an_error_of_the_database_is_raised_and_not_logged_too(database, caplog, monkeypatch):
    client, run = start_run(database)
    query(database, "DROP TABLE tags")
    monkeypatch.setattr(logging.getLogger("mlflow"), "propagate", True)
    internals.silence_database_errors()
    with pytest.raises(MlflowException, match="no such table"):
        client.get_run(run.run_id)
    assert caplog.records == []


def test_after_a_move_no_table_points_to_the_old_folder(database, tmp_path):
    """This searches every table, so it also notices a column that a later MLflow adds."""
    client, run = start_run(database)
    client.log_text(run.run_id, "kept", "note.txt")
    model = client.create_logged_model(run.experiment_id, "model", source_run_id=run.run_id)
    client.create_registered_model("registered")
    client.create_model_version("registered", f"{run.artifact_uri}/model", run.run_id)
    assert cells_that_mention("first%", database) == set(internals._LOCATION_COLUMNS)

    old_folder = database.parent
    new_folder = old_folder.rename(tmp_path / "second place")
    database = new_folder / database.name
    follow_move(database)

    assert cells_that_mention("first%", database) == {("tags", "value")}  # where the run began
    client = MlflowClient(sqlite_url(database))
    assert Path(client.download_artifacts(run.run_id, "note.txt", str(tmp_path))).read_text() == "kept"
    assert client.get_logged_model(model.model_id).artifact_location.startswith(new_folder.as_uri())
    moved_run = client.get_run(run.run_id)
    assert current_path(moved_run, old_folder / "task.yaml") == new_folder / "task.yaml"
    assert current_path(moved_run, tmp_path / "task.yaml") == tmp_path / "task.yaml"
