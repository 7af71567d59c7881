"""The α step, the β step and the projection, each sent to the fastest solver that is exact for it."""

import dataclasses

import numpy as np
from scipy.optimize import brentq
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, logit

from mt_bench._utils.arrays import Array
from mt_bench.errors import InfeasibleError
from mt_bench.training.master import assignment, general
from mt_bench.training.master.limits import Deadline
from mt_bench.training.master.problem import (
    CLIP,
    HARD_LOSSES,
    FeasibleSet,
    Loss,
    Solution,
    Term,
    blend,
    class_costs,
    summed_costs,
)
from mt_bench.training.master.stars import find_stars

TIE_BREAK = 1e-6  # the pull that gives a value to rows that the objective leaves free


class Master:
    """Solves the steps for fixed labels and constraints.

    `labels` has weight 0 on unlabelled rows. `prediction_weights` are the weights of L(z, p). With `on_logit`
    the inequalities bind the log-odds of z, and the MSE is replaced by its second-order form on that scale.
    `time_limit` is for a whole step, however many solver calls it makes.
    """

    def __init__(
        self,
        feasible: FeasibleSet,
        labels: Term,
        prediction_weights: Array,
        loss: Loss = "mse",
        *,
        solver: str = "auto",
        time_limit: float = 60.0,
        on_logit: bool = False,
    ) -> None:
        general.require_capable(solver, loss)
        self._feasible, self._labels, self._prediction_weights = feasible, labels, prediction_weights
        self._declared_totals = feasible.totals
        self._loss, self._solver, self._seconds, self._on_logit = loss, solver, time_limit, on_logit
        by_stars = solver == "auto" and not feasible.totals and feasible.n_classes <= 2 and not np.any(feasible.limits)
        self._stars = find_stars(feasible.inequalities) if by_stars else None

    def set_offsets(self, offsets: list[Array]) -> None:
        """Make each population constraint bind the targets' group means plus its offset."""
        pairs = zip(self._declared_totals, offsets, strict=True)
        totals = tuple(dataclasses.replace(each, offset=each.offset + offset) for each, offset in pairs)
        self._feasible = dataclasses.replace(self._feasible, totals=totals)

    def alpha_step(self, predictions: Array, alpha: float) -> Solution:
        """Minimise L(z, y) + L(z, p) / α."""
        return self._alpha_step(predictions, alpha, Deadline(self._seconds))

    def _alpha_step(self, predictions: Array, alpha: float, deadline: Deadline) -> Solution:
        terms = [self._labels, Term(predictions, self._prediction_weights / alpha)]
        return self._required(self._solve(terms, deadline))

    def projection(self, fallback: Array) -> Solution:
        """Minimise L(z, y). Rows that this leaves free stay near `fallback`."""
        return dataclasses.replace(self.alpha_step(fallback, 1 / TIE_BREAK), step="projection")

    def beta_step(self, predictions: Array, beta: float) -> Solution | None:
        """Minimise L(z, y) subject to L(z, p) ≤ β. Return None if no feasible z is that near to p."""
        distance, deadline = Term(predictions, self._prediction_weights), Deadline(self._seconds)
        solution: Solution | None = self._alpha_step(predictions, 1 / TIE_BREAK, deadline)
        assert solution is not None
        if distance.value(self._loss, solution.targets) > beta:
            # These losses are strictly convex, so the answer is the α step at which the distance equals β.
            # The search also serves the solvers that take no quadratic constraint.
            searchable = self._loss not in ("mae", *HARD_LOSSES)
            if searchable and (
                self._stars or self._on_logit or self._loss != "mse" or self._solver in ("highs", "osqp")
            ):
                solution = self._search_alpha(distance, beta, deadline)
            else:
                solution = self._solve([self._labels, distance.scaled(TIE_BREAK)], deadline, (distance, beta))
        return solution and dataclasses.replace(solution, step="beta")

    def _search_alpha(self, distance: Term, beta: float, deadline: Deadline) -> Solution | None:
        def step(log_alpha: float) -> Solution:
            return self._alpha_step(distance.reference, np.exp(log_alpha), deadline)

        def slack(log_alpha: float) -> float:
            return beta - distance.value(self._loss, step(log_alpha).targets)

        reach = -np.log(TIE_BREAK)
        if slack(-reach) < 0:
            return None
        return step(brentq(slack, -reach, reach + 1e-9, xtol=1e-6))

    def _required(self, solution: Solution | None) -> Solution:
        if solution is None:
            raise InfeasibleError(
                f"No targets satisfy {' and '.join(self._feasible.names)} together under the {self._loss} loss. "
                "Loosen or remove one of them."
            )
        return solution

    def _solve(
        self, terms: list[Term], deadline: Deadline, budget: tuple[Term, float] | None = None
    ) -> Solution | None:
        feasible, loss = self._feasible, self._loss
        if self._on_logit:
            goal = blend(terms)
            probability = np.clip(goal.reference, CLIP, 1 - CLIP)
            slope = (probability * (1 - probability))[:, 0]
            found = self._nearest(
                Term(logit(probability), goal.weights * slope**2), dataclasses.replace(feasible, n_classes=0), deadline
            )
            return found and dataclasses.replace(found, targets=expit(found.targets))
        if budget is None and loss == "mse":
            return self._nearest(blend(terms), feasible, deadline)
        if budget is None and self._stars and loss == "reversed_cross_entropy":
            # Under order constraints all Bregman divergences share the minimiser of the MSE.
            goal = blend(terms)
            return Solution(
                self._stars.project(goal.reference[:, 0], goal.weights).clip(CLIP, 1 - CLIP)[:, None], "stars"
            )
        if budget is None and self._stars and loss in HARD_LOSSES:
            # The cheapest upper set is where the isotonic regression of the gains is positive.
            gains = -np.diff(summed_costs(loss, terms), axis=1)[:, 0]
            return Solution((self._stars.project(gains, np.ones(len(gains))) > 0)[:, None].astype(float), "stars")
        counts_rows = feasible.totals and all(each.weights is None for each in feasible.totals)
        if loss in HARD_LOSSES and self._solver == "auto" and counts_rows and not feasible.inequalities.shape[0]:
            usage = budget and (budget[0].weights[:, None] * class_costs(loss, budget[0].reference), budget[1])
            found = assignment.assign(feasible.totals, summed_costs(loss, terms), usage, deadline)
            return found and dataclasses.replace(found, targets=found.targets[:, int(feasible.n_classes == 2) :])
        return general.solve(feasible, loss, terms, budget, self._solver, deadline)

    def _nearest(self, goal: Term, feasible: FeasibleSet, deadline: Deadline) -> Solution | None:
        """The weighted least-squares projection of `goal`."""
        if self._stars:
            return Solution(self._stars.project(goal.reference[:, 0], goal.weights)[:, None], "stars")
        if self._solver != "auto" or feasible.totals or feasible.n_classes > 2:
            return general.solve(feasible, "mse", [goal], None, self._solver, deadline)
        # Blocks are independent, so only those that are violated need a solver.
        matrix, targets = feasible.inequalities, goal.reference.copy()
        _, block = connected_components(abs(matrix).T @ abs(matrix), directed=False)
        block_of = block[matrix.indices[matrix.indptr[:-1]]]
        limits = np.broadcast_to(feasible.limits, block_of.shape)
        violated = np.unique(block_of[matrix @ targets[:, 0] > limits])
        if not len(violated):
            return Solution(targets, "none")
        rows, kept = np.isin(block, violated), np.isin(block_of, violated)
        part = dataclasses.replace(feasible, inequalities=matrix[kept][:, rows], limits=limits[kept])
        found = general.solve(part, "mse", [Term(targets[rows], goal.weights[rows])], None, "auto", deadline)
        if found is not None:
            targets[rows] = found.targets
        return found and dataclasses.replace(found, targets=targets)
