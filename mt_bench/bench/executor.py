"""Running calls in this process, in worker processes or on a Dask cluster, behind one small interface."""

import logging
import multiprocessing
import os
import signal
import threading
import time
from asyncio import CancelledError
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol

from mt_bench._utils import interrupts, user_code
from mt_bench.errors import InputError, ServiceError, UnavailableError, is_full_disk, require_number

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
_CLUSTER_PATIENCE = 30.0  # seconds for which a scheduler may be silent, or have no worker


@dataclass(frozen=True)
class Lost:
    """Stands in for the value of a call that raised, or whose worker died."""

    reason: str


@dataclass(frozen=True)
class _Fault(Lost):
    """The machine or a service failed under a call. Every other call would fail too, so the run stops."""


class Executor(Protocol):
    """The caller keeps at most `slots` calls in flight, so that it can decide each one as late as possible."""

    slots: int

    def submit(self, ticket: Any, function: Callable[..., Any], *arguments: Any) -> None:
        """Start a call. The `ticket` is the caller's own name for it."""

    def next_done(self) -> tuple[Any, Any]:
        """Wait for any call to end. Return its ticket, and its value or a `Lost`."""

    def close(self) -> None:
        """Abandon the calls that are still running."""


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """The function's value, or a `Lost` in place of its error."""
    try:
        return function(*arguments)
    except ServiceError as error:
        return _Fault(str(error))
    except Exception as error:
        if is_full_disk(error):
            return _Fault(f"A disk was full during a job ({error}). Free some space.")
        return Lost(f"{type(error).__name__}: {error}")


