"""Ctrl-C and SIGTERM, put off until the program can stop cleanly."""

import _thread
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.machinery import ExtensionFileLoader
from types import FrameType

from mt_bench.errors import causes

SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """A subclass, since Python ends by signal if a plain KeyboardInterrupt has ever left an `exec`."""


@dataclass
class _State:
    handled: bool = False  # whether the signals are ours
    requested: bool = False  # whether one has come
    holds: int = 0  # how many enclosing blocks put it off


_state = _State()


def requested() -> bool:
    """Whether a signal has asked the program to stop."""
    return _state.requested


@contextmanager
def handled() -> Iterator[None]:
    """Take over the signals. They are only noted, except within `allowed`."""
    if _state.handled or not _in_main_thread():
        yield
        return
    _state.handled = True
    _state.holds = 1
    previous_handlers = {number: signal.signal(number, _on_signal) for number in SIGNALS}
    ended = threading.Event()
    reminder = threading.Thread(target=_remind, args=(ended,), daemon=True)
    reminder.start()
    try:
        yield
    finally:
        ended.set()
        reminder.join()
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        _state.handled = False
        _state.requested = False
        _state.holds = 0


@contextmanager
def allowed() -> Iterator[None]:
    """Let a signal raise `Interrupted` in this block."""
    holds = _state.holds
    _state.holds = 0
    try:
        check()
        yield
    finally:
        _state.holds = holds


@contextmanager
def held() -> Iterator[None]:
    """Put a signal off until this block has ended. A database call that is cut short leaves its lock behind."""
    if not _in_main_thread():
        yield
        return
    _state.holds += 1
    try:
        yield
    finally:
        _state.holds -= 1
    check()


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def check() -> None:
    """Raise `Interrupted` if a signal has come and nothing holds it back."""
    # `mlflow run` sends both signals at once, and people press twice. Neither may break off the cleaning up.
    is_stopping = any(isinstance(error, KeyboardInterrupt) for error in causes(sys.exception()))
    if _state.requested and not _state.holds and not is_stopping:
        raise Interrupted


def _on_signal(_: int, frame: FrameType | None) -> None:
    _state.requested = True
    if not _loads_compiled_module(frame):
        check()


def _loads_compiled_module(frame: FrameType | None) -> bool:
    """Such a module may print the exception or abort the process."""
    return any(
        isinstance(caller.f_locals.get("self"), ExtensionFileLoader)
        for caller, _ in traceback.walk_stack(frame)
        if caller.f_code.co_name in ("create_module", "exec_module")
    )


def _remind(ended: threading.Event) -> None:
    """Repeat a signal that had to wait, or whose exception a library swallowed."""
    while not ended.wait(0.1):
        if _state.requested:
            _thread.interrupt_main()
