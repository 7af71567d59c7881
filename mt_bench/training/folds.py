"""A table as bagged methods learn it: inputs in their native form, and the inner folds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Constraint
from mt_bench.models.base import Model
from mt_bench.schema.columns import Schema
from mt_bench.schema.native import NativeEncoder, categories_told_apart
from mt_bench.schema.states import states_in
from mt_bench.training.budget import ComputeBudget
from mt_bench.training.data import TrainingData
from mt_bench.training.directions import column_directions, order_flags

_MOST_CHECKED = 10_000  # held-out rows in one fold; more would only cost time

Fold = tuple[Array, Array]


class OutOfFoldFit(NamedTuple):
    """A model of a lesson's inputs, and the scores of its `checked` rows by members that did not train on them."""

    model: Model
    scores: Array


def native_encoder(
    schema: Schema, constraints: Sequence[Constraint], rows: Array, *, as_table: bool = False
) -> tuple[NativeEncoder, Array]:
    """For unfilled `rows`. It comes with 1 or -1 for each input in which a model must rise or fall, and else 0."""
    directions, states = column_directions(schema, constraints), states_in(schema, rows)
    # NaN alone would merge a column's states, and in a constrained column tie them to one end of its scale.
    marked = tuple(own for own in states if own.count > 1 or own.position in directions)
    limits = categories_told_apart(schema, rows)
    encoder = NativeEncoder(schema, order_flags(schema, constraints), states, marked, as_table, limits)
    signs = encoder.rising.astype(int)
    signs[list(directions)] = list(directions.values())
    return encoder, signs


@dataclass(frozen=True)
class FoldProblem:
    """All labelled rows as a library takes them. `signs` has 1 or -1 for each input in which it must rise or fall."""

    data: TrainingData
    encoder: NativeEncoder
    inputs: Any
    signs: Array
    folds: list[Fold]
    seed: int
    effort: ComputeBudget = field(default_factory=ComputeBudget)
    prepared: dict[str, Any] = field(default_factory=dict)  # what a library makes once for all its members

    @property
    def categorical(self) -> list[int]:
        return self.encoder.categorical

    @cached_property
    def checked(self) -> list[Array]:
        """For each fold, the held-out rows by which members are compared."""
        rng = np.random.default_rng(self.seed)
        return [
            held if len(held) <= _MOST_CHECKED else np.sort(rng.choice(held, _MOST_CHECKED, replace=False))
            for _, held in self.folds
        ]

    @cached_property
    def held(self) -> TrainingData:
        """The `checked` rows of all folds."""
        return self.data.take(np.concatenate(self.checked))

    def loss(self, member: Model, rows: Array) -> float:
        return self.data.take(rows).loss(member.predict(self.inputs.take(rows, axis=0)))

    def checked_scores(self, member: Model, fold: int) -> Array:
        return member.predict(self.inputs.take(self.checked[fold], axis=0))

    def effort_for(self, fold: int) -> ComputeBudget:
        """A fold's share of the time that is left, when folds are trained in order."""
        return self.effort.part(1 / math.ceil((len(self.folds) - fold) / self.effort.n_threads))


Keep = Callable[[Model], None]
