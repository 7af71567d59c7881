"""What is on offer: the tasks, their data files, and the methods."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd

from mt_bench._utils.listener import Listener
from mt_bench.datasets import catalogue
from mt_bench.errors import DataUnavailableError, InputError
from mt_bench.estimators import registry
from mt_bench.reporting.tables import support_table


def show_inventory(listener: Listener) -> None:
    problems: list[str] = []
    offers = _loadable(catalogue.installed_names(), catalogue.outside_tasks, problems)
    tasks = [task for own in (catalogue.built_in_tasks(), *offers) for task in own.values()]
    rows = [
        (task.name + " *" * (task.name in catalogue.DEFAULT_TASKS), task.problem, task.description) for task in tasks
    ]
    listener.show_table(pd.DataFrame(rows, columns=["task", "problem", "description"]), "Tasks (* in the default run)")
    for name, members in catalogue.SUITES.items():
        listener.say(f"--tasks {name} means: {', '.join(members)}.")
    installed = _loadable(registry.installed_names(), registry.find_method, problems)
    methods = [*registry.all_methods().values(), *installed]
    described = [(method.name, method.description) for method in methods]
    listener.show_table(pd.DataFrame(described, columns=["method", "description"]), "Methods")
    claims = [
        {"method": name, **{claim: ", ".join(own.index[own == claim]) for claim in ("guaranteed", "encouraged")}}
        for name, own in support_table(installed).set_index("constraint").items()
    ]
    listener.show_table(pd.DataFrame(claims), "What each method does with each constraint; it refuses any other")
    baselines = [method.name for method in methods if not (method.constrained or method.density)]
    listener.say(f"{', '.join(baselines)} are baselines: they are given no constraint, and are audited all the same.")
    for problem in problems:
        listener.say(f"Left out: {problem}")


def _loadable(names: Iterable[str], load: Callable[[str], Any], problems: list[str]) -> list[Any]:
    """One package's broken entry point must not hide everything else."""
    found = []
    for name in names:
        try:
            found.append(load(name))
        except InputError as error:
            problems.append(str(error))
    return found


def fetch_data(tasks: Sequence[str] | None, listener: Listener) -> None:
    sources = catalogue.expand(tasks or catalogue.built_in_tasks())
    files, missing = dict.fromkeys(file for source in sources for file in catalogue.find_task(source).files), []
    for file in files:
        try:
            listener.say(f"{file.name}: {file.fetch()}")
        except DataUnavailableError as error:
            missing.append(str(error))
    if missing:
        raise DataUnavailableError("\n".join(missing))
    if not files:
        listener.say("These tasks need no download.")
