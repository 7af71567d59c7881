"""A job, and the one flat result that it yields."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from mt_bench._utils import user_code

Status = Literal["ok", "skipped", "failed", "pruned"]
Place = tuple[str, str, int | None, int]  # a task, a method's label, a fold and a seed


@dataclass(frozen=True)
class Job:
    """`source` finds the task, `method` finds the method, and `label` is the method's name in results.

    `fold=None` trains on all folds. With `blind`, the test set is never touched. `details` adds the model and its
    response curves to the log. `digest` is that of the data that the job was planned for, and `metric` is the score
    that ranks the task.
    """

    source: str
    task: str
    method: str
    label: str
    parameters: Mapping[str, Any]
    fold: int | None
    seed: int
    digest: str = ""
    metric: str = ""
    blind: bool = False
    details: bool = True

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def plugin_files(self) -> dict[str, bytes]:
        """The source of each .py file that the job's task, method or learner comes from, by its path."""
        learners = [value for name, value in self.parameters.items() if name.endswith("estimator")]
        return user_code.files_of([self.source, self.method, *learners])

    def plugin_digest(self) -> str:
        sources = self.plugin_files().values()
        return hashlib.sha256(b"\0".join(sources)).hexdigest()[:16] if sources else ""

    @property
    def key(self) -> str:
        """A digest of all fields, by which a resumed run finds the jobs that are done."""
        return hashlib.sha256(json.dumps(self.to_dict(), sort_keys=True).encode()).hexdigest()[:20]

    @property
    def place(self) -> Place:
        """What tells it from the other jobs of a report."""
        return self.task, self.label, self.fold, self.seed

    @property
    def name(self) -> str:
        fold = "all folds" if self.fold is None else f"fold {self.fold}"
        return f"{self.task} / {self.label} / {fold}"


@dataclass(frozen=True)
class Result:
    """How a job ended. `reason` says why it did not finish, or which bounds its model misses."""

    job: Job
    status: Status
    reason: str = ""
    metrics: Mapping[str, float] = field(default_factory=dict)
    run_id: str = ""
    log_seconds: float = field(default=0.0, compare=False)

    def row(self) -> dict[str, Any]:
        """Its line in results.csv."""
        job = self.job
        identity = {"task": job.task, "method": job.label, "fold": job.fold, "seed": job.seed}
        return {**identity, "status": self.status, "reason": self.reason, "run_id": self.run_id, **self.metrics}
