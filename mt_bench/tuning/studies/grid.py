"""Running an experiment's grid, or a balanced share of it, on one task."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.trial import FrozenTrial, TrialState

from mt_bench._utils.arrays import Array
from mt_bench._utils.words import listed
from mt_bench.bench.job import Job
from mt_bench.bench.plan import check
from mt_bench.bench.scores import LOWER_IS_BETTER
from mt_bench.constraints.checks import shape_constraints
from mt_bench.datasets import catalogue
from mt_bench.datasets.task import Task
from mt_bench.errors import InputError
from mt_bench.selection.internals import planned_params
from mt_bench.selection.trials import Fold, finished_folds
from mt_bench.tuning.goals import default_budgets, label_spread, task_identity
from mt_bench.tuning.search import Search
from mt_bench.tuning.storage import Storage
from mt_bench.tuning.studies.experiments import Experiment, Factor

Cell = tuple[str, ...]  # a level of each factor
_N_SWAPS = 2000
_TABU_SWAPS = 5  # for so many swaps, a cell that has moved stays where it is


def balanced_cells(factors: Sequence[Factor], share: float) -> list[Cell]:
    """A share of the grid in which the levels, and the pairs of levels, are as evenly used as we can find."""
    cells = list(itertools.product(*(factor.levels for factor in factors)))
    size = max(round(share * len(cells)), 1)
    if size == len(cells):
        return cells
    same_level = np.array(cells)[:, None] == np.array(cells)[None]
    # Summed over all pairs of chosen cells, this is the chi-squared of the level counts and of the pair counts.
    overlap = same_level @ [len(factor.levels) for factor in factors]
    cost = 2 * overlap + overlap**2
    return [cells[position] for position in _cheapest_subset(cost, size)]


def _cheapest_subset(cost: Array, size: int) -> list[int]:
    """The positions of `size` cells, chosen so that `cost` has a low sum over all their pairs.

    This is a tabu search. It makes the best swap even if that is uphill, but leaves alone the cells that just moved.
    """
    rng = np.random.default_rng(0)
    order = rng.permutation(len(cost))
    chosen = order[:size]
    others = order[size:]
    last_moved = np.full(len(cost), -_TABU_SWAPS)
    visited = []
    for swap in range(_N_SWAPS):
        cost_with_chosen = cost[:, chosen].sum(axis=1)
        visited.append((cost_with_chosen[chosen].sum(), sorted(chosen)))
        change = cost_with_chosen[others] - cost_with_chosen[chosen, None] - cost[np.ix_(chosen, others)]
        change = change + rng.random(change.shape)  # costs are whole numbers, so this only breaks ties
        may_move = swap - last_moved >= _TABU_SWAPS
        change = np.where(may_move[chosen, None] & may_move[others], change, np.inf)
        leaving, entering = np.unravel_index(change.argmin(), change.shape)
        last_moved[[chosen[leaving], others[entering]]] = swap
        chosen[leaving], others[entering] = others[entering], chosen[leaving]
    _, cheapest = min(visited)
    return cheapest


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


def _factors_for(experiment: Experiment, task: Task) -> list[Factor]:
    """The factors that apply to the task. A task without the constraints that the experiment is about is refused."""
    needed = shape_constraints(task.constraints) if experiment.needs_shapes else task.constraints
    if not needed:
        kind = "a shape constraint" if experiment.needs_shapes else "a constraint"
        raise InputError(f"The study {experiment.name} needs a task with {kind}, and {task.name} has none.")
    return [factor for factor in experiment.factors if task.problem == "classification" or not factor.classes_only]


class Grid(Search):
    """Optuna's own grid sampler can neither be asked and told nor take a share, so cells are enqueued."""

    def __init__(self, storage: Storage, job: Job, experiment: Experiment, n_folds: int, share: float) -> None:
        super().__init__(storage, job, n_folds)
        task, split = catalogue.load(job.source)
        self._factors = _factors_for(experiment, task)
        self._factor_names = [factor.name for factor in self._factors]
        for factor in self._factors:
            for parameters in factor.levels.values():
                reason = check(task, split, job.method, {**job.parameters, **parameters})
                if reason:
                    raise InputError(f"The study {experiment.name} cannot run on {task.name}. {reason}")
        self._cells = balanced_cells(self._factors, share)
        self._spread = label_spread(task, split)
        self._measure = next(iter(default_budgets(task)))
        self.curves = (f"val_{job.metric}", f"val_{self._measure}")
        self._loss_name = job.metric if job.metric in LOWER_IS_BETTER else f"one_minus_{job.metric}"
        levels = {factor.name: factor.levels for factor in self._factors}
        identity = task_identity(task, split)
        identity |= {"factors": levels, "parameters": job.parameters, "folds": n_folds, "seed": job.seed}
        objectives = [self._loss_name, self._measure]
        self.study, self.note = storage.study(f"{experiment.name}/{task.name}", objectives, identity)
        self.study.sampler = optuna.samplers.RandomSampler()  # never consulted
        # A setting that failed earlier is tried once more.
        self._first_new = len(self.study.trials) - len(self.trials(TrialState.WAITING))

    def _cell(self, trial: FrozenTrial) -> Cell:
        levels = planned_params(trial)
        return tuple(levels.get(name, "") for name in self._factor_names)

    def _pending(self) -> list[Cell]:
        """The cells that are neither complete, nor tried in this run, nor enqueued."""
        tried = [
            trial for trial in self.trials() if trial.state == TrialState.COMPLETE or trial.number >= self._first_new
        ]
        taken = {self._cell(trial) for trial in tried + self.trials(TrialState.WAITING)}
        return [cell for cell in self._cells if cell not in taken]

    def remaining(self, parent_id: str) -> int:
        return len(self._pending()) + len(self.trials(TrialState.WAITING))

    def ask(self, parent_id: str) -> tuple[optuna.Trial, dict[str, Any]]:
        if not self.trials(TrialState.WAITING):
            cell = (self._pending() or self._cells)[0]  # another coordinator may just have taken the last
            self.study.enqueue_trial(dict(zip(self._factor_names, cell, strict=True)))
        trial = self.study.ask()
        parameters = dict(self.job.parameters)
        for factor in self._factors:
            level = trial.suggest_categorical(factor.name, list(factor.levels))
            parameters |= factor.levels[level]
        return trial, parameters

    def conclude(self, trial: optuna.Trial, folds: list[Fold]) -> tuple[dict[str, float], list[float]]:
        if not folds:
            return {}, []
        score, violation = (float(np.mean([fold[name] for fold in folds])) for name in self.curves)
        loss = score if self.job.metric in LOWER_IS_BETTER else 1 - score
        return {self._loss_name: loss, self._measure: violation}, [loss, violation]

    def study_note(self) -> list[str]:
        return [
            "This is a factorial experiment, which chooses no trial.",
            f"Each trial is a setting of {listed(self._factor_names)}. Its values are those of "
            "the last iteration, on the validation rows. The study's report has the effect of each factor.",
        ]

    def result(self) -> GridResult:
        complete = {self._cell(trial): trial for trial in self.trials(TrialState.COMPLETE)}
        reasons = {self._cell(trial): trial.user_attrs.get("reason", "") for trial in self.trials()}
        rows = []
        problems = []
        for cell in self._cells:
            if cell in complete:
                rows += self._curve_rows(cell, complete[cell])
            else:
                setting = ", ".join(f"{name}={level}" for name, level in zip(self._factor_names, cell, strict=True))
                problems.append(f"Unfinished: {self.job.task} with {setting}. {reasons.get(cell, '')}")
        curves = pd.DataFrame(rows, columns=[*self._factor_names, "fold", "iteration", "score", "violation"])
        return GridResult(self.job, self._factors, self._measure, self._spread, len(self._cells), curves, problems)

    def _curve_rows(self, cell: Cell, trial: FrozenTrial) -> list[tuple[Any, ...]]:
        rows = []
        for fold_number, fold in enumerate(finished_folds(trial)):
            scores, violations = (fold["curves"][name] for name in self.curves)
            for iteration, (score, violation) in enumerate(zip(scores, violations, strict=True)):
                rows.append((*cell, fold_number, iteration, score, violation))
        return rows
