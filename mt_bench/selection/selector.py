"""The decisions of one search: the next setting, whether a trial stops early, and which trial wins."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from mt_bench.selection.dimensions import Space
from mt_bench.selection.goal import NEARLY_CONSTANT, OVER_BUDGET, Goal, Standing
from mt_bench.selection.internals import get_attribute, set_attribute, set_constraints
from mt_bench.selection.trials import Fold, counted_trials, cpu_seconds, finished_folds, is_default

_RANDOM_TRIALS = 5  # before the sampler starts to learn
_WORST = 1e6  # the constraint value of a trial with no figures
_TIE_BREAK = 1e-12  # for each trial's number, so that the dashboard too takes the first of equals
_FALLBACKS = {
    OVER_BUDGET: "No trial met the budget without being nearly constant, so the one nearest to it was taken.",
    NEARLY_CONSTANT: "No trial beat the constant model. The default setting is kept.",
}


@dataclass(frozen=True)
class Selector:
    """All of its state is in `study`. The caller fits the folds, and tells the study how each trial ended."""

    study: optuna.Study
    space: Space
    goal: Goal
    seed: int
    outer_fold: int = 0  # each one's search starts from other random settings
    pareto: bool = False

    def enqueue_default(self) -> None:
        self.study.enqueue_trial(self.space.default_point(), {"default": True})

    def ask(self) -> tuple[optuna.Trial, dict[str, Any]]:
        """The next trial, and the estimator's parameters for it."""
        # A seed for each trial: added trials are new ones, and a resumed study goes on as it would have.
        n_started = sum(trial.state != TrialState.WAITING for trial in counted_trials(self.study))
        seed = int(np.random.SeedSequence([self.seed, n_started, self.outer_fold]).generate_state(1)[0])
        self.study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        trial = self.study.ask()
        return trial, self.space.suggest(trial)

    def reason_to_prune(self, trial: optuna.Trial, folds: list[Fold]) -> str:
        if self.pareto:
            return ""  # a poor loss may yet lie on the front
        reported = self.study.get_trials(deepcopy=False)[trial.number].intermediate_values
        for step in range(len(folds)):
            if step not in reported:
                trial.report(self.goal.loss(folds[: step + 1]), step)
        if is_default(trial):
            return ""
        return self.goal.reason_to_prune(folds, list(self._folds_of_complete_trials().values()))

    def conclude(self, trial: optuna.Trial, folds: list[Fold]) -> tuple[dict[str, float], list[float]]:
        goal = self.goal
        complete = self._folds_of_complete_trials()
        loss = goal.loss(folds) if folds else np.nan
        excess = goal.excess(folds) if folds else np.nan
        if not np.isfinite(loss + excess):
            set_constraints(trial, {"finished": _WORST})
            return {}, []

        # The sampler ranks by the summed constraints, and must not be drawn toward the constant model.
        is_nearly_constant = loss >= goal.loss_ceiling([loss, *map(goal.loss, complete.values())])
        constraints = {} if self.pareto else {"budget": excess}
        constraints["nearly_constant"] = _WORST * loss if is_nearly_constant else 0.0
        set_constraints(trial, constraints)

        violation = goal.violation(folds)
        seconds = cpu_seconds(folds)
        if len(folds) < len(goal.constant):  # other folds are easier or harder, so these compare with nothing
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
        objectives = [loss, violation] if self.pareto else [value]
        return {"loss": loss, "violation": violation, "fit_cpu_seconds": seconds}, objectives

    def _complete_trials(self) -> list[FrozenTrial]:
        return counted_trials(self.study, TrialState.COMPLETE)

    def _folds_of_complete_trials(self) -> dict[int, list[Fold]]:
        """By each trial's number."""
        return {trial.number: finished_folds(trial) for trial in self._complete_trials()}

    def default_number(self) -> int | None:
        """That of the complete trial with the default setting, if there is one."""
        return next((trial.number for trial in self._complete_trials() if is_default(trial)), None)

    def _folds_of_default(self, complete: dict[int, list[Fold]]) -> list[Fold] | None:
        """The very list that `complete` has, since `Goal.standing` knows the default by its identity."""
        default = self.default_number()
        return None if default is None else complete.get(default)

    def standings(self) -> dict[int, Standing]:
        """Of the complete trials, as each was given when it ended. Those of format 1 have none, and get it now."""
        complete = self._folds_of_complete_trials()
        default = self._folds_of_default(complete)
        standings = {}
        for trial in self._complete_trials():
            if "standing" in trial.user_attrs:
                standings[trial.number] = Standing(trial.user_attrs["standing"], get_attribute(trial, "value"))
            else:
                standings[trial.number] = self.goal.standing(complete[trial.number], default, list(complete.values()))
        return standings

    def choice(self) -> tuple[int | None, str]:
        """The trial to use, and a warning if it is only a fallback."""
        standings = self.standings()
        if not standings:
            return None, "No trial was completed."
        best = min(standings, key=lambda number: standings[number].value)
        return best, _FALLBACKS.get(standings[best].name, "")
