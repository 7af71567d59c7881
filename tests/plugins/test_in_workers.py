import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from mt_bench.cli import main

pytestmark = pytest.mark.slow


def test_a_plain_class_and_a_task_module_run_and_tune_in_two_workers():
    both = ["--tasks=dosing.py,synthetic", "--methods=mine.py:Mine", "--folds=2"]
    assert main(["run", *both, "--output=serial"]) == main(["run", *both, "--jobs=2"]) == 0
    serial, parallel = (pd.read_csv(f"{folder}/results.csv") for folder in ("serial", "results"))
    assert serial.test_mse.notna().all()
    assert serial.test_mse.tolist() == parallel.test_mse.tolist()

    assert main(["tune", *both, "--jobs=2", "--trials=6"]) == 0
    settings = yaml.safe_load(Path("results/tuning/best-settings.yaml").read_text())["settings"]
    # A line without noise is fitted best with the least shrinkage.
    assert {entry["task"]: entry["parameters"]["alpha"] for entry in settings}["dosing"] < 1


def test_a_plug_in_runs_under_mlflow_run(root, tmp_path):
    folder = Path(sys.executable).parent
    options = {"tasks": tmp_path / "dosing.py", "methods": f"{tmp_path / 'mine.py'}:Mine", "output": tmp_path / "out"}
    command = [folder / "mlflow", "run", root, "--env-manager=local", *(f"-P{k}={v}" for k, v in options.items())]
    environment = {"PATH": f"{folder}:{os.environ['PATH']}", "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db"}
    subprocess.run(command, env=os.environ | environment, check=True)
    assert pd.read_csv("out/results.csv").set_index("method").test_r2["Mine"] > 0.9
