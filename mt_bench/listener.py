"""How long work tells its caller what is going on."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import pandas as pd


class Listener(Protocol):
    """The module `mt_bench.cli.console` is one."""

    def say(self, text: str) -> None: ...
    def show_table(self, table: "pd.DataFrame", title: str | None = None) -> None: ...
    def progress(self, title: str, total: int, done: int = 0) -> AbstractContextManager[Callable[[str], None]]: ...


class Silent:
    def say(self, text: str) -> None:
        pass

    def show_table(self, table: "pd.DataFrame", title: str | None = None) -> None:
        pass

    def progress(self, title: str, total: int, done: int = 0) -> AbstractContextManager[Callable[[str], None]]:
        return nullcontext(self.say)
