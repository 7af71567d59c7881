"""Opening the MLflow store, and the small operations on its runs."""

import functools
import json
import os
import re
import tempfile
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from mt_bench.errors import InputError
from mt_bench.files import atomic_path, require_writable_folder

RUN_FORMAT = 1
PARENT_TAG = "mlflow.parentRunId"
_SQLITE = "sqlite:///"
_BATCH = 900  # MLflow takes 1000 metrics, parameters and tags in one call

Step = tuple[int, Mapping[str, float]]


@functools.cache
def _client(uri: str) -> Any:
    return MlflowClient(uri)


@dataclass(frozen=True)
class Store:
    """A tracking URI and an experiment in it. It pickles, so workers get it as an argument."""

    uri: str
    experiment_id: str

    @property
    def client(self) -> Any:
        return _client(self.uri)

    def start(self, name: str, parent_id: str | None = None, tags: Mapping[str, str] | None = None) -> str:
        all_tags = {
            "mt_bench.format": str(RUN_FORMAT),
            **({PARENT_TAG: parent_id} if parent_id else {}),
            **(tags or {}),
        }
        return str(self.client.create_run(self.experiment_id, tags=all_tags, run_name=name).info.run_id)

    def end(self, run_id: str, status: str = "FINISHED") -> None:
        self.client.set_terminated(run_id, status)

    def log(
        self,
        run_id: str,
        steps: Iterable[Step] = (),
        parameters: Mapping[str, Any] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """Log in as few calls as possible. Parameters and tags go with the last one."""
        now = int(time.time() * 1000)
        # A NumPy integer as the step would be stored, and then break the UI's run list.
        metrics = [
            Metric(name, float(value), now, int(step)) for step, values in steps for name, value in values.items()
        ]
        while len(metrics) > _BATCH:
            self.client.log_batch(run_id, metrics[:_BATCH])
            del metrics[:_BATCH]
        self.client.log_batch(
            run_id,
            metrics,
            [Param(name, str(value)[:6000]) for name, value in (parameters or {}).items()],
            [RunTag(name, value) for name, value in (tags or {}).items()],
        )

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
        self.client.log_text(run_id, json.dumps(content, default=str), name)

    def load_json(self, run_id: str, name: str) -> Any:
        """An artifact's content, or None if the run has no such artifact."""
        with tempfile.TemporaryDirectory() as folder:
            try:
                return json.loads(Path(self.client.download_artifacts(run_id, name, folder)).read_text("utf-8"))
            except (MlflowException, OSError):
                return None

    def save_files(self, run_id: str, paths: Iterable[Path]) -> None:
        for path in paths:
            self.client.log_artifact(run_id, str(path))

    @property
    def shown_uri(self) -> str:
        return _without_password(self.uri)


def _without_password(uri: str) -> str:
    return re.sub(r"://([^:/@]+):[^@]*@", r"://\1:***@", uri)


def tracking_uri() -> str:
    """MLFLOW_TRACKING_URI, or mlflow.db in the working folder. A SQLite path is made absolute for the workers."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"
    return f"{_SQLITE}{Path(uri.removeprefix(_SQLITE)).resolve()}" if uri.startswith(_SQLITE) else uri


def require_server(uri: str) -> None:
    """Fail at once if a server does not answer; MLflow itself would retry for minutes."""
    try:
        requests.get(f"{uri.rstrip('/')}/health", timeout=10)
    except requests.exceptions.SSLError:
        pass  # it answers, and MLflow's own TLS settings decide whether to trust it
    except requests.RequestException:
        raise InputError(
            f"No MLflow server answers at {_without_password(uri)}. Start it, or correct MLFLOW_TRACKING_URI."
        ) from None


def open_store(*, create: bool = True) -> Store:
    """Open the store, in the experiment that MLflow's variables name or else in "mt-bench"."""
    uri = tracking_uri()
    if uri.startswith(("http://", "https://")):
        require_server(uri)
    elif uri.startswith(_SQLITE) and not (path := Path(uri.removeprefix(_SQLITE))).exists():
        if not create:
            raise InputError(f"There is no MLflow store at {path}. Run a benchmark first, or set MLFLOW_TRACKING_URI.")
        _create_database(path)
    try:
        return Store(uri, _experiment(_client(uri)))
    except Exception as error:  # MLflow passes on each database driver's own errors
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"Cannot open the MLflow store {_without_password(uri)} ({cause}). "
            "Set MLFLOW_TRACKING_URI to a database, such as sqlite:///mlflow.db, or to a server."
        ) from None


def _create_database(path: Path) -> None:
    """Creating the schema is neither atomic nor safe in a race, so it is done under a lock and another name."""
    require_writable_folder(path.parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if not path.exists():
            with atomic_path(path) as temporary:
                SqlAlchemyStore(f"{_SQLITE}{temporary}", str(path.parent / "mlruns")).engine.dispose()


def _experiment(client: Any) -> str:
    if adopted := os.environ.get("MLFLOW_RUN_ID"):
        return str(client.get_run(adopted).info.experiment_id)
    if given := os.environ.get("MLFLOW_EXPERIMENT_ID"):
        return str(client.get_experiment(given).experiment_id)
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "mt-bench"
    if client.get_experiment_by_name(name) is None:
        try:
            # The tag makes the UI open on training runs rather than on its GenAI pages.
            client.create_experiment(name, tags={"mlflow.experimentKind": "custom_model_development"})
        except MlflowException:
            if client.get_experiment_by_name(name) is None:  # else another process was just ahead
                raise
    experiment = client.get_experiment_by_name(name)
    if experiment.lifecycle_stage != "active":
        raise InputError(f"the experiment {name!r} was deleted: restore it or set MLFLOW_EXPERIMENT_NAME")
    return str(experiment.experiment_id)
