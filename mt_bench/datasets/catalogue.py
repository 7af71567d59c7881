"""Finding tasks: built in, in a task file, in a module that the user names, or in an installed package."""

import dataclasses
import functools
import importlib
import pkgutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import mt_bench.tasks
from mt_bench._utils import user_code
from mt_bench.datasets.task import Split, Task
from mt_bench.errors import unknown

DEFAULT_TASKS = ("synthetic", "restaurants", "puzzles-partial", "cars-partial", "law-partial", "default-partial")
# No default may be chosen on these, so that they can confirm what the others suggest.
CONFIRMATION = ("compas", "give-me-credit", "ames", "esl", "lev")
SUITES = {
    "thesis": (
        "synthetic",
        "restaurants",
        *(f"{name}-{variant}" for name in ("puzzles", "cars", "law", "default") for variant in ("partial", "full")),
    ),
    "field": (
        *("auto-mpg", "heart", "blog", "heloc", "simucredit", "california", "diamonds", "concrete", "motor-claims"),
        *CONFIRMATION,
    ),
    "field-fixed": ("auto-mpg-fixed", "heart-fixed", "compas-fixed", "blog-fixed"),
}
ENTRY_POINTS = "mt_bench.tasks"
TASK_FILE_SUFFIXES = (".yaml", ".yml")


@functools.cache
def task_modules() -> dict[str, list[Task]]:
    names = sorted(module.name for module in pkgutil.iter_modules(mt_bench.tasks.__path__))
    return {name: importlib.import_module(f"mt_bench.tasks.{name}").TASKS for name in names}


def built_in_tasks() -> dict[str, Task]:
    return {task.name: task for tasks in task_modules().values() for task in tasks}


def installed_names() -> list[str]:
    """What other packages offer. None can take the place of a built-in name."""
    return [
        name for name in user_code.installed(ENTRY_POINTS) if name not in (*built_in_tasks(), *task_modules(), *SUITES)
    ]


def outside_tasks(place: str) -> dict[str, Task]:
    """The tasks of a .py file, an entry point or an importable module, by name."""
    point = None if user_code.is_file(place) else user_code.installed(ENTRY_POINTS).get(place)
    offered: Any = user_code.load_installed(point) if point else user_code.load_module(place)
    tasks = [offered] if isinstance(offered, Task) else getattr(offered, "TASKS", offered)
    if not (isinstance(tasks, list | tuple) and tasks and all(isinstance(task, Task) for task in tasks)):
        raise user_code.PlugInError(
            f"The plug-in {place} has no TASKS. Give it a list of Task objects under that name."
        )
    return {task.name: task for task in tasks}


def _loadable_tasks(place: str) -> dict[str, Task]:
    try:
        return outside_tasks(place)
    except user_code.PlugInError:  # `mt-bench list` reports it
        return {}


def expand(names: Iterable[str]) -> list[str]:
    """Turn what the user typed into task sources: task names, absolute paths of task files, and `place:task`."""
    sources = []
    for name in names:
        if name.lower().endswith(TASK_FILE_SUFFIXES):
            sources.append(str(Path(name).resolve()))
        elif name in built_in_tasks():
            sources.append(name)
        elif name in SUITES:
            sources += SUITES[name]
        elif name in task_modules():
            variants = [task.name for task in task_modules()[name]]
            sources += [v for v in (f"{name}-partial", f"{name}-full") if v in variants] or variants
        elif user_code.is_file(name) or name in installed_names():
            place = str(Path(name).expanduser().resolve()) if user_code.is_file(name) else name
            sources += [f"{place}:{task}" for task in outside_tasks(place)]
        elif offering := [place for place in installed_names() if name in _loadable_tasks(place)]:
            sources.append(f"{offering[0]}:{name}")
        elif ":" in name:
            find_task(source := user_code.anchored(name))
            sources.append(source)
        else:
            raise unknown("task", name, [*SUITES, *built_in_tasks(), *installed_names()])
    return list(dict.fromkeys(sources))


def find_task(source: str) -> Task:
    if source.lower().endswith(TASK_FILE_SUFFIXES):
        from mt_bench.datasets.task_file import load_task_file

        return load_task_file(Path(source))
    if source in built_in_tasks():
        return built_in_tasks()[source]
    place, _, name = source.rpartition(":")
    if name not in (tasks := outside_tasks(place)):
        raise unknown(f"task in {place}:", name, tasks)
    return dataclasses.replace(tasks[name], load=functools.partial(_outside_split, tasks[name], place))


def _outside_split(task: Task, place: str) -> Split:
    with user_code.blamed_on(place, f"fails to load the data of {task.name}"):
        if not isinstance(split := task.load(), Split):
            raise TypeError(f"load must return a Split, not a {type(split).__name__}")
        return split


@functools.lru_cache(maxsize=4)
def load(source: str) -> tuple[Task, Split]:
    """A task with its data, kept for the jobs that follow in this process."""
    task = find_task(source)
    return task, task.load()
