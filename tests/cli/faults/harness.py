"""Real processes and servers, and what they leave in the stores. All servers listen on 127.0.0.1."""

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
from mlflow import MlflowClient

from mt_bench.cli import main

BIN = Path(sys.executable).parent
OPTIONS = {"tasks": "synthetic,restaurants", "methods": "trees,linear", "folds": "3"}
RUN = ["run", *(f"--{name}={value}" for name, value in OPTIONS.items())]
N_JOBS = 12
ONE_JOB = ["run", "--tasks=synthetic", "--methods=constant"]
TUNE = ["tune", "--tasks=synthetic", "--methods=trees", "--folds=2"]
FIT = ["fit", "table.csv", "--target=y", "--increasing=x"]


def scores(folder="results"):
    return pd.read_csv(Path(folder) / "results.csv").filter(
        regex="task|method|fold|status|^(train|val|test)_|violation|search_chosen"
    )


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


def wait_for(pattern, log="log.txt", every=0.02):
    deadline = time.monotonic() + 240
    while True:
        text = Path(log).read_text()
        match = re.search(pattern, text)
        if match:
            return match
        assert time.monotonic() < deadline, text
        time.sleep(every)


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


def assert_resume_completes(uninterrupted, command=None):
    kept = finished_jobs()
    assert main(command or ["run", "--resume", wait_for(r"Run (\w+) in")[1]]) == 0
    pd.testing.assert_frame_equal(scores(), uninterrupted)
    assert len(finished_jobs()) == N_JOBS
    assert set(kept) <= set(finished_jobs())
    assert "RUNNING" not in {run.info.status for run in logged_runs()}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def mlflow_server(port):
    """A server for mlflow.db in the working folder."""
    command = ("mlflow", "server", "--backend-store-uri=sqlite:///mlflow.db", "--host=127.0.0.1", f"--port={port}")
    with started(*command, "--workers=1", log="server.txt", MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false") as server:
        wait_for("Application startup complete", "server.txt")
        yield server


def complaint(capture):
    """The one line that was printed as an error."""
    lines = capture.readouterr().err.strip().splitlines()
    assert len(lines) == 1, lines
    return lines[0]


def last_words(log="log.txt"):
    """A process's last line, given that it printed nothing else but its progress."""
    *before, last = Path(log).read_text().strip().splitlines()
    assert [line for line in before if re.search("Traceback|Error|ERROR|WARNING|Exception", line)] == [], before
    return last


def resume_command(message):
    return re.search(r"To finish, run: mt-bench (\w+ --resume \w+)", message)[1].split()


def trial_states(url="sqlite:///optuna.db"):
    import optuna

    return [trial.state.name for trial in optuna.load_study(study_name="synthetic/trees", storage=url).trials]


def n_ended(states):
    return states.count("COMPLETE") + states.count("PRUNED")
