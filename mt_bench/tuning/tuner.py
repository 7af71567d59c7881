"""Tuning one method on one task."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.trial import FrozenTrial, TrialState

from mt_bench._utils.words import number
from mt_bench.bench.evaluation import load_rows
from mt_bench.bench.job import TUNED, Job
from mt_bench.datasets import catalogue
from mt_bench.datasets.task import OuterFolds
from mt_bench.errors import InputError
from mt_bench.selection.dimensions import Space
from mt_bench.selection.goal import LEVEL, NEARLY_CONSTANT, Goal, Standing, in_budgets_unit
from mt_bench.selection.internals import get_attribute
from mt_bench.selection.selector import Selector
from mt_bench.selection.trials import ENDED, Fold, cpu_seconds, finished_folds, is_default, state_name
from mt_bench.tuning.goals import goal_for, task_identity
from mt_bench.tuning.importances import parameter_importances
from mt_bench.tuning.search import Search
from mt_bench.tuning.spaces import required_space
from mt_bench.tuning.storage import Storage

VALUE_NAME = "loss, or above 1 if ruled out"  # on the dashboard's axes


@dataclass(frozen=True)
class Options:
    """`max_violation` and `max_seconds` default to values that suit the task."""

    trials: int
    folds: int
    pareto: bool = False
    max_violation: float | None = None
    max_seconds: float | None = None


@dataclass(frozen=True)
class Tuned:
    """A study as it stands. `trials` has a row for each trial that has ended, indexed by its number."""

    name: str
    job: Job
    goal: Goal
    space: Space
    trials: pd.DataFrame
    best: int | None
    default: int | None
    warning: str
    importances: pd.DataFrame
    chosen_run_id: str
    about_chosen: list[str]

    @property
    def parameters(self) -> dict[str, Any]:
        """The best trial's setting, or the default if there is none."""
        if self.best is None:
            return dict(self.space.default)
        return dict(self.trials.loc[self.best, "parameters"])

    @property
    def is_of_outer_fold(self) -> bool:
        """Whether the task has other folds, which test rows that these trials saw."""
        _, split = catalogue.load(self.job.source)
        if not isinstance(split, OuterFolds):
            return False
        rows_seen, _ = split.folds[0]
        return any(np.isin(test, rows_seen).any() for _, test in split.folds)

    def refit(self, *, tuned: bool) -> Job:
        """The job that trains on all training rows and is scored on test. If the default won, there is only one."""
        job = dataclasses.replace(self.job, fold=None, blind=False, details=True, parameters=self.space.default)
        if not tuned or self.parameters == self.space.default:
            return job
        return dataclasses.replace(job, label=job.label + TUNED, parameters=self.parameters)


