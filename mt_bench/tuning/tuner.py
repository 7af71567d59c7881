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
from mt_bench.bench.job import Job
from mt_bench.datasets import catalogue
from mt_bench.datasets.task import OuterFolds
from mt_bench.errors import InputError
from mt_bench.tuning.dimensions import Space
from mt_bench.tuning.goal import LEVEL, NEARLY_CONSTANT, OVER_BUDGET, Goal, Standing, task_identity
from mt_bench.tuning.importances import parameter_importances
from mt_bench.tuning.internals import get_attribute, set_attribute, set_constraints
from mt_bench.tuning.search import ENDED, Fold, Search, finished_folds, is_default, state_name
from mt_bench.tuning.spaces import search_space
from mt_bench.tuning.storage import Storage

_RANDOM_TRIALS = 5  # before the sampler starts to learn
_WORST = 1e6  # the constraint value of a trial with no figures
_TIE_BREAK = 1e-12  # for each trial's number, so that the dashboard too takes the first of equals
_FALLBACKS = {
    OVER_BUDGET: "No trial met the budget without being nearly constant, so the one nearest to it was taken.",
    NEARLY_CONSTANT: "No trial beat the constant model. The default setting is kept.",
}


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
        return dataclasses.replace(job, label=f"{job.label}-tuned", parameters=self.parameters)


