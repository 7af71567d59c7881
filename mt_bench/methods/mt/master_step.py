"""The master step of Moving Targets: which problem is solved in an iteration. `training.master` solves it."""

import time

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.errors import InfeasibleError
from mt_bench.methods.mt.evaluation import Evaluation
from mt_bench.methods.mt.master_setup import AugmentedData
from mt_bench.methods.mt.options import MovingTargetsOptions
from mt_bench.training.master.problem import Solution
from mt_bench.training.master.step import Master


class MasterStep:
    """`statuses` has an entry for each step so far, and `figures` describe the latest one."""

    def __init__(self, options: MovingTargetsOptions, problem: AugmentedData) -> None:
        label_term = problem.labels()
        self.labels = label_term.reference
        self.statuses: list[str] = []
        self.figures: dict[str, float] = {}
        self._options = options
        self._problem = problem
        self._offsets = self._zero_offsets()
        self._master = Master(
            problem.feasible_set,
            label_term,
            problem.prediction_weights(options.omega_master, options.weighting),
            options._chosen_master_loss(problem.data),
            solver=options.solver,
            time_limit=options._seconds_for_a_step,
            on_logit=options._is_on_logit(problem.data),
            on_log=options._is_on_log,
        )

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
        """Offset the population bounds by a running average of how far the learner ends from its targets."""
        rate = self._options._feedback_rate
        if not rate or not self.statuses:  # pretraining had no targets of ours to miss
            return
        biases = self._problem.learner_bias(outputs, targets)
        self._offsets = [offset + rate * (bias - offset) for offset, bias in zip(self._offsets, biases, strict=True)]
        self._master.set_offsets(self._offsets)

    def _solve(self, previous: Evaluation) -> Solution:
        options = self._options
        data = self._problem.data
        predictions = previous.outputs
        if not options.use_probabilities:
            predictions = data.objective.from_per_class(data.per_class(predictions, rounded=True))
        try:
            if options.beta is not None and previous.is_feasible:
                solution = self._master.beta_step(predictions, options.beta)
                if solution is not None:
                    return solution
            return self._master.alpha_step(predictions, options.alpha)
        except InfeasibleError:
            if not options._feedback_rate:
                raise
        # On few rows, whole classes cannot make up for every offset. That is no fault of the constraints.
        self._master.set_offsets(self._zero_offsets())
        return self._master.alpha_step(predictions, options.alpha)

    def _zero_offsets(self) -> list[Array]:
        return [np.zeros(()) for _ in self._problem.populations]
