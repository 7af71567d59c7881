"""How long work tells its caller what is going on."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import pandas as pd


class Listener(Protocol):
    """The module `mt_bench._utils.console` is one."""

    def say(self, text: str) -> None: ...
    def show_table(self, table: "pd.DataFrame", title: str | None = None) -> None: ...
    def progress(self, title: str, total: int, done: int = 0) -> AbstractContextManager[Callable[[str], None]]: ...


class Silent:
    """A listener that shows nothing."""

    def say(self, text: str) -> None:
        pass

    def show_table(self, table: "pd.DataFrame", title: str | None = None) -> None:
        pass

    def progress(self, title: str, total: int, done: int = 0) -> AbstractContextManager[Callable[[str], None]]:
        return nullcontext(self.say)


_LISTENING = ContextVar[Listener | None]("listening", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Let the estimators that are fitted in this block show their progress."""
    token = _LISTENING.set(listener)
    try:
        yield
    finally:
        _LISTENING.reset(token)


def current(*, verbose: bool) -> Listener:
    """Whoever is `listening`, or else the terminal if `verbose`."""
    listener = _LISTENING.get()
    if listener is not None:
        return listener
    if not verbose:
        return Silent()
    from mt_bench._utils import console

    return console
