"""The parent run of one invocation."""

import functools
import json
import os
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from mlflow.entities import Run

from mt_bench._utils import databases, interrupts
from mt_bench.errors import InputError
from mt_bench.tracking.code import CODE_TAG, code_digest
from mt_bench.tracking.describing import parent_name
from mt_bench.tracking.faults import require_server
from mt_bench.tracking.moving import current_path
from mt_bench.tracking.store import FORMAT_TAG, RUN_FORMAT, STATUS_TAG, Store, require_experiment
from mt_bench.version import __version__

COMMAND_TAG = "mt_bench.command"
REQUEST_FILE = "request.json"
_PROCESS_TAG = "mt_bench.process"


@dataclass(frozen=True)
class Parent:
    """The run of one command, whose children are its jobs or trials."""

    store: Store
    run_id: str


@functools.cache
def code_version() -> str:
    """The release, with the commit if this is a checkout."""
    root = Path(__file__).resolve().parents[2]
    if (root / "MLproject").is_file() and (root / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            describe = ["git", "--no-optional-locks", "describe", "--always", "--dirty", "--exclude=*"]
            commit = subprocess.run(describe, cwd=root, capture_output=True, text=True, check=True).stdout
            return f"{__version__}+{commit.strip()}"
    return __version__


def this_process() -> list[Any]:
    """The host, id and start time, which tell this process from a later one with the same id."""
    return [socket.gethostname(), os.getpid(), psutil.Process().create_time()]


def is_alive(process: Sequence[Any]) -> bool | None:
    """Whether what `this_process` described is still running, or None if it is on another machine."""
    host, pid, start_time = process
    if host != socket.gethostname():
        return None
    try:
        namesake = psutil.Process(pid)
        return bool(abs(namesake.create_time() - start_time) < 1 and namesake.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def reopen(store: Store, run_id: str, command: str) -> tuple[Parent, Any]:
    """Find an earlier parent run of `command` that no process is working on, and the request that it stored."""
    run = store.get(run_id)
    store = Store(store.uri, run.info.experiment_id)
    require_experiment(store.uri, store.experiment_id)
    request = store.load_json(run_id, REQUEST_FILE)
    if run.data.tags.get(COMMAND_TAG) != command or request is None:
        raise InputError(f"Run {run_id} is not the parent run of an `mt-bench {command}`. Use the id that it printed.")
    process = json.loads(run.data.tags[_PROCESS_TAG])
    _, pid, _ = process
    if run.info.status == "RUNNING" and pid != os.getpid() and is_alive(process):
        raise InputError(f"Run {run_id} is still going in process {pid}. Wait for it, or stop it first.")
    return Parent(store, run_id), _with_current_paths(request, run)


def _with_current_paths(request: dict[str, Any], run: Run) -> dict[str, Any]:
    """The request, with its paths leading into the project's folder even if that was moved or copied since."""

    def moved(path: str) -> str:
        return str(current_path(run, Path(path)))

    jobs = [job | {"source": moved(job["source"]), "method": moved(job["method"])} for job in request["jobs"]]
    updated = request | {"jobs": jobs, "output": moved(request["output"])}
    if "storage" in request:
        updated["storage"] = databases.with_path(request["storage"], functools.partial(current_path, run))
    return updated


@contextmanager
def parent_run(
    store: Store, command: str, parameters: Mapping[str, Any], request: Any = None, resumed: Parent | None = None
) -> Iterator[Parent]:
    """Open a new parent run, adopt that of `mlflow run`, or continue `resumed`. No run stays RUNNING afterwards.

    `request` is stored for `reopen`, and an error then gets a note that says how to resume.
    """
    adopted_run_id = os.environ.pop("MLFLOW_RUN_ID", None)  # a worker that saw it would take the parent over
    tags = {COMMAND_TAG: command, FORMAT_TAG: str(RUN_FORMAT), _PROCESS_TAG: json.dumps(this_process())}
    parent = resumed
    is_resumable = resumed is not None
    try:
        with interrupts.held():
            if parent is None:
                parent = Parent(store, adopted_run_id or store.start(f"mt-bench {command}"))
                _describe(parent, command, parameters, request, tags)
                is_resumable = request is not None
            else:
                _resume(parent, tags, adopted_run_id)
        yield parent
        _close(parent, "FINISHED")
    except BaseException as error:
        if parent is None:
            raise
        if is_resumable:
            error.add_note(f"To finish, run: mt-bench {command} --resume {parent.run_id}")
        # If the store is what failed, the first error is the one to report, and a resume closes the runs.
        with suppress(Exception), interrupts.held():
            require_server(store.uri)
            was_interrupted = isinstance(error, KeyboardInterrupt) or interrupts.requested()
            _close(parent, "KILLED" if was_interrupted else "FAILED")
        raise


def _describe(parent: Parent, command: str, parameters: Mapping[str, Any], request: Any, tags: dict[str, str]) -> None:
    """Give a new parent run its request, its name, its parameters and its tags."""
    store = parent.store
    # `mlflow run` has logged its own parameters, with their shell quotes, and they cannot change.
    taken_names = store.get(parent.run_id).data.params
    to_log = {}
    for name, value in {**parameters, "code_version": code_version()}.items():
        to_log[f"used_{name}" if name in taken_names else name] = value
    store.save_json(parent.run_id, REQUEST_FILE, request)
    earlier_runs = store.search(f"tags.`{COMMAND_TAG}` = '{command}'")
    store.client.update_run(parent.run_id, name=parent_name(command, len(earlier_runs) + 1, parameters))
    store.log(parent.run_id, parameters=to_log, tags=tags | {CODE_TAG: code_digest()})


def _resume(parent: Parent, tags: dict[str, str], adopted_run_id: str | None) -> None:
    _close_children(parent)
    parent.store.client.update_run(parent.run_id, status="RUNNING")
    parent.store.log(parent.run_id, tags=tags)
    if adopted_run_id:
        parent.store.log(adopted_run_id, tags={"mt_bench.resumed": parent.run_id})


def _close(parent: Parent, status: str) -> None:
    with interrupts.held():
        _close_children(parent)
        parent.store.end(parent.run_id, status)


def _close_children(parent: Parent) -> None:
    """End the children that still claim to be running. Call it only when no worker is at work."""
    for run in parent.store.children(parent.run_id, running=True):
        _close_children(Parent(parent.store, run.info.run_id))  # a job's trials
        has_result = run.data.tags.get(STATUS_TAG) == "ok"
        parent.store.end(run.info.run_id, "FINISHED" if has_result else "KILLED")
