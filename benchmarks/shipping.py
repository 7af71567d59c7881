"""Exported models in ONNX Runtime beside LightGBM, and one row through a logged model. All on one core."""

import functools
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import lightgbm
import mlflow
import numpy as np
import pandas as pd

from benchmarks.blend import ready, smooth_table
from benchmarks.case import Case
from benchmarks.recipe import seconds
from mt_bench import export
from mt_bench.auditing.importers.exported import feed_of
from mt_bench.auditing.importers.onnx_files import open_session
from mt_bench.constraints import Increasing
from mt_bench.datasets import catalogue
from mt_bench.tracking.models import log_model
from mt_bench.tracking.store import open_store

_BATCH = 10_000
_EXPORTED = ("mt-distilled", "blend")


def _in_turns(calls: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    turns = [[seconds(call, repeats) for call in calls.values()] for _ in range(5)]
    return dict(zip(calls, np.median(turns, axis=0).tolist(), strict=True))


def _library_predict(boosters: list[Any], inputs: Any) -> Any:
    return sum(booster.predict(inputs, num_threads=1) for booster in boosters) / len(boosters)


def _on_table(title: str, X: pd.DataFrame, y: Any, fresh: pd.DataFrame, constraints: Any) -> list[Case]:
    """`fresh` holds only numbers, so that LightGBM's boosters can take it as it is."""
    boosters: list[Any] = []
    train = lightgbm.train
    sessions = {}

    def keeping(*arguments: Any, **options: Any) -> Any:
        boosters.append(train(*arguments, **options))
        return boosters[-1]

    with mock.patch.object(lightgbm, "train", keeping):
        rival = ready("lightgbm", "regression", constraints).fit(X, y)
    np.testing.assert_allclose(np.corrcoef(_library_predict(boosters, X[:99]), rival.predict(X[:99])), 1)
    with tempfile.TemporaryDirectory() as folder:
        for name in _EXPORTED:
            path = Path(folder) / "model.onnx"
            export(ready(name, "regression", constraints).fit(X, y), path)
            sessions[name] = open_session(path.read_bytes())
    cases = []
    for size, repeats, words in ((1, 101, "one row"), (_BATCH, 1, f"{_BATCH:,} rows")):
        table = fresh.iloc[np.arange(size) % len(fresh)]
        rows = table.to_numpy(float)
        feed = feed_of(rival.schema_, rows)
        calls = {name: functools.partial(session.run, None, feed) for name, session in sessions.items()}
        calls["method"] = functools.partial(rival.predict, table)
        calls["library"] = functools.partial(_library_predict, boosters, rows)
        spent = _in_turns(calls, repeats)
        for name in _EXPORTED:
            note = f"{size / spent[name]:,.0f} rows a second; {spent['library'] / spent[name]:.1f} times as fast as "
            note += "LightGBM's Booster.predict of the same trees on an array"
            case = f"{name} in ONNX Runtime, {words} of {title}"
            cases.append(Case(case, spent[name], "lightgbm's predict", spent["method"], note))
    return cases


def onnx() -> list[Case]:
    (X, y) = smooth_table(10_000 + _BATCH)
    (task, split) = catalogue.load("california")
    rising = [Increasing(name) for name in X]
    return [
        *_on_table("20 constrained features", X[:10_000], y[:10_000], X[10_000:], rising),
        *_on_table("california", split.X_train, split.y_train, split.X_test, task.constraints),
    ]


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
