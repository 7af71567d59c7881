"""The distilled network in ONNX Runtime beside LightGBM, and one row through a logged model. All on one core."""

import functools
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import mlflow
import numpy as np
import pandas as pd

from benchmarks.blend import ready
from benchmarks.case import Case
from benchmarks.recipe import seconds
from mt_bench import export
from mt_bench.auditing.importers.exported import feed_of
from mt_bench.auditing.importers.onnx_files import open_session
from mt_bench.datasets import catalogue
from mt_bench.tracking.models import log_model
from mt_bench.tracking.store import open_store

_BATCH = 10_000


def _in_turns(calls: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    turns = [[seconds(call, repeats) for call in calls.values()] for _ in range(5)]
    return dict(zip(calls, np.median(turns, axis=0).tolist(), strict=True))


def distilled() -> list[Case]:
    task, split = catalogue.load("california")
    rival, model = (
        ready(name, task.problem, task.constraints).fit(split.X_train, split.y_train)
        for name in ("lightgbm", "mt-distilled")
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        export(model, path)
        session = open_session(path.read_bytes())
    cases = []
    for size, repeats, words in ((1, 101, "one row"), (_BATCH, 1, f"{_BATCH:,} rows")):
        table = split.X_test.sample(size, replace=True, random_state=0)
        feed = feed_of(model.schema_, table.to_numpy(float))
        calls = {"onnx": functools.partial(session.run, None, feed), "rival": functools.partial(rival.predict, table)}
        spent = _in_turns(calls, repeats)
        case = f"mt-distilled in ONNX Runtime, {words} of california"
        note = f"{size / spent['onnx']:,.0f} rows a second"
        cases.append(Case(case, spent["onnx"], "lightgbm's predict", spent["rival"], note))
    return cases


def pyfunc() -> list[Case]:
    task, split = catalogue.load("heloc")
    model = ready("blend", task.problem, task.constraints).fit(split.X_train, split.y_train, **task.fit_options)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, MLFLOW_TRACKING_URI=f"sqlite:///{folder}/mlflow.db"),
    ):
        store = open_store()
        model_id = log_model(store, store.start("speed"), "blend", model, split.X_train, {})
        loaded = mlflow.pyfunc.load_model(store.client.get_logged_model(model_id).artifact_location)
        row = pd.DataFrame(split.X_test[:1].to_dict("records"))  # as the server makes it from a request
        spent = _in_turns({"pyfunc": lambda: loaded.predict(row), "model": lambda: model.predict(row)}, 101)
    case = "one row of heloc's 23 columns through a logged blend's pyfunc"
    return [Case(case, spent["pyfunc"], "the estimator's predict", spent["model"], f"{1e3 * spent['pyfunc']:.1f} ms")]
