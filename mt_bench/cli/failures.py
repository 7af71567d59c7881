"""Turning whatever ends a command into one message and an exit status."""

import atexit
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event
from typing import Any

from mt_bench._utils import console, interrupts
from mt_bench.errors import InputError, ServiceError, SolverError, causes, is_full_disk

FAILED = 1  # a job or an audit
BAD_INPUT = 2
FAULT = 3  # of the machine, of a service or of mt-bench itself
INTERRUPTED = 130
_TRACEBACK = "MT_BENCH_TRACEBACK"


def exit_status(work: Callable[[], int], *, trains: bool = True) -> int:
    """The status that `work` returns, or that of its error. Only where it `trains` can an error mean a failed job."""
    with interrupts.handled(), _quiet_finalisers() as has_failed:
        try:
            with interrupts.allowed():
                status = work()
                sys.stdout.flush()
        except (Exception, KeyboardInterrupt) as error:
            status, message = _describe(error, trains=trains)
            has_failed.set()
            _print_last(console.printable(_with_details(message, error)))
        if status == FAULT:
            gc.collect()  # half-written files complain when they are collected
    return status


def ignore_signals_at_exit() -> None:
    """The libraries take a second to shut down, and by then there is nothing left to interrupt."""
    for number in interrupts.SIGNALS:
        atexit.register(signal.signal, number, signal.SIG_IGN)


def _with_details(message: str, error: BaseException) -> str:
    """With the notes that were added to the error or its causes and, if it was asked for, the traceback."""
    if os.environ.get(_TRACEBACK):
        message = without_secrets("".join(traceback.format_exception(error))) + message
    notes = [note for cause in causes(error) for note in getattr(cause, "__notes__", ())]
    return " ".join([message, *dict.fromkeys(notes)])


def _describe(error: BaseException, *, trains: bool) -> tuple[int, str]:
    """The exit status and the message."""
    # A library may have turned the interrupt into an error of its own.
    if isinstance(error, KeyboardInterrupt) or interrupts.requested():
        return INTERRUPTED, "\nInterrupted."
    if isinstance(error, ServiceError):
        return FAULT, f"mt-bench: {error}"
    if is_full_disk(error):
        files = [cause.filename for cause in causes(error) if isinstance(cause, OSError) and cause.filename]
        where = files[0] if files else "the output"
        return FAULT, f"mt-bench: The disk is full, so {where} could not be written. Free some space."
    if isinstance(error, InputError):
        return BAD_INPUT, f"mt-bench: {error}"
    if isinstance(error, SolverError | FloatingPointError):
        status = FAILED if trains else FAULT
        return status, f"mt-bench: {error}"
    if isinstance(error, BrokenPipeError):
        return FAULT, "mt-bench: The program that read the output has closed it. Send the output to a file."
    if isinstance(error, MemoryError):
        return FAULT, "mt-bench: The memory ran out. Use fewer rows, or a machine with more."
    if isinstance(error, OSError) and error.filename:
        return FAULT, f"mt-bench: Cannot use {error.filename} ({error.strerror}). Check that file and its disk."
    first_line = str(error).strip().partition("\n")[0]
    cause = without_secrets(first_line)[:300]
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
def _quiet_finalisers() -> Iterator[Event]:
    """Python prints a traceback for an error in a finaliser or callback. After a failure or Ctrl-C it is noise."""
    previous = sys.unraisablehook
    has_failed = Event()

    def hook(unraisable: Any) -> None:
        if not (has_failed.is_set() or interrupts.requested() or is_full_disk(unraisable.exc_value)):
            previous(unraisable)

    sys.unraisablehook = hook
    try:
        yield has_failed
    finally:
        sys.unraisablehook = previous
