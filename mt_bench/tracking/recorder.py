"""Logging one job to one run while it trains."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd
from mlflow.entities import Dataset

from mt_bench._utils.arrays import Array
from mt_bench.bench.recording import Setup
from mt_bench.errors import ServiceError
from mt_bench.tracking.datasets import as_dataset
from mt_bench.tracking.describing import headlines_first, is_headline
from mt_bench.tracking.faults import require_server
from mt_bench.tracking.models import log_model
from mt_bench.tracking.store import DESCRIPTION_TAG, Step, Store

DETAILS = "details.json"
ROWS = "test-rows.parquet"
MODEL_TAG = "mt_bench.model_uri"
_FLUSH_SECONDS = 5.0  # one call costs as much as eighty metrics, so steps are sent in batches
_THINNING = 1.2  # from the tenth on, a chart needs only every epoch that is this factor further; DETAILS has all


class RunRecorder:
    """A `bench.recording.Recorder`. With a `prefix`, several jobs can share a run.

    A method's own metrics go by its iterations. Scores go by the number of their checkpoint, so that a method of a
    dozen iterations and one of a thousand epochs fit on one axis. `parameters` win over those of the setup.
    """

    def __init__(
        self, store: Store, run_id: str, name: str, parameters: Mapping[str, Any] | None = None, prefix: str = ""
    ) -> None:
        self._store = store
        self._run_id = run_id
        self._name = name
        self._prefix = prefix
        self._parameters = dict(parameters or {})
        self._has_sent_parameters = False
        self._tags: dict[str, str] = {}
        self._details: dict[str, list[Any]] = {"history": []}
        self._kept_metrics: Mapping[str, float] = {}
        self._model_id: str | None = None
        self._dataset: Dataset | None = None

        self._unsent_steps: list[Step] = []
        self._last_sent_time = time.monotonic()
        self._thinned_step: Step | None = None  # the latest step, if it was left out; the last one is always logged
        self._next_step_due = 0
        self._n_checkpoints = 0
        self._step_after_last: dict[str, int] = {}  # for each metric

        self.constraints: list[str] = []
        self.seconds = 0.0  # spent on logging

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Count this block's time as spent on logging."""
        started = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started

    def setup(self, setup: Setup) -> None:
        self.constraints = [constraint.stated() for constraint in setup.constraints]
        from_setup = {"constraints": "; ".join(self.constraints), "training_rows": setup.n_rows}
        self._parameters = {**setup.parameters, **from_setup, **self._parameters}
        with self.timed():
            self._dataset = as_dataset(setup.table)
            self._store.log_dataset(self._run_id, self._dataset)

    def step(self, step: int, metrics: Mapping[str, float], scores: Mapping[str, float]) -> None:
        figures = {name: float(value) for name, value in {**metrics, **scores}.items()}
        self._details["history"].append({"step": step, **figures})
        if scores:
            self._unsent_steps.append(self._new_step(self._n_checkpoints, scores))
            self._n_checkpoints += 1
        method_step = self._new_step(step, metrics)
        if scores or step >= self._next_step_due:
            self._unsent_steps.append(method_step)
            self._thinned_step = None
            self._next_step_due = max(int(step * _THINNING), self._next_step_due)
        else:
            self._thinned_step = method_step
        if time.monotonic() - self._last_sent_time > _FLUSH_SECONDS:
            self._flush()

    def _new_step(self, number: int, metrics: Mapping[str, float], model_id: str | None = None) -> Step:
        self._step_after_last |= dict.fromkeys(metrics, number + 1)
        prefixed = {self._prefix + name: metrics[name] for name in headlines_first(metrics)}
        return Step(number, prefixed, time.time(), model_id, self._dataset)

    def _flush(self) -> None:
        self._send({})

    def _send(self, tags: Mapping[str, str]) -> None:
        parameters = None if self._has_sent_parameters else self._parameters
        with self.timed():
            self._store.log(self._run_id, self._unsent_steps, parameters, tags)
        self._unsent_steps = []
        self._last_sent_time = time.monotonic()
        self._has_sent_parameters = True

    def kept(self, metrics: Mapping[str, float]) -> None:
        self._kept_metrics = metrics

    def note(self, name: str, text: str) -> None:
        self._tags[f"mt_bench.{self._prefix}{name}"] = text

    def table(self, name: str, table: pd.DataFrame) -> None:
        self._details[name] = table.to_dict("records")

    def rows(self, columns: Mapping[str, Array]) -> None:
        with self.timed():
            self._store.save_table(self._run_id, self._prefix + ROWS, pd.DataFrame(columns))

    def model(self, model: Any, example: pd.DataFrame) -> None:
        with self.timed():
            self._model_id = log_model(self._store, self._run_id, self._name, model, example, self._parameters)
        self._tags[MODEL_TAG] = self.model_uri

    @property
    def model_uri(self) -> str:
        return f"models:/{self._model_id}"

    def finish(self, metrics: Mapping[str, float], tags: Mapping[str, str] | None = None) -> None:
        """Log all that is unsent. Each final figure goes one step after its history, so that it is the latest."""
        with self.timed():
            self._store.save_json(self._run_id, self._prefix + DETAILS, self._details)
        if self._thinned_step is not None:
            self._unsent_steps.append(self._thinned_step)
        final = {**self._kept_metrics, **metrics}
        for name in headlines_first(final):
            model_id = self._model_id if name in metrics and is_headline(name) else None
            number = self._step_after_last.get(name, self._n_checkpoints)
            self._unsent_steps.append(self._new_step(number, {name: final[name]}, model_id))
        self._send({**self._tags, **(tags or {})})
        if self._model_id and tags and DESCRIPTION_TAG in tags:
            with self.timed():
                self._store.client.set_logged_model_tags(self._model_id, {DESCRIPTION_TAG: tags[DESCRIPTION_TAG]})

    @property
    def about_kept_iteration(self) -> str:
        """A sentence if the method went back to an earlier iteration, and else nothing."""
        kept = self._kept_metrics.get("kept_iteration")
        last = len(self._details["history"]) - 1
        if kept is None or kept == last:
            return ""
        return f"It trained up to iteration {last} and went back to iteration {kept}, which is each chart's last point."


class PatientRecorder(RunRecorder):
    """Lets training go on when the store fails. The steps then wait for `finish`."""

    _store_has_failed = False

    def _flush(self) -> None:
        if self._store_has_failed:
            return
        try:
            super()._flush()
        except ServiceError:
            self._store_has_failed = True

    def require_store(self) -> None:
        """Raise at once if a server that failed is still away."""
        if self._store_has_failed:
            require_server(self._store.uri)
