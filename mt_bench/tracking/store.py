"""Opening the MLflow store, and the small operations on its runs."""

import io
import json
import os
import posixpath
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from mlflow.entities import Dataset, DatasetInput, Experiment, InputTag, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from mt_bench._utils import databases, interrupts
from mt_bench.errors import InputError, ServiceError, UnavailableError
from mt_bench.tracking import internals
from mt_bench.tracking.code import CODE_TAG, code_digest
from mt_bench.tracking.faults import client_of, guarded, is_outage, require_server
from mt_bench.tracking.moving import ARTIFACTS, follow_move

RUN_FORMAT = 1
FORMAT_TAG = "mt_bench.format"
STATUS_TAG = "mt_bench.status"
REASON_TAG = "mt_bench.reason"
PARENT_TAG = "mlflow.parentRunId"
DESCRIPTION_TAG = "mlflow.note.content"
# What every MLflow store takes. Longer text is cut here, so no result may be read back from it.
_LONGEST_EXPERIMENT_TAG = 5000
LONGEST_TAG = 5000
_LONGEST_PARAMETER = 6000
_LONGEST_NAME = 250
# One call takes 100 parameters, and 1000 items in all.
_MOST_PARAMETERS = 100
_MOST_METRICS = 850
# This makes the UI open on training runs rather than on its GenAI pages.
_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}

_artifact_locations: dict[str, str] = {}  # of each run that this process has open, by its id


class Step(NamedTuple):
    """Metrics at one point of their axis. `time` defaults to that of logging.

    With a `model_id`, MLflow shows them on that model, and links them to the `dataset`.
    """

    number: int
    metrics: Mapping[str, float]
    time: float | None = None
    model_id: str | None = None
    dataset: Dataset | None = None


def _links(step: Step) -> dict[str, Any]:
    if step.model_id and step.dataset:
        return {"model_id": step.model_id, "dataset_name": step.dataset.name, "dataset_digest": step.dataset.digest}
    return {"model_id": step.model_id}


