"""The shapes suite: what shapes cost the default model, and how it compares with the methods that take them too."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from benchmarks.publishing import publish
from benchmarks.shapes_report import write_report
from benchmarks.twins import BASELINE, METHOD
from mt_bench.datasets.catalogue import TWINS, expand
from mt_bench.errors import unknown
from mt_bench.estimators.registry import suite
from mt_bench.tracking.logged import Logged


def commands(methods: Sequence[str] | None = None, tasks: Sequence[str] | None = None) -> list[str]:
    """One for each method, so that it can run again alone."""
    shaped = _shaped_tasks(tasks or ["shapes"])
    return [
        f"--profile standard --tasks {','.join(_tasks_of(method, shaped))} --methods {shlex.quote(method)}"
        for method in methods or [BASELINE, *suite("shapes")]
    ]


def _shaped_tasks(names: Sequence[str]) -> list[str]:
    """A twin's name stands for its task, so that the two sides of a cost always come from the same code."""
    wanted = expand(names)
    for name in wanted:
        if name not in (*TWINS, *TWINS.values()):
            raise unknown("task of the shapes suite", name, TWINS)
    return [task for task, twin in TWINS.items() if task in wanted or twin in wanted]


def _tasks_of(method: str, shaped: list[str]) -> list[str]:
    twins = [TWINS[task] for task in shaped]
    if method == METHOD:
        return [*shaped, *twins]
    return twins if method == BASELINE else shaped


COMMANDS = commands()


def write(logged: Logged, folder: Path) -> None:
    write_report(publish(logged, folder), folder)
