"""Parallel jobs, the cost of logging, and how `fit` grows."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from mlflow import MlflowClient

from benchmarks import fit_scaling, umnn_peer
from benchmarks.case import Case
from benchmarks.recipe import seconds

_RUN = ["run", "--profile", "standard"]


def _timed_run(jobs: int) -> tuple[float, float]:
    """The command's whole time, in an empty folder, and the part of it that went on logging."""
    with tempfile.TemporaryDirectory() as folder:
        uri = f"sqlite:///{folder}/mlflow.db"
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_EXPERIMENT")}
        if "MT_BENCH_DATA" in environment:
            environment["MT_BENCH_DATA"] = str(Path(environment["MT_BENCH_DATA"]).resolve())
        command = [sys.executable, "-m", "mt_bench", *_RUN, "--jobs", str(jobs)]
        environment["MLFLOW_TRACKING_URI"] = uri
        spent = seconds(lambda: subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True))
        client = MlflowClient(uri)
        (parent,) = client.search_runs(
            [client.get_experiment_by_name("mt-bench").experiment_id], "tags.mt_bench.command = 'run'"
        )
        return spent, parent.data.metrics["logging_seconds"]


def jobs() -> list[Case]:
    (serial, logging) = _timed_run(1)
    (parallel, _) = _timed_run(2)
    command = f"mt-bench {' '.join(_RUN)}"
    return [
        Case(
            "a standard run with --jobs 2", parallel, "the same with --jobs 1", serial, f"{command}, from start to exit"
        ),
        Case(
            "logging, models included",
            logging,
            "the whole standard run",
            serial,
            f"{logging / serial:.1%} of the same run",
        ),
    ]


def fit() -> list[Case]:
    large, small, gigabytes = fit_scaling.measure()
    note = f"grows {large / small:.1f}-fold; peak memory {gigabytes:.2f} GB"
    return [Case("fit, 200,000 rows of 20 columns", large, "fit, 20,000 rows", small, note)]


def umnn() -> list[Case]:
    ours, theirs, note = umnn_peer.measure(Path(".venv-umnn/bin/python").absolute())
    return [Case("umnn training to the same test error", ours, "the UMNN package", theirs, note)]
