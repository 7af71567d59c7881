"""What is to be proved, and what came of it."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.constraints import Ordered, ShapeConstraint
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.schema.columns import Schema


@dataclass(frozen=True)
class Outcome:
    """`how` ends the sentence "It was proved ...", or else says why it was not.

    `leaves_out` ends the sentence "The proof leaves out ...". It is empty if the proof covers every input.
    """

    is_proved: bool
    how: str
    leaves_out: str = ""


AS_CONSTANT = Outcome(True, "as it is constant")
OPAQUE = Outcome(False, "we cannot see into this model")
NO_PROOF = Outcome(False, "there is no proof of this kind for such a model")


def all_of(outcomes: Iterable[Outcome]) -> Outcome:
    """The first outcome that is no proof, or else one proof that names each argument once."""
    arguments = []
    for outcome in outcomes:
        if not outcome.is_proved:
            return outcome
        arguments += outcome.how.split("; ")
    return Outcome(True, "; ".join(dict.fromkeys(arguments)))


@dataclass(frozen=True)
class Claim:
    """A resolved constraint on a model of the rows that `schema` describes.

    A prover that finds two rows against it, of which the first should have the lower output, hands them to `confirm`.
    That asks the model itself, and says whether the matter is settled.
    """

    constraint: ShapeConstraint
    schema: Schema
    anchor: Array  # a real row, for the cells of a counter-example that do not matter
    confirm: Callable[[Array], bool]
    deadline: float  # by `time.monotonic`
    is_mark: Callable[[int, Array], Array]  # which of a column's values are codes for a gap, and so no quantities
    domain: tuple[float, float] = (-np.inf, np.inf)  # the values on which a direction is declared
    fills: bool = False  # whether gaps and codes are filled before the model sees them
    prepared: dict[int, Any] = field(default_factory=dict)  # a cache that all claims on one model share

    @property
    def is_order(self) -> bool:
        """Whether it only compares outputs, and so holds through any rising link."""
        return isinstance(self.constraint, Monotonic | Ordered)

    @property
    def position(self) -> int:
        """The position of the constrained column, or of the first of two."""
        return self.schema.position(self.constraint.features[0])

    @property
    def sign(self) -> int:
        """1 for a rising direction, -1 for a falling one, and 0 for any other constraint."""
        return self.constraint.sign if isinstance(self.constraint, Monotonic) else 0

    @property
    def pairs(self) -> Array:
        """For an order of categories, a row with the lower and the higher code of each pair."""
        assert isinstance(self.constraint, Ordered)
        code = self.schema.columns[self.position].code
        return np.array([[code(lower), code(higher)] for lower, higher in self.constraint.pairs])

    def with_values(self, values: Array) -> Array:
        """Copies of the anchor, with these values in the constrained column."""
        rows = np.tile(self.anchor, (len(values), 1))
        rows[:, self.position] = values
        return rows

    def encoded(self, encoder: Any, rows: Array) -> Array:
        """The inputs that the model gets for these unfilled rows."""
        return np.asarray(encoder(self.schema.impute(rows) if self.fills else rows, float))

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()
