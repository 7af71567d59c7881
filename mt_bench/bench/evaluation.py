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
from mt_bench.bench.recording import Recorder, Setup, TableFacts, parameters_of
from mt_bench.bench.scores import calibration_error, predictions_of, score, score_rows
from mt_bench.constraints.checks import (
    infer_schema,
    measured_constraints,
    probed_constraints,
    resolve_all,
    shape_constraints,
)
from mt_bench.datasets import catalogue
from mt_bench.datasets.roles import Roles
from mt_bench.datasets.table_task import attach_origin
from mt_bench.datasets.task import OuterFolds, Split, Task
from mt_bench.errors import DataUnavailableError, InputError, UnsupportedError
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.bounds import MISSED_BOUND
from mt_bench.estimators.registry import find_method
from mt_bench.schema.columns import Schema

FIT_TIMES = ("fit_seconds", "fit_cpu_seconds")
_CURVE_ROWS = 200  # that a mean response is taken over
_DENSITY_GRID_POINTS = 70  # along each feature
_PROOF_SECONDS = 20.0  # for each constraint
_MOST_COPIES_IN_A_SAMPLE = 10  # probes for each row and constraint


@dataclass(frozen=True)
class SampleSizes:
    """How much of a part is looked at, where that must stay cheap: rows to score, and rows to probe around."""

    scored: int
    probed: int


@dataclass(frozen=True)
class Part:
    """The training, validation or test rows of a fold. `table` has the features and the columns of `roles`."""

    table: pd.DataFrame
    y: pd.Series
    roles: Roles = field(default_factory=Roles)

    @cached_property
    def X(self) -> pd.DataFrame:
        return self.roles.inputs(self.table)

    @property
    def weighing(self) -> dict[str, Any]:
        return self.roles.weighing(self.table)

    @property
    def protected(self) -> pd.DataFrame:
        return self.table[list(self.roles.protected)]

    @property
    def n_cases(self) -> float:
        """The number of rows. With groups it is Kish's effective count, for which a group's rows count as alike."""
        if not self.roles.group:
            return len(self.table)
        sizes = self.table[self.roles.group].value_counts()
        return float(sizes.sum() ** 2 / (sizes**2).sum())

    def take(self, positions: Array) -> "Part":
        """These rows, with the index that they had."""
        return Part(self.table.iloc[positions], self.y.iloc[positions], self.roles)

    def sample(self, size: int) -> "Part":
        """At most `size` rows. They are the same in every call."""
        if len(self.table) <= size:
            return self
        return self.take(np.random.default_rng(0).permutation(len(self.table))[:size])


