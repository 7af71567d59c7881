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

from mt_bench.errors import require_number

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def default_threads() -> int:
    """All cores, unless this process is one of several workers: ours and joblib's set this variable."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit) > 0:
        return int(limit)
    return int(joblib.cpu_count())


def check_threads(n_threads: int | None) -> None:
    if n_threads is not None:
        require_number("n_threads", n_threads, 1, 1024, whole=True)


@dataclass(frozen=True)
class ComputeBudget:
    n_threads: int = 1
    deadline: float = math.inf  # by `time.monotonic`
    ran_out: Event = field(default_factory=Event)  # set once some work has been told to stop
    abandoned: Event = field(default_factory=Event)  # as after Ctrl-C, for which threads must end soon

    @classmethod
    def of(cls, n_threads: int | None, seconds: float | None = None) -> "ComputeBudget":
        """None stands for all cores, and for no limit on the time."""
        deadline = math.inf if seconds is None else time.monotonic() + seconds
        return cls(n_threads or default_threads(), deadline)

    def is_spent(self) -> bool:
        spent = time.monotonic() >= self.deadline or self.abandoned.is_set()
        if spent:
            self.ran_out.set()
        return spent

    def share(self, fraction: float) -> "ComputeBudget":
        """With this fraction of the time that is left."""
        now = time.monotonic()
        return replace(self, deadline=now + fraction * (self.deadline - now))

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
