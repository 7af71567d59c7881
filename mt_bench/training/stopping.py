"""Early stopping."""

import math
from typing import Generic, TypeVar

State = TypeVar("State")


class EarlyStopping(Generic[State]):
    """Remember the state with the lowest loss, and say when `patience` rounds have brought no gain."""

    def __init__(self, state: State, patience: int, min_delta: float = 0.0) -> None:
        self.best = state
        self.best_loss = math.inf
        self.rounds_without_gain = 0
        self._patience = patience
        self._min_delta = min_delta

    def should_stop(self, loss: float, state: State) -> bool:
        """Record a round's loss and state. Only a fall by more than `min_delta` counts as a gain."""
        if loss < self.best_loss - self._min_delta:
            self.best = state
            self.best_loss = loss
            self.rounds_without_gain = 0
        else:
            self.rounds_without_gain += 1
        return self.rounds_without_gain >= self._patience