def _call_with_plugins(plugin_files: dict[str, bytes], function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    user_code.receive(plugin_files)
    return _call(function, arguments)


def _raise_if_fault(value: Any) -> Any:
    if isinstance(value, _Fault):
        raise ServiceError(value.reason)
    return value


class SerialExecutor:
    """Runs each call in this process, when its value is asked for."""

    slots = 1

    def submit(self, ticket: Any, function: Callable[..., Any], *arguments: Any) -> None:
        self._waiting = ticket, function, arguments

    def next_done(self) -> tuple[Any, Any]:
        ticket, function, arguments = self._waiting
        value = _call(function, arguments)
        interrupts.check()  # a library may have turned the interrupt into an error, which is not the call's own
        return ticket, _raise_if_fault(value)

    def close(self) -> None:
        pass


class ProcessExecutor:
    """Long-lived workers with a pipe each. The standard pools fail every pending call when one worker dies."""

    def __init__(self, slots: int, warm_up: Callable[[], Any] | None = None) -> None:
        self.slots = slots
        self._warm_up = warm_up
        self._workers: dict[Connection, Any] = {}  # each one's process, by its pipe
        self._busy: dict[Connection, Any] = {}  # the ticket of each one's call
        for _ in range(slots):
            self._start_worker()

    def _start_worker(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        pipe, worker_end = context.Pipe()
        process = context.Process(target=_serve, args=(worker_end, self._warm_up), daemon=True)
        with interrupts.held(), _worker_inheritance():
            process.start()
            worker_end.close()
            self._workers[pipe] = process
        return pipe

    def submit(self, ticket: Any, function: Callable[..., Any], *arguments: Any) -> None:
        idle = (pipe for pipe, process in self._workers.items() if pipe not in self._busy and process.is_alive())
        pipe = next(idle, None) or self._start_worker()
        self._busy[pipe] = ticket
        with suppress(OSError):  # it has just died, which next_done reports
            pipe.send((function, arguments))

    def next_done(self) -> tuple[Any, Any]:
        pipe: Any = wait(list(self._busy))[0]
        ticket = self._busy.pop(pipe)
        try:
            return ticket, _raise_if_fault(pipe.recv())
        except (EOFError, OSError):
            process = self._workers.pop(pipe)
            process.join()
            return ticket, Lost(f"Its worker died with exit code {process.exitcode}, perhaps for lack of memory.")

    def close(self) -> None:
        with interrupts.held():
            for process in self._workers.values():
                process.kill()
            for process in self._workers.values():
                process.join()


@contextmanager
def _worker_inheritance() -> Iterator[None]:
    """A process started here uses one thread, and is deaf to Ctrl-C from its first instruction."""
    environment = dict(os.environ)
    can_block = hasattr(signal, "pthread_sigmask")  # not on Windows
    os.environ.update(_ONE_THREAD)
    if can_block:
        resource_tracker.ensure_running()  # starting it would unblock the signal
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        if can_block:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.environ.clear()
        os.environ.update(environment)


def _serve(pipe: Connection, warm_up: Callable[[], Any] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the coordinator decides how a run ends
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if warm_up is not None:
        _call(warm_up, ())  # an error comes again with the first real call, which can report it
    try:
        while True:
            function, arguments = pipe.recv()
            pipe.send(_call(function, arguments))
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
        for name in ("distributed", "distributed.client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)  # they log tracebacks for the errors that they raise
        self._address = address
        self.plugin_files: dict[str, bytes] = {}  # they go with every call, as workers come and go
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            kind = UnavailableError if isinstance(error, OSError) else InputError
            raise kind(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from None
        threads = self._ask(self._client.nthreads)
        if not threads or max(threads.values()) > 1:
            self.close()
            raise InputError(
                f"The cluster at {address} needs workers with one thread each. "
                f"Start them with `dask worker {address} --nthreads 1 --nworkers N`."
            )
        self._tickets: dict[Any, Any] = {}
        self._workers = list(threads)
        self.slots = len(threads)

    def on_every_worker(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """The call's value on each worker, by its address."""
        futures = {worker: self._submit(function, arguments, workers=[worker]) for worker in self._workers}
        return {worker: self._value(self._first_done([future])) for worker, future in futures.items()}

    def submit(self, ticket: Any, function: Callable[..., Any], *arguments: Any) -> None:
        self._tickets[self._submit(function, arguments)] = ticket

    def next_done(self) -> tuple[Any, Any]:
        future = self._first_done(list(self._tickets))
        return self._tickets.pop(future), _raise_if_fault(self._value(future))

    def close(self) -> None:
        with suppress(Exception), interrupts.held():  # the scheduler may be gone
            self._client.close(timeout=5)

    def _submit(self, function: Callable[..., Any], arguments: tuple[Any, ...], **where: Any) -> Any:
        with self._reporting_lost_scheduler():
            return self._client.submit(_call_with_plugins, self.plugin_files, function, arguments, pure=False, **where)

    def _first_done(self, futures: list[Any]) -> Any:
        """Dask itself would wait for ever on a scheduler that hangs or has no workers."""
        last_asked = time.monotonic()
        last_had_workers = last_asked
        while True:
            for future in futures:
                if future.done():
                    return future
            time.sleep(0.02)
            if time.monotonic() - last_asked > 1:
                workers = self._ask(self._client.nthreads)
                last_asked = time.monotonic()
                if workers:
                    last_had_workers = last_asked
                elif last_asked - last_had_workers > _CLUSTER_PATIENCE:
                    raise ServiceError(f"The Dask cluster at {self._address} has no workers left. Start them again.")

    def _value(self, future: Any) -> Any:
        if future.status == "error":  # as when the call has killed several workers
            return _call(future.result, ())
        return self._ask(lambda: self._client.gather(future))

    def _ask(self, question: Callable[[], Any]) -> Any:
        """Call a method of the client, with a time limit."""

        async def answer() -> Any:
            return await question()  # in the client's own loop, its methods are coroutines

        with self._reporting_lost_scheduler():
            return self._client.sync(answer, callback_timeout=_CLUSTER_PATIENCE)

    @contextmanager
    def _reporting_lost_scheduler(self) -> Iterator[None]:
        try:
            yield
        except (Exception, CancelledError) as error:  # Dask has many ways to say that the connection is gone
            raise ServiceError(f"The Dask scheduler at {self._address} was lost. Start the cluster again.") from error


def make_executor(jobs: int, scheduler: str | None, warm_up: Callable[[], Any] | None = None) -> Executor:
    """`jobs` is capped at the number of cores that this process may use."""
    require_number("--jobs", jobs, 1, whole=True)
    if scheduler:
        if jobs > 1:
            raise InputError("--jobs and --scheduler exclude each other: a cluster has its own workers. Drop one.")
        return DaskExecutor(scheduler)
    if jobs == 1:
        return SerialExecutor()
    return ProcessExecutor(min(jobs, _n_usable_cores()), warm_up)


def _n_usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # only on Linux
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
