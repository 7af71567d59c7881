"""Ending cleanly on Ctrl-C."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def interruptible(resume_command: Callable[[], str | None]) -> Iterator[Callable[[], None]]:
    """Turn the first SIGINT or SIGTERM into KeyboardInterrupt, and print how to resume once all is closed.

    `mlflow run` sends both signals at once, so later ones are ignored. A library may swallow the exception,
    so call what this yields between jobs: it raises again.
    """
    signalled = False

    def stop(*_: object) -> None:
        nonlocal signalled
        if not signalled:
            signalled = True
            raise KeyboardInterrupt

    def check() -> None:
        if signalled:
            raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield check
    except KeyboardInterrupt:
        command = resume_command()
        print("\nInterrupted." + (f" To finish, run: {command}" if command else ""), file=sys.stderr, flush=True)
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
