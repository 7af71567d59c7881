"""Where the public data files live, and the protocol of the tasks that share a source."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.constraints import Constraint, Decreasing, Increasing, Ordered
from mt_bench.datasets.task import DataFile, OuterFolds, Problem, Split, Task

_RAW = "https://raw.githubusercontent.com"
THESIS = f"{_RAW}/giuluck/ExtendingMovingTargets/76eddb5dfe87976244504cb7c4105e767c2e38b0/res"
DETASSIS = f"{_RAW}/fabdet/moving-targets/3dcbb19179139c501d5847450631a65931b00c51/resources"

COMET = f"{_RAW}/AishwaryaSivaraman/COMET/cc05f8c625da4f6aa06ac8ea4d0fff947ba5b81c/examples"
PIML = f"{_RAW}/SelfExplainML/PiML-Toolbox/5e114f5a1254bd80abe5840ea61910cc1679f8ea/datasets"
BEN_DAVID = f"{_RAW}/AntonioLujanoLuna/MonotonicNeuralNetworks/0a02616450ae9a0303963ee66d8838f5738188cf/datasets"
LANTZ = f"{_RAW}/stedy/Machine-Learning-with-R-datasets/ff933238d9c30da179b7e3ad4b6ca938d67efc53"

# The data folders of R packages.
AER = f"{_RAW}/cran/AER/170d567f767705c44cf534665a35039d7cecfd00/data"
CASDATASETS = f"{_RAW}/dutangc/CASdatasets/dbac69aca3dc8dc872a744e20b94c60c06cbd440/data"
ECDAT = f"{_RAW}/cran/Ecdat/e2ae1b8c2a4f5b08446a965c7f7b98568162bb32/data"
MODELDATA = f"{_RAW}/cran/modeldata/d1a5d0117ba56627461e94d71236c42f990126c1/data"

_FIELD_AUDIT_ROWS = 200


def on_github(repository: str, commit: str, folder: str = "") -> str:
    """The address of a folder's raw files at one commit."""
    return f"{_RAW}/{repository}/{commit}/{folder}".rstrip("/")


def directions(rising: Iterable[str] = (), falling: Iterable[str] = ()) -> tuple[Constraint, ...]:
    """An `Increasing` for each rising feature, and a `Decreasing` for each falling one."""
    return (*map(Increasing, rising), *map(Decreasing, falling))


def in_order(feature: str, *lowest_first: str) -> Ordered:
    """The prediction follows this order of the feature's categories."""
    return Ordered(feature, list(pairwise(lowest_first)))


def portable_log(values: pd.Series) -> pd.Series:
    """The last bit of a logarithm depends on the processor, and a table's digest must not."""
    return pd.Series(np.log(values)).round(6)


def read_rda(file: DataFile) -> pd.DataFrame:
    """The one table of an R data file. Its factors become text, and all other columns floats."""
    import rdata
    from rdata.conversion import DEFAULT_CLASS_MAP

    # Without these it warns of each file that names no encoding, and of each tibble.
    constructors = {**DEFAULT_CLASS_MAP, "tbl_df": DEFAULT_CLASS_MAP["data.frame"]}
    (table,) = rdata.read_rda(file.fetch(), default_encoding="utf-8", constructor_dict=constructors).values()
    table = table.rename(columns=str)
    kinds = {name: float if pd.api.types.is_numeric_dtype(cells) else "str" for name, cells in table.items()}
    return pd.DataFrame(table.astype(kinds))


def field_tasks(
    name: str,
    problem: Problem,
    description: str,
    files: tuple[DataFile, ...],
    read: Callable[[], list[pd.DataFrame]],
    target: str,
    constraints: tuple[Constraint, ...],
    special: Mapping[str, Any] | None = None,
    *,
    has_fixed_split: bool = False,
) -> list[Task]:
    """A task of the field benchmark. `read` returns the table's parts, which in a fixed split are training and test."""

    def crossed() -> Split:
        return OuterFolds.crossed(pd.concat(read()), target, stratify=problem == "classification")

    def fixed() -> Split:
        train, test = read()
        return OuterFolds.fixed(train, test, target)

    task = Task(
        name,
        problem,
        description,
        crossed,
        constraints,
        metric="mse" if problem == "regression" else "log_loss",
        files=files,
        suite="field",
        special=special or {},
        audit_rows=_FIELD_AUDIT_ROWS,
    )
    if not has_fixed_split:
        return [task]
    return [task, replace(task, name=f"{name}-fixed", description=f"{name}, in the papers' own split", load=fixed)]


def with_shapes(twin: Task, name: str, *shapes: Constraint) -> Task:
    """A task of the shapes suite. It has its twin's rows, folds and directions, so only the shapes part them."""
    return replace(twin, name=name, constraints=(*twin.constraints, *shapes), suite="shapes")


def shaped_and_twin(task: Task, *shapes: Constraint) -> list[Task]:
    """The task with these shapes added, and its twin NAME-directions without them."""
    twin = replace(task, name=f"{task.name}-directions", description=f"{task.name}, with its directions alone")
    return [with_shapes(task, task.name, *shapes), twin]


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
