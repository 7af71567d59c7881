"""The parent run of one invocation."""

import functools
import json
import os
import socket
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from mt_bench._utils import databases, interrupts
from mt_bench.errors import InputError
from mt_bench.tracking.code import CODE_TAG, code_digest
from mt_bench.tracking.describing import parent_name
from mt_bench.tracking.faults import require_server
from mt_bench.tracking.moving import present_place
from mt_bench.tracking.store import RUN_FORMAT, Store, require_experiment
from mt_bench.version import __version__

COMMAND_TAG = "mt_bench.command"
_REQUEST = "request.json"


@dataclass(frozen=True)
class Parent:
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
    host, pid, born = process
    if host != socket.gethostname():
        return None
    try:
        found = psutil.Process(pid)
        return bool(abs(found.create_time() - born) < 1 and found.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


def reopen(store: Store, run_id: str, command: str) -> tuple[Parent, Any]:
    """Find an earlier parent run of `command` that no process is working on, and the request that it stored."""
    run = store.get(run_id)
    store = Store(store.uri, run.info.experiment_id)
    require_experiment(store.uri, store.experiment_id)
    request = store.load_json(run_id, _REQUEST)
    if run.data.tags.get(COMMAND_TAG) != command or request is None:
        raise InputError(f"Run {run_id} is not the parent run of an `mt-bench {command}`. Use the id that it printed.")
    process = json.loads(run.data.tags["mt_bench.process"])
    if run.info.status == "RUNNING" and process[1] != os.getpid() and is_alive(process):
        raise InputError(f"Run {run_id} is still going in process {process[1]}. Wait for it, or stop it first.")
    return Parent(store, run_id), _in_present_folder(request, present_place(run))


def _in_present_folder(request: dict[str, Any], place: Callable[[Path], Path]) -> dict[str, Any]:
    """The request, with its paths leading into the project's folder even if that was moved or copied since."""
    jobs = [job | {key: str(place(Path(job[key]))) for key in ("source", "method")} for job in request["jobs"]]
    storage = {"storage": databases.with_path(request["storage"], place)} if "storage" in request else {}
    return request | storage | {"jobs": jobs, "output": str(place(Path(request["output"])))}


@contextmanager
def parent_run(
    store: Store, command: str, parameters: Mapping[str, Any], request: Any = None, resumed: Parent | None = None
) -> Iterator[Parent]:
    """Open a new parent run, adopt that of `mlflow run`, or continue `resumed`. No run stays RUNNING afterwards.

    `request` is stored for `reopen`, and an error then gets a note that says how to resume.
    """
    adopted = os.environ.pop("MLFLOW_RUN_ID", None)  # a worker that saw it would take the parent over
    process = json.dumps(this_process())
    tags = {COMMAND_TAG: command, "mt_bench.format": str(RUN_FORMAT), "mt_bench.process": process}
    parent, resumable = resumed, resumed is not None
    try:
        with interrupts.held():
            if parent is None:
                parent = Parent(store, adopted or store.start(f"mt-bench {command}"))
                _describe(parent, command, parameters, request, tags)
                resumable = request is not None
            else:
                close_stale(parent)
                parent.store.client.update_run(parent.run_id, status="RUNNING")
                parent.store.log(parent.run_id, tags=tags)
                if adopted:
                    parent.store.log(adopted, tags={"mt_bench.resumed": parent.run_id})
        yield parent
        _close(parent, "FINISHED")
    except BaseException as error:
        if parent and resumable:
            error.add_note(f"To finish, run: mt-bench {command} --resume {parent.run_id}")
        if parent:
            # If the store is what failed, the first error is the one to report, and a resume closes the runs.
            with suppress(Exception), interrupts.held():
                require_server(store.uri)
                _close(parent, "KILLED" if isinstance(error, KeyboardInterrupt) or interrupts.requested() else "FAILED")
        raise


def _describe(parent: Parent, command: str, parameters: Mapping[str, Any], request: Any, tags: dict[str, str]) -> None:
    store = parent.store
    # `mlflow run` has logged its own parameters, with their shell quotes, and they cannot change.
    taken, given = store.get(parent.run_id).data.params, {**parameters, "code_version": code_version()}
    named = {f"used_{name}" if name in taken else name: value for name, value in given.items()}
    store.save_json(parent.run_id, _REQUEST, request)
    if request:
        store.log_datasets(parent.run_id, {job["task"]: job["digest"] for job in request["jobs"]})
    count = len(store.search(f"tags.`{COMMAND_TAG}` = '{command}'")) + 1
    store.client.update_run(parent.run_id, name=parent_name(command, count, parameters))
    store.log(parent.run_id, parameters=named, tags=tags | {CODE_TAG: code_digest()})


def _close(parent: Parent, status: str) -> None:
    with interrupts.held():
        close_stale(parent)
        parent.store.end(parent.run_id, status)


def close_stale(parent: Parent) -> None:
    """Mark as KILLED the children that still claim to be running. Call it only when no worker is at work."""
    for run in parent.store.children(parent.run_id, running=True):
        parent.store.end(run.info.run_id, "FINISHED" if run.data.tags.get("mt_bench.status") == "ok" else "KILLED")
