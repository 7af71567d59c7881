"""Early stopping."""

import math
from typing import Generic, TypeVar

State = TypeVar("State")
# Among the figures that a method reports, this says whether the step is the one to go back to, so far.
IS_KEPT = "is_kept"


class EarlyStopping(Generic[State]):
    """Remember the state with the lowest loss, and say when `patience` rounds have brought no gain."""

    def __init__(self, state: State, patience: int, min_delta: float = 0.0) -> None:
        self.best = state
        self.best_loss = math.inf
        self.rounds_without_gain = 0
        self._patience = patience
        self._min_delta = min_delta

    @property
    def has_gained(self) -> bool:
        """Whether the latest round is the best so far."""
        return self.rounds_without_gain == 0

    def should_stop(self, loss: float, state: State) -> bool:
        """Record a round's loss and state. Only a fall by more than `min_delta` counts as a gain."""
        if loss < self.best_loss - self._min_delta:
            self.best = state
            self.best_loss = loss
            self.rounds_without_gain = 0
        else:
            self.rounds_without_gain += 1
        return self.rounds_without_gain >= self._patience
