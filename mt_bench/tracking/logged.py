"""What reports take from logged runs. It needs no MLflow, so a report of an untracked fit loads none."""

from dataclasses import dataclass, field

import pandas as pd

from mt_bench.bench.job import Job, Place, Result
from mt_bench.tracking.joining import Origin


@dataclass(frozen=True)
class Logged:
    """Results in the order of their plan. `details` has the first fold's tables for each (task, method).

    `losses` has each job's test rows, where they were logged. `missing` jobs were planned, and have no result.
    """

    run_ids: list[str]
    results: list[Result]
    details: dict[tuple[str, str], dict[str, pd.DataFrame]]
    losses: dict[Place, pd.DataFrame] = field(default_factory=dict)
    origins: dict[Place, Origin] = field(default_factory=dict)
    missing: list[Job] = field(default_factory=list)

    @property
    def jobs(self) -> list[Job]:
        return [*(result.job for result in self.results), *self.missing]
