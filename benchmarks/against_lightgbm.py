"""What the default model costs beside bagged monotone LightGBM, on every table of the field benchmark. On one core."""

import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import lightgbm
import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.case import Case
from benchmarks.recipe import seconds
from mt_bench import contributions, export, save_model
from mt_bench.auditing.importers.exported import feed_of
from mt_bench.auditing.importers.onnx_files import open_session
from mt_bench.bench.evaluation import FoldEvaluator, Part
from mt_bench.bench.profiles import build_estimator
from mt_bench.datasets import catalogue
from mt_bench.datasets.task import Task
from mt_bench.estimators.registry import find_method
from mt_bench.models.adapters import as_predictor
from mt_bench.models.base import Encoded
from mt_bench.models.plain_data import nested_values

_BATCH = 10_000
_EXPLAINED = 500  # rows
_TURNS = 3
_FEW_ROWS = 3000  # under which a fit is too short to time once
_BASELINES = {
    "fitting": "lightgbm",
    f"predicting {_BATCH:,} rows": "lightgbm's predict",
    f"predicting {_BATCH:,} rows in ONNX Runtime": "lightgbm's predict",
    "predicting one row in ONNX Runtime": "lightgbm's predict",
    f"reasons for {_EXPLAINED} rows": "pred_contrib of lightgbm's five boosters",
    "the saved model, in MB": "lightgbm's",
}


class Pair(NamedTuple):
    ours: float
    theirs: float


def field(tasks: Sequence[str] = catalogue.SUITES["field"]) -> list[Case]:
    """For each cost, the geometric mean over the tables, and the table on which the blend does worst."""
    for name in ("blend", "lightgbm"):
        find_method(name).warm_up({})  # type: ignore[misc]
    by_task = {name: costs_on(name) for name in tasks}
    cases = []
    for number, (cost, baseline) in enumerate(_BASELINES.items()):
        pairs = pd.DataFrame([costs[number] for costs in by_task.values()], index=list(by_task))
        ratios = pairs["ours"] / pairs["theirs"]
        worst = ratios.idxmax()
        each = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
        ours, theirs = gmean(pairs)
        cases.append(
            Case(f"blend, {cost}, geometric mean", ours, baseline, theirs, f"{gmean(ratios):.2f} times: {each}")
        )
        ours, theirs = pairs.loc[worst]
        cases.append(Case(f"blend, {cost}, at worst", ours, baseline, theirs, f"{ratios[worst]:.2f} times, on {worst}"))
    return cases


def costs_on(name: str) -> list[Pair]:
    """In the order of `_BASELINES`, for the task's first fold."""
    task, split = catalogue.load(name)
    parts = FoldEvaluator(task, split, 0, blind=False).parts
    blend = build_estimator(task, "blend", {"n_threads": 1}, seed=0)
    rival = build_estimator(task, "lightgbm", {}, seed=0)
    train = parts["train"]
    with _boosters_kept() as boosters:
        turns = _TURNS if len(train.X) < _FEW_ROWS else 1
        fitting = _in_turns(_fitter(blend, task, train), _fitter(rival, task, train), turns)

    batch = parts["test"].X.sample(_BATCH, replace=True, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        sizes = Pair(*(_megabytes(model, Path(folder) / "model.mtb") for model in (blend, rival)))
        export(blend, Path(folder) / "model.onnx")
        session = open_session((Path(folder) / "model.onnx").read_bytes())

    def in_onnx(table: pd.DataFrame) -> Callable[[], Any]:
        fitted: Any = as_predictor(blend)
        return functools.partial(session.run, None, feed_of(fitted.schema, fitted.rows_of(table)))

    explained = batch[:_EXPLAINED]
    inputs = _booster_inputs(as_predictor(rival), explained)
    fold_boosters = list({booster.params["seed"]: booster for booster in boosters}.values())  # each fold's last
    return [
        fitting,
        _in_turns(lambda: blend.predict(batch), lambda: rival.predict(batch)),
        _in_turns(in_onnx(batch), lambda: rival.predict(batch)),
        _in_turns(in_onnx(batch[:1]), functools.partial(rival.predict, batch[:1]), repeats=51),
        _in_turns(
            lambda: contributions(blend, explained),
            lambda: [booster.predict(inputs, pred_contrib=True, num_threads=1) for booster in fold_boosters],
            turns=2,
        ),
        sizes,
    ]


def _fitter(model: Any, task: Task, train: Part) -> Callable[[], Any]:
    return functools.partial(model.fit, train.X, train.y, **task.fit_arguments(model, train.table))


def _in_turns(ours: Callable[[], Any], theirs: Callable[[], Any], turns: int = _TURNS, repeats: int = 1) -> Pair:
    """The least time of each, as a first turn may load a kernel."""
    times = [[seconds(call, repeats) for call in (ours, theirs)] for _ in range(turns)]
    return Pair(*np.min(times, axis=0))


@contextmanager
def _boosters_kept() -> Iterator[list[Any]]:
    """The library's own boosters, which our method throws away once it has copied their trees."""
    boosters = []
    train = lightgbm.train

    def keeping(*arguments: Any, **options: Any) -> Any:
        boosters.append(train(*arguments, **options))
        return boosters[-1]

    with mock.patch.object(lightgbm, "train", keeping):
        yield boosters


def _booster_inputs(fitted: Any, table: pd.DataFrame) -> Any:
    encoder = next(value.encoder for value in nested_values(fitted.model_) if type(value) is Encoded)
    return encoder(fitted.rows_of(table))


def _megabytes(model: Any, path: Path) -> float:
    save_model(model, path)
    return path.stat().st_size / 1e6