class FoldEvaluator:
    """Scores and audits models on one fold of a task, with the same probes for every method.

    `parts` has the rows under "train", under "val" if there is a `fold`, and under "test" unless it is `blind`.
    Unless it is `blind`, the fold of a task with outer folds is an outer one, which has no validation part.
    """

    def __init__(self, task: Task, split: Split, fold: int | None, *, blind: bool) -> None:
        self.task = task
        roles = task.roles
        # Reports resample the test rows by these ids, and match them between folds.
        self._test_row_ids = np.arange(len(split.X_test))
        if isinstance(split, OuterFolds) and not blind:
            _, self._test_row_ids = split.folds[fold or 0]
            split = split.outer(fold or 0)
            fold = None
        if roles.group:  # a group's rows are one piece of evidence, and so share an id
            self._test_row_ids = pd.util.hash_array(split.X_test[roles.group].to_numpy(object)).astype(np.int64)

        training = Part(split.X_train, split.y_train, roles)
        if fold is None:
            self.parts = {"train": training.take(np.arange(len(training.table)))}
        else:
            train_positions, validation_positions = task.fold(split, fold)
            self.parts = {"train": training.take(train_positions), "val": training.take(validation_positions)}
        if not blind:
            self.parts["test"] = Part(split.X_test, split.y_test, roles)

        self._reference = training.X  # its ranges bound the probes
        schema = infer_schema(self._reference, task.constraints, task.special)
        self.constraints = resolve_all(task.constraints, schema, Schema.infer(training.protected))

    @property
    def checkpoint_sizes(self) -> SampleSizes:
        """What is looked at during training. Each shape constraint gets probes of its own, so many get fewer."""
        n_shapes = max(len(shape_constraints(self.constraints)), 1)
        return SampleSizes(scored=2000, probed=min(max(400 // n_shapes, 20), 200))

    def figures(self, model: Any, sample: SampleSizes | None = None, parts: Iterable[str] = ()) -> dict[str, float]:
        """Scores on `parts`, or on all. Test violations go by the plain names, and others carry their part's prefix."""
        figures: dict[str, float] = {}
        for name in parts or self.parts:
            rows = self.rows_to_score(name, sample)
            figures |= _prefixed(name, score(model, rows.X, rows.y, **rows.weighing))
            figures |= self._violations(model, name, sample)
        return figures

    def final_figures(self, model: Any, recorder: Recorder) -> dict[str, float]:
        """`figures` for all parts, and the speed of prediction.

        Each test row's loss goes to the recorder or, where the test rows are not touched, each validation row's.
        """
        figures = self.figures(model, parts=[name for name in self.parts if name != "test"])
        if "test" in self.parts:
            figures |= self._test_figures(model, recorder)
        elif "val" in self.parts:
            validation = self.parts["val"]
            _, per_row = score_rows(model, validation.X, validation.y, **validation.weighing)
            recorder.rows(per_row)
        return figures

    def rows_to_score(self, name: str, sample: SampleSizes | None) -> Part:
        """The rows of a part that are scored. A population constraint or a rule is about all of them."""
        if sample is None and name == "train" and self.task.audit_rows:
            sample = self.checkpoint_sizes
        if sample is None or measured_constraints(self.constraints):
            return self.parts[name]
        return self.parts[name].sample(sample.scored)

    def audit(self, model: Any, name: str, sample: SampleSizes | None, *, decide: bool = False) -> pd.DataFrame:
        """The audit of a part. The training rows are audited for population constraints and rules alone."""
        rows = self.parts[name]
        shapes = probed_constraints(self.constraints)
        populations = measured_constraints(self.constraints)
        proof_options: dict[str, Any] = {"decide": decide, "time_limit": _PROOF_SECONDS}
        tables = []
        if shapes and name != "train":
            if sample:
                n_rows = sample.probed
                n_copies = min(self.task.audit_copies, _MOST_COPIES_IN_A_SAMPLE)
            else:
                n_rows = self.task.audit_rows or len(rows.X)
                n_copies = self.task.audit_copies
            anchors = rows.sample(n_rows).X
            tables.append(audit(model, anchors, shapes, n_copies=n_copies, reference=self._reference, **proof_options))
        if populations:
            side_columns: dict[str, Any] = {"y": rows.y, "protected": rows.protected, **rows.weighing}
            tables.append(audit(model, rows.X, populations, reference=rows.X, **side_columns, **proof_options))
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def curves(self, model: Any) -> pd.DataFrame:
        """The mean response along each constrained feature, with the true one if the task knows it."""
        rows = self.task.curve_rows() if self.task.curve_rows else self.parts["train"].X
        curves = {}
        for name, predictor in (("prediction", model), ("truth", self.task.truth)):
            if predictor is not None:
                table = response_curves(
                    predictor, rows, self.constraints, n_rows=_CURVE_ROWS, reference=self._reference
                )
                curves[name] = table.groupby(["feature", "value"], sort=False)["prediction"].mean()
        return pd.DataFrame(curves).reset_index()

    def density(self, model: Any) -> pd.DataFrame:
        """The log-density on a grid over two features."""
        axes = []
        for _, values in self._reference.items():
            margin = (values.max() - values.min()) / 10
            axes.append(np.linspace(values.min() - margin, values.max() + margin, _DENSITY_GRID_POINTS))
        grid = pd.MultiIndex.from_product(axes, names=self._reference.columns).to_frame(index=False)
        return grid.assign(log_density=model.score_samples(grid))

    def _test_figures(self, model: Any, recorder: Recorder) -> dict[str, float]:
        test = self.parts["test"]
        predict = _TimedPrediction()
        scores, per_row = score_rows(model, test.X, test.y, **test.weighing, predict=predict)
        if "chance" in per_row and measured_constraints(self.constraints):  # meeting a bound bends probabilities
            scores["calibration_error"] = calibration_error(per_row)
        positions = per_row.pop("position")
        recorder.rows({"row": self._test_row_ids[positions], **per_row})
        figures = _prefixed("test", scores) | self._violations(model, "test", None)
        verdict = verdict_of(figures)
        if verdict:
            recorder.note("verdict", verdict)
        return figures | {"predict_cpu_seconds": predict.cpu_seconds, "predicted_rows": float(len(positions))}

    def _violations(self, model: Any, name: str, sample: SampleSizes | None) -> dict[str, float]:
        table = self.audit(model, name, sample, decide=name == "test" and sample is None)
        if table.empty:
            return {}
        figures = summarise(table)
        if name == "train":  # the rows that a bound is about
            figures["bounds_missed"] = float((table["pct_violation"] > 0).sum())
        return figures if name == "test" else _prefixed(name, figures)


def _prefixed(part_name: str, figures: dict[str, float]) -> dict[str, float]:
    return {f"{part_name}_{name}": value for name, value in figures.items()}


class _TimedPrediction:
    """`predictions_of`, noting how long the latest call took."""

    cpu_seconds = 0.0

    def __call__(self, model: Any, X: pd.DataFrame) -> Array:
        started = time.process_time()
        predictions = predictions_of(model, X)
        self.cpu_seconds = time.process_time() - started
        return predictions


class _StepRecorder:
    """The callback of a fit. It records each step, and keeps the time that this takes out of the fit's."""

    def __init__(self, evaluator: FoldEvaluator, recorder: Recorder, growth: float | None) -> None:
        self._evaluator = evaluator
        self._recorder = recorder
        self._growth = growth
        self._next_checkpoint = 0
        self._time_spent_recording = np.zeros(2)
        self._fit_started = clocks()

    def on_step(self, model: Any, record: dict[str, float]) -> None:
        started = clocks()
        step = int(record["step"])
        scores = {}
        if self._growth and step >= self._next_checkpoint:
            fit_seconds = self.fit_times()["fit_seconds"]
            scores = self._evaluator.figures(model, self._evaluator.checkpoint_sizes)
            scores |= {"iteration": step, "fit_seconds": fit_seconds}
            self._next_checkpoint = math.ceil(step * self._growth)
        metrics = {name: value for name, value in record.items() if name != "step" and name not in scores}
        self._recorder.step(step, metrics, scores)
        self._time_spent_recording += clocks() - started

    def fit_times(self) -> dict[str, float]:
        seconds, cpu_seconds = (clocks() - self._fit_started - self._time_spent_recording).tolist()
        return {"fit_seconds": seconds, "fit_cpu_seconds": cpu_seconds}


def clocks() -> Array:
    """The wall time and the CPU time."""
    return np.array([time.perf_counter(), time.process_time()])


def train(model: Any, evaluator: FoldEvaluator, recorder: Recorder, growth: float | None = None) -> dict[str, float]:
    """Fit on the training part, and record each iteration. Return the seconds taken, without those of recording.

    Iterations that are a factor of `growth` apart are checkpoints, at which the model is scored and audited.
    """
    rows = evaluator.parts["train"]
    fit_arguments = evaluator.task.fit_arguments(model, rows.table)
    steps = _StepRecorder(evaluator, recorder, growth)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=MISSED_BOUND)  # callers report `missed_bounds_`
        model.fit(rows.X, rows.y, callback=steps.on_step, **fit_arguments)
    times = steps.fit_times()
    _record_outcome(model, recorder)
    return times


def _record_outcome(model: Any, recorder: Recorder) -> None:
    """Which iterate was kept, and how the solvers ended. Not every method has those attributes."""
    kept_iteration = getattr(model, "kept_iteration_", None)
    if kept_iteration is not None:
        record = model.history_[kept_iteration]
        metrics = {name: value for name, value in record.items() if name.startswith(("train_", "loss", "holdout_"))}
        recorder.kept(metrics | {"kept_iteration": kept_iteration, "iteration": kept_iteration})
    statuses = getattr(model, "solver_statuses_", None)
    if statuses:
        recorder.note("solver_status", "; ".join(dict.fromkeys(statuses)))


def evaluate(job: Job, recorder: Recorder) -> Result:
    """Run the job. A method that cannot do the task is skipped; any other error propagates."""
    try:
        task, split = load_rows(job)
        # One thread, so that workers do not crowd each other and no result depends on --jobs.
        with threadpool_limits(1), warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="The least populated class")
            return _fit_and_score(job, task, split, recorder)
    except (UnsupportedError, DataUnavailableError) as error:
        if job.digest and isinstance(error, DataUnavailableError):
            raise  # the data was there when the job was planned
        return Result(job, "skipped", str(error))


def load_rows(job: Job) -> tuple[Task, Split]:
    """The job's task, and all the rows that it may use."""
    task, split = catalogue.load(job.source)
    if job.digest and split.digest() != job.digest:
        catalogue.load.cache_clear()  # a long-lived worker may hold an older copy
        task, split = catalogue.load(job.source)
        if split.digest() != job.digest:
            raise InputError(f"The data of {job.task} has changed since this run was planned. Start a new run.")
    if job.outer_fold is not None:
        return task, _training_rows_of(task, split, job.outer_fold)
    return task, split


def _training_rows_of(task: Task, split: Split, fold: int) -> Split:
    """The rows that a benchmark's job trains on in this fold, as a split with no test rows."""
    train = FoldEvaluator(task, split, fold, blind=False).parts["train"]
    table = train.table.reset_index(drop=True)
    labels = train.y.reset_index(drop=True)
    return Split(table, labels, table.iloc[:0], labels.iloc[:0])


def _fit_and_score(job: Job, task: Task, split: Split, recorder: Recorder) -> Result:
    evaluator = FoldEvaluator(task, split, job.fold, blind=job.blind)
    task = dataclasses.replace(task, constraints=tuple(evaluator.constraints))
    method = find_method(job.method)
    model = build_estimator(task, job.method, job.parameters, job.seed + (job.fold or 0))
    features = evaluator.parts["train"].X
    if method.warm_up:
        method.warm_up(job.parameters)
    _, whole_split = catalogue.load(job.source)
    table = TableFacts.of(task, whole_split, job.digest)
    recorder.setup(Setup(parameters_of(model), task.constraints, table, len(features)))

    # A trial is judged at its end. Only the studies follow one as it goes, and they need every iteration.
    growth = method.checkpoint_growth if job.details or method.checkpoint_growth == 1 else None
    metrics = train(model, evaluator, recorder, growth)
    metrics |= evaluator.final_figures(model, recorder)
    if job.details:
        attach_origin(task, model)
        recorder.model(model, features)
        if not job.fold:
            _record_report_tables(model, evaluator, recorder)
    missed_bounds = model.missed_bounds_ if isinstance(model, ConstrainedEstimator) else []
    return Result(job, "ok", " ".join(missed_bounds), metrics)


def _record_report_tables(model: Any, evaluator: FoldEvaluator, recorder: Recorder) -> None:
    """What a report draws from a task's first fold."""
    if evaluator.constraints:
        stated = [constraint.stated() for constraint in evaluator.constraints]
        recorder.table("constraints", pd.DataFrame({"constraint": stated}))
    if any(shape.shaped_features for shape in shape_constraints(evaluator.constraints)):
        recorder.table("curves", evaluator.curves(model))
    if evaluator.task.problem == "density" and evaluator.parts["train"].X.shape[1] == 2:
        recorder.table("density", evaluator.density(model))
