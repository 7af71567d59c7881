"""A function that sees its shaped columns only through basis functions, each of which obeys the shapes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.basis import Basis
from mt_bench.models.sums import terms_of

# A ramp along a sum is rounded to this step, so that 0.1 + 0.2 and 0.3 + 0 fall on the same side of a tree's split.
SUM_RESOLUTION = 2.0**-32
_AT_ONCE = 8192  # rows


@dataclass(frozen=True)
class Shaping:
    """What takes the place of the `hidden` inputs, which are the shaped columns.

    The `derived` functions become further inputs, in which a learner only has to rise or fall. The `linear` ones get a
    coefficient each, which may depend on the inputs. A gap or a code counts as the column's entry in `fills`, and the
    learner knows of it from the column's state.
    """

    hidden: tuple[int, ...]
    fills: tuple[float, ...]
    derived: Basis
    linear: Basis

    def __post_init__(self) -> None:
        functions = self.derived.functions + self.linear.functions
        if len(self.fills) != len(self.hidden) or not all(one.positions <= set(self.hidden) for one in functions):
            raise ValueError("The basis functions do not fit the hidden inputs.")

    @cached_property
    def is_rounded(self) -> Array:
        """For each derived function, whether it reads a sum of columns."""
        functions = self.derived.functions
        return np.array([any(len(ramp.axis.positions) > 1 for ramp in one.ramps) for one in functions], bool)

    def numbers(self, inputs: Array) -> Array:
        """The inputs, with no gaps in the hidden ones."""
        numbers = inputs.copy()
        hidden = inputs[:, self.hidden]
        numbers[:, self.hidden] = np.where(np.isnan(hidden), self.fills, hidden)
        return numbers

    def learner_inputs(self, numbers: Array) -> Array:
        """The inputs with zeros for the hidden ones, and then the derived ones."""
        derived = self.derived.heights(numbers)
        derived[self.is_rounded] = np.round(derived[self.is_rounded] / SUM_RESOLUTION) * SUM_RESOLUTION
        inputs = np.column_stack([numbers, derived.T])
        inputs[:, self.hidden] = 0
        return inputs


@dataclass(frozen=True)
class Shaped:
    """`function` takes the `learner_inputs`. With a linear basis, its terms are those of `models.coefficients`.

    A tail takes the steepest slope that its ramp can have in any row. So the bend where it begins goes the right way
    in every row, and the tail leaves the effects of the other columns alone.
    """

    shaping: Shaping
    function: Any

    @cached_property
    def tail_slopes(self) -> Array:
        """For each ramp of the linear basis."""
        steepest = sum(weight * term.steepest() for weight, term in terms_of(self.function))
        return self.shaping.linear.ramp_slopes(np.asarray(steepest))

    def predict(self, inputs: Array) -> Array:
        starts = range(0, max(len(inputs), 1), _AT_ONCE)
        return np.concatenate([self._predict_batch(inputs[start : start + _AT_ONCE]) for start in starts])

    def _predict_batch(self, inputs: Array) -> Array:
        numbers = self.shaping.numbers(inputs)
        learner_inputs = self.shaping.learner_inputs(numbers)
        basis = self.shaping.linear
        if not basis:
            return np.asarray(self.function.predict(learner_inputs))
        heights = basis.heights(numbers)
        scores = sum(weight * term.predict(learner_inputs, heights) for weight, term in terms_of(self.function))
        return np.asarray(scores + basis.tails(numbers, self.tail_slopes)[:, None])
