"""What the rivals share: inputs in their native form, and a member for each inner fold, which also stops it."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from mt_bench.arrays import Array
from mt_bench.constraints import Constraint, Decreasing, Increasing, Ordered
from mt_bench.errors import UnsupportedError, require_number
from mt_bench.methods.common.directions import column_directions, order_flags, require_whole_ranges
from mt_bench.methods.common.estimator import ConstrainedEstimator
from mt_bench.methods.common.support import SupportTable
from mt_bench.methods.common.table_estimator import Report
from mt_bench.methods.common.training_data import TrainingData
from mt_bench.models.base import Encoded, Mean, Model
from mt_bench.models.trees import load_kernels
from mt_bench.schema.native import NativeEncoder
from mt_bench.schema.states import states_in

CHECKED: SupportTable = dict.fromkeys((Increasing, Decreasing, Ordered), "guaranteed")
UNCHECKED: SupportTable = dict.fromkeys((Increasing, Decreasing, Ordered), "encouraged")
SMALL_TABLE = 3000  # training rows under which trees are smaller by default

Fold = tuple[Array, Array]
Keep = Callable[[Sequence[Model]], None]


def library(name: str) -> Any:
    """Import a package that has compiled code, which may need more than pip installs."""
    try:
        return importlib.import_module(name)
    except (OSError, ImportError, ValueError) as error:
        raise UnsupportedError(
            f"The package {name} does not load ({str(error).strip().splitlines()[0]}). If it lacks OpenMP, "
            "install that: `apt-get install libgomp1` on Debian, or `brew install libomp` on macOS."
        ) from None


@dataclass(frozen=True)
class Lesson:
    """All labelled rows as a library takes them. `signs` has 1 or -1 for each input in which it must rise or fall."""

    data: TrainingData
    inputs: Any
    signs: Array
    categorical: list[int]
    folds: list[Fold]
    seed: int
    prepared: dict[str, Any] = field(default_factory=dict)  # what a library makes once for all its members

    def loss(self, member: Model, rows: Array) -> float:
        return self.data.take(rows).loss(member.predict(self.inputs.take(rows, axis=0)))


@dataclass(kw_only=True, repr=False, eq=False)
class Bagged(ConstrainedEstimator):
    """The mean of the members' scores, which is monotone if each of them is."""

    package: ClassVar[str]
    takes_table: ClassVar[bool] = False
    learns_states = True

    constraints: Sequence[Constraint] | None = None
    n_folds: int = 5
    random_state: int | None = None

    def _check(self, data: TrainingData) -> None:
        require_number("n_folds", self.n_folds, 2, whole=True)
        require_whole_ranges(self.constraints_, f"{self._name} is")
        library(self.package)

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        data, directions = data.labelled(), column_directions(self.schema_, self.constraints_)
        states = states_in(self.schema_, data.unfilled)
        # NaN alone would merge a column's states, and in a constrained column tie them to one end of its scale.
        marked = tuple(own for own in states if own.count > 1 or own.position in directions)
        encoder = NativeEncoder(
            self.schema_, order_flags(self.schema_, self.constraints_), states, marked, self.takes_table
        )
        signs = encoder.rising.astype(int)
        signs[list(directions)] = list(directions.values())
        folds = data.folds(self.n_folds, rng)
        lesson = Lesson(data, encoder(data.unfilled), signs, encoder.categorical, folds, int(rng.integers(2**31 - 100)))
        self._teach(lesson, lambda members: setattr(self, "model_", Encoded(encoder, Mean(tuple(members)))), report)

    def _teach(self, lesson: Lesson, keep: Keep, report: Report) -> None:
        """Call `keep` with the members so far, before each `report`."""
        members = []
        for number, (_, held) in enumerate(lesson.folds):
            members.append(self._member(lesson, number))
            keep(members)
            report({"held_out_loss": lesson.loss(members[-1], held)})

    def _member(self, lesson: Lesson, fold: int) -> Model:
        raise NotImplementedError


@dataclass(kw_only=True, repr=False, eq=False)
class Boosted(Bagged):
    """The options that LightGBM and XGBoost share."""

    support = CHECKED

    learning_rate: float = 0.05
    max_trees: int = 1500
    patience: int = 40
    column_share: float = 0.7
    row_share: float = 0.8
    n_threads: int = 1

    @classmethod
    def warm_up(cls, parameters: Any) -> None:
        library(cls.package)
        load_kernels()

    def _check(self, data: TrainingData) -> None:
        require_number("learning_rate", self.learning_rate, 0, above=True)
        for name in ("column_share", "row_share"):
            require_number(name, getattr(self, name), 0, 1, above=True)
        for name in ("max_trees", "patience", "n_threads"):
            require_number(name, getattr(self, name), 1, whole=True)
        super()._check(data)