class Tuner(Search):
    """The first trial is the default setting, and is never cut short. The parameters in `fixed` are not searched."""

    def __init__(
        self, storage: Storage, job: Job, options: Options, fixed: Collection[str] = (), resumed: str | None = None
    ) -> None:
        """A `resumed` study keeps the default and the search space that it began with."""
        super().__init__(storage, job, options.folds)
        task, split = load_rows(job)
        self._options = options
        self._max_seconds = options.max_seconds or max(15.0, len(split.X_train) / 100)
        self._space = required_space(task, split, job, fixed)
        self._goal = goal_for(task, split, options.folds, options.max_violation)
        if options.pareto and not self._goal.budgets:
            raise InputError(f"{job.task} has no constraint, so it has no second objective. Drop --pareto.")
        identity = task_identity(task, split) | {
            "search space": self._space.describe(),
            "default": self._space.default,
            "loss": self._goal.metric,
            "budget": self._goal.budgets,
            "folds": options.folds,
            "seed": job.seed,
        }
        self.study, self.note = self._open_study(identity, resumed)
        self.selector = Selector(self.study, self._space, self._goal, job.seed, job.outer_fold or 0, options.pareto)

    def _open_study(self, identity: dict[str, Any], resumed: str | None) -> tuple[optuna.Study, str]:
        original = self.storage.identity_of(resumed) if resumed else {}
        if original:
            self._space = self._space.as_begun(original["search space"], original["default"])
            identity |= {"search space": original["search space"], "default": original["default"]}
        plugin_digest = self.job.plugin_digest()
        if plugin_digest:
            identity["plug-in code"] = plugin_digest
        name = f"{self.job.task}/{self.job.label}"
        if self._options.pareto:
            return self.storage.study(f"{name}/pareto", ["loss", "violation"], identity)
        return self.storage.study(name, [VALUE_NAME], identity)

    def remaining(self, parent_id: str) -> int:
        n_started = sum(trial.user_attrs.get("parent_run_id") == parent_id for trial in self.trials())
        return self._options.trials - n_started

    def ask(self, parent_id: str) -> tuple[optuna.Trial, dict[str, Any]]:
        trials = self.trials()
        # The default comes first. If it failed, each later run tries it once more.
        if all(_failed_in_another_run(trial, parent_id) for trial in trials if is_default(trial)):
            self.selector.enqueue_default()
        return self.selector.ask()

    def max_seconds(self, trial: optuna.Trial) -> float | None:
        return None if is_default(trial) else self._max_seconds

    def reason_to_prune(self, trial: optuna.Trial, folds: list[Fold]) -> str:
        return self.selector.reason_to_prune(trial, folds)

    def conclude(self, trial: optuna.Trial, folds: list[Fold]) -> tuple[dict[str, float], list[float]]:
        return self.selector.conclude(trial, folds)

    def study_note(self) -> list[str]:
        best, warning = self.selector.choice()
        if best is None:
            lines = ["No trial is complete yet."]
        elif best == self.selector.default_number():
            lead = f"mt-bench chose trial {best}, the default setting: no other beat it beyond the validation noise."
            lines = [lead, warning]
        else:
            lines = [f"mt-bench chose trial {best}.", warning]
        loss = f"The loss is the validation {self._goal.metric} as a share of a constant model's."
        return [*lines, f"Budget: {self._goal.budget_in_words}.", f"{loss} {self._meaning_of_values()}"]

    def _meaning_of_values(self) -> str:
        if any("standing" not in trial.user_attrs for trial in self.trials(TrialState.COMPLETE)):
            return "An earlier release made some of these trials, so the dashboard's best trial may be over budget."
        if self._options.pareto:
            return "The two values are the loss and the violation. The chosen trial need not be on their front."
        return (
            "A trial's value is its loss, unless it is ruled out or pruned: then the value is raised. The dashboard's "
            "importances are of that value, and the report has those of the loss and of the violation."
        )

    def trial_note(self, trial: FrozenTrial) -> list[str]:
        if trial.state != TrialState.COMPLETE:
            return super().trial_note(trial)
        best, _ = self.selector.choice()
        return self.trial_summary(trial, ", and is the chosen one" if trial.number == best else "")

    def trial_summary(self, trial: FrozenTrial, remark: str = "") -> list[str]:
        standing = self.selector.standings()[trial.number].name
        lines = [f"Trial {trial.number} is {standing}{remark}."]
        if standing == LEVEL:
            lines.append("Its lead over the default is within the validation noise.")
        folds = finished_folds(trial)
        figures = [f"Loss {number(self._goal.loss(folds), 3)} of a constant model's"]
        figures += [in_budgets_unit(name, value) for name, value in self._goal.measures(folds).items()]
        lines.append(f"{', '.join(figures)}. Budget: {self._goal.budget_in_words}.")
        return lines

    def headlines(self) -> dict[str, str]:
        best, _ = self.selector.choice()
        chosen = "none yet" if best is None else str(best)
        return super().headlines() | {"budget": self._goal.budget_in_words, "chosen trial": chosen}

    def chosen_run_id(self) -> str:
        best, _ = self.selector.choice()
        return "" if best is None else str(self.study.trials[best].user_attrs.get("run_id", ""))

    def about_chosen(self) -> list[str]:
        best, _ = self.selector.choice()
        return [] if best is None else self.trial_note(self.study.trials[best])

    def values_of_pruned(self) -> list[float] | None:
        return None if self._options.pareto else [self._goal.value_of_pruned]

    def result(self) -> Tuned:
        standings = self.selector.standings()
        rows = {trial.number: self._row(trial, standings.get(trial.number)) for trial in self.trials(*ENDED)}
        best, warning = self.selector.choice()
        return Tuned(
            name=self.study.study_name,
            job=self.job,
            goal=self._goal,
            space=self._space,
            trials=pd.DataFrame.from_dict(rows, orient="index").rename_axis("trial"),
            best=best,
            default=self.selector.default_number(),
            warning=warning,
            importances=parameter_importances(self.trials(TrialState.COMPLETE, TrialState.PRUNED), self._goal),
            chosen_run_id=self.chosen_run_id(),
            about_chosen=self.about_chosen(),
        )

    def _row(self, trial: FrozenTrial, standing: Standing | None) -> dict[str, Any]:
        """Only a complete trial has a standing."""
        attributes = trial.user_attrs
        folds = finished_folds(trial)
        return {
            "state": state_name(trial),
            "loss": attributes["loss"] if standing else np.nan,
            "violation": attributes["violation"] if standing else np.nan,
            "within_budget": bool(standing and attributes["within_budget"]),
            "nearly_constant": standing is not None and standing.name == NEARLY_CONSTANT,
            "fit_cpu_seconds": cpu_seconds(folds),
            "reason": attributes.get("reason", ""),
            "run_id": attributes.get("run_id", ""),
            "default": attributes.get("default", ""),
            "parameters": get_attribute(trial, "parameters", ""),
            "standing": standing.name if standing else "",
            "folds_done": len(folds),
            "partial_loss": self._goal.loss(folds) if folds and not standing else np.nan,
        }


def _failed_in_another_run(trial: FrozenTrial, parent_id: str) -> bool:
    return trial.state == TrialState.FAIL and trial.user_attrs.get("parent_run_id") != parent_id
