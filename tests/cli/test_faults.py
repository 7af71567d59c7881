"""Real processes, really killed. All servers listen on 127.0.0.1."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from mlflow import MlflowClient

from mt_bench.cli import main

BIN = Path(sys.executable).parent
OPTIONS = {"tasks": "synthetic,restaurants", "methods": "trees,linear", "folds": "3"}
RUN = ["run", *(f"--{name}={value}" for name, value in OPTIONS.items())]
N_JOBS = 12


def scores(folder="results"):
    return pd.read_csv(Path(folder) / "results.csv").filter(
        regex="task|method|fold|status|^(train|val|test)_|violation"
    )


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory, database_template):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("serial"))
        Path("mlflow.db").write_bytes(database_template.read_bytes())
        assert main(RUN) == 0
        return scores()


@contextmanager
def started(*command, log="log.txt", **environment):
    """Start a process. Whatever is left of its own process group at the end is killed."""
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    with Path(log).open("w") as output:
        process = subprocess.Popen(
            [str(BIN / command[0]), *command[1:]],
            stdout=output,
            stderr=subprocess.STDOUT,
            env={**os.environ, "PATH": path, **environment},
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def wait_for(pattern, log="log.txt"):
    deadline = time.monotonic() + 240
    while not (found := re.search(pattern, text := Path(log).read_text())):
        assert time.monotonic() < deadline, text
        time.sleep(0.02)
    return found


def assert_all_end(processes):
    deadline = time.monotonic() + 60
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, process.cmdline()
                time.sleep(0.05)


def logged_runs(uri=None):
    client = MlflowClient(uri or f"sqlite:///{Path('mlflow.db').resolve()}")
    return client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])


def finished_jobs(uri=None):
    return [run.info.run_id for run in logged_runs(uri) if run.data.tags.get("mt_bench.status") == "ok"]


def assert_resume_completes(uninterrupted):
    kept = finished_jobs()
    assert main(["run", "--resume", wait_for(r"Run (\w+) in")[1]]) == 0
    pd.testing.assert_frame_equal(scores(), uninterrupted)
    assert len(finished_jobs()) == N_JOBS
    assert set(kept) <= set(finished_jobs())
    assert "RUNNING" not in {run.info.status for run in logged_runs()}


def test_a_killed_worker_costs_at_most_its_own_job(uninterrupted, empty_store):
    with started("mt-bench", *RUN, "--jobs=2") as process:
        wait_for(r"\[2/")
        family = psutil.Process(process.pid).children(recursive=True)
        next(child for child in family if "spawn_main" in " ".join(child.cmdline())).kill()
        status = process.wait(240)
        assert_all_end(family)
    assert (scores().status != "ok").sum() == status <= 1
    assert_resume_completes(uninterrupted)


def test_a_killed_coordinator_leaves_no_orphan_and_loses_nothing(uninterrupted, empty_store, capsys):
    with started("mt-bench", *RUN, "--jobs=2") as process:
        wait_for(r"\[2/")
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGSTOP)
        assert main(["run", "--resume", wait_for(r"Run (\w+) in")[1]]) == 2
        assert "still going" in capsys.readouterr().err
        process.kill()
        assert_all_end(family)
    assert 2 <= len(finished_jobs()) < N_JOBS
    assert_resume_completes(uninterrupted)


def test_ctrl_c_through_mlflow_run_ends_cleanly(uninterrupted, empty_store, root):
    parameters = {**OPTIONS, "jobs": "2", "output": Path("results").resolve()}
    flags = [word for name, value in parameters.items() for word in ("-P", f"{name}={value}")]
    with started("mlflow", "run", str(root), "--env-manager", "local", "--experiment-name", "own", *flags) as process:
        wait_for(r"\[2/")
        family = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)
        assert_all_end([*family, psutil.Process(process.pid)])
    assert wait_for(r"mt-bench run --resume (\w+)")[1] == wait_for(r"Run (\w+) in")[1]
    assert "Traceback" not in Path("log.txt").read_text()
    assert "RUNNING" not in {run.info.status for run in logged_runs()}
    assert len(finished_jobs()) < N_JOBS
    assert_resume_completes(uninterrupted)


def test_two_first_runs_in_an_empty_folder_both_work():
    command = ("mt-bench", "run", "--tasks=synthetic", "--methods=constant")
    with started(*command, log="one.txt") as one, started(*command, log="two.txt") as two:
        assert (one.wait(240), two.wait(240)) == (0, 0), Path("one.txt").read_text() + Path("two.txt").read_text()
    assert len(finished_jobs()) == 2


def test_a_dask_cluster_with_an_mlflow_server_gives_the_serial_results(uninterrupted, empty_store, monkeypatch, capsys):
    from distributed import LocalCluster

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    server = ("mlflow", "server", "--backend-store-uri=sqlite:///mlflow.db", "--host=127.0.0.1", f"--port={port}")
    with (
        started(*server, "--workers=1", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"),
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
    ):
        command = [*RUN, "--scheduler", cluster.scheduler_address]
        assert main(command) == 2
        assert "workers cannot log to sqlite" in capsys.readouterr().err
        wait_for("Application startup complete")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{port}")
        assert main(command) == 0
        assert len(finished_jobs(uri)) == N_JOBS
    pd.testing.assert_frame_equal(scores(), uninterrupted)
