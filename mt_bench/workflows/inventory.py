"""What is on offer: the methods, the tasks, and their data files."""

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
    _show_methods(listener, problems)
    _show_tasks(listener, problems)
    for problem in problems:
        listener.say(f"Left out: {problem}")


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


def _show_tasks(listener: Listener, problems: list[str]) -> None:
    """The built-in ones go by their suites, and only an installed package's get a line each."""
    suites = {"(the default)": catalogue.DEFAULT_TASKS, **catalogue.SUITES}
    in_a_suite = set(catalogue.expand([name for members in suites.values() for name in members]))
    suites["(in no suite)"] = tuple(name for name in catalogue.built_in_tasks() if name not in in_a_suite)
    lines = [(name, ", ".join(members)) for name, members in suites.items() if members]
    listener.show_table(pd.DataFrame(lines, columns=["suite", "tasks"]), "Tasks; --tasks takes a suite or a task")
    curve, at_bounds = next(iter(CURVES.items()))
    listener.say(f"Each name of fairness has a task for each bound. --tasks {curve} means: {', '.join(at_bounds)}.")
    installed = _loadable(catalogue.installed_names(), catalogue.outside_tasks, problems)
    rows = [(task.name, task.problem, task.description) for tasks in installed for task in tasks.values()]
    if rows:
        listener.show_table(pd.DataFrame(rows, columns=["task", "problem", "description"]), "Installed tasks")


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