@dataclass(frozen=True)
class Store:
    """A tracking URI and an experiment in it. It pickles, so workers get it as an argument."""

    uri: str
    experiment_id: str

    @property
    def client(self) -> Any:
        return client_of(self.uri)

    def start(self, name: str, parent_id: str | None = None, tags: Mapping[str, str] | None = None) -> str:
        """Start a run, and return its id."""
        all_tags = {FORMAT_TAG: str(RUN_FORMAT), CODE_TAG: code_digest()}
        if parent_id:
            all_tags[PARENT_TAG] = parent_id
        all_tags.update(tags or {})
        run = self.client.create_run(self.experiment_id, tags=_shortened(all_tags), run_name=name[:_LONGEST_NAME])
        _artifact_locations[run.info.run_id] = run.info.artifact_uri
        return str(run.info.run_id)

    def end(self, run_id: str, status: str = "FINISHED") -> None:
        self.client.set_terminated(run_id, status)
        _artifact_locations.pop(run_id, None)

    def log(
        self,
        run_id: str,
        steps: Iterable[Step] = (),
        parameters: Mapping[str, Any] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """Log in as few calls as possible. The tags go with the last one."""
        now = time.time()
        # A NumPy integer as the step would be stored, and then break the UI's run list.
        metrics = [
            Metric(name, float(value), int(1000 * (step.time or now)), int(step.number), **_links(step))
            for step in steps
            for name, value in step.metrics.items()
        ]
        params = [Param(name, str(value)[:_LONGEST_PARAMETER]) for name, value in (parameters or {}).items()]
        while len(metrics) > _MOST_METRICS or len(params) > _MOST_PARAMETERS:
            self.client.log_batch(run_id, metrics[:_MOST_METRICS], params[:_MOST_PARAMETERS])
            metrics = metrics[_MOST_METRICS:]
            params = params[_MOST_PARAMETERS:]
        run_tags = [RunTag(name, value) for name, value in _shortened(tags or {}).items()]
        self.client.log_batch(run_id, metrics, params, run_tags)

    def log_dataset(self, run_id: str, dataset: Dataset) -> None:
        """Name the table that a run trains on."""
        inputs = [DatasetInput(dataset, [InputTag("mlflow.data.context", "training")])]
        try:
            self.client.log_inputs(run_id, inputs)
        except ServiceError:
            # MLflow looks for the dataset and then adds it. If another worker adds it in between, it is there now.
            self.client.log_inputs(run_id, inputs)

    def inherit_datasets(self, parent_id: str) -> None:
        """Give a parent run the tables that its children trained on."""
        inputs = [each for run in self.children(parent_id) if run.inputs for each in run.inputs.dataset_inputs]
        distinct = {(each.dataset.name, each.dataset.digest): each for each in inputs}
        if distinct:
            self.client.log_inputs(parent_id, list(distinct.values()))

    def describe_experiment(self, markdown: str) -> None:
        self.client.set_experiment_tag(self.experiment_id, DESCRIPTION_TAG, markdown[:_LONGEST_EXPERIMENT_TAG])

    def get(self, run_id: str) -> Run:
        try:
            run = self.client.get_run(run_id) if re.fullmatch(r"\w+", run_id) else None
        except MlflowException:
            run = None
        if run is None:
            raise InputError(f"There is no run {run_id!r} in {self.shown_uri}. Check the id and MLFLOW_TRACKING_URI.")
        if int(run.data.tags.get(FORMAT_TAG, RUN_FORMAT)) > RUN_FORMAT:
            raise InputError(f"Run {run_id} was logged by a newer release. Upgrade mt-bench.")
        return run

    def in_experiment_of(self, run_id: str) -> "Store":
        """The same store, in the experiment that this run belongs to."""
        return Store(self.uri, self.get(run_id).info.experiment_id)

    def search(self, condition: str) -> list[Run]:
        """All runs that match, oldest first. `condition` must not hold users' text."""
        runs = []
        token = None
        while True:
            page = self.client.search_runs(
                [self.experiment_id], condition, order_by=["start_time ASC"], page_token=token
            )
            runs += page
            token = page.token
            if not token:
                return runs

    def children(self, parent_id: str, *, running: bool = False) -> list[Run]:
        condition = f"tags.`{PARENT_TAG}` = '{parent_id}'"
        if running:
            condition += " and attributes.status = 'RUNNING'"
        return self.search(condition)

    def save_json(self, run_id: str, name: str, content: Any) -> None:
        self._save(run_id, name, json.dumps(content, default=str).encode())

    def save_table(self, run_id: str, name: str, table: pd.DataFrame) -> None:
        self._save(run_id, name, table.to_parquet(index=False))

    def _save(self, run_id: str, name: str, content: bytes) -> None:
        location = _artifact_locations.get(run_id) or self.client.get_run(run_id).info.artifact_uri
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / posixpath.basename(name)
            path.write_bytes(content)
            with self.files_at(location) as files:
                files.log_artifact(str(path), posixpath.dirname(name) or None)

    @contextmanager
    def files_at(self, location: str) -> Iterator[Any]:
        """Yield MLflow's repository of the artifacts at `location`, with its faults guarded."""
        with guarded(self.uri):
            yield internals.artifact_repository(location, self.uri)

    def load_json(self, run_id: str, name: str) -> Any:
        """An artifact's content, or None if the run has no such artifact."""
        return self._load(run_id, name, json.loads)

    def load_table(self, run_id: str, name: str) -> pd.DataFrame | None:
        return self._load(run_id, name, lambda content: pd.read_parquet(io.BytesIO(content)))

    def _load(self, run_id: str, name: str, parse: Callable[[bytes], Any]) -> Any:
        listed = self.client.list_artifacts(run_id, posixpath.dirname(name) or None)
        if name not in {file.path for file in listed}:
            return None
        with guarded(self.uri), tempfile.TemporaryDirectory() as folder:
            content = Path(self.client.download_artifacts(run_id, name, folder)).read_bytes()
        try:
            return parse(content)
        except (ValueError, OSError):
            raise ServiceError(f"The artifact {name} of run {run_id} is damaged. Restore it, or delete it.") from None

    def save_files(self, run_id: str, paths: Iterable[Path]) -> None:
        for path in paths:
            self.client.log_artifact(run_id, str(path))

    @property
    def shown_uri(self) -> str:
        return databases.shown_url(self.uri)


def _shortened(tags: Mapping[str, str]) -> dict[str, str]:
    return {name: value[:LONGEST_TAG] for name, value in tags.items()}


def tracking_uri() -> str:
    """MLFLOW_TRACKING_URI, or mlflow.db in the working folder. A SQLite path is made absolute for the workers."""
    return databases.with_path(os.environ.get("MLFLOW_TRACKING_URI") or "sqlite:///mlflow.db")


def open_store(*, create: bool = True) -> Store:
    """Open the store, in the experiment that MLflow's variables name or else in "mt-bench"."""
    uri = connect(create=create)
    return Store(uri, _chosen_experiment_id(uri))


def connect(*, create: bool = True) -> str:
    """Make sure that the store can be used, and return its URI."""
    uri = tracking_uri()
    shown = databases.shown_url(uri)
    path = databases.sqlite_path(uri)
    if path and not create and not path.exists():
        raise InputError(f"There is no MLflow store at {path}. Run a benchmark first, or set MLFLOW_TRACKING_URI.")
    require_server(uri)
    try:
        if path and not path.exists():
            _create_database(path)
        if databases.is_database(uri):
            databases.parse(uri)
            if databases.owner(uri) == "Optuna":
                raise InputError(f"{shown} holds Optuna's studies. {databases.SHARED} Change MLFLOW_TRACKING_URI.")
        client_of(uri)
        if path:
            with interrupts.held():
                follow_move(path)
    except InputError:
        raise
    except Exception as error:  # MLflow passes on each database driver's own errors
        if is_outage(error):
            explanation = databases.explain(error, "Check MLFLOW_TRACKING_URI, and that the database is running.")
            raise UnavailableError(f"Cannot open the MLflow store {shown} {explanation}") from error
        fix = "Set MLFLOW_TRACKING_URI to a server or a database, such as sqlite:///mlflow.db."
        raise InputError(f"Cannot open the MLflow store {shown} {databases.explain(error, fix)}") from error
    return uri


def _create_database(path: Path) -> None:
    databases.create_sqlite(path, lambda url: internals.create_schema(url, path.parent / ARTIFACTS))


def _chosen_experiment_id(uri: str) -> str:
    """That of the run which `mlflow run` opened, else the one given by its id, else the one given by its name."""
    experiment_id = os.environ.get("MLFLOW_EXPERIMENT_ID")
    adopted_run_id = os.environ.get("MLFLOW_RUN_ID")
    if adopted_run_id:
        experiment_id = Store(uri, "").get(adopted_run_id).info.experiment_id
    if not experiment_id:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "mt-bench"
        experiment = client_of(uri).get_experiment_by_name(name) or _create_experiment(uri, name)
        experiment_id = experiment.experiment_id
    require_experiment(uri, experiment_id)
    return str(experiment_id)


def require_experiment(uri: str, experiment_id: str) -> None:
    try:
        experiment = client_of(uri).get_experiment(experiment_id)
    except MlflowException:
        raise InputError(
            f"There is no experiment {experiment_id!r} in {databases.shown_url(uri)}. Correct MLFLOW_EXPERIMENT_ID."
        ) from None
    if experiment.lifecycle_stage != "active":
        raise InputError(
            f"The experiment {experiment.name!r} was deleted. Restore it with `mlflow experiments restore -x "
            f"{experiment_id}`, or choose another with MLFLOW_EXPERIMENT_NAME or MLFLOW_EXPERIMENT_ID."
        )


def _create_experiment(uri: str, name: str) -> Experiment:
    client = client_of(uri)
    try:
        if databases.is_database(uri):
            path = databases.sqlite_path(uri)
            folder = path.parent if path else Path.cwd()
            with guarded(uri):
                internals.create_experiment(uri, name, folder / ARTIFACTS, _EXPERIMENT_TAGS)
        else:
            client.create_experiment(name, tags=_EXPERIMENT_TAGS)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":  # else another process was just ahead
            raise InputError(f"MLflow refuses the experiment ({error}). Change MLFLOW_EXPERIMENT_NAME.") from None
    return client.get_experiment_by_name(name)
