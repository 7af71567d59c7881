"""An MLflow server, a Dask cluster and PostgreSQL, and their loss."""

import os
import signal
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
import pytest
from postgres_server import postgres_server

from mt_bench import load_model
from mt_bench.cli import main

from .harness import (
    FIT,
    N_JOBS,
    ONE_JOB,
    RUN,
    TUNE,
    complaint,
    finished_jobs,
    free_port,
    last_words,
    logged_runs,
    mlflow_server,
    n_ended,
    resume_command,
    scores,
    started,
    trial_states,
    wait_for,
)

pytestmark = pytest.mark.slow

PATIENCE = 150  # seconds; with MLflow's own settings, the first call alone takes longer


@pytest.fixture
def port(empty_store, monkeypatch):
    port = free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    return port


def test_the_mlflow_server_dies_during_fit_run_and_tune(port, table, uninterrupted, capsys):
    uri = os.environ["MLFLOW_TRACKING_URI"]
    commands = {
        "fit": ([*FIT, "--method=mt", "--model=model.mtb", "--set", "mt.n_iter=40", "mt.max_epochs=2"], "Training mt"),
        "run": ([*RUN, "--jobs=2"], r"\[2/"),
        "tune": ([*TUNE, "--trials=6"], r"\[1/"),
    }
    with ExitStack() as stack:
        server = stack.enter_context(mlflow_server(port))
        processes = {}
        # Each is frozen in mid-work, so that one death of the server meets all three.
        for name, (command, under_way) in commands.items():
            processes[name] = stack.enter_context(started("mt-bench", *command, log=name))
            wait_for(under_way, name)
            os.killpg(processes[name].pid, signal.SIGSTOP)
        os.killpg(server.pid, signal.SIGKILL)
        for process in processes.values():
            os.killpg(process.pid, signal.SIGCONT)
        assert [process.wait(PATIENCE) for process in processes.values()] == [3, 3, 3]
    assert all(uri in last_words(name) for name in commands)
    assert "The trained model is in model.mtb" in last_words("fit")
    assert len(load_model("model.mtb").predict(table)) == len(table)
    assert main(ONE_JOB) == 3
    assert "No MLflow server answers" in complaint(capsys)
    with mlflow_server(port):
        kept = set(finished_jobs(uri))
        assert main(resume_command(last_words("run"))) == main(resume_command(last_words("tune"))) == 0
        assert len(kept) >= 3
        assert kept < set(finished_jobs(uri))
        assert [run.info.run_name for run in logged_runs(uri) if run.info.status == "RUNNING"] == ["fit 1: mt on y"]
    pd.testing.assert_frame_equal(scores(), uninterrupted)
    assert n_ended(trial_states()) == 6


@contextmanager
def cluster():
    from distributed import LocalCluster

    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as local:
        yield local.scheduler_address


@pytest.mark.thorough
def test_a_run_that_loses_its_dask_scheduler_ends_on_another_with_the_serial_results(
    port, uninterrupted, monkeypatch, capsys
):
    uri = os.environ["MLFLOW_TRACKING_URI"]
    dask_port = free_port()
    address = f"tcp://127.0.0.1:{dask_port}"
    local = ("--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard")
    with mlflow_server(port):
        with (
            started("dask", "scheduler", f"--port={dask_port}", *local, log="scheduler.txt") as scheduler,
            started("dask", "worker", address, "--nthreads=1", "--no-nanny", *local, log="worker.txt"),
        ):
            wait_for("Registered to", "worker.txt")
            with monkeypatch.context() as patch:
                patch.delenv("MLFLOW_TRACKING_URI")
                assert main([*RUN, "--scheduler", address]) == 2
                assert "workers cannot log to sqlite" in capsys.readouterr().err
            with started("mt-bench", *RUN, "--scheduler", address) as process:
                wait_for(r"\[2/")
                scheduler.kill()
                assert process.wait(PATIENCE) == 3, Path("log.txt").read_text()
        assert f"The Dask scheduler at {address} was lost" in last_words()
        kept = set(finished_jobs(uri))
        assert 2 <= len(kept) < N_JOBS
        with cluster() as another:
            assert main([*resume_command(last_words()), "--scheduler", another]) == 0
        assert kept < set(finished_jobs(uri))
        assert "RUNNING" not in {run.info.status for run in logged_runs(uri)}
    pd.testing.assert_frame_equal(scores(), uninterrupted)


