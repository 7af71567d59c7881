"""The blend and the distilled network beside LightGBM, and how the blend grows with the rows. All on one core."""

import functools
import multiprocessing
import resource
import sys
import time
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.case import Case
from benchmarks.fit_scaling import make_table
from benchmarks.recipe import seconds
from mt_bench.bench.profiles import build_estimator
from mt_bench.constraints import Decreasing, Increasing
from mt_bench.datasets import catalogue
from mt_bench.datasets.task import Split, Task
from mt_bench.estimators.registry import find_method

# The field's development tasks, but for blog, on which lightgbm-tuned alone would take minutes.
_TIMED_TASKS = ("auto-mpg", "heart", "concrete", "heloc", "simucredit", "california", "diamonds")


def ready(name: str, problem: str, constraints: Any) -> Any:
    method = find_method(name)
    if method.warm_up:
        method.warm_up({})
    return method.build(problem, constraints, {"n_threads": 1} if "n_threads" in method.parameter_names() else {}, 0)


def fit() -> list[Case]:
    spent = dict.fromkeys(("blend", "lightgbm", "lightgbm-tuned"), 0.0)
    for task, split in map(catalogue.load, _TIMED_TASKS):
        for name in spent:
            model = ready(name, task.problem, task.constraints)
            spent[name] += seconds(functools.partial(model.fit, split.X_train, split.y_train, **task.fit_options))
    ours = spent.pop("blend")
    note = f"summed over the first fold of {', '.join(_TIMED_TASKS)}"
    return [Case(f"fitting blend, against {name}", ours, name, theirs, note) for name, theirs in spent.items()]


def shapes() -> list[Case]:
    """The geometric mean over the tasks, and the task on which the shapes slow the blend most."""
    _fit_and_predict_seconds(*catalogue.load("charges"))  # to load the kernels
    with_shapes = {}
    without = {}
    for name in catalogue.TWINS:
        task, split = catalogue.load(name)
        twin, _ = catalogue.load(catalogue.TWINS[name])
        with_shapes[name] = _fit_and_predict_seconds(task, split)
        without[name] = _fit_and_predict_seconds(twin, split)
    ours = pd.DataFrame(with_shapes).T
    baseline = pd.DataFrame(without).T
    cases = []
    for step in ours:
        ratios = ours[step] / baseline[step]
        worst = ratios.idxmax()
        by_task = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
        cases += [
            Case(
                f"{step} blend with shapes, geometric mean",
                gmean(ours[step]),
                "with the directions alone",
                gmean(baseline[step]),
                f"times as long, on the first fold: {by_task}",
            ),
            Case(
                f"{step} blend with shapes, at worst",
                ours[step][worst],
                "with the directions alone",
                baseline[step][worst],
                f"{ratios[worst]:.2f} times as long, on {worst}",
            ),
        ]
    return cases


def _fit_and_predict_seconds(task: Task, split: Split) -> dict[str, float]:
    model = build_estimator(task, "blend", {"n_threads": 1}, seed=0)
    arguments = task.fit_arguments(model, split.X_train)
    fitting = seconds(lambda: model.fit(task.roles.inputs(split.X_train), split.y_train, **arguments))
    rows = task.roles.inputs(split.X_test).sample(20_000, replace=True, random_state=0)
    return {
        "fitting": fitting,
        "predicting with": float(np.median([seconds(lambda: model.predict(rows)) for _ in range(3)])),
    }


def smooth_table(n_rows: int) -> tuple[pd.DataFrame, pd.Series]:
    """Its target rises in each of 20 features."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 20))).add_prefix("x")
    waves = np.tanh(X.to_numpy() @ rng.random((20, 4)) / 2).sum(axis=1)
    return X, waves + X.clip(0).mean(axis=1) + rng.normal(0, 0.3, len(X))


def predict() -> list[Case]:
    X, y = smooth_table(60_000)
    known = slice(10_000)
    fresh = slice(10_000, None)
    constraints = [Increasing(name) for name in X]
    models = {name: ready(name, "regression", constraints) for name in ("lightgbm", "blend", "mt-distilled")}
    errors = {
        name: np.mean((m.fit(X[known], y[known]).predict(X[fresh]) - y[fresh]) ** 2) for name, m in models.items()
    }
    turns = [[seconds(functools.partial(model.predict, X[fresh])) for model in models.values()] for _ in range(3)]
    spent = dict(zip(models, np.median(turns, axis=0), strict=True))
    return [
        Case(
            f"{name} predicting 50,000 rows of 20 constrained features",
            spent[name],
            "lightgbm",
            spent["lightgbm"],
            f"test MSE {errors[name]:.4f} against {errors['lightgbm']:.4f}",
        )
        for name in ("blend", "mt-distilled")
    ]


def _fit_on(n_rows: int) -> tuple[float, float, float]:
    """The seconds, the test error and the peak GB of this process."""
    table = make_table(n_rows + 50_000)
    X = table.drop(columns="y")
    y = table["y"]
    model = ready("blend", "regression", [Increasing("x0"), Decreasing("x1")])
    started = time.perf_counter()
    model.fit(X[:n_rows], y[:n_rows])
    spent = time.perf_counter() - started
    error = float(np.mean((model.predict(X[n_rows:]) - y[n_rows:]) ** 2))
    return (
        spent,
        error,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9,
    )


def growth() -> list[Case]:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        (small, before, _), (large, after, peak) = pool.map(_fit_on, [100_000, 1_000_000], chunksize=1)
    note = f"grows {large / small:.1f}-fold; peak memory {peak:.2f} GB"
    note += f"; test MSE from {before:.4f} to {after:.4f}"
    return [Case("fitting blend on 1,000,000 rows of 20 columns", large, "on 100,000 rows", small, note)]
