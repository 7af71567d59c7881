"""Where the public data files live, and the protocol of the tasks that share a source."""

from collections.abc import Callable

import pandas as pd

from mt_bench.constraints import Constraint
from mt_bench.datasets.task import DataFile, Problem, Split, Task

_RAW = "https://raw.githubusercontent.com"
THESIS = f"{_RAW}/giuluck/ExtendingMovingTargets/76eddb5dfe87976244504cb7c4105e767c2e38b0/res"
DETASSIS = f"{_RAW}/fabdet/moving-targets/3dcbb19179139c501d5847450631a65931b00c51/resources"


def population_task(
    name: str,
    description: str,
    file: DataFile,
    read: Callable[[], pd.DataFrame],
    constraint: Constraint,
    problem: Problem = "classification",
) -> Task:
    """A task of Detassis, Lombardi and Milano (2021). `read` returns a table whose last column is the target."""

    def load() -> Split:
        table = read()
        return Split.at_random(table, table.columns[-1], stratify=problem == "classification", seed=42)

    metric = "accuracy" if problem == "classification" else "r2"
    settings = {"mt": {"estimator": "linear", "scaling": "minmax"}, "linear": {"scaling": "minmax"}}
    return Task(
        name,
        problem,
        description,
        load,
        (constraint,),
        metric=metric,
        files=(file,),
        settings=settings,
        suite="population",
    )