def test_a_cluster_tunes_and_gets_the_plug_in_files_that_it_cannot_read(port, monkeypatch):
    Path("mine.py").write_text("from sklearn.linear_model import Ridge\nclass Mine(Ridge): pass")
    uri = os.environ["MLFLOW_TRACKING_URI"]
    with mlflow_server(port), cluster() as address:
        assert main([*TUNE, "--trials=4", "--scheduler", address]) == 0
        assert n_ended(trial_states()) == 4
        trials = [run for run in logged_runs(uri) if "optuna.trial" in run.data.tags]
        assert [(run.info.status, "fold0/val_mse" in run.data.metrics) for run in trials] == [("FINISHED", True)] * 4
        # The file goes once this process has read it, as if the workers were on another machine.
        source = Path("mine.py").read_bytes()
        monkeypatch.setattr("mt_bench._utils.user_code._RECEIVED", {str(Path("mine.py").resolve()): source})
        Path("mine.py").unlink()
        methods = "--methods=mine.py:Mine,sklearn.linear_model:Ridge"
        assert main(["run", "--tasks=synthetic", methods, "--scheduler", address]) == 0
    assert scores().test_mse[0] == scores().test_mse[1]


@pytest.mark.thorough
def test_a_cluster_tunes_in_each_fold_as_one_process_does(port, monkeypatch):
    space = "search_space = {'alpha': (0.01, 100.0)}"
    Path("mine.py").write_text(f"from sklearn.linear_model import Ridge\nclass Mine(Ridge): {space}")
    line = ["run", "--tasks=synthetic", "--methods=mine.py:Mine", "--folds=3", "--tune=7", "--inner-folds=2"]
    with monkeypatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI")
        assert main([*line, "--output=serial"]) == 0
    with mlflow_server(port), cluster() as address:
        assert main([*line, "--scheduler", address]) == 0
    assert len(scores().search_chosen) == 3
    pd.testing.assert_frame_equal(scores(), scores("serial"))


@pytest.fixture
def postgres():
    with postgres_server() as server:
        yield server


def test_postgresql_serves_mlflow_and_optuna_in_a_database_each(postgres, monkeypatch, capfd):
    url, control = postgres
    tune = [*TUNE, "--trials=2"]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{url}one")
    assert main([*tune, f"--storage={url}one"]) == 2
    assert "cannot share a database" in complaint(capfd)
    assert main([*tune, f"--storage={url}two"]) == 0
    assert "hunter2" not in "".join(capfd.readouterr())
    assert n_ended(trial_states(f"{url}two")) == 2

    # Under another spelling, only the tables show whose database it is.
    assert main([*tune, f"--storage={url}one?application_name=x"]) == 2
    assert "is an MLflow store" in complaint(capfd)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{url}two")
    assert main(ONE_JOB) == 2
    assert "holds Optuna's studies" in complaint(capfd)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{url}one")
    monkeypatch.setenv("MT_BENCH_STORAGE", f"{url}two")
    with started("mt-bench", *TUNE, "--trials=6") as process:
        wait_for(r"\[1/")
        process.send_signal(signal.SIGSTOP)
        control("stop", "--mode=fast")
        process.send_signal(signal.SIGCONT)
        assert process.wait(PATIENCE) == 3
    assert "hunter2" not in Path("log.txt").read_text()
    control("restart", "--log=log")  # with the options that it had
    assert main(resume_command(last_words())) == 0
    assert n_ended(trial_states(f"{url}two")) == 8
