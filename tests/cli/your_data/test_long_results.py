"""A job and its result may be longer than an MLflow tag."""

from pathlib import Path

import numpy as np
import pandas as pd

from mt_bench.bench.job import Job, Result
from mt_bench.tracking import jobs
from mt_bench.tracking.parent import Parent
from mt_bench.tracking.store import open_store


def test_a_result_with_99_quantiles_is_reported(cli):
    pd.DataFrame(np.random.default_rng(0).random((60, 2)), columns=["x", "y"]).to_csv("t.csv", index=False)
    levels = [percent / 100 for percent in range(1, 100)]
    Path("t.yaml").write_text(f"data: t.csv\ntarget: y\nobjective: quantile\nquantiles: {levels}\n")
    cli("run --tasks t.yaml --methods constant --folds 1")
    (row,) = pd.read_csv("results/results.csv").to_dict("records")
    assert row["status"] == "ok" and len(str(row)) > 8000


def test_a_long_job_comes_back_whole_and_one_that_was_cut_short_is_unfinished(cli, monkeypatch):
    job = Job("synthetic", "t" * 300, "constant", "constant", {"weights": list(range(5000))}, 0, 0)
    result = Result(job, "ok", "A long reason. " * 1000, {"test_mse": 0.25})
    monkeypatch.setattr(jobs, "evaluate", lambda *_: result)
    monkeypatch.setenv("MLFLOW_TRUNCATE_LONG_VALUES", "false")
    store = open_store()
    parent = Parent(store, store.start("parent"))
    finished = jobs.run_job(parent, job)
    assert jobs.logged_results(parent) == {job.key: finished}
    assert (finished.reason, finished.metrics) == (result.reason, result.metrics)

    store.log(finished.run_id, tags={"mt_bench.result": '{"status": "ok", "reas'})  # as an earlier release left it
    assert jobs.finished_jobs(parent, [job]) == []
