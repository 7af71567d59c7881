"""What all kinds of model share, and the two simplest kinds."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from mt_bench.arrays import Array
from mt_bench.schema.encoder import Decoder, Encoder, Numbers


class Model(Protocol):
    """A frozen dataclass of arrays. `predict` gives scores of shape (rows, outputs)."""

    def predict(self, inputs: Any, /) -> Array: ...


@dataclass(frozen=True)
class Constant:
    scores: Array

    def predict(self, rows: Array) -> Array:
        return np.tile(self.scores, (len(rows), 1))


@dataclass(frozen=True)
class Encoded:
    """A model of encoded inputs, as a model of rows."""

    encoder: Encoder | Decoder | Numbers
    function: Any

    def predict(self, rows: Array) -> Array:
        # In float32, the last digits of a prediction would depend on the other rows of its batch.
        return np.asarray(self.function.predict(self.encoder(rows, float)))
