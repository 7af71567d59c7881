"""What shapes cost the blend, and the blend beside LightGBM on large tables. All on one core."""

import functools
import multiprocessing
import resource
import sys
import time
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.case import Case
from benchmarks.fit_scaling import make_table
from benchmarks.recipe import seconds
from mt_bench.bench.evaluation import FoldEvaluator, Part
from mt_bench.bench.judging import Judged
from mt_bench.bench.profiles import build_estimator
from mt_bench.constraints import Decreasing, Increasing
from mt_bench.datasets import catalogue
from mt_bench.datasets.task import OuterFolds, Split, Task
from mt_bench.estimators.registry import find_method

_LARGE_TASKS = ("blog", "diamonds", "motor-claims", "give-me-credit")


def ready(name: str, problem: str, constraints: Any) -> Any:
    method = find_method(name)
    if method.warm_up:
        method.warm_up({})
    return method.build(problem, constraints, {"n_threads": 1} if "n_threads" in method.parameter_names() else {}, 0)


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


def _fit_on(method: str, n_rows: int) -> tuple[float, float, float]:
    """The seconds, the test error and the peak GB of this process."""
    table = make_table(n_rows + 50_000)
    X = table.drop(columns="y")
    y = table["y"]
    model = ready(method, "regression", [Increasing("x0"), Decreasing("x1")])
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
    fits = [("blend", 100_000), ("blend", 1_000_000), ("lightgbm", 1_000_000)]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        (small, *_), (ours, error, peak), (theirs, their_error, their_peak) = pool.starmap(_fit_on, fits, chunksize=1)
    note = f"{ours / theirs:.2f} times as long, and {ours / small:.1f} times as long as on 100,000 rows; "
    note += f"peak memory {peak:.2f} GB against {their_peak:.2f}; test MSE {error:.4f} against {their_error:.4f}"
    return [Case("fitting blend on 1,000,000 rows of 20 columns", ours, "lightgbm", theirs, note)]


def all_rows() -> list[Case]:
    """On the tables of which the field benchmark takes only some rows."""
    return [_on_all_rows(name) for name in _LARGE_TASKS]


def _on_all_rows(name: str) -> Case:
    """It tests on the first fold's test rows, and trains on all the others."""
    task, split = catalogue.load(name)
    train, test = _uncapped_fold(task, split)
    spent = {}
    judged = {}
    for method, options in (("blend", {"n_threads": 1}), ("lightgbm", {})):
        find_method(method).warm_up({})  # type: ignore[misc]
        model = build_estimator(task, method, options, seed=0)
        spent[method] = seconds(
            functools.partial(model.fit, train.X, train.y, **task.fit_arguments(model, train.table))
        )
        judged[method] = Judged.of(model, test)
    loss_ratio = judged["blend"].resampled.ratio(judged["blend"].losses, judged["lightgbm"].losses)
    note = f"{len(train.X):,} rows; {spent['blend'] / spent['lightgbm']:.2f} times as long; "
    note += f"test loss {loss_ratio.shown('.3f')} times lightgbm's"
    return Case(f"fitting blend on all training rows of {name}", spent["blend"], "lightgbm", spent["lightgbm"], note)


def _uncapped_fold(task: Task, split: Split) -> tuple[Part, Part]:
    assert isinstance(split, OuterFolds)
    _, test_rows = split.folds[0]
    train_rows = np.setdiff1d(np.arange(len(split.X)), test_rows)
    parts = FoldEvaluator(task, replace(split, folds=((train_rows, test_rows),)), 0, blind=False).parts
    return parts["train"], parts["test"]
