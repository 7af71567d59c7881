"""A job, and the one flat result that it yields."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from mt_bench._utils import user_code

Status = Literal["ok", "skipped", "failed", "pruned"]
Place = tuple[str, str, int | None, int]  # a task, a method's label, a fold and a seed
TUNED = "-tuned"  # ends the label of a method whose setting a search chose


class JobSearch(TypedDict):
    """The search that comes before a job's fit. The parameters in `held` are not searched."""

    trials: int
    inner_folds: int
    max_violation: float | None
    max_seconds: float | None
    held: list[str]


@dataclass(frozen=True)
class Job:
    """`source` finds the task, `method` finds the method, and `label` is the method's name in results.

    `fold=None` trains on all folds. With `blind`, the test set is never touched. `details` adds the model and its
    response curves to the log. `digest` is that of the data that the job was planned for, and `metric` is the score
    that ranks the task.

    With a `search`, the `parameters` are only those of its first trial. The jobs of those trials have an `outer_fold`:
    they get that fold's training rows and no others, and their `fold` is a part of those.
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
    search: JobSearch | None = None
    outer_fold: int | None = None

    def to_dict(self) -> dict[str, Any]:
        fields = dataclasses.asdict(self)
        for name in ("search", "outer_fold"):
            if fields[name] is None:
                del fields[name]  # so that the keys of stored jobs, which had no such fields, still match
        return fields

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
    """How a job ended. `reason` says why it did not finish, or which bounds its model misses.

    `chosen` has the values that the job's search gave to the parameters that it searched.
    """

    job: Job
    status: Status
    reason: str = ""
    metrics: Mapping[str, float] = field(default_factory=dict)
    run_id: str = ""
    log_seconds: float = field(default=0.0, compare=False)
    chosen: Mapping[str, Any] = field(default_factory=dict)

    def row(self) -> dict[str, Any]:
        """Its line in results.csv."""
        job = self.job
        identity = {"task": job.task, "method": job.label, "fold": job.fold, "seed": job.seed}
        row = {**identity, "status": self.status, "reason": self.reason, "run_id": self.run_id, **self.metrics}
        if self.chosen:
            row["search_chosen"] = json.dumps(self.chosen)
        return row
