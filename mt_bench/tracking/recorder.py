"""Logging one job to one run while it trains."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.bench.recording import Setup
from mt_bench.errors import ServiceError
from mt_bench.tracking.describing import headlines_first, is_headline
from mt_bench.tracking.faults import require_server
from mt_bench.tracking.models import log_model
from mt_bench.tracking.store import Step, Store

DETAILS = "details.json"
ROWS = "test-rows.parquet"
MODEL_TAG = "mt_bench.model_uri"
_FLUSH_SECONDS = 5.0  # one call costs as much as eighty metrics, so steps wait for company
_THINNING = 1.2  # from the tenth on, a chart needs only every epoch that is this factor further; DETAILS has all


class RunRecorder:
    """A `bench.recording.Recorder`. With a `prefix`, several jobs can share a run.

    A method's own metrics go by its iterations. Scores go by the number of their checkpoint, so that a method of a
    dozen iterations and one of a thousand epochs fit on one axis. `parameters` win over those of the setup.
    """

    def __init__(
        self, store: Store, run_id: str, name: str, parameters: Mapping[str, Any] | None = None, prefix: str = ""
    ) -> None:
        self._store, self._run_id, self._name, self._prefix = store, run_id, name, prefix
        self._parameters, self._is_described = dict(parameters or {}), False
        self._waiting: list[Step] = []
        self._passed_over: Step | None = None
        self._flushed = time.monotonic()
        self._tags: dict[str, str] = {}
        self._details: dict[str, list[Any]] = {"history": []}
        self._ends: dict[str, int] = {}  # the step after each metric's last
        self._kept: Mapping[str, float] = {}
        self._n_checkpoints, self._due = 0, 0
        self._model_id: str | None = None
        self.constraints: list[str] = []
        self.seconds = 0.0

    @contextmanager
    def timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started

    def setup(self, setup: Setup) -> None:
        self.constraints = [constraint.stated() for constraint in setup.constraints]
        known = {"constraints": "; ".join(self.constraints), "training_rows": setup.n_rows}
        self._parameters = {**setup.parameters, **known, **self._parameters}
        with self.timed():
            self._store.log_datasets(self._run_id, {setup.dataset: setup.digest})

    def step(self, step: int, metrics: Mapping[str, float], scores: Mapping[str, float]) -> None:
        entry = {"step": step, **{name: float(value) for name, value in {**metrics, **scores}.items()}}
        self._details["history"].append(entry)
        if scores:
            self._waiting.append(self._step(self._n_checkpoints, scores))
            self._n_checkpoints += 1
        self._passed_over = own = self._step(step, metrics)
        if scores or step >= self._due:
            self._waiting.append(own)
            self._passed_over, self._due = None, max(int(step * _THINNING), self._due)
        if time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self._flush()

    def _step(self, number: int, metrics: Mapping[str, float], model_id: str | None = None) -> Step:
        self._ends |= dict.fromkeys(metrics, number + 1)
        named = {self._prefix + name: metrics[name] for name in headlines_first(metrics)}
        return Step(number, named, time.time(), model_id)

    def _flush(self) -> None:
        self._send({})

    def _send(self, tags: Mapping[str, str]) -> None:
        with self.timed():
            self._store.log(self._run_id, self._waiting, None if self._is_described else self._parameters, tags)
        self._waiting, self._flushed, self._is_described = [], time.monotonic(), True

    def kept(self, metrics: Mapping[str, float]) -> None:
        self._kept = metrics

    def note(self, name: str, text: str) -> None:
        self._tags[f"mt_bench.{self._prefix}{name}"] = text

    def table(self, name: str, table: pd.DataFrame) -> None:
        self._details[name] = table.to_dict("records")

    def rows(self, columns: Mapping[str, Array]) -> None:
        with self.timed():
            self._store.save_table(self._run_id, self._prefix + ROWS, pd.DataFrame(columns))

    def model(self, model: Any, example: pd.DataFrame) -> None:
        with self.timed():
            self._model_id = log_model(self._store, self._run_id, self._name, model, example)
        self._tags[MODEL_TAG] = self.model_uri

    @property
    def model_uri(self) -> str:
        return f"models:/{self._model_id}"

    def finish(self, metrics: Mapping[str, float], tags: Mapping[str, str] | None = None) -> None:
        """Log what is waiting. Each final figure goes one step after its history, so that it is the latest."""
        with self.timed():
            self._store.save_json(self._run_id, self._prefix + DETAILS, self._details)
        self._waiting += filter(None, [self._passed_over])
        final = {**self._kept, **metrics}
        for name in headlines_first(final):
            model_id = self._model_id if name in metrics and is_headline(name) else None
            self._waiting.append(self._step(self._ends.get(name, self._n_checkpoints), {name: final[name]}, model_id))
        self._send({**self._tags, **(tags or {})})


class PatientRecorder(RunRecorder):
    """Lets training go on when the store fails. The steps then wait for `finish`."""

    _failed = False

    def _flush(self) -> None:
        try:
            if not self._failed:
                super()._flush()
        except ServiceError:
            self._failed = True

    def require_store(self) -> None:
        """Raise at once if a server that failed is still away."""
        if self._failed:
            require_server(self._store.uri)
