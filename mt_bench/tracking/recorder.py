"""Logging one job to one run while it trains."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd

from mt_bench.arrays import Array
from mt_bench.errors import ServiceError
from mt_bench.tracking.faults import require_server
from mt_bench.tracking.models import log_model
from mt_bench.tracking.store import Step, Store

DETAILS = "details.json"
ROWS = "test-rows.parquet"
_FLUSH_SECONDS = 2.0  # one call costs as much as eighty metrics, so steps wait for company


class RunRecorder:
    """A `bench.evaluation.Recorder`. With a `prefix`, several jobs can share a run."""

    def __init__(self, store: Store, run_id: str, prefix: str = "") -> None:
        self._store, self._run_id, self._prefix = store, run_id, prefix
        self._waiting: list[Step] = []
        self._flushed = time.monotonic()
        self._tags: dict[str, str] = {}
        self._details: dict[str, list[Any]] = {"history": []}
        self.seconds = 0.0

    @contextmanager
    def timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started

    def step(self, step: int, metrics: Mapping[str, float]) -> None:
        self._details["history"].append({"step": step, **{name: float(value) for name, value in metrics.items()}})
        self._waiting.append((step, {self._prefix + name: value for name, value in metrics.items()}))
        if time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self._flush()

    def _flush(self) -> None:
        with self.timed():
            self._store.log(self._run_id, self._waiting)
        self._waiting, self._flushed = [], time.monotonic()

    def note(self, name: str, text: str) -> None:
        self._tags[f"mt_bench.{self._prefix}{name}"] = text

    def table(self, name: str, table: pd.DataFrame) -> None:
        self._details[name] = table.to_dict("records")

    def rows(self, columns: Mapping[str, Array]) -> None:
        with self.timed():
            self._store.save_table(self._run_id, self._prefix + ROWS, pd.DataFrame(columns))

    def model(self, model: Any, example: pd.DataFrame) -> None:
        with self.timed():
            self._tags["mt_bench.model_uri"] = log_model(self._store, self._run_id, model, example)

    def finish(self, metrics: Mapping[str, float], tags: Mapping[str, str] | None = None) -> None:
        """Log what is waiting, and the final figures one step after the history, so that they are the latest."""
        with self.timed():
            self._store.save_json(self._run_id, self._prefix + DETAILS, self._details)
            final = (len(self._details["history"]), {self._prefix + name: value for name, value in metrics.items()})
            self._store.log(self._run_id, [*self._waiting, final], tags={**self._tags, **(tags or {})})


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
