"""Finding tasks: built in, in a task file, in a module that the user names, or in an installed package."""

import dataclasses
import functools
import importlib
import pkgutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import mt_bench.tasks
from mt_bench._utils import user_code
from mt_bench.datasets.curves import CURVES
from mt_bench.datasets.table_spec import TASK_FILE_SUFFIXES
from mt_bench.datasets.task import Split, Task
from mt_bench.errors import unknown

DEFAULT_TASKS = ("synthetic", "restaurants", "puzzles-partial", "cars-partial", "law-partial", "default-partial")
# No default may be chosen on these, so that they can confirm what the others suggest.
CONFIRMATION = ("compas", "give-me-credit", "ames", "esl", "lev")
SHAPES_CONFIRMATION = ("windsor", "telco", "rand-health", "motorcycle")
# Each task of the shapes suite, and its twin, which has the same folds and the directions alone.
TWINS = {
    "concrete-shaped": "concrete",
    "computers": "computers-directions",
    "cps1988": "cps1988-directions",
    "charges": "charges-directions",
    "deliveries": "deliveries-directions",
    "motor-claims-shaped": "motor-claims",
    "diamonds-shaped": "diamonds",
    **{name: f"{name}-directions" for name in SHAPES_CONFIRMATION},
}
SUITES = {
    "thesis": (
        "synthetic",
        "restaurants",
        "puzzles-partial",
        "puzzles-full",
        "cars-partial",
        "cars-full",
        "law-partial",
        "law-full",
        "default-partial",
        "default-full",
    ),
    "field": (
        "auto-mpg",
        "heart",
        "blog",
        "heloc",
        "simucredit",
        "california",
        "diamonds",
        "concrete",
        "motor-claims",
        *CONFIRMATION,
    ),
    "field-fixed": ("auto-mpg-fixed", "heart-fixed", "compas-fixed", "blog-fixed"),
    "shapes": tuple(TWINS),
    "shapes-directions": tuple(TWINS.values()),
    "fairness": tuple(CURVES),  # each of which stands for its tasks
}
ENTRY_POINTS = "mt_bench.tasks"


@functools.cache
def task_modules() -> dict[str, list[Task]]:
    """The built-in tasks, by the name of their module."""
    names = sorted(module.name for module in pkgutil.iter_modules(mt_bench.tasks.__path__))
    return {name: importlib.import_module(f"mt_bench.tasks.{name}").TASKS for name in names}


def built_in_tasks() -> dict[str, Task]:
    return {task.name: task for tasks in task_modules().values() for task in tasks}


def installed_names() -> list[str]:
    """What other packages offer. None can take the place of a built-in name."""
    taken = {*built_in_tasks(), *task_modules(), *SUITES, *CURVES}
    return [name for name in user_code.installed(ENTRY_POINTS) if name not in taken]


def outside_tasks(plugin: str) -> dict[str, Task]:
    """The tasks of a .py file, an entry point or an importable module, by name."""
    entry_point = None if user_code.is_file(plugin) else user_code.installed(ENTRY_POINTS).get(plugin)
    offered: Any = user_code.load_installed(entry_point) if entry_point else user_code.load_module(plugin)
    # An entry point may name a module, a list of tasks or one task.
    tasks = [offered] if isinstance(offered, Task) else getattr(offered, "TASKS", offered)
    if not (isinstance(tasks, list | tuple) and tasks and all(isinstance(task, Task) for task in tasks)):
        raise user_code.PlugInError(
            f"The plug-in {plugin} has no TASKS. Give it a list of Task objects under that name."
        )
    return {task.name: task for task in tasks}


def expand(names: Iterable[str]) -> list[str]:
    """Turn what the user typed into task sources: task names, absolute paths of task files, and `plugin:task`."""
    sources = [source for name in names for source in _sources_of(name)]
    return list(dict.fromkeys(sources))


def _sources_of(name: str) -> list[str]:
    if name.lower().endswith(TASK_FILE_SUFFIXES):
        return [str(Path(name).resolve())]
    if name in built_in_tasks():
        return [name]
    if name in SUITES:
        return expand(SUITES[name])
    if name in CURVES:
        return list(CURVES[name])
    if name in task_modules():
        in_module = [task.name for task in task_modules()[name]]
        thesis_variants = [variant for variant in (f"{name}-partial", f"{name}-full") if variant in in_module]
        return thesis_variants or in_module
    if user_code.is_file(name) or name in installed_names():
        plugin = str(Path(name).expanduser().resolve()) if user_code.is_file(name) else name
        return [f"{plugin}:{task}" for task in outside_tasks(plugin)]
    for plugin in installed_names():
        with suppress(user_code.PlugInError):  # `mt-bench list` reports it
            if name in outside_tasks(plugin):
                return [f"{plugin}:{name}"]
    if ":" in name:
        source = user_code.anchored(name)
        find_task(source)  # it raises if there is none
        return [source]
    raise unknown("task", name, [*SUITES, *CURVES, *built_in_tasks(), *installed_names()])


def find_task(source: str) -> Task:
    """The task that one of `expand`'s sources stands for."""
    if source.lower().endswith(TASK_FILE_SUFFIXES):
        from mt_bench.datasets.task_file import load_task_file  # built-in tasks need not wait for pydantic

        return load_task_file(Path(source))
    if source in built_in_tasks():
        return built_in_tasks()[source]
    plugin, _, name = source.rpartition(":")
    tasks = outside_tasks(plugin)
    if name not in tasks:
        raise unknown(f"task in {plugin}:", name, tasks)
    task = tasks[name]
    return dataclasses.replace(task, load=functools.partial(_load_outside_split, task, plugin))


def _load_outside_split(task: Task, plugin: str) -> Split:
    with user_code.blamed_on(plugin, f"fails to load the data of {task.name}"):
        split = task.load()
        if not isinstance(split, Split):
            raise TypeError(f"load must return a Split, not a {type(split).__name__}")
        return split


@functools.lru_cache(maxsize=4)
def load(source: str) -> tuple[Task, Split]:
    """A task with its data, kept for the jobs that follow in this process."""
    task = find_task(source)
    return task, task.load()
