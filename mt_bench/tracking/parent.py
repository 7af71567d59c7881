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

from mt_bench.errors import InputError
from mt_bench.tracking.store import RUN_FORMAT, Store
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
    request = store.load_json(run_id, _REQUEST)
    if run.data.tags.get(COMMAND_TAG) != command or request is None:
        raise InputError(f"Run {run_id} is not the parent run of an `mt-bench {command}`. Use the id that it printed.")
    process = json.loads(run.data.tags["mt_bench.process"])
    if run.info.status == "RUNNING" and process[1] != os.getpid() and is_alive(process):
        raise InputError(f"Run {run_id} is still going in process {process[1]}. Wait for it, or stop it first.")
    return Parent(store, run_id), request


@contextmanager
def parent_run(
    store: Store, command: str, parameters: Mapping[str, Any], request: Any = None, resumed: Parent | None = None
) -> Iterator[Parent]:
    """Open a new parent run, adopt that of `mlflow run`, or continue `resumed`. No run stays RUNNING afterwards.

    `request` is stored for `reopen`.
    """
    adopted = os.environ.pop("MLFLOW_RUN_ID", None)  # a worker that saw it would take the parent over
    process = json.dumps(this_process())
    tags = {COMMAND_TAG: command, "mt_bench.format": str(RUN_FORMAT), "mt_bench.process": process}
    parent = resumed or Parent(store, adopted or store.start(f"mt-bench {command}"))
    store, status = parent.store, "FAILED"
    try:
        if resumed:
            close_stale(parent)
            store.client.update_run(parent.run_id, status="RUNNING")
            store.log(parent.run_id, tags=tags)
            if adopted:
                store.log(adopted, tags={"mt_bench.resumed": parent.run_id})
        else:
            # `mlflow run` has logged its own parameters, with their shell quotes, and they cannot change.
            taken = store.get(parent.run_id).data.params if adopted else {}
            given = {**parameters, "code_version": code_version()}
            named = {f"used_{name}" if name in taken else name: value for name, value in given.items()}
            store.save_json(parent.run_id, _REQUEST, request)
            store.client.update_run(parent.run_id, name=f"mt-bench {command}")
            store.log(parent.run_id, parameters=named, tags=tags)
        yield parent
        status = "FINISHED"
    except KeyboardInterrupt:
        status = "KILLED"
        raise
    finally:
        close_stale(parent)
        store.end(parent.run_id, status)


def close_stale(parent: Parent) -> None:
    """Mark as KILLED the children that still claim to be running. Call it only when no worker is at work."""
    for run in parent.store.children(parent.run_id, running=True):
        parent.store.end(run.info.run_id, "FINISHED" if run.data.tags.get("mt_bench.status") == "ok" else "KILLED")
