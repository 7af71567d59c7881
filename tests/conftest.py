import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[1]

gc.set_threshold(50_000)  # as the command does
os.environ["MT_BENCH_OFFLINE"] = "1"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ[variable] = "1"
for variable in ("MLFLOW_TRACKING_URI", "MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_NAME", "MLFLOW_EXPERIMENT_ID"):
    os.environ.pop(variable, None)
if "MT_BENCH_DATA" in os.environ:
    os.environ["MT_BENCH_DATA"] = str(Path(os.environ["MT_BENCH_DATA"]).resolve())


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Every test runs in its own empty folder, so stores and reports never meet."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def task_data():
    """Load a built-in task, or skip the test where its public file is not at hand."""
    from mt_bench.datasets import catalogue
    from mt_bench.errors import DataUnavailableError

    def load(name):
        try:
            return catalogue.load(name)
        except DataUnavailableError as error:
            pytest.skip(str(error))

    return load


@pytest.fixture(scope="session")
def database_template(tmp_path_factory):
    from mt_bench.tracking.store import _create_database

    _create_database(path := tmp_path_factory.mktemp("template") / "mlflow.db")
    return path


@pytest.fixture
def empty_store(database_template, tmp_path):
    shutil.copy(database_template, tmp_path / "mlflow.db")


@pytest.fixture(scope="session")
def new_environment(tmp_path_factory):
    """Make a virtual environment that has only what pip's arguments ask for, and return its Python."""

    def make(*arguments):
        subprocess.run(
            [sys.executable, "-m", "venv", "--without-pip", folder := tmp_path_factory.mktemp("venv")], check=True
        )
        python = folder / "bin" / "python"
        subprocess.run(
            [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile", *arguments], check=True
        )
        return python

    return make


@pytest.fixture(autouse=True)
def seeded():
    """An estimator with no `random_state` draws its seed from NumPy's global generator."""
    np.random.seed(0)  # noqa: NPY002
