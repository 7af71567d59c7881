"""Printing. Users' text is never read as markup, nor as a command to the terminal."""

import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

if TYPE_CHECKING:
    import pandas as pd

# Control characters but for the tab and the line feed, and those that reverse the direction of what follows.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with status 1, which means that a job or an audit failed


def _console() -> Console:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
    return _Console(markup=False, highlight=False, emoji=False, width=width)


def printable(text: object) -> str:
    r"""The text, with every character that a terminal would obey spelled out.

    >>> print(printable("debt\x1b[2J"))
    debt\x1b[2J
    """
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def show_table(table: "pd.DataFrame", title: str | None = None) -> None:
    shown = Table(title=title and printable(title), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for name in table.columns:
        shown.add_column(printable(name), overflow="fold")
    for row in table.itertuples(index=False):
        shown.add_row(*map(printable, row))
    _console().print(shown)


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[str], None]]:
    """A bar on a terminal, and a line for each item elsewhere. Call what it yields once for each item."""
    columns = (
        TextColumn("{task.fields[title]}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),  # the latest item
    )
    with Progress(*columns, console=_console(), disable=not sys.stdout.isatty()) as bar:
        task = bar.add_task("", total=total, completed=done, title=printable(title))

        def advance(text: str) -> None:
            bar.update(task, advance=1, description=printable(text))
            if bar.disable:
                say(f"[{int(bar.tasks[0].completed)}/{total}] {text}")

        yield advance
