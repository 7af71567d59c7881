"""Where a job's progress and by-products go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.datasets.task import Split, Task
from mt_bench.estimators.sklearn_adapter import WRAPPERS


@dataclass(frozen=True)
class TableFacts:
    """A task's whole table. `column_kinds` has NumPy's letter for each column's type, and `url` is of a public file."""

    name: str
    digest: str
    n_rows: int
    column_kinds: Mapping[str, str]
    description: str
    url: str

    @classmethod
    def of(cls, task: Task, split: Split, digest: str) -> "TableFacts":
        columns = [*split.X_train.items(), (split.y_train.name or "target", split.y_train)]
        kinds = {str(name): values.dtype.kind for name, values in columns}
        n_rows = len(split.X_train) + len(split.X_test)
        return cls(task.name, digest, n_rows, kinds, task.description, task.files[0].url if task.files else "")


@dataclass(frozen=True)
class Setup:
    """What is about to be trained, and on what. `parameters` are all of the estimator's, its defaults included."""

    parameters: Mapping[str, Any]
    constraints: Sequence[Constraint]
    table: TableFacts
    n_rows: int  # of training


def parameters_of(model: Any) -> dict[str, Any]:
    """Those of an outside class stand in for its wrapper's. The constraints are logged apart."""
    estimator = model.estimator if type(model) in WRAPPERS.values() else model
    return {name: value for name, value in estimator.get_params(deep=False).items() if name != "constraints"}


class Recorder(Protocol):
    def setup(self, setup: Setup) -> None:
        """Called once, before training."""

    def step(self, step: int, metrics: Mapping[str, float], scores: Mapping[str, float]) -> None:
        """`metrics` are the method's own. At a checkpoint there are `scores` too, whose names all methods share."""

    def kept(self, metrics: Mapping[str, float]) -> None:
        """The method's own figures for the iterate that it went back to."""

    def note(self, name: str, text: str) -> None:
        """A short text about the fit, such as a solver's status."""

    def table(self, name: str, table: pd.DataFrame) -> None:
        """A table that a report draws, such as the response curves."""

    def rows(self, columns: Mapping[str, Array]) -> None:
        """Each scored row's loss, and the other columns of `score_rows`."""

    def model(self, model: Any, example: pd.DataFrame) -> None:
        """The fitted model, with rows that show its columns."""


class Unrecorded:
    """A recorder that keeps nothing."""

    def _ignore(self, *_: Any) -> None:
        pass

    setup = step = kept = note = table = rows = model = _ignore
