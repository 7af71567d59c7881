"""Training time to the same test error: `UMNNRegressor` against the `UMNN` package, on the slides' monotone function.

Each side trains on one thread until its test RMSE is twice the noise. Imports and the test evaluations are not
timed; our compilation and our own held-out evaluations are. We run once, with our defaults, and the peer is
credited with its fastest of three seeds.

PyTorch is not among our dependencies, so the peer has its own interpreter:

    python3 -m venv .venv-umnn && .venv-umnn/bin/pip install torch==2.13.0 UMNN==1.71 numpy
    python benchmarks/umnn_peer.py .venv-umnn/bin/python
"""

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

from mt_bench.bench.task import Split
from mt_bench.errors import InputError
from mt_bench.estimators.umnn import UMNNRegressor
from mt_bench.networks import loop
from mt_bench.networks.backend import tensorflow
from mt_bench.tasks import slides

TARGET = 0.01
# The fastest to TARGET of the settings tried on a validation fold. The package's default is 50 steps.
PEER_SETTINGS = {"hidden": [64, 64], "steps": 5, "batch_size": 256, "rate": 0.02, "epochs": 90}
PEER_SEEDS = (0, 1, 2)


class _Reached(Exception):
    """Ends our fit from its callback."""


def measure(peer_python: Path) -> tuple[float, float, str]:
    """Our seconds, the peer's seconds, and a note with both errors."""
    if not peer_python.exists():
        raise InputError(f"There is no interpreter at {peer_python}. Make it as the top of {Path(__file__).name} says.")
    split = slides.load("monotone")
    ours, our_error = _time_ours(split)
    if our_error > TARGET:
        raise RuntimeError(f"umnn stopped at a test RMSE of {our_error:.4f}, above {TARGET}, so it has no time.")
    peers, peer_error = min(_time_peer(peer_python, split), key=lambda run: (max(run[1], TARGET), run[0]))
    note = f"slides-monotone to test RMSE {TARGET}: ours {our_error:.4f}, UMNN {peer_error:.4f} (best of 3 seeds)"
    return ours, peers, note + ("; UMNN fell short, so its time is a lower bound" if peer_error > TARGET else "")


def _time_ours(split: Split) -> tuple[float, float]:
    tensorflow()
    loop._compile.cache_clear()  # an earlier fit in this process must not spare us the compilation
    seconds, error = 0.0, float("inf")

    def evaluate(model: UMNNRegressor, record: dict[str, float]) -> None:
        nonlocal seconds, error, start
        seconds += time.perf_counter() - start
        error = root_mean_squared_error(split.y_test, model.predict(split.X_test))
        if error <= TARGET:
            raise _Reached
        start = time.perf_counter()

    with threadpool_limits(1), suppress(_Reached):
        start = time.perf_counter()
        UMNNRegressor(constraints=[slides.RISING], random_state=0).fit(split.X_train, split.y_train, callback=evaluate)
    return seconds, error


def _time_peer(python: Path, split: Split) -> list[tuple[float, float]]:
    worker, runs = Path(__file__).with_name("umnn_peer_worker.py"), []
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data.npz"
        np.savez(data, X=split.X_train, y=split.y_train, X_test=split.X_test, y_test=split.y_test)
        for seed in PEER_SEEDS:
            settings = json.dumps({**PEER_SETTINGS, "target": TARGET, "seed": seed})
            done = subprocess.run([python, worker, data, settings], capture_output=True, text=True, env=environment)
            if done.returncode:
                raise RuntimeError(f"The UMNN package failed under {python}:\n{done.stderr}")
            seconds, error = json.loads(done.stdout.splitlines()[-1])
            runs.append((seconds, error))
    return runs


if __name__ == "__main__":
    print("ours {:.2f} s, UMNN {:.2f} s; {}".format(*measure(Path(sys.argv[1]))))
