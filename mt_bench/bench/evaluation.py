"""Fitting and scoring one job. The harness scores; methods only fit."""

import dataclasses
import math
import time
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from mt_bench._utils.arrays import Array
from mt_bench.auditing.curves import response_curves
from mt_bench.auditing.verdicts import verdict_of
from mt_bench.auditing.violations import audit, summarise
from mt_bench.bench.job import Job, Result
from mt_bench.bench.profiles import build_estimator
from mt_bench.bench.recording import Recorder, Setup, parameters_of
from mt_bench.bench.scores import score, score_rows
from mt_bench.constraints.checks import (
    infer_schema,
    population_constraints,
    probed_constraints,
    resolve_all,
    shape_constraints,
)
from mt_bench.datasets import catalogue
from mt_bench.datasets.roles import Roles
from mt_bench.datasets.table_task import attach_origin
from mt_bench.datasets.task import OuterFolds, Split, Task
from mt_bench.errors import DataUnavailableError, InputError, UnsupportedError
from mt_bench.estimators.bounds import MISSED_BOUND
from mt_bench.estimators.registry import find_method
from mt_bench.schema.columns import Schema

_CURVE_ROWS = 200  # that a mean response is taken over
_PROOF_SECONDS = 20.0  # for each constraint


@dataclass(frozen=True)
class Sample:
    """How much of a part is looked at, where that must stay cheap: rows to score, and rows to probe around."""

    scored: int
    probed: int


@dataclass(frozen=True)
class Part:
    table: pd.DataFrame
    y: pd.Series
    roles: Roles = field(default_factory=Roles)

    @cached_property
    def X(self) -> pd.DataFrame:
        return self.roles.inputs(self.table)

    @property
    def weighing(self) -> dict[str, Array]:
        return self.roles.weighing(self.table)

    @property
    def protected(self) -> pd.DataFrame:
        return self.table[list(self.roles.protected)]

    def sample(self, size: int) -> "Part":
        if len(self.X) <= size:
            return self
        picked = np.random.default_rng(0).permutation(len(self.X))[:size]
        return Part(self.table.iloc[picked], self.y.iloc[picked], self.roles)


class _Timed:
    """A model that notes how many CPU seconds its latest answer took."""

    def __init__(self, model: Any) -> None:
        self._model, self.seconds = model, 0.0

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._model, name)

        def timed(X: pd.DataFrame) -> Any:
            started = time.process_time()
            answer = found(X)
            self.seconds = time.process_time() - started
            return answer

        return timed if callable(found) else found


