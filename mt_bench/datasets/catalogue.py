"""Finding tasks: a module of tasks/ by its file name, or a task file by its path."""

import functools
import importlib
import pkgutil
from collections.abc import Iterable
from pathlib import Path

import mt_bench.tasks
from mt_bench.datasets.task import Split, Task
from mt_bench.errors import unknown

DEFAULT_TASKS = ("synthetic", "restaurants", "puzzles-partial", "cars-partial", "law-partial", "default-partial")
TASK_FILE_SUFFIXES = (".yaml", ".yml")


@functools.cache
def task_modules() -> dict[str, list[Task]]:
    names = sorted(module.name for module in pkgutil.iter_modules(mt_bench.tasks.__path__))
    return {name: importlib.import_module(f"mt_bench.tasks.{name}").TASKS for name in names}


def built_in_tasks() -> dict[str, Task]:
    return {task.name: task for tasks in task_modules().values() for task in tasks}


def expand(names: Iterable[str]) -> list[str]:
    """Turn what the user typed into task sources: task names, and absolute paths of task files."""
    sources = []
    for name in names:
        if name.lower().endswith(TASK_FILE_SUFFIXES):
            sources.append(str(Path(name).resolve()))
        elif name in built_in_tasks():
            sources.append(name)
        elif name in task_modules():
            variants = [task.name for task in task_modules()[name]]
            sources += [v for v in (f"{name}-partial", f"{name}-full") if v in variants] or variants
        else:
            raise unknown("task", name, built_in_tasks())
    return list(dict.fromkeys(sources))


def find_task(source: str) -> Task:
    if not source.lower().endswith(TASK_FILE_SUFFIXES):
        return built_in_tasks()[source]
    from mt_bench.datasets.task_file import load_task_file

    return load_task_file(Path(source))


@functools.lru_cache(maxsize=4)
def load(source: str) -> tuple[Task, Split]:
    """A task with its data, kept for the jobs that follow in this process."""
    task = find_task(source)
    return task, task.load()
