"""The α step, the β step and the projection, each sent to the fastest solver that is exact for it."""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.sparse.csgraph import connected_components
from scipy.special import expit, logit

from mt_bench._utils.arrays import Array
from mt_bench.errors import InfeasibleError
from mt_bench.training.master import assignment, general
from mt_bench.training.master.duals import project_by_multipliers
from mt_bench.training.master.limits import Deadline
from mt_bench.training.master.problem import (
    CLIP,
    HARD_LOSSES,
    Budget,
    FeasibleSet,
    Loss,
    Solution,
    Term,
    blend,
    summed_costs,
)
from mt_bench.training.master.stars import find_stars

TIE_BREAK = 1e-6  # the weight of the predictions, which gives a value to rows that the objective leaves free
_LEAST_DOUBT = 0.02  # so that even a sure row can move


class Master:
    """Solves the steps for fixed labels and constraints.

    `labels` has weight 0 on unlabelled rows. `prediction_weights` are the weights of L(z, p). With `on_logit`
    the inequalities bind the log-odds of z, and the MSE is replaced by its second-order form on that scale.
    `on_log` does the same for the logarithm of z.
    With `spares_sure_rows`, the MSE of two classes charges more for moving a row whose class is not in doubt.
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
        on_log: bool = False,
        spares_sure_rows: bool = False,
    ) -> None:
        general.require_capable(solver, loss)
        self._feasible = feasible
        self._labels = labels
        self._prediction_weights = prediction_weights
        self._loss = loss
        self._solver = solver
        self._time_limit = time_limit
        self._on_logit = on_logit
        self._on_log = on_log
        self._spares_sure_rows = spares_sure_rows
        only_compares_rows = not feasible.rules and not np.any(feasible.limits)
        may_use_stars = solver == "auto" and only_compares_rows and feasible.n_classes <= 2
        stars = find_stars(feasible.inequalities) if may_use_stars else None
        self._stars = None if feasible.totals else stars
        self._stars_beside_totals = stars

    def move_bounds(self, feasible: FeasibleSet) -> None:
        """Solve the next steps for other totals and rules. The inequalities must be the same."""
        self._feasible = feasible

    def alpha_step(self, predictions: Array, alpha: float) -> Solution:
        """Minimise L(z, y) + L(z, p) / α."""
        return self._alpha_step(predictions, alpha, Deadline(self._time_limit))

    def projection(self, fallback: Array) -> Solution:
        """Minimise L(z, y). Rows that this leaves free stay near `fallback`."""
        return replace(self.alpha_step(fallback, 1 / TIE_BREAK), step="projection")

    def beta_step(self, predictions: Array, beta: float) -> Solution | None:
        """Minimise L(z, y) subject to L(z, p) ≤ β. Return None if no feasible z is that near to p."""
        deadline = Deadline(self._time_limit)
        distance = Term(predictions, self._prediction_weights)
        projection = self._alpha_step(predictions, 1 / TIE_BREAK, deadline)
        solution: Solution | None
        if distance.value(self._loss, projection.targets) <= beta:
            solution = projection
        elif self._searches_alpha():
            solution = self._search_alpha(distance, beta, deadline)
        else:
            solution = self._solve([self._labels, distance.scaled(TIE_BREAK)], deadline, budget=(distance, beta))
        return None if solution is None else replace(solution, step="beta")

    def _alpha_step(self, predictions: Array, alpha: float, deadline: Deadline) -> Solution:
        terms = [self._labels, Term(predictions, self._prediction_weights / alpha)]
        solution = self._solve(terms, deadline)
        if solution is None:
            raise InfeasibleError(
                f"No targets satisfy {' and '.join(self._feasible.names)} together under the {self._loss} loss. "
                "Loosen or remove one of them."
            )
        return solution

    def _searches_alpha(self) -> bool:
        """Under a strictly convex loss, the β step is the α step at which the distance equals β.

        That search is used unless one call of a solver with a quadratic constraint does the job.
        """
        if self._loss == "mae" or self._loss in HARD_LOSSES:
            return False
        is_on_link = self._on_logit or self._on_log
        return self._stars is not None or is_on_link or self._loss != "mse" or self._solver in ("highs", "osqp")

    def _search_alpha(self, distance: Term, beta: float, deadline: Deadline) -> Solution | None:
        def step(log_alpha: float) -> Solution:
            return self._alpha_step(distance.reference, np.exp(log_alpha), deadline)

        def slack(log_alpha: float) -> float:
            return beta - distance.value(self._loss, step(log_alpha).targets)

        log_limit = -np.log(TIE_BREAK)
        if slack(-log_limit) < 0:
            return None
        return step(brentq(slack, -log_limit, log_limit + 1e-9, xtol=1e-6))

    def _solve(self, terms: list[Term], deadline: Deadline, budget: Budget | None = None) -> Solution | None:
        """Minimise the sum of `terms`. Return None if that is infeasible."""
        if self._on_logit:
            return self._nearest_on_logit(blend(terms), deadline)
        if self._on_log:
            return self._nearest_on_log(blend(terms), deadline)
        if budget is None and self._loss == "mse":
            goal = _by_doubt(blend(terms)) if self._spares_sure_rows else blend(terms)
            return self._nearest(goal, self._feasible, deadline)
        if budget is None and self._stars and self._loss == "reversed_cross_entropy":
            # Under order constraints all Bregman divergences share the minimiser of the MSE.
            goal = blend(terms)
            probabilities = self._stars.project(goal.reference[:, 0], goal.weights).clip(CLIP, 1 - CLIP)
            return Solution(probabilities[:, None], "stars")
        if budget is None and self._stars and self._loss in HARD_LOSSES:
            # The cheapest upper set is where the isotonic regression of the gains is positive.
            costs = summed_costs(self._loss, terms)
            gains = costs[:, 0] - costs[:, 1]
            is_positive = self._stars.project(gains, np.ones(len(gains))) > 0
            return Solution(is_positive[:, None].astype(float), "stars")
        if self._is_assignment():
            return self._assign(terms, budget, deadline)
        return general.solve(self._feasible, self._loss, terms, budget, self._solver, deadline)

    def _is_assignment(self) -> bool:
        """Whether the targets are classes, and the constraints only count the rows of each."""
        feasible = self._feasible
        if self._loss not in HARD_LOSSES or self._solver != "auto" or feasible.inequalities.shape[0]:
            return False
        return bool(feasible.totals) and not feasible.rules

    def _assign(self, terms: list[Term], budget: Budget | None, deadline: Deadline) -> Solution | None:
        class_budget = None
        if budget is not None:
            term, limit = budget
            class_budget = (summed_costs(self._loss, [term]), limit)
        solution = assignment.assign(self._feasible.totals, summed_costs(self._loss, terms), class_budget, deadline)
        if solution is not None and self._feasible.n_classes == 2:
            return replace(solution, targets=solution.targets[:, 1:])
        return solution

    def _nearest_on_logit(self, goal: Term, deadline: Deadline) -> Solution | None:
        probabilities = np.clip(goal.reference, CLIP, 1 - CLIP)
        slopes = (probabilities * (1 - probabilities))[:, 0]
        logit_goal = Term(logit(probabilities), goal.weights * slopes**2)
        solution = self._nearest(logit_goal, replace(self._feasible, n_classes=0), deadline)
        return None if solution is None else replace(solution, targets=expit(solution.targets))

    def _nearest_on_log(self, goal: Term, deadline: Deadline) -> Solution | None:
        rates = np.maximum(goal.reference, CLIP)
        log_goal = Term(np.log(rates), goal.weights * rates[:, 0] ** 2)
        solution = self._nearest(log_goal, self._feasible, deadline)
        return None if solution is None else replace(solution, targets=np.exp(solution.targets))

    def _nearest(self, goal: Term, feasible: FeasibleSet, deadline: Deadline) -> Solution | None:
        """The weighted least-squares projection of `goal`."""
        if self._stars:
            return Solution(self._stars.project(goal.reference[:, 0], goal.weights)[:, None], "stars")
        if self._solver == "auto" and feasible.totals:
            solution = project_by_multipliers(goal, feasible, self._stars_beside_totals)
            if solution is not None:
                return solution
        if self._solver != "auto" or feasible.binds_real_rows or feasible.n_classes > 2:
            return general.solve(feasible, "mse", [goal], None, self._solver, deadline)
        return _project_violated_blocks(goal, feasible, deadline)


def _by_doubt(goal: Term) -> Term:
    """The second-order form of the cross-entropy. A group's probabilities then move as if their log-odds did."""
    probabilities = goal.reference[:, 0]
    return Term(goal.reference, goal.weights / (probabilities * (1 - probabilities) + _LEAST_DOUBT))


def _project_violated_blocks(goal: Term, feasible: FeasibleSet, deadline: Deadline) -> Solution | None:
    """Blocks of rows that no inequality links are independent, so only those that are violated need a solver."""
    matrix = feasible.inequalities
    targets = goal.reference.copy()
    _, block_of_row = connected_components(abs(matrix).T @ abs(matrix), directed=False)
    first_rows = matrix.indices[matrix.indptr[:-1]]
    block_of_inequality = block_of_row[first_rows]
    limits = np.broadcast_to(feasible.limits, block_of_inequality.shape)
    violated_blocks = np.unique(block_of_inequality[matrix @ targets[:, 0] > limits])
    if len(violated_blocks) == 0:
        return Solution(targets, "none")

    rows = np.isin(block_of_row, violated_blocks)
    inequalities = np.isin(block_of_inequality, violated_blocks)
    smaller = replace(feasible, inequalities=matrix[inequalities][:, rows], limits=limits[inequalities])
    solution = general.solve(smaller, "mse", [Term(targets[rows], goal.weights[rows])], None, "auto", deadline)
    if solution is None:
        return None
    targets[rows] = solution.targets
    return replace(solution, targets=targets)
