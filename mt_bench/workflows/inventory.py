"""What is on offer: the tasks, their data files, and the methods."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd

from mt_bench._utils.listener import Listener
from mt_bench.datasets import catalogue
from mt_bench.datasets.curves import CURVES
from mt_bench.errors import DataUnavailableError, InputError
from mt_bench.estimators import registry
from mt_bench.reporting.tables import support_table


def show_inventory(listener: Listener) -> None:
    problems: list[str] = []
    _show_tasks(listener, problems)
    _show_methods(listener, problems)
    for problem in problems:
        listener.say(f"Left out: {problem}")


def _show_tasks(listener: Listener, problems: list[str]) -> None:
    tasks = list(catalogue.built_in_tasks().values())
    for installed in _loadable(catalogue.installed_names(), catalogue.outside_tasks, problems):
        tasks += installed.values()
    shown_as = {task: curve for curve, names in CURVES.items() for task in names}
    shown_as |= {task: f"{task} *" for task in catalogue.DEFAULT_TASKS}
    rows = [(shown_as.get(task.name, task.name), task.problem, task.description) for task in tasks]
    table = pd.DataFrame(rows, columns=["task", "problem", "description"]).drop_duplicates()
    listener.show_table(table, "Tasks (* in the default run)")
    for name, members in catalogue.SUITES.items():
        listener.say(f"--tasks {name} means: {', '.join(members)}.")
    curve, at_bounds = next(iter(CURVES.items()))
    listener.say(f"Each name of fairness has a task for each bound. --tasks {curve} means: {', '.join(at_bounds)}.")


def _show_methods(listener: Listener, problems: list[str]) -> None:
    installed = _loadable(registry.installed_names(), registry.find_method, problems)
    methods = [*registry.all_methods().values(), *installed]
    descriptions = [(method.name, method.description) for method in methods]
    listener.show_table(pd.DataFrame(descriptions, columns=["method", "description"]), "Methods")
    claims = []
    for name, support in support_table(installed).set_index("constraint").items():
        guaranteed = ", ".join(support.index[support == "guaranteed"])
        encouraged = ", ".join(support.index[support == "encouraged"])
        claims.append({"method": name, "guaranteed": guaranteed, "encouraged": encouraged})
    listener.show_table(pd.DataFrame(claims), "What each method does with each constraint; it refuses any other")
    baselines = [method.name for method in methods if not (method.constrained or method.density)]
    listener.say(f"{', '.join(baselines)} are baselines: they are given no constraint, and are audited all the same.")


def _loadable(names: Iterable[str], load: Callable[[str], Any], problems: list[str]) -> list[Any]:
    """What loads under these names. A broken entry point adds to `problems`, so that it does not hide the rest."""
    loaded = []
    for name in names:
        try:
            loaded.append(load(name))
        except InputError as error:
            problems.append(str(error))
    return loaded


def fetch_data(tasks: Sequence[str] | None, listener: Listener) -> None:
    sources = catalogue.expand(tasks or catalogue.built_in_tasks())
    files = dict.fromkeys(file for source in sources for file in catalogue.find_task(source).files)
    missing = []
    for file in files:
        try:
            listener.say(f"{file.name}: {file.fetch()}")
        except DataUnavailableError as error:
            missing.append(str(error))
    if missing:
        raise DataUnavailableError("\n".join(missing))
    if not files:
        listener.say("These tasks need no download.")
