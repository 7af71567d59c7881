"""The fairness suite: the test loss that each method pays for a lower test disparity."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from benchmarks.fairness_report import write_report
from benchmarks.publishing import publish
from mt_bench.bench.choices import split_variant
from mt_bench.datasets.catalogue import expand, find_task
from mt_bench.datasets.curves import CURVES
from mt_bench.errors import unknown
from mt_bench.estimators.registry import find_method, suite
from mt_bench.tracking.logged import Logged


def commands(methods: Sequence[str] | None = None, tasks: Sequence[str] | None = None) -> list[str]:
    """One for each method and curve, so that any part that has run counts towards the whole."""
    curves = _curves(tasks or ["fairness"])
    return [
        f"--profile standard --tasks {','.join(_tasks_of(method, curve))} --methods {shlex.quote(method)}"
        for method in methods or suite("fairness")
        for curve in curves
    ]


def _curves(names: Sequence[str]) -> list[str]:
    """A task's name stands for its curve, so that a curve's points always come from the same code."""
    curve_of = {task: curve for curve, tasks in CURVES.items() for task in tasks}
    wanted = expand(names)
    for name in wanted:
        if name not in curve_of:
            raise unknown("task of the fairness suite", name, CURVES)
    return list(dict.fromkeys(curve_of[name] for name in wanted))


def _tasks_of(label: str, curve: str) -> list[str]:
    """A method that would fit the same model at every bound runs at the first alone."""
    source, _ = split_variant(label)
    method = find_method(source)
    if not method.constrained:
        return list(CURVES[curve][:1])
    return [task for task in CURVES[curve] if method.name not in find_task(task).omitted_methods]


COMMANDS = commands()


def write(logged: Logged, folder: Path) -> None:
    write_report(publish(logged, folder), folder)