class FoldEvaluator:
    """Scores and audits models on one fold of a task, with the same probes for every method.

    Unless it is `blind`, the fold of a task with outer folds is an outer one, which has no validation part.
    """

    def __init__(self, task: Task, split: Split, fold: int | None, *, blind: bool) -> None:
        self._test_rows = np.arange(len(split.X_test))
        if isinstance(split, OuterFolds) and not blind:
            self._test_rows, split, fold = split.folds[fold or 0][1], split.outer(fold or 0), None
        roles = task.roles
        if roles.group:  # a group's rows are one piece of evidence, and so are resampled together
            self._test_rows = pd.util.hash_array(split.X_test[roles.group].to_numpy(object)).astype(np.int64)
        self._task, self._reference, self.fit_options = task, roles.inputs(split.X_train), task.fit_options
        positions = {"train": np.arange(len(split.X_train))}
        if fold is not None:
            positions = dict(zip(("train", "val"), task.fold(split, fold), strict=True))
        self.parts = {
            name: Part(split.X_train.iloc[at], split.y_train.iloc[at], roles) for name, at in positions.items()
        }
        if not blind:
            self.parts["test"] = Part(split.X_test, split.y_test, roles)
        schema = infer_schema(self._reference, task.constraints, task.special)
        self.constraints = resolve_all(task.constraints, schema, Schema.infer(split.X_train[list(roles.protected)]))

    @property
    def glance(self) -> Sample:
        """What is looked at during training. Each shape constraint gets probes of its own, so many get fewer."""
        return Sample(2000, min(max(400 // max(len(shape_constraints(self.constraints)), 1), 20), 200))

    def figures(self, model: Any, sample: Sample | None = None, parts: Iterable[str] = ()) -> dict[str, float]:
        """Scores on `parts`, or on all. Test violations go by the plain names, and others carry their part's prefix."""
        figures: dict[str, float] = {}
        for name in parts or self.parts:
            part = self.scored(name, sample)
            figures |= {
                f"{name}_{metric}": value for metric, value in score(model, part.X, part.y, **part.weighing).items()
            }
            figures |= self._violations(model, name, sample)
        return figures

    def final_figures(self, model: Any, recorder: Recorder) -> dict[str, float]:
        """`figures` for all parts, and the speed of prediction.

        Each test row's loss goes to the recorder or, where the test rows are not touched, each validation row's.
        """
        figures = self.figures(model, parts=[name for name in self.parts if name != "test"])
        if (test := self.parts.get("test")) is None:
            if validation := self.parts.get("val"):
                recorder.rows(score_rows(model, validation.X, validation.y, **validation.weighing)[1])
            return figures
        scores, rows = score_rows(timed := _Timed(model), test.X, test.y, **test.weighing)
        recorder.rows({"row": self._test_rows[rows.pop("position")], **rows})
        figures |= {f"test_{metric}": value for metric, value in scores.items()} | self._violations(model, "test", None)
        if verdict := verdict_of(figures):
            recorder.note("verdict", verdict)
        return figures | {"predict_cpu_seconds": timed.seconds, "predicted_rows": float(len(rows["loss"]))}

    def audited(self, model: Any, name: str, sample: Sample | None, *, decide: bool = False) -> pd.DataFrame:
        """`audit` on a part. The training rows are for population constraints alone."""
        shapes, populations = probed_constraints(self.constraints), population_constraints(self.constraints)
        whole, tables = self.parts[name], []
        deciding: dict[str, Any] = {"decide": decide, "time_limit": _PROOF_SECONDS}
        if shapes and name != "train":
            anchors = whole.sample(sample.probed if sample else self._task.audit_rows or len(whole.X)).X
            copies = min(self._task.audit_copies, 10) if sample else self._task.audit_copies
            tables.append(audit(model, anchors, shapes, n_copies=copies, reference=self._reference, **deciding))
        if populations:
            beside: dict[str, Any] = {"y": whole.y, "protected": whole.protected, **whole.weighing}
            tables.append(audit(model, whole.X, populations, reference=whole.X, **beside, **deciding))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def _violations(self, model: Any, name: str, sample: Sample | None) -> dict[str, float]:
        if (table := self.audited(model, name, sample, decide=name == "test" and sample is None)).empty:
            return {}
        found = summarise(table)
        if name == "train":  # the rows that a bound is about
            found["bounds_missed"] = float(table["pct_violation"].sum())
        return {("" if name == "test" else f"{name}_") + metric: value for metric, value in found.items()}

    def scored(self, name: str, sample: Sample | None) -> Part:
        """The rows of a part that are scored. A population constraint is about all of them."""
        whole = self.parts[name]
        if sample is None and name == "train" and self._task.audit_rows:
            sample = self.glance
        return whole.sample(sample.scored) if sample and not population_constraints(self.constraints) else whole

    def curves(self, model: Any) -> pd.DataFrame:
        """The mean response along each constrained feature, with the true one if the task knows it."""
        rows = self._task.curve_rows() if self._task.curve_rows else self.parts["train"].X
        curves = {}
        for name, predictor in (("prediction", model), ("truth", self._task.truth)):
            if predictor is not None:
                table = response_curves(
                    predictor, rows, self.constraints, n_rows=_CURVE_ROWS, reference=self._reference
                )
                curves[name] = table.groupby(["feature", "value"], sort=False)["prediction"].mean()
        return pd.DataFrame(curves).reset_index()

    def density(self, model: Any) -> pd.DataFrame:
        """The log-density on a grid over two features."""
        spans = [(values.min(), values.max()) for _, values in self._reference.items()]
        axes = [np.linspace(low - (high - low) / 10, high + (high - low) / 10, 70) for low, high in spans]
        grid = pd.MultiIndex.from_product(axes, names=self._reference.columns).to_frame(index=False)
        return grid.assign(log_density=model.score_samples(grid))


def evaluate(job: Job, recorder: Recorder) -> Result:
    """Run the job. A method that cannot do the task is skipped; any other error propagates."""
    try:
        task, split = _load(job)
        # One thread, so that workers do not crowd each other and no result depends on --jobs.
        with threadpool_limits(1), warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="The least populated class")
            model, metrics = _fit_and_score(job, task, split, recorder)
            return Result(job, "ok", " ".join(getattr(model, "missed_bounds_", ())), metrics)
    except (UnsupportedError, DataUnavailableError) as error:
        if job.digest and isinstance(error, DataUnavailableError):
            raise  # the data was there when the job was planned
        return Result(job, "skipped", str(error))


def _load(job: Job) -> tuple[Task, Split]:
    task, split = catalogue.load(job.source)
    if job.digest and split.digest() != job.digest:
        catalogue.load.cache_clear()  # a long-lived worker may hold an older copy
        task, split = catalogue.load(job.source)
        if split.digest() != job.digest:
            raise InputError(f"The data of {job.task} has changed since this run was planned. Start a new run.")
    return task, split


def _clocks() -> Array:
    return np.array([time.perf_counter(), time.process_time()])


def train(model: Any, evaluator: FoldEvaluator, recorder: Recorder, growth: float | None = None) -> dict[str, float]:
    """Fit on the training part, and record each iteration. Return the seconds taken, without those of recording.

    Iterations that are a factor of `growth` apart are checkpoints, at which the model is scored and audited.
    """
    watching, due = np.zeros(2), 0

    def watch(current: Any, record: dict[str, float]) -> None:
        nonlocal watching, due
        started, step, scores = _clocks(), int(record["step"]), {}
        if growth and step >= due:
            scores = evaluator.figures(current, evaluator.glance)
            scores |= {"iteration": step, "fit_seconds": float((started - begun - watching)[0])}
            due = math.ceil(step * growth)
        recorder.step(step, {name: value for name, value in record.items() if name not in {"step", *scores}}, scores)
        watching += _clocks() - started

    rows = evaluator.parts["train"]
    beside, begun = rows.roles.fit_options(rows.table, getattr(model, "constraints", None) or ()), _clocks()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=MISSED_BOUND)  # callers report `missed_bounds_`
        model.fit(rows.X, rows.y, callback=watch, **evaluator.fit_options, **beside)
    seconds, cpu_seconds = (_clocks() - begun - watching).tolist()
    if (kept := getattr(model, "kept_iteration_", None)) is not None:
        own = {name: value for name, value in model.history_[kept].items() if name.startswith(("train_", "loss"))}
        recorder.kept(own | {"kept_iteration": kept})
    if statuses := getattr(model, "solver_statuses_", None):
        recorder.note("solver_status", "; ".join(dict.fromkeys(statuses)))
    return {"fit_seconds": seconds, "fit_cpu_seconds": cpu_seconds}


def _fit_and_score(job: Job, task: Task, split: Split, recorder: Recorder) -> tuple[Any, dict[str, float]]:
    evaluator = FoldEvaluator(task, split, job.fold, blind=job.blind)
    task, method = dataclasses.replace(task, constraints=tuple(evaluator.constraints)), find_method(job.method)
    model = build_estimator(task, job.method, job.parameters, job.seed + (job.fold or 0))
    recorder.setup(Setup(parameters_of(model), task.constraints, job.task, job.digest, len(evaluator.parts["train"].X)))
    if method.warm_up:
        method.warm_up(job.parameters)
    # A trial is judged at its end. Only the studies follow one as it goes, and they need every iteration.
    growth = method.checkpoint_growth if job.details or method.checkpoint_growth == 1 else None
    metrics = train(model, evaluator, recorder, growth) | evaluator.final_figures(model, recorder)
    if job.details:
        attach_origin(task, model)
        recorder.model(model, evaluator.parts["train"].X)
        if not job.fold and task.constraints:
            recorder.table("constraints", pd.DataFrame({"constraint": [each.stated() for each in task.constraints]}))
        if not job.fold and shape_constraints(evaluator.constraints):
            recorder.table("curves", evaluator.curves(model))
        if not job.fold and task.problem == "density" and split.X_train.shape[1] == 2:
            recorder.table("density", evaluator.density(model))
    return model, metrics
