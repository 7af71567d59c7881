"""What all kinds of model share, and the simplest kinds."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.schema.columns import Schema
from mt_bench.schema.encoder import Decoder, Encoder, Numbers
from mt_bench.schema.native import NativeEncoder
from mt_bench.schema.states import States


class Model(Protocol):
    """A frozen dataclass of arrays. `predict` gives scores of shape (rows, outputs)."""

    def predict(self, inputs: Any, /) -> Array: ...


@dataclass(frozen=True)
class Constant:
    """The same scores for every row."""

    scores: Array

    def predict(self, rows: Array) -> Array:
        return np.tile(self.scores, (len(rows), 1))


@dataclass(frozen=True)
class Mean:
    """The mean of its members' scores."""

    members: tuple[Model, ...]

    def predict(self, inputs: Any) -> Array:
        return np.asarray(sum(member.predict(inputs) for member in self.members) / len(self.members))


@dataclass(frozen=True)
class Encoded:
    """A model of encoded inputs, as a model of rows."""

    encoder: Encoder | Decoder | Numbers | NativeEncoder
    function: Any

    @property
    def states(self) -> tuple[States, ...]:
        """The gaps and codes that it has learnt. With any, it takes unfilled rows."""
        return getattr(self.encoder, "states", ())

    def predict(self, rows: Array) -> Array:
        # In float32, the last digits of a prediction would depend on the other rows of its batch.
        return np.asarray(self.function.predict(self.encoder(rows, float)))


def states_of(model: Any) -> tuple[States, ...]:
    """The gaps and codes that a model has learnt. One that has none takes filled rows."""
    return getattr(model, "states", ())


def scores_of(model: Model, schema: Schema, unfilled: Array) -> Array:
    """A model's scores, with the rows filled first if it needs that."""
    return model.predict(unfilled if states_of(model) else schema.impute(unfilled))


@dataclass(frozen=True)
class Filled:
    """Fills the gaps and codes for a model that has learnt none, so that it can be combined with those that have."""

    schema: Schema
    model: Model

    def predict(self, rows: Array) -> Array:
        return self.model.predict(self.schema.impute(rows))


@dataclass(frozen=True)
class Weighted:
    """A weighted sum of scores. With no weight below 0, it keeps any shape that all its members have."""

    members: tuple[Model, ...]
    weights: Array

    @property
    def states(self) -> tuple[States, ...]:
        return max(map(states_of, self.members), key=len)

    def predict(self, inputs: Any) -> Array:
        terms = (weight * member.predict(inputs) for member, weight in zip(self.members, self.weights, strict=True))
        return np.asarray(sum(terms))


@dataclass(frozen=True)
class Stacked:
    """Its members' scores, side by side."""

    members: tuple[Model, ...]

    @property
    def states(self) -> tuple[States, ...]:
        return max(map(states_of, self.members), key=len)

    def predict(self, rows: Array) -> Array:
        return np.column_stack([member.predict(rows) for member in self.members])