class Tuner(Search):
    """The first trial is the default setting, and is never cut short. The parameters in `fixed` are not searched."""

    def __init__(
        self, storage: Storage, job: Job, options: Options, fixed: Collection[str] = (), resumed: str | None = None
    ) -> None:
        """A `resumed` study keeps the default and the search space that it began with."""
        super().__init__(storage, job, options.folds)
        task, split = catalogue.load(job.source)
        self._options = options
        self._max_seconds = options.max_seconds or max(15.0, len(split.X_train) / 100)
        fixed = [*fixed, *task.settings.get(job.method, ())]
        self._space = search_space(task, split, job.method, job.parameters, fixed)
        if not self._space.dimensions:
            raise InputError(f"--set holds every parameter of {job.label}, so none is left to tune. Set fewer.")
        self._goal = Goal.of(task, split, options.folds, options.max_violation)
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
        return self.storage.study(name, ["loss"], identity)

    def remaining(self, parent_id: str) -> int:
        n_started = sum(trial.user_attrs.get("parent_run_id") == parent_id for trial in self.trials())
        return self._options.trials - n_started

    def ask(self, parent_id: str) -> tuple[optuna.Trial, dict[str, Any]]:
        trials = self.trials()
        # The default comes first. If it failed, each later run tries it once more.
        if all(_failed_in_another_run(trial, parent_id) for trial in trials if is_default(trial)):
            self.study.enqueue_trial(self._space.default_point(), {"default": True})
        # A seed for each trial: added trials are new ones, and a resumed study goes on as it would have.
        n_started = sum(trial.state != TrialState.WAITING for trial in trials)
        seed = int(np.random.SeedSequence([self.job.seed, n_started]).generate_state(1)[0])
        self.study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        trial = self.study.ask()
        return trial, self._space.suggest(trial)

    def max_seconds(self, trial: optuna.Trial) -> float | None:
        return None if is_default(trial) else self._max_seconds

    def reason_to_prune(self, trial: optuna.Trial, folds: list[Fold]) -> str:
        if self._options.pareto:
            return ""  # a poor loss may yet lie on the front
        reported = self.study.get_trials(deepcopy=False)[trial.number].intermediate_values
        for step in range(len(folds)):
            if step not in reported:
                trial.report(self._goal.loss(folds[: step + 1]), step)
        if is_default(trial):
            return ""
        return self._goal.reason_to_prune(folds, list(self._folds_of_complete_trials().values()))

    def conclude(self, trial: optuna.Trial, folds: list[Fold]) -> tuple[dict[str, float], list[float]]:
        goal = self._goal
        complete = self._folds_of_complete_trials()
        loss = goal.loss(folds) if folds else np.nan
        excess = goal.excess(folds) if folds else np.nan
        if not np.isfinite(loss + excess):
            set_constraints(trial, {"finished": _WORST})
            return {}, []

        # The sampler ranks by the summed constraints, and must not be drawn toward the constant model.
        is_nearly_constant = loss >= goal.loss_ceiling([loss, *map(goal.loss, complete.values())])
        constraints = {} if self._options.pareto else {"budget": excess}
        constraints["nearly_constant"] = _WORST * loss if is_nearly_constant else 0.0
        set_constraints(trial, constraints)

        violation = goal.violation(folds)
        seconds = _cpu_seconds(folds)
        if len(folds) < self.n_folds:  # other folds are easier or harder, so these compare with nothing
            trial.set_user_attr("partial_loss", loss)
            return {"partial_loss": loss, "partial_violation": violation, "fit_cpu_seconds": seconds}, []

        default = folds if is_default(trial) else self._folds_of_default(complete)
        standing = goal.standing(folds, default, list(complete.values()))
        value = standing.value + _TIE_BREAK * trial.number
        set_attribute(trial, "value", value)
        trial.set_user_attr("loss", loss)
        trial.set_user_attr("violation", violation)
        trial.set_user_attr("within_budget", excess == 0)
        trial.set_user_attr("standing", standing.name)
        objectives = [loss, violation] if self._options.pareto else [value]
        return {"loss": loss, "violation": violation, "fit_cpu_seconds": seconds}, objectives

    def _folds_of_complete_trials(self) -> dict[int, list[Fold]]:
        """By each trial's number."""
        return {trial.number: finished_folds(trial) for trial in self.trials(TrialState.COMPLETE)}

    def _default_number(self) -> int | None:
        """That of the complete trial with the default setting, if there is one."""
        return next((trial.number for trial in self.trials(TrialState.COMPLETE) if is_default(trial)), None)

    def _folds_of_default(self, complete: dict[int, list[Fold]]) -> list[Fold] | None:
        """The very list that `complete` has, since `Goal.standing` knows the default by its identity."""
        default = self._default_number()
        return None if default is None else complete.get(default)

    def _standings(self) -> dict[int, Standing]:
        """Of the complete trials, as each was given when it ended. Those of format 1 have none, and get it now."""
        complete = self._folds_of_complete_trials()
        default = self._folds_of_default(complete)
        standings = {}
        for trial in self.trials(TrialState.COMPLETE):
            if "standing" in trial.user_attrs:
                standings[trial.number] = Standing(trial.user_attrs["standing"], get_attribute(trial, "value"))
            else:
                standings[trial.number] = self._goal.standing(complete[trial.number], default, list(complete.values()))
        return standings

    def _choice(self) -> tuple[int | None, str]:
        """The trial to use, and a warning if it is only a fallback."""
        standings = self._standings()
        if not standings:
            return None, "No trial was completed."
        best = min(standings, key=lambda number: standings[number].value)
        return best, _FALLBACKS.get(standings[best].name, "")

    def study_note(self) -> list[str]:
        best, warning = self._choice()
        if best is None:
            lines = ["No trial is complete yet."]
        elif best == self._default_number():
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
        return "A trial's value is its loss, unless its standing rules it out: then the value is raised."

    def trial_note(self, trial: FrozenTrial) -> list[str]:
        if trial.state != TrialState.COMPLETE:
            return super().trial_note(trial)
        best, _ = self._choice()
        standing = self._standings()[trial.number].name
        chosen = ", and is the chosen one" if trial.number == best else ""
        lines = [f"Trial {trial.number} is {standing}{chosen}."]
        if standing == LEVEL:
            lines.append("Its lead over the default is within the validation noise.")
        folds = finished_folds(trial)
        figures = {"Loss": self._goal.loss(folds), **self._goal.measures(folds)}
        shown = ", ".join(f"{name} {number(value, 3)}" for name, value in figures.items())
        lines.append(f"{shown}. Budget: {self._goal.budget_in_words}.")
        return lines

    def result(self) -> Tuned:
        standings = self._standings()
        rows = {trial.number: self._row(trial, standings.get(trial.number)) for trial in self.trials(*ENDED)}
        best, warning = self._choice()
        return Tuned(
            name=self.study.study_name,
            job=self.job,
            goal=self._goal,
            space=self._space,
            trials=pd.DataFrame.from_dict(rows, orient="index").rename_axis("trial"),
            best=best,
            default=self._default_number(),
            warning=warning,
            importances=parameter_importances(self.trials(TrialState.COMPLETE, TrialState.PRUNED), self._goal),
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
            "fit_cpu_seconds": _cpu_seconds(folds),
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


def _cpu_seconds(folds: list[Fold]) -> float:
    return sum(fold["fit_cpu_seconds"] for fold in folds)
