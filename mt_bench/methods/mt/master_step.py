"""The master step of Moving Targets: which problem is solved in an iteration. `training.master` solves it."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.errors import InfeasibleError
from mt_bench.methods.mt.evaluation import Evaluation
from mt_bench.methods.mt.feedback import Feedback
from mt_bench.methods.mt.master_setup import AugmentedData
from mt_bench.methods.mt.options import MovingTargetsOptions
from mt_bench.training.master.problem import HARD_LOSSES, FeasibleSet, Solution
from mt_bench.training.master.step import Master

_STRIDES = (1.0, 0.5, 0.2, 0.05)  # the shares of the full correction that a step tries, until one is possible


class MasterStep:
    """`statuses` has an entry for each step so far, and `figures` describe the latest one."""

    def __init__(self, options: MovingTargetsOptions, problem: AugmentedData) -> None:
        label_term = problem.labels()
        self.labels = label_term.reference
        self.statuses: list[str] = []
        self.figures: dict[str, float] = {}
        self._options = options
        self._problem = problem
        self._feedback: Feedback | None = None
        loss = options._chosen_master_loss(problem.data)
        prediction_weights = problem.prediction_weights(options.omega_master, options.weighting)
        self._master = Master(
            problem.feasible_set,
            label_term,
            prediction_weights,
            loss,
            solver=options.solver,
            time_limit=options._seconds_for_a_step,
            on_logit=options._is_on_logit(problem.data),
            on_log=options._is_on_log,
            spares_sure_rows=options._moves_probabilities(problem.data),
        )
        # The labels' part in a row's target before any constraint. Whole classes are not mixed with predictions.
        self._label_shares = label_term.weights / (label_term.weights + prediction_weights / options.alpha)
        if loss in HARD_LOSSES:
            self._label_shares = np.ceil(self._label_shares)

    def adjust_targets(self, previous: Evaluation | None) -> Array:
        """Feasible targets between the labels and the `previous` predictions. With none yet, project the labels."""
        started = time.perf_counter()
        objective = self._problem.data.objective
        solution = self._master.projection(self.labels) if previous is None else self._solve(previous)
        targets = objective.feasible(solution.targets)

        shifts = np.abs(targets - self.labels)[self._problem.is_labelled]
        self.statuses.append(f"{solution.solver}: {solution.status}")
        self.figures = {
            "beta_step": float(solution.step == "beta"),
            "solver_stopped_early": float(solution.status not in ("optimal", "rounded_lp")),
            "target_shift": objective.unit * float(shifts.mean()),
            "master_seconds": time.perf_counter() - started,
        }
        return targets

    def feed_back(self, outputs: Array, targets: Array) -> None:
        """Learn how the learner follows its targets, from the `outputs` that it gave for them."""
        if not self._options._feedback_rate:
            return
        real = slice(len(self._problem.data))
        if self._feedback is None:
            label_shares = self._label_shares[real, None]
            self._feedback = Feedback(self._problem, self.labels[real], label_shares, targets[real], outputs[real])
        else:
            self._feedback.learn(targets[real], outputs[real])

    def _solve(self, previous: Evaluation) -> Solution:
        data = self._problem.data
        predictions = previous.outputs
        if not self._options.use_probabilities:
            predictions = data.objective.from_per_class(data.per_class(predictions, rounded=True))
        for feasible in self._forecast_sets():
            # Targets cannot make up for every miss of the learner's. That is no fault of the constraints.
            with suppress(InfeasibleError):
                return self._step(feasible, predictions, previous.is_feasible)
        return self._step(self._problem.feasible_set, predictions, previous.is_feasible)

    def _forecast_sets(self) -> Iterator[FeasibleSet]:
        """Under feedback, the targets that should make the learner meet the constraints, and then less bold ones."""
        if self._feedback is None:
            return
        for stride in _STRIDES:
            feasible = self._feedback.feasible_set(stride * self._options._feedback_rate)
            if self._options._keeps_class_shares(self._problem.data):
                feasible = replace(feasible, totals=(*feasible.totals, self._problem.class_shares()))
            yield feasible

    def _step(self, feasible: FeasibleSet, predictions: Array, are_feasible: bool) -> Solution:
        options = self._options
        self._master.move_bounds(feasible)
        if options.beta is not None and are_feasible:
            solution = self._master.beta_step(predictions, options.beta)
            if solution is not None:
                return solution
        return self._master.alpha_step(predictions, options.alpha)
