"""Tuning one method on one task."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.importance import FanovaImportanceEvaluator, get_param_importances
from optuna.trial import FrozenTrial, TrialState
from scipy.stats import rankdata

from mt_bench._utils.words import number
from mt_bench.bench.job import Job
from mt_bench.datasets import catalogue
from mt_bench.datasets.task import OuterFolds
from mt_bench.errors import InputError
from mt_bench.tuning.coordinator import Fold, Search
from mt_bench.tuning.dimensions import Space
from mt_bench.tuning.goal import LEVEL, NEARLY_CONSTANT, OVER_BUDGET, Goal, Standing, task_identity
from mt_bench.tuning.ledger import recall, remember, set_constraints
from mt_bench.tuning.spaces import search_space
from mt_bench.tuning.storage import Storage

_RANDOM_TRIALS = 5  # before the sampler starts to learn
_LEAST_FOR_IMPORTANCES = 8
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

    def __init__(
        self, storage: Storage, job: Job, options: Options, held: Collection[str] = (), resumed: str | None = None
    ) -> None:
        """A `resumed` study keeps the default and the search space that it began with."""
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
        if resumed and (begun := storage.identity_of(resumed)):
            self._space = self._space.as_begun(begun["search space"], begun["default"])
            identity |= {name: begun[name] for name in ("search space", "default")}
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
        return {trial.number: recall(trial, "folds") for trial in self.trials(TrialState.COMPLETE)}

    def reason_to_prune(self, trial: optuna.Trial, folds: list[Fold]) -> str:
        if self._options.pareto:
            return ""  # a poor loss may yet lie on the front
        goal, reported = self._goal, self.study.get_trials(deepcopy=False)[trial.number].intermediate_values
        for step in set(range(len(folds))) - reported.keys():
            trial.report(goal.loss(folds[: step + 1]), step)
        return "" if trial.user_attrs.get("default") else goal.reason_to_prune(folds, list(self._complete().values()))

    def _default(self) -> int | None:
        return next((t.number for t in self.trials(TrialState.COMPLETE) if t.user_attrs.get("default")), None)

    def conclude(self, trial: optuna.Trial, folds: list[Fold]) -> tuple[dict[str, float], list[float]]:
        goal, complete = self._goal, self._complete()
        loss, excess = (goal.loss(folds), goal.excess(folds)) if folds else (np.nan, np.nan)
        if not np.isfinite(loss + excess):
            set_constraints(trial, {"finished": _WORST})
            return {}, []
        is_constant = loss >= goal.loss_ceiling([loss, *map(goal.loss, complete.values())])
        # The sampler ranks by the summed constraints, and must not be drawn toward the constant model.
        limits = {"budget": excess} if not self._options.pareto else {}
        set_constraints(trial, limits | {"nearly_constant": _WORST * loss if is_constant else 0.0})
        figures = {"loss": loss, "violation": goal.violation(folds)}
        seconds = {"fit_cpu_seconds": sum(fold["fit_cpu_seconds"] for fold in folds)}
        if len(folds) < self.n_folds:  # other folds are easier or harder, so these compare with nothing
            trial.set_user_attr("partial_loss", loss)
            return {f"partial_{name}": value for name, value in figures.items()} | seconds, []
        default = folds if trial.user_attrs.get("default") else complete.get(self._default())  # type: ignore[arg-type]
        standing = goal.standing(folds, default, list(complete.values()))
        remember(trial, "value", value := standing.value + _TIE_BREAK * trial.number)
        for name, attribute in (figures | {"within_budget": excess == 0, "standing": standing.name}).items():
            trial.set_user_attr(name, attribute)
        return figures | seconds, list(figures.values()) if self._options.pareto else [value]

    def _standings(self) -> dict[int, Standing]:
        """Of the complete trials, as each was given when it ended. Those of format 1 have none, and get it now."""
        complete, found = self._complete(), {}
        default = complete.get(self._default())  # type: ignore[arg-type]
        for trial in self.trials(TrialState.COMPLETE):
            if "standing" in trial.user_attrs:
                found[trial.number] = Standing(trial.user_attrs["standing"], recall(trial, "value"))
            else:
                found[trial.number] = self._goal.standing(complete[trial.number], default, list(complete.values()))
        return found

    def _choice(self) -> tuple[int | None, str]:
        """The trial to use, and a warning if it is only a fallback."""
        if not (standings := self._standings()):
            return None, "No trial was completed."
        best = min(standings, key=lambda number: standings[number].value)
        return best, _FALLBACKS.get(standings[best].name, "")

    def explanation(self) -> list[str]:
        best, warning = self._choice()
        lead = "No trial is complete yet." if best is None else f"mt-bench chose trial {best}."
        if best is not None and best == self._default():
            lead = f"mt-bench chose trial {best}, the default setting: no other beat it beyond the validation noise."
        rule = (
            "The two values are the loss and the violation. The chosen trial need not be on their front."
            if self._options.pareto
            else "A trial's value is its loss, unless its standing rules it out: then the value is raised."
        )
        if any("standing" not in trial.user_attrs for trial in self.trials(TrialState.COMPLETE)):
            rule = "An earlier release made some of these trials, so the dashboard's best trial may be over budget."
        loss = f"The loss is the validation {self._goal.metric} as a share of a constant model's."
        return [lead, warning * (best is not None), f"Budget: {self._goal.budget_in_words}.", f"{loss} {rule}"]

    def lines_about(self, trial: FrozenTrial) -> list[str]:
        if trial.state != TrialState.COMPLETE:
            return super().lines_about(trial)
        best, standing, folds = self._choice()[0], self._standings()[trial.number].name, recall(trial, "folds")
        measured = "".join(f", {name} {number(value, 3)}" for name, value in self._goal.measures(folds).items())
        return [
            f"Trial {trial.number} is {standing}{', and is the chosen one' * (best == trial.number)}.",
            "Its lead over the default is within the validation noise." * (standing == LEVEL),
            f"Loss {number(self._goal.loss(folds), 3)}{measured}. Budget: {self._goal.budget_in_words}.",
        ]

    def result(self) -> Tuned:
        standings, rows = self._standings(), {}
        for trial in self.trials(TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL):
            attributes, folds = trial.user_attrs, recall(trial, "folds", [])
            standing = standings[trial.number].name if trial.number in standings else ""
            rows[trial.number] = {
                "state": {"FAIL": "failed"}.get(trial.state.name, trial.state.name.lower()),
                **{name: attributes[name] if standing else np.nan for name in ("loss", "violation")},
                "within_budget": bool(standing and attributes["within_budget"]),
                "nearly_constant": standing == NEARLY_CONSTANT,
                "fit_cpu_seconds": sum(fold["fit_cpu_seconds"] for fold in folds),
                **{name: recall(trial, name, "") for name in ("reason", "run_id", "default", "parameters")},
                "standing": standing,
                "folds_done": len(folds),
                "partial_loss": self._goal.loss(folds) if folds and not standing else np.nan,
            }
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("trial")
        (best, warning), name = self._choice(), self.study.study_name
        return Tuned(
            name, self.job, self._goal, self._space, table, best, self._default(), warning, self._importances()
        )

    def _importances(self) -> pd.DataFrame:
        """For the ranks on the first fold, which the pruned trials have too: they are the ones that show what harms.

        A conditional parameter is represented by its switch, since its few trials would give it a chance importance.
        """
        ended = self.trials(TrialState.COMPLETE, TrialState.PRUNED)
        ended = [trial for trial in ended if {"loss", "partial_loss"} & trial.user_attrs.keys()]
        if len(ended) < _LEAST_FOR_IMPORTANCES:
            return pd.DataFrame()
        shared, found = [name for name in ended[0].params if all(name in trial.params for trial in ended)], {}
        for name, figure in (("loss", self._goal.loss), ("violation", self._goal.violation)):
            ranks = rankdata([figure(recall(trial, "folds")[:1]) for trial in ended])
            if np.ptp(ranks):
                study = optuna.create_study()
                for t, rank in zip(ended, ranks, strict=True):
                    study.add_trial(optuna.create_trial(params=t.params, distributions=t.distributions, value=rank))
                found[name] = get_param_importances(study, evaluator=FanovaImportanceEvaluator(seed=0), params=shared)
        return pd.DataFrame(found).sort_index()
