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


def all_of(outcomes: Iterable[Outcome]) -> Outcome:
    ways = []
    for outcome in outcomes:
        if not outcome.is_proved:
            return outcome
        ways += outcome.how.split("; ")
    return Outcome(True, "; ".join(dict.fromkeys(ways)))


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
    is_mark: Callable[[int, Array], Array]  # which of a column's values a counter-example should avoid
    domain: tuple[float, float] = (-np.inf, np.inf)  # of a direction
    fills: bool = False  # whether gaps and codes are filled before the model sees them
    prepared: dict[int, Any] = field(default_factory=dict)  # what the claims on one model share

    @property
    def is_order(self) -> bool:
        """Whether it only compares outputs, and so holds through any rising link."""
        return isinstance(self.constraint, Monotonic | Ordered)

    @property
    def position(self) -> int:
        return self.schema.position(self.constraint.features[0])

    @property
    def sign(self) -> int:
        """Of a direction, and 0 for an order of categories."""
        return self.constraint.sign if isinstance(self.constraint, Monotonic) else 0

    @property
    def pairs(self) -> Array:
        """Of an order of categories, the codes of each lower and higher one."""
        assert isinstance(self.constraint, Ordered)
        code = self.schema.columns[self.position].code
        return np.array([[code(lower), code(higher)] for lower, higher in self.constraint.pairs])

    def with_values(self, values: Array) -> Array:
        """Copies of the anchor, with these values in the constrained column."""
        rows = np.tile(self.anchor, (len(values), 1))
        rows[:, self.position] = values
        return rows

    def encoded(self, encoder: Any, rows: Array) -> Array:
        return np.asarray(encoder(self.schema.impute(rows) if self.fills else rows, float))

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()
