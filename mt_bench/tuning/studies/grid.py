"""Running an experiment's grid, or a balanced share of it, on one task."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.trial import FrozenTrial, TrialState

from mt_bench._utils.words import listed
from mt_bench.bench.job import Job
from mt_bench.bench.plan import check
from mt_bench.bench.scores import LOWER_IS_BETTER
from mt_bench.constraints.checks import shape_constraints
from mt_bench.datasets import catalogue
from mt_bench.errors import InputError
from mt_bench.tuning.coordinator import Fold, Search
from mt_bench.tuning.goal import default_budgets, label_spread, task_identity
from mt_bench.tuning.ledger import recall
from mt_bench.tuning.storage import Storage
from mt_bench.tuning.studies.experiments import Experiment, Factor

Cell = tuple[str, ...]  # a level of each factor
_SWAPS, _TABU = 2000, 5


def balanced_cells(factors: Sequence[Factor], share: float) -> list[Cell]:
    """A share of the grid in which the levels, and the pairs of levels, are as evenly used as we can find."""
    cells = list(itertools.product(*(factor.levels for factor in factors)))
    size = max(round(share * len(cells)), 1)
    if size == len(cells):
        return cells
    agree = np.array(cells)[:, None] == np.array(cells)[None]
    # Summed over all pairs of chosen cells, this is the chi-squared of the level counts and of the pair counts.
    overlap = agree @ [len(factor.levels) for factor in factors]
    cost = 2 * overlap + overlap**2
    rng = np.random.default_rng(0)
    order, last_moved = rng.permutation(len(cells)), np.full(len(cells), -_TABU)
    chosen, others, found = order[:size], order[size:], []
    # Tabu search: make the best swap even if it is uphill, but leave alone the cells that have just moved.
    for swap in range(_SWAPS):
        load = cost[:, chosen].sum(axis=1)
        found.append((load[chosen].sum(), sorted(chosen)))
        change = load[others] - load[chosen, None] - cost[np.ix_(chosen, others)]
        rested = swap - last_moved >= _TABU
        change = np.where(rested[chosen, None] & rested[others], change + rng.random(change.shape), np.inf)
        out, into = np.unravel_index(change.argmin(), change.shape)
        last_moved[[chosen[out], others[into]]] = swap
        chosen[out], others[into] = others[into], chosen[out]
    return [cells[at] for at in min(found)[1]]


@dataclass(frozen=True)
class GridResult:
    """`curves` has a row for each finished setting, fold and iteration: the levels, `score` and `violation`."""

    job: Job
    factors: Sequence[Factor]
    measure: str
    spread: float
    n_wanted: int
    curves: pd.DataFrame
    problems: list[str]


class Grid(Search):
    """Optuna's own grid sampler can neither be asked and told nor take a share, so cells are enqueued."""

    def __init__(self, storage: Storage, job: Job, experiment: Experiment, n_folds: int, share: float) -> None:
        super().__init__(storage, job, n_folds)
        task, split = catalogue.load(job.source)
        if not (shape_constraints(task.constraints) if experiment.needs_shapes else task.constraints):
            kind = "a shape constraint" if experiment.needs_shapes else "a constraint"
            raise InputError(f"The study {experiment.name} needs a task with {kind}, and {task.name} has none.")
        self._factors = [f for f in experiment.factors if task.problem == "classification" or not f.classes_only]
        for level in (level for factor in self._factors for level in factor.levels.values()):
            if reason := check(task, split, job.method, {**job.parameters, **level}):
                raise InputError(f"The study {experiment.name} cannot run on {task.name}. {reason}")
        self._cells, self._spread = balanced_cells(self._factors, share), label_spread(task, split)
        self._measure = next(iter(default_budgets(task)))
        self.curves = (f"val_{job.metric}", f"val_{self._measure}")
        self._loss_name = job.metric if job.metric in LOWER_IS_BETTER else f"one_minus_{job.metric}"
        levels = {factor.name: factor.levels for factor in self._factors}
        identity = {"factors": levels, "parameters": job.parameters, "folds": n_folds, "seed": job.seed}
        self.study, self.note = storage.study(
            f"{experiment.name}/{task.name}", [self._loss_name, self._measure], task_identity(task, split) | identity
        )
        self.study.sampler = optuna.samplers.RandomSampler()  # never consulted
        # A setting that failed earlier is tried once more.
        self._first_new = len(self.study.trials) - len(self.trials(TrialState.WAITING))

    def _cell(self, trial: FrozenTrial) -> Cell:
        levels = trial.system_attrs.get("fixed_params", {}) | trial.params
        return tuple(levels.get(factor.name) for factor in self._factors)

    def _pending(self) -> list[Cell]:
        tried = [t for t in self.trials() if t.state == TrialState.COMPLETE or t.number >= self._first_new]
        taken = {self._cell(trial) for trial in tried + self.trials(TrialState.WAITING)}
        return [cell for cell in self._cells if cell not in taken]

    def remaining(self, parent_id: str) -> int:
        return len(self._pending()) + len(self.trials(TrialState.WAITING))

    def ask(self, parent_id: str) -> tuple[optuna.Trial, dict[str, Any]]:
        if not self.trials(TrialState.WAITING):
            cell = (self._pending() or self._cells)[0]  # another coordinator may just have taken the last
            self.study.enqueue_trial({factor.name: level for factor, level in zip(self._factors, cell, strict=True)})
        trial, parameters = self.study.ask(), dict(self.job.parameters)
        for factor in self._factors:
            parameters |= factor.levels[trial.suggest_categorical(factor.name, list(factor.levels))]
        return trial, parameters

    def conclude(self, trial: optuna.Trial, folds: list[Fold]) -> tuple[dict[str, float], list[float]]:
        if not folds:
            return {}, []
        score, violation = (float(np.mean([fold[name] for fold in folds])) for name in self.curves)
        loss = score if self.job.metric in LOWER_IS_BETTER else 1 - score
        return {self._loss_name: loss, self._measure: violation}, [loss, violation]

    def explanation(self) -> list[str]:
        return [
            "This is a factorial experiment, which chooses no trial.",
            f"Each trial is a setting of {listed(factor.name for factor in self._factors)}. Its values are those of "
            "the last iteration, on the validation rows. The study's report has the effect of each factor.",
        ]

    def result(self) -> GridResult:
        complete = {self._cell(trial): trial for trial in self.trials(TrialState.COMPLETE)}
        names = [factor.name for factor in self._factors]
        rows = [
            (*cell, number, iteration, *figures)
            for cell in self._cells
            if cell in complete
            for number, fold in enumerate(recall(complete[cell], "folds"))
            for iteration, figures in enumerate(zip(*(fold["curves"][name] for name in self.curves), strict=True))
        ]
        reasons = {self._cell(trial): trial.user_attrs.get("reason", "") for trial in self.trials()}
        problems = [
            f"Unfinished: {self.job.task} with {', '.join(map('='.join, zip(names, cell, strict=True)))}. "
            + reasons.get(cell, "")
            for cell in self._cells
            if cell not in complete
        ]
        curves = pd.DataFrame(rows, columns=[*names, "fold", "iteration", "score", "violation"])
        return GridResult(self.job, self._factors, self._measure, self._spread, len(self._cells), curves, problems)
