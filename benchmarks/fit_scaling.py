"""How the time and memory of `mt-bench fit` grow with the rows. Run it on an idle machine."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd


def make_table(n_rows: int) -> pd.DataFrame:
    """20 columns: 16 numbers with some gaps, 3 categories, and a target that rises in x0 and falls in x1."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 16))
    groups = rng.integers(5, size=(n_rows, 3))
    target = np.tanh(x[:, 0]) - x[:, 1] ** 3 / 5 + np.sin(x[:, 2]) * x[:, 3] + groups[:, 0] / 4
    table = pd.DataFrame(np.where(rng.random(x.shape) < 0.01, np.nan, x)).add_prefix("x")
    for number in range(3):
        table[f"group{number}"] = np.array(list("abcde"))[groups[:, number]]
    return table.assign(y=target + rng.normal(0, 0.3, n_rows)).round(4)


def time_fit(n_rows: int, *flags: str) -> tuple[float, float]:
    """The seconds and peak GB of the whole command, in a new process with a new MLflow store."""
    command = [sys.executable, "-m", "mt_bench", "fit", "table.csv", "--target", "y", "--model", "model.mtb"]
    command += ["--increasing", "x0", "--decreasing", "x1", *flags]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW_")}
    environment["MLFLOW_DISABLE_TELEMETRY"] = "true"
    with tempfile.TemporaryDirectory() as folder:
        make_table(n_rows).to_csv(Path(folder) / "table.csv", index=False)
        started = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)  # this child's own peak, unlike getrusage
        seconds = time.perf_counter() - started
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def measure() -> tuple[float, float, float]:
    """With the default method: seconds at 200,000 rows, seconds at 20,000, and the peak GB at 200,000."""
    (small, _) = time_fit(20_000)
    (large, peak) = time_fit(200_000)
    return large, small, peak


if __name__ == "__main__":
    print("{:.1f} s at 200,000 rows, {:.1f} s at 20,000 rows, peak {:.2f} GB".format(*measure()))
