"""The cores and the time that a fit may use."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from threading import Event
from typing import TypeVar

import joblib

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def default_threads() -> int:
    """All cores, unless this process is one of several workers: ours and joblib's set this variable."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return (limit.isdecimal() and int(limit)) or int(joblib.cpu_count())


@dataclass(frozen=True)
class ComputeBudget:
    n_threads: int = 1
    deadline: float = math.inf  # by `time.monotonic`
    ran_out: Event = field(default_factory=Event)  # set once some work has been told to stop
    abandoned: Event = field(default_factory=Event)  # as after Ctrl-C, for which threads must end soon

    def is_spent(self) -> bool:
        if spent := time.monotonic() >= self.deadline or self.abandoned.is_set():
            self.ran_out.set()
        return spent

    def part(self, share: float) -> "ComputeBudget":
        """With this share of the time that is left."""
        now = time.monotonic()
        return replace(self, deadline=now + share * (self.deadline - now))

    def map(self, work: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
        """The answers in order. No item may share a random generator with another, so that threads change nothing."""
        if self.n_threads == 1:
            yield from map(work, items)
            return
        with ThreadPoolExecutor(self.n_threads) as pool:
            try:
                yield from pool.map(work, items)
            except BaseException:
                self.abandoned.set()
                raise
