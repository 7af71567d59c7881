import dataclasses
import shutil

import optuna
import pytest

from mt_bench.cli import main
from mt_bench.datasets import catalogue
from mt_bench.tracking.store import open_store


@pytest.fixture(scope="session")
def shared_uri(tmp_path_factory, database_template):
    return f"sqlite:///{shutil.copy(database_template, tmp_path_factory.mktemp('tracking'))}"


@pytest.fixture
def store(shared_uri, monkeypatch, request):
    """Making an MLflow database takes seconds, so the tests share one and have an experiment each."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", shared_uri)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", request.node.name)
    return open_store()


@pytest.fixture
def command(store):
    return lambda line: main(line.split())


@pytest.fixture
def load_study():
    return lambda name, file="optuna.db": optuna.load_study(study_name=name, storage=f"sqlite:///{file}")


@pytest.fixture
def change_synthetic(monkeypatch):
    """Replace the task `synthetic` by one whose split went through `edit`."""
    original = catalogue.built_in_tasks()["synthetic"]

    def change(edit):
        task = dataclasses.replace(original, load=lambda: edit(original.load()))
        monkeypatch.setattr(catalogue, "built_in_tasks", lambda: {"synthetic": task})

    yield change
    catalogue.load.cache_clear()


@pytest.fixture
def folds_run(monkeypatch):
    """The jobs of the folds that were fitted. Set `interrupt_at` to press Ctrl-C during that one."""
    from mt_bench.tuning import coordinator

    class Calls(list):
        interrupt_at = None

    calls = Calls()
    run_fold = coordinator.run_fold

    def counted(store, run_id, job, *rest):
        if len(calls) == calls.interrupt_at:
            calls.interrupt_at = None
            raise KeyboardInterrupt
        calls.append(job)
        return run_fold(store, run_id, job, *rest)

    monkeypatch.setattr(coordinator, "run_fold", counted)
    return calls
