import numpy as np
import pandas as pd
import pytest

from mt_bench.bench.job import Job, Result
from mt_bench.tracking.joining import Origin
from mt_bench.tracking.logged import Logged


@pytest.fixture
def logged_from():
    """Results from {task: {method: the test rows' losses in each fold}}. All folds test the same rows."""

    def build(losses):
        logged = Logged([], [], {})
        for task, methods in losses.items():
            for method, folds in methods.items():
                for fold, own in enumerate(np.atleast_2d(folds)):
                    job = Job(task, task, method, method, {}, fold, 0, "digest", "mse")
                    metrics = {"test_mse": own.mean(), "fit_cpu_seconds": 1.0}
                    status = "ok" if np.isfinite(own).all() else "failed"
                    logged.results.append(Result(job, status, "", metrics if status == "ok" else {}))
                    logged.losses[job.place] = pd.DataFrame({"row": np.arange(len(own)), "loss": own})
                    logged.origins[job.place] = Origin("run 1", "standard", "")
        return logged

    return build
