"""Printing. Users' text is never read as markup."""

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


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # Rich would exit with status 1, which means that a job or an audit failed


def _console() -> Console:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
    return _Console(markup=False, highlight=False, emoji=False, width=width)


def say(text: str = "") -> None:
    print(text, flush=True)


def show_table(table: "pd.DataFrame", title: str | None = None) -> None:
    shown = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for name in table.columns:
        shown.add_column(str(name), overflow="fold")
    for row in table.itertuples(index=False):
        shown.add_row(*map(str, row))
    _console().print(shown)


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[str], None]]:
    """A bar on a terminal, and a line for each item elsewhere. Call what it yields once for each item."""
    columns = (TextColumn(title, markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    latest = TextColumn("{task.description}", markup=False)
    with Progress(*columns, latest, console=_console(), disable=not sys.stdout.isatty()) as bar:
        task = bar.add_task("", total=total, completed=done)

        def advance(text: str) -> None:
            bar.update(task, advance=1, description=text)
            if bar.disable:
                say(f"[{int(bar.tasks[0].completed)}/{total}] {text}")

        yield advance
