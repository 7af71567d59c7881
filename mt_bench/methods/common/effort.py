"""The cores and the time that a fit may use."""

import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import joblib

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def default_threads() -> int:
    """All cores, unless this process is one of several workers: ours and joblib's set this variable."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return (limit.isdecimal() and int(limit)) or int(joblib.cpu_count())


@dataclass(frozen=True)
class Effort:
    n_threads: int = 1
    deadline: float = math.inf  # by `time.monotonic`

    @property
    def is_spent(self) -> bool:
        return time.monotonic() >= self.deadline

    def part(self, share: float) -> "Effort":
        """With this share of the time that is left."""
        now = time.monotonic()
        return replace(self, deadline=now + share * (self.deadline - now))

    def map(self, work: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
        """The answers in order. No item may share a random generator with another, so that threads change nothing."""
        if self.n_threads == 1:
            yield from map(work, items)
            return
        pool = ThreadPoolExecutor(self.n_threads)
        try:
            yield from pool.map(work, items)
        finally:
            pool.shutdown(cancel_futures=True)
