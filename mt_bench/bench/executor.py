"""Running calls in this process, in worker processes or on a Dask cluster, behind one small interface."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol

from mt_bench.errors import InputError, require_number

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Lost:
    """Stands in for the value of a call that raised, or whose worker died."""

    reason: str


class Executor(Protocol):
    """The caller keeps at most `slots` calls in flight, so that it can decide each one as late as possible."""

    slots: int

    def submit(self, ticket: Any, function: Callable[..., Any], *arguments: Any) -> None: ...
    def next_done(self) -> tuple[Any, Any]: ...
    def close(self) -> None: ...


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        return Lost(f"{type(error).__name__}: {error}")


class SerialExecutor:
    slots = 1

    def submit(self, ticket: Any, function: Callable[..., Any], *arguments: Any) -> None:
        self._waiting = ticket, function, arguments

    def next_done(self) -> tuple[Any, Any]:
        ticket, function, arguments = self._waiting
        return ticket, _call(function, arguments)

    def close(self) -> None:
        pass


class ProcessExecutor:
    """Long-lived workers with a pipe each. The standard pools fail every pending call when one worker dies."""

    def __init__(self, slots: int, warm_up: Callable[[], Any] | None = None) -> None:
        self.slots, self._warm_up = slots, warm_up
        self._workers: dict[Connection, Any] = {}
        self._busy: dict[Connection, Any] = {}
        for _ in range(slots):
            self._start()

    def _start(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, self._warm_up), daemon=True)
        saved = dict(os.environ)
        os.environ.update(_ONE_THREAD)
        try:
            process.start()
        finally:
            os.environ.clear()
            os.environ.update(saved)
        theirs.close()
        self._workers[ours] = process
        return ours

    def submit(self, ticket: Any, function: Callable[..., Any], *arguments: Any) -> None:
        idle = (pipe for pipe, process in self._workers.items() if pipe not in self._busy and process.is_alive())
        pipe = next(idle, None) or self._start()
        self._busy[pipe] = ticket
        pipe.send((function, arguments))

    def next_done(self) -> tuple[Any, Any]:
        pipe: Any = wait(list(self._busy))[0]
        ticket = self._busy.pop(pipe)
        try:
            return ticket, pipe.recv()
        except (EOFError, OSError):
            process = self._workers.pop(pipe)
            process.join()
            return ticket, Lost(f"Its worker died with exit code {process.exitcode}, perhaps for lack of memory.")

    def close(self) -> None:
        for process in self._workers.values():
            process.kill()
        for process in self._workers.values():
            process.join()


def _serve(pipe: Connection, warm_up: Callable[[], Any] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the coordinator decides how a run ends
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if warm_up is not None:
        warm_up()
    try:
        while True:
            pipe.send(_call(*pipe.recv()))
    except (EOFError, OSError):
        return


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


class DaskExecutor:
    """Dask runs a dead worker's call again elsewhere, so calls must be safe to repeat."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError('--scheduler needs Dask. Install it with: pip install ".[dask]"') from None
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError):
            raise InputError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from None
        threads = self._client.nthreads()
        if not threads or max(threads.values()) > 1:
            self.close()
            raise InputError(
                f"The cluster at {address} needs workers with one thread each. "
                f"Start them with `dask worker {address} --nthreads 1 --nworkers N`."
            )
        self._pending = distributed.as_completed(loop=self._client.loop)
        self._tickets: dict[Any, Any] = {}
        self.slots = len(threads)

    def on_every_worker(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        answers = {
            worker: self._client.submit(_call, function, arguments, workers=[worker], pure=False)
            for worker in self._client.nthreads()
        }
        return dict(self._client.gather(answers))

    def submit(self, ticket: Any, function: Callable[..., Any], *arguments: Any) -> None:
        future = self._client.submit(_call, function, arguments, pure=False)
        self._tickets[future] = ticket
        self._pending.add(future)

    def next_done(self) -> tuple[Any, Any]:
        future = next(self._pending)
        return self._tickets.pop(future), _call(future.result, ())

    def close(self) -> None:
        self._client.close()


def make_executor(jobs: int, scheduler: str | None, warm_up: Callable[[], Any] | None = None) -> Executor:
    """`jobs` is capped at the number of cores that this process may use."""
    require_number("--jobs", jobs, 1, whole=True)
    if scheduler:
        if jobs > 1:
            raise InputError("--jobs and --scheduler exclude each other: a cluster has its own workers. Drop one.")
        return DaskExecutor(scheduler)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return ProcessExecutor(min(jobs, cores), warm_up) if jobs > 1 else SerialExecutor()
