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
from mlflow.entities import Dataset, DatasetInput, ExperimentTag, InputTag, Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from mt_bench._utils import databases, interrupts
from mt_bench.errors import InputError, ServiceError, UnavailableError
from mt_bench.tracking.code import CODE_TAG, code_digest
from mt_bench.tracking.faults import client_of, guarded, is_outage, require_server
from mt_bench.tracking.moving import ARTIFACTS, follow_move

RUN_FORMAT = 1
PARENT_TAG = "mlflow.parentRunId"
# What every MLflow store takes. Longer text is cut here, so no result may be read back from it.
LONGEST_TAG = 5000
_LONGEST_PARAMETER = 6000
_LONGEST_NAME = 250
_MOST_METRICS, _MOST_PARAMETERS = 850, 100  # one call takes 100 parameters, and 1000 items in all
_locations: dict[str, str] = {}  # of the files of each run that this process has open


class Step(NamedTuple):
    """Metrics at one point of their axis. `time` defaults to that of logging, and `model_id` shows them on a model."""

    number: int
    metrics: Mapping[str, float]
    time: float | None = None
    model_id: str | None = None


@dataclass(frozen=True)
class Store:
    """A tracking URI and an experiment in it. It pickles, so workers get it as an argument."""

    uri: str
    experiment_id: str

    @property
    def client(self) -> Any:
        return client_of(self.uri)

    def start(self, name: str, parent_id: str | None = None, tags: Mapping[str, str] | None = None) -> str:
        all_tags = {
            "mt_bench.format": str(RUN_FORMAT),
            CODE_TAG: code_digest(),
            **({PARENT_TAG: parent_id} if parent_id else {}),
            **(tags or {}),
        }
        run = self.client.create_run(self.experiment_id, tags=_shortened(all_tags), run_name=name[:_LONGEST_NAME]).info
        _locations[run.run_id] = run.artifact_uri
        return str(run.run_id)

    def end(self, run_id: str, status: str = "FINISHED") -> None:
        self.client.set_terminated(run_id, status)
        _locations.pop(run_id, None)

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
            Metric(name, float(value), int(1000 * (step.time or now)), int(step.number), model_id=step.model_id)
            for step in steps
            for name, value in step.metrics.items()
        ]
        given = [Param(name, str(value)[:_LONGEST_PARAMETER]) for name, value in (parameters or {}).items()]
        while len(metrics) > _MOST_METRICS or len(given) > _MOST_PARAMETERS:
            self.client.log_batch(run_id, metrics[:_MOST_METRICS], given[:_MOST_PARAMETERS])
            del metrics[:_MOST_METRICS], given[:_MOST_PARAMETERS]
        run_tags = [RunTag(name, value) for name, value in _shortened(tags or {}).items()]
        self.client.log_batch(run_id, metrics, given, run_tags)

    def log_datasets(self, run_id: str, digests: Mapping[str, str]) -> None:
        """Name the tables that a run trains on."""
        datasets = [
            Dataset(name[:500], digest or "unknown", "code", json.dumps({"tags": {"mt_bench.task": name}}))
            for name, digest in digests.items()
        ]
        context = [InputTag("mlflow.data.context", "training")]
        self.client.log_inputs(run_id, [DatasetInput(dataset, context) for dataset in datasets])

    def get(self, run_id: str) -> Any:
        try:
            run = self.client.get_run(run_id) if re.fullmatch(r"\w+", run_id) else None
        except MlflowException:
            run = None
        if run is None:
            raise InputError(f"There is no run {run_id!r} in {self.shown_uri}. Check the id and MLFLOW_TRACKING_URI.")
        if int(run.data.tags.get("mt_bench.format", RUN_FORMAT)) > RUN_FORMAT:
            raise InputError(f"Run {run_id} was logged by a newer release. Upgrade mt-bench.")
        return run

    def search(self, condition: str, experiment_ids: list[str] | None = None) -> list[Any]:
        """All runs that match, oldest first. `condition` must not hold users' text."""
        runs, token = [], None
        while True:
            page = self.client.search_runs(
                experiment_ids or [self.experiment_id], condition, order_by=["start_time ASC"], page_token=token
            )
            runs += page
            if not (token := page.token):
                return runs

    def children(self, parent_id: str, *, running: bool = False) -> list[Any]:
        return self.search(f"tags.`{PARENT_TAG}` = '{parent_id}'" + " and attributes.status = 'RUNNING'" * running)

    def save_json(self, run_id: str, name: str, content: Any) -> None:
        self._save(run_id, name, json.dumps(content, default=str).encode())

    def save_table(self, run_id: str, name: str, table: pd.DataFrame) -> None:
        self._save(run_id, name, table.to_parquet(index=False))

    def _save(self, run_id: str, name: str, content: bytes) -> None:
        location = _locations.get(run_id) or self.client.get_run(run_id).info.artifact_uri
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / posixpath.basename(name)).write_bytes(content)
            with self.files_at(location) as files:
                files.log_artifact(str(path), posixpath.dirname(name) or None)

    @contextmanager
    def files_at(self, location: str) -> Iterator[Any]:
        """The client's own calls first read the whole run or model back, only to learn its location."""
        with guarded(self.uri):
            yield get_artifact_repository(location, tracking_uri=self.uri)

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
    return Store(uri, _experiment(uri))


def connect(*, create: bool = True) -> str:
    """Make sure that the store can be used, and return its URI."""
    uri = tracking_uri()
    shown, path = databases.shown_url(uri), databases.sqlite_path(uri)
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
        kind: type[InputError]
        if is_outage(error):
            kind, fix = UnavailableError, "Check MLFLOW_TRACKING_URI, and that the database is running."
        else:
            kind, fix = InputError, "Set MLFLOW_TRACKING_URI to a server or a database, such as sqlite:///mlflow.db."
        raise kind(f"Cannot open the MLflow store {shown} {databases.explain(error, fix)}") from error
    return uri


def _create_database(path: Path) -> None:
    artifacts = (path.parent / ARTIFACTS).as_uri()
    databases.create_sqlite(path, lambda url: SqlAlchemyStore(url, artifacts).engine.dispose())


def _experiment(uri: str) -> str:
    client, adopted, given = client_of(uri), os.environ.get("MLFLOW_RUN_ID"), os.environ.get("MLFLOW_EXPERIMENT_ID")
    if adopted:
        given = Store(uri, "").get(adopted).info.experiment_id
    if not given:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "mt-bench"
        given = (client.get_experiment_by_name(name) or _create_experiment(uri, name)).experiment_id
    require_experiment(uri, given)
    return str(given)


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


def _create_experiment(uri: str, name: str) -> Any:
    # The tag makes the UI open on training runs rather than on its GenAI pages.
    client, key, value = client_of(uri), "mlflow.experimentKind", "custom_model_development"
    try:
        if databases.is_database(uri):
            # The client would store a plain path, which MLflow later reads as a URI, so that %20 becomes a space.
            folder = path.parent if (path := databases.sqlite_path(uri)) else Path.cwd()
            with guarded(uri):
                backend = SqlAlchemyStore(uri, (folder / ARTIFACTS).as_uri())
                backend.create_experiment(name, tags=[ExperimentTag(key, value)])
        else:
            client.create_experiment(name, tags={key: value})
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":  # else another process was just ahead
            raise InputError(f"MLflow refuses the experiment ({error}). Change MLFLOW_EXPERIMENT_NAME.") from None
    return client.get_experiment_by_name(name)
