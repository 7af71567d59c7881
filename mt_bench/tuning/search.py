"""What decides the trials of one study. The coordinator runs any such search."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from mt_bench.bench.job import Job
from mt_bench.selection.trials import Fold, counted_trials, finished_folds, state_name
from mt_bench.tuning.storage import Storage


class Search(ABC):
    """`job` has the task, the method and the parameters to start from."""

    study: optuna.Study
    curves: Sequence[str] = ()  # the scores to keep from every iteration

    def __init__(self, storage: Storage, job: Job, n_folds: int) -> None:
        self.storage = storage
        self.job = dataclasses.replace(job, blind=True, details=False)
        self.n_folds = n_folds
        self.note = ""  # why an earlier study of the same name could not be continued

    @abstractmethod
    def remaining(self, parent_id: str) -> int:
        """How many more trials this parent run has to start."""

    @abstractmethod
    def ask(self, parent_id: str) -> tuple[optuna.Trial, dict[str, Any]]:
        """The next trial, and the estimator's parameters for it."""

    @abstractmethod
    def conclude(self, trial: optuna.Trial, folds: list[Fold]) -> tuple[dict[str, float], list[float]]:
        """The figures of a trial that has ended and, if it finished all its folds, the study's objectives."""

    @abstractmethod
    def study_note(self) -> list[str]:
        """The lines that the dashboard shows on the study."""

    @abstractmethod
    def result(self) -> Any:
        """The study as it stands, in the form that its report takes."""

    def trial_note(self, trial: FrozenTrial) -> list[str]:
        """The lines that the dashboard shows on a trial that has ended."""
        progress = f"{len(finished_folds(trial))} of {self.n_folds} fold(s)"
        return [f"Trial {trial.number}: {state_name(trial)}, after {progress}.", trial.user_attrs.get("reason", "")]

    def trial_summary(self, trial: FrozenTrial) -> list[str]:
        """What stays true of a complete trial, for its run in MLflow."""
        return self.trial_note(trial)

    def headlines(self) -> dict[str, str]:
        """What the dashboard's first page says about the study."""
        return {"about": f"{self.job.label} on {self.job.task}"}

    def chosen_run_id(self) -> str:
        """That of the trial which is chosen so far, or "" if none is."""
        return ""

    def values_of_pruned(self) -> list[float] | None:
        """The dashboard draws a pruned trial's intermediate values only if the trial has a value."""
        return None

    def max_seconds(self, trial: optuna.Trial) -> float | None:
        """The CPU time that one fold of the trial may take."""
        return None

    def reason_to_prune(self, trial: optuna.Trial, folds: list[Fold]) -> str:
        """Why the trial should stop after these folds, or "" if it should go on."""
        return ""

    def trials(self, *states: TrialState) -> list[FrozenTrial]:
        return counted_trials(self.study, *states)

    def code_digests(self) -> list[str | None]:
        """The digest of the code that made each trial whose folds will be used."""
        used = [trial for trial in self.trials() if trial.state != TrialState.FAIL and finished_folds(trial)]
        return [trial.user_attrs.get("code_digest") for trial in used]
