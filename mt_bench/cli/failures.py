"""Turning whatever ends a command into one message and an exit status."""

import atexit
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mt_bench._utils import console, interrupts
from mt_bench.errors import InputError, ServiceError, SolverError, causes, is_full_disk

FAILED, BAD_INPUT, FAULT, INTERRUPTED = 1, 2, 3, 130
_TRACEBACK = "MT_BENCH_TRACEBACK"


def exit_status(work: Callable[[], int], *, trains: bool = True) -> int:
    """The status that `work` returns, or that of its error. Only where it `trains` can an error mean a failed job."""
    with interrupts.handled(), _quiet_finalisers() as failures:
        try:
            with interrupts.allowed():
                status = work()
                sys.stdout.flush()
        except (Exception, KeyboardInterrupt) as error:
            status, message = _describe(error, trains=trains)
            failures.append(status)
            notes = dict.fromkeys(note for link in causes(error) for note in getattr(link, "__notes__", ()))
            if os.environ.get(_TRACEBACK):
                message = without_secrets("".join(traceback.format_exception(error))) + message
            _print_last(console.printable(" ".join([message, *notes])))
        if status == FAULT:
            gc.collect()  # half-written files complain when they are collected
    return status


def ignore_signals_at_exit() -> None:
    """The libraries take a second to shut down, and by then there is nothing left to interrupt."""
    for number in interrupts.SIGNALS:
        atexit.register(signal.signal, number, signal.SIG_IGN)


def _describe(error: BaseException, *, trains: bool) -> tuple[int, str]:
    # A library may have turned the interrupt into an error of its own.
    if isinstance(error, KeyboardInterrupt) or interrupts.requested():
        return INTERRUPTED, "\nInterrupted."
    if isinstance(error, ServiceError):
        return FAULT, f"mt-bench: {error}"
    if is_full_disk(error):
        where = next((link.filename for link in causes(error) if getattr(link, "filename", None)), "the output")  # type: ignore[attr-defined]
        return FAULT, f"mt-bench: The disk is full, so {where} could not be written. Free some space."
    if isinstance(error, InputError):
        return BAD_INPUT, f"mt-bench: {error}"
    if isinstance(error, SolverError | FloatingPointError):
        return FAILED if trains else FAULT, f"mt-bench: {error}"
    if isinstance(error, BrokenPipeError):
        return FAULT, "mt-bench: The program that read the output has closed it. Send the output to a file."
    if isinstance(error, MemoryError):
        return FAULT, "mt-bench: The memory ran out. Use fewer rows, or a machine with more."
    if isinstance(error, OSError) and error.filename:
        return FAULT, f"mt-bench: Cannot use {error.filename} ({error.strerror}). Check that file and its disk."
    cause = without_secrets(str(error).strip().partition("\n")[0])[:300]
    return FAULT, f"mt-bench: Unexpected {type(error).__name__} ({cause}). Set {_TRACEBACK}=1 to see where it arose."


def without_secrets(text: str) -> str:
    if "://" not in text:
        return text  # without importing SQLAlchemy, as the error may be that of a broken installation
    from mt_bench._utils import databases

    return databases.without_secrets(text)


def _print_last(message: str) -> None:
    """A stream that cannot be written is shut, or Python would try it again at exit and change the status."""
    for stream, text in ((sys.stdout, ""), (sys.stderr, f"{message}\n")):
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:
            with suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def _quiet_finalisers() -> Iterator[list[int]]:
    """Python prints a traceback for an error in a finaliser or callback. After a failure or Ctrl-C it is noise."""
    previous, failures = sys.unraisablehook, list[int]()

    def hook(unraisable: Any) -> None:
        if not (failures or interrupts.requested() or is_full_disk(unraisable.exc_value)):
            previous(unraisable)

    sys.unraisablehook = hook
    try:
        yield failures
    finally:
        sys.unraisablehook = previous
