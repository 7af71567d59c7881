"""Early stopping."""

import math
from typing import Generic, TypeVar

State = TypeVar("State")


class EarlyStopping(Generic[State]):
    """Remember the state with the lowest loss, and say when `patience` rounds have brought no gain."""

    def __init__(self, state: State, patience: int, min_delta: float = 0.0) -> None:
        self.best, self.best_loss = state, math.inf
        self._patience, self._min_delta, self._waited = patience, min_delta, 0

    def should_stop(self, loss: float, state: State) -> bool:
        if loss < self.best_loss - self._min_delta:
            self.best, self.best_loss, self._waited = state, loss, 0
        else:
            self._waited += 1
        return self._waited >= self._patience
