"""The time limit of a master step, and what may be kept when it runs out."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from mt_bench._utils.arrays import Array
from mt_bench.errors import SolverError

_LEAST_PROGRESS = 0.9  # of the way from a random answer to the best one


class Deadline:
    """One allowance of seconds, shared by all the solver calls of a step."""

    def __init__(self, seconds: float, used: float = 0.0) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds - used

    @property
    def is_unlimited(self) -> bool:
        return math.isinf(self.seconds)

    @property
    def has_passed(self) -> bool:
        return time.monotonic() >= self._end

    def left(self, solver: str) -> float:
        """The seconds that `solver` may take. If there are none, the step has failed."""
        seconds = self._end - time.monotonic()
        if seconds <= 0:
            raise self.missed(solver)
        return seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the time of a block out of the count."""
        started = time.monotonic()
        yield
        self._end += time.monotonic() - started

    def missed(self, solver: str) -> SolverError:
        """The error for a `solver` that has not finished."""
        if self.is_unlimited:
            return SolverError(f"{solver} gave up its search for usable targets. Set a generous time_limit to go on.")
        return SolverError(
            f"{solver} found no usable targets within the master step's time_limit of {self.seconds:g} s. "
            "Raise time_limit, lower n_copies or choose another solver ('auto' is usually the fastest)."
        )


def is_worth_keeping(classes: Array, costs: Array, gap: float) -> bool:
    """Whether an unfinished search's one-hot `classes`, at most `gap` above the least cost, are good enough to learn.

    A search often starts from a feasible answer that says nothing, such as one class for every row. So the answer
    must have come most of the way from dealing its classes out at random to the best that may exist.
    """
    cost = float((classes * costs).sum())
    random_cost = float(classes.mean(axis=0) @ costs.sum(axis=0))
    unconstrained_cost = float(costs.min(axis=1).sum())
    gain = random_cost - cost
    possible_further_gain = min(cost - unconstrained_cost, gap)
    return gain > 0 and gain >= _LEAST_PROGRESS * (gain + possible_further_gain)
