"""Tuning one method on one task."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.importance import FanovaImportanceEvaluator, get_param_importances
from optuna.trial import TrialState
from scipy.stats import rankdata

from mt_bench.bench.job import Job
from mt_bench.datasets import catalogue
from mt_bench.datasets.task import OuterFolds
from mt_bench.errors import InputError
from mt_bench.tuning.coordinator import Fold, Search
from mt_bench.tuning.dimensions import Space
from mt_bench.tuning.goal import Goal, task_identity
from mt_bench.tuning.spaces import search_space
from mt_bench.tuning.storage import Storage

_RANDOM_TRIALS = 5  # before the sampler starts to learn
_LEAST_FOR_IMPORTANCES = 8
_WORST = 1e6  # the constraint value of a trial with no figures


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
        return dict(self.space.default if self.best is None else self.trials.loc[self.best, "parameters"])

    @property
    def is_of_outer_fold(self) -> bool:
        """Whether the task has other folds, which test rows that these trials saw."""
        split = catalogue.load(self.job.source)[1]
        return isinstance(split, OuterFolds) and any(np.isin(test, split.folds[0][0]).any() for _, test in split.folds)

    def refit(self, *, tuned: bool) -> Job:
        """The job that trains on all training rows and is scored on test. If the default won, there is only one."""
        job = dataclasses.replace(self.job, fold=None, blind=False, details=True, parameters=self.space.default)
        if not tuned or self.parameters == self.space.default:
            return job
        return dataclasses.replace(job, label=f"{job.label}-tuned", parameters=self.parameters)


class Tuner(Search):
    """The first trial is the default setting, and is never cut short. The parameters in `held` are not searched."""

    def __init__(self, storage: Storage, job: Job, options: Options, held: Collection[str] = ()) -> None:
        super().__init__(storage, job, options.folds)
        task, split = catalogue.load(job.source)
        self._options, self._max_seconds = options, options.max_seconds or max(15.0, len(split.X_train) / 100)
        self._space = search_space(task, split, job.method, job.parameters, [*held, *task.settings.get(job.method, ())])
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
        if digest := job.plugin_digest():
            identity["plug-in code"] = digest
        name, objectives = f"{job.task}/{job.label}", ["loss", "violation"] if options.pareto else ["loss"]
        self.study, self.note = storage.study(name + "/pareto" * options.pareto, objectives, identity)

    def remaining(self, parent_id: str) -> int:
        return self._options.trials - sum(t.user_attrs.get("parent_run_id") == parent_id for t in self.trials())

    def ask(self, parent_id: str) -> tuple[optuna.Trial, dict[str, Any]]:
        trials = self.trials()
        defaults = [trial for trial in trials if trial.user_attrs.get("default")]
        if all(t.state == TrialState.FAIL and t.user_attrs.get("parent_run_id") != parent_id for t in defaults):
            self.study.enqueue_trial(self._space.default_point(), {"default": True})
        # A seed for each trial: added trials are new ones, and a resumed study goes on as it would have.
        started = sum(trial.state != TrialState.WAITING for trial in trials)
        seed = int(np.random.SeedSequence([self.job.seed, started]).generate_state(1)[0])
        self.study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        trial = self.study.ask()
        return trial, self._space.suggest(trial)

    def max_seconds(self, trial: optuna.Trial) -> float | None:
        return None if trial.user_attrs.get("default") else self._max_seconds

    def _complete(self) -> dict[int, list[Fold]]:
        return {trial.number: trial.user_attrs["folds"] for trial in self.trials(TrialState.COMPLETE)}

    def reason_to_prune(self, trial: optuna.Trial, folds: list[Fold]) -> str:
        if self._options.pareto:
            return ""  # a poor loss may yet lie on the front
        goal, reported = self._goal, self.study.get_trials(deepcopy=False)[trial.number].intermediate_values
        for step in set(range(len(folds))) - reported.keys():
            trial.report(goal.loss(folds[: step + 1]), step)
        return "" if trial.user_attrs.get("default") else goal.reason_to_prune(folds, list(self._complete().values()))

    def conclude(self, trial: optuna.Trial, folds: list[Fold]) -> dict[str, float]:
        goal = self._goal
        loss, excess = (goal.loss(folds), goal.excess(folds)) if folds else (np.nan, np.nan)
        if not np.isfinite(loss + excess):
            trial.set_constraint("finished", _WORST)
            return {}
        ceiling = goal.loss_ceiling([loss, *map(goal.loss, self._complete().values())])
        if not self._options.pareto:
            trial.set_constraint("budget", excess)
        # The sampler ranks by the summed constraints, and must not be drawn toward the constant model.
        trial.set_constraint("nearly_constant", _WORST * loss if loss >= ceiling else 0.0)
        figures = {"loss": loss, "violation": goal.violation(folds)}
        # The dashboard does not show constraints.
        for name, value in (figures | {"within_budget": excess == 0}).items():
            trial.set_user_attr(name, value)
        return figures | {"fit_cpu_seconds": sum(fold["fit_cpu_seconds"] for fold in folds)}

    def result(self) -> Tuned:
        goal, complete, rows = self._goal, self._complete(), {}
        ceiling = goal.loss_ceiling([goal.loss(folds) for folds in complete.values()])
        for trial in self.trials(TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL):
            attributes, folds = trial.user_attrs, trial.user_attrs.get("folds", [])
            rows[trial.number] = {
                "state": {"FAIL": "failed"}.get(trial.state.name, trial.state.name.lower()),
                **{name: attributes.get(name, np.nan) for name in ("loss", "violation")},
                "within_budget": attributes.get("within_budget", False),
                "nearly_constant": attributes.get("loss", 0.0) >= ceiling,
                "fit_cpu_seconds": sum(fold["fit_cpu_seconds"] for fold in folds),
                **{name: attributes.get(name, "") for name in ("reason", "run_id", "default", "parameters")},
                "folds": folds,
            }
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("trial")
        default = next((number for number in complete if rows[number]["default"]), None)
        best, warning = goal.choose(complete) if complete else (None, "No trial was completed.")
        if best is None:
            best, warning = default, f"{warning} The default setting is kept."
        name = self.study.study_name
        return Tuned(name, self.job, goal, self._space, table, best, default, warning, self._importances())

    def _importances(self) -> pd.DataFrame:
        """For the ranks on the first fold, which the pruned trials have too: they are the ones that show what harms.

        A conditional parameter is represented by its switch, since its few trials would give it a chance importance.
        """
        ended = [t for t in self.trials(TrialState.COMPLETE, TrialState.PRUNED) if "loss" in t.user_attrs]
        if len(ended) < _LEAST_FOR_IMPORTANCES:
            return pd.DataFrame()
        shared, found = [name for name in ended[0].params if all(name in trial.params for trial in ended)], {}
        for name, figure in (("loss", self._goal.loss), ("violation", self._goal.violation)):
            ranks = rankdata([figure(trial.user_attrs["folds"][:1]) for trial in ended])
            if np.ptp(ranks):
                study = optuna.create_study()
                for t, rank in zip(ended, ranks, strict=True):
                    study.add_trial(optuna.create_trial(params=t.params, distributions=t.distributions, value=rank))
                found[name] = get_param_importances(study, evaluator=FanovaImportanceEvaluator(seed=0), params=shared)
        return pd.DataFrame(found).sort_index()
