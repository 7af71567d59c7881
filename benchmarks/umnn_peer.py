"""Training time to the same test error: `UMNNRegressor` against the `UMNN` package, on the slides' monotone function.

Each side trains on one thread until its test RMSE reaches a target. Imports and the test evaluations are not
timed; our compilation and our own held-out evaluations are. We run once, with our defaults. The peer has settings
tuned for each target, and is credited with its faster of two seeds.

The ratio depends on the target, because most of our time is compilation. So the figures are for 1.5 times the
noise, about the lowest error that the peer reached in tuning, and the note adds those for twice the noise.

PyTorch is not among our dependencies, so the peer has its own interpreter:

    python3 -m venv .venv-umnn && .venv-umnn/bin/pip install torch==2.13.0 UMNN==1.71 numpy
    python benchmarks/umnn_peer.py .venv-umnn/bin/python
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from sklearn.metrics import root_mean_squared_error
from threadpoolctl import threadpool_limits

from mt_bench.datasets.task import Split
from mt_bench.errors import InputError
from mt_bench.methods.umnn.estimator import UMNNRegressor
from mt_bench.training.tensorflow import loop
from mt_bench.training.tensorflow.backend import tensorflow

slides = importlib.import_module("mt_bench.tasks.slides")  # a type checker cannot follow that package's path

TIGHT = 0.0075
LOOSE = 0.01
# The fastest of the settings tried on a validation fold. The package's default of 50 quadrature steps is slower.
PEER_SETTINGS = {
    TIGHT: {"hidden": [256], "steps": 5, "batch_size": 256, "rate": 0.04, "epochs": 100},
    LOOSE: {"hidden": [256], "steps": 5, "batch_size": 256, "rate": 0.02, "epochs": 50},
}
PEER_SEEDS = (0, 1)


class _Reached(Exception):
    """Ends our fit from its callback."""


def measure(peer_python: Path) -> tuple[float, float, str]:
    """Our seconds, the peer's seconds, and a note with both errors."""
    if not peer_python.exists():
        raise InputError(f"There is no interpreter at {peer_python}. Make it as the top of {Path(__file__).name} says.")
    split = slides.load("monotone")
    progress = _time_ours(split)
    times = {}
    notes = []
    for target in (TIGHT, LOOSE):
        ours, our_error = next(point for point in progress if point[1] <= target)
        peers, peer_error = _time_peer(peer_python, split, target)
        times[target] = ours, peers
        verdict = " and fell short, so its time is a lower bound" if peer_error > target else ""
        notes.append(
            f"to RMSE {target}: ours {our_error:.4f} in {ours:.1f} s, UMNN {peer_error:.4f} in {peers:.1f} s{verdict}"
        )
    return *times[TIGHT], "slides-monotone, test rows, " + "; ".join(notes)


def _time_ours(split: Split) -> list[tuple[float, float]]:
    """The seconds so far and the test error after each epoch, until the tight target."""
    tensorflow()
    loop._compile.cache_clear()  # an earlier fit in this process must not spare us the compilation
    progress: list[tuple[float, float]] = []
    start = 0.0

    def evaluate(model: UMNNRegressor, record: dict[str, float]) -> None:
        nonlocal start
        seconds = time.perf_counter() - start
        progress.append((seconds, root_mean_squared_error(split.y_test, model.predict(split.X_test))))
        if progress[-1][1] <= TIGHT:
            raise _Reached
        start = time.perf_counter() - seconds

    with threadpool_limits(1), suppress(_Reached):
        start = time.perf_counter()
        UMNNRegressor(constraints=[slides.RISING], random_state=0).fit(split.X_train, split.y_train, callback=evaluate)
        raise RuntimeError(f"umnn ended at a test RMSE of {progress[-1][1]:.4f}, above {TIGHT}, so it has no time.")
    return progress


def _time_peer(python: Path, split: Split, target: float) -> tuple[float, float]:
    worker = Path(__file__).with_name("umnn_peer_worker.py")
    runs = []
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data.npz"
        np.savez(data, X=split.X_train, y=split.y_train, X_test=split.X_test, y_test=split.y_test)
        for seed in PEER_SEEDS:
            settings = json.dumps({**PEER_SETTINGS[target], "target": target, "seed": seed})
            done = subprocess.run([python, worker, data, settings], capture_output=True, text=True, env=environment)
            if done.returncode:
                raise RuntimeError(f"The UMNN package failed under {python}:\n{done.stderr}")
            seconds, error = json.loads(done.stdout.splitlines()[-1])
            runs.append((seconds, error))
    return min(runs, key=lambda run: (max(run[1], target), run[0]))


if __name__ == "__main__":
    print("ours {:.2f} s, UMNN {:.2f} s; {}".format(*measure(Path(sys.argv[1]))))
