"""Giving each row one class under population constraints, fast.

The constraints see only how much of each group takes each class. So the LP is solved on *buckets* of rows that count
alike, and a bucket is split whenever the LP's prices make its rows prefer different classes. When none is split, the
solution is optimal for the full LP. Rounding it moves a few rows; if that breaks a limit, the limit is
tightened by as much and the LP solved again. (HiGHS needs minutes to find an integer solution by itself.) Where one
row is a large part of a limit, a small integer search decides the rows that are nearest to a tie.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import Totals
from mt_bench.errors import SolverError
from mt_bench.training.master.limits import Deadline, is_worth_keeping
from mt_bench.training.master.problem import Solution

_EXACT_ROWS = 60  # up to here the integer programme is solved to optimality instead
_SEARCHABLE_ROWS = 1000  # and up to here where rounding fails, as one row can be a large share of a small group
_REPAIRS = 30
_DEEPEST_CUT = 0.25  # of a bound. Beyond that, one row counts for so much that rounding is a poor guide
_N_DOUBTFUL = 20  # kinds in each bucket, which an integer search then places one by one
_DOUBTFUL_GAP = 1e-3  # relative to the cost, at which that search ends
_MOST_NODES = 20_000  # of an integer search that has no time limit. Unlike seconds, they are the same on any machine
_OPTIMAL, _AT_LIMIT, _INFEASIBLE, _OTHER = 0, 1, 2, 4  # linprog's statuses


@dataclass(frozen=True)
class _Buckets:
    """Sets of rows, with their mean cost and budget use for each class.

    `masses` has a column for each group of each constraint, with the mean weight that a bucket's rows have there.
    """

    masses: sparse.csr_array
    counts: Array
    costs: Array
    usage: Array

    def merge(self, labels: Array) -> "_Buckets":
        """One bucket for each label."""
        counts = np.bincount(labels, self.counts)
        averaging = sparse.csr_array((self.counts / counts[labels], (labels, np.arange(len(labels)))))
        return _Buckets(averaging @ self.masses, counts, averaging @ self.costs, averaging @ self.usage)


class _Programme:
    """The constraints, as rows over the weight of each class in each group and over the gaps' absolute values."""

    def __init__(self, all_totals: tuple[Totals, ...], n_classes: int, budget: float, deadline: Deadline) -> None:
        n_rows = len(all_totals[0].groups)
        on_counts = []
        on_absolute_gaps = []
        limits = []
        for totals in all_totals:
            gaps = sparse.kron(totals.contrast * n_rows / totals.sizes, sparse.eye(n_classes))
            n_gaps, n_counts = gaps.shape
            offsets = np.broadcast_to(totals.offset, (len(totals.sizes), n_classes))
            shift = n_rows * (totals.contrast @ offsets).ravel()
            if totals.summed:  # each absolute value is at least its gap and minus its gap, and their sum is bounded
                on_counts.append(sparse.vstack([gaps, -gaps, sparse.csr_array((1, n_counts))]))
                on_absolute_gaps.append(sparse.vstack([-sparse.eye(n_gaps), -sparse.eye(n_gaps), np.ones((1, n_gaps))]))
                limits += [-shift, shift, np.array([totals.bound * n_rows])]
            else:
                on_counts.append(gaps)
                on_absolute_gaps.append(sparse.csr_array((n_gaps, 0)))
                limits.append(totals.bound * n_rows - shift)
        self._on_counts = sparse.block_diag(on_counts, format="csr")
        self._on_absolute_gaps = sparse.block_diag(on_absolute_gaps)
        self._limits = np.append(np.concatenate(limits), budget)
        self._deadline = deadline

    def solve(self, buckets: _Buckets, *, integral: bool = False, gap: float = 1e-9) -> Any:
        """SciPy's result. The variables are each bucket's count of each class, and then the gaps' absolute values."""
        n_buckets, n_classes = buckets.costs.shape
        n_gaps = self._on_absolute_gaps.shape[1]
        on_buckets = self._on_counts @ sparse.kron(buckets.masses.T, sparse.eye(n_classes))
        usage = sparse.csr_array(buckets.usage.reshape(1, -1))
        bucket_sums = sparse.kron(sparse.eye(n_buckets), np.ones((1, n_classes)))
        is_count = np.arange(buckets.costs.size + n_gaps) < buckets.costs.size
        options = {"time_limit": self._deadline.left("highs"), "mip_rel_gap": gap}
        limits_nodes = integral and self._deadline.is_unlimited
        if limits_nodes:
            options["mip_max_nodes"] = _MOST_NODES
        result = linprog(
            np.pad(buckets.costs.ravel(), (0, n_gaps)),
            A_ub=sparse.block_array([[on_buckets, self._on_absolute_gaps], [usage, None]]),
            b_ub=self._limits,
            A_eq=sparse.hstack([bucket_sums, sparse.csr_array((n_buckets, n_gaps))]),
            b_eq=buckets.counts,
            integrality=is_count if integral else None,
            options=options,
        )
        if limits_nodes and result.status == _OTHER and result.x is not None:
            result.status = _AT_LIMIT  # SciPy has no status for the limit on nodes
        # An unfinished LP has neither a feasible point nor prices. An unfinished integer search may have targets.
        if result.status == _AT_LIMIT and (result.x is None or not integral):
            raise self._deadline.missed("highs")
        if result.status not in (_OPTIMAL, _AT_LIMIT, _INFEASIBLE):
            raise SolverError(f"highs failed on the master problem ({result.message}). Choose another solver.")
        return result

    def reduced_costs(self, buckets: _Buckets, result: Any) -> Array:
        """What each class costs each bucket, at the prices that `result` puts on the constraints."""
        duals = result.ineqlin.marginals
        prices = (duals[:-1] @ self._on_counts).reshape(-1, buckets.costs.shape[1])
        return np.asarray(buckets.costs - buckets.masses @ prices - duals[-1] * buckets.usage)


class _Assignment:
    """One problem. Identical rows are interchangeable, so they form one *kind*, which is the smallest bucket.

    The rows of one *cell* have the same groups and weight, though not the same costs.
    """

    def __init__(
        self, all_totals: tuple[Totals, ...], costs: Array, usage: Array, usage_limit: float, deadline: Deadline
    ) -> None:
        self._all_totals = all_totals
        self._costs = costs / (np.abs(costs).mean() or 1.0)
        self._usage = usage
        self._usage_limit = usage_limit
        self._deadline = deadline
        self._n_rows, self._n_classes = costs.shape
        groups_and_weights = [key for totals in all_totals for key in (totals.groups, totals.masses)]
        self._cell_of_row = _number_combinations(*groups_and_weights)
        self._kind_of_row = _number_combinations(self._cell_of_row, *costs.T, *usage.T)
        masses = sparse.hstack([totals.membership.T for totals in all_totals], format="csr")
        single_rows = _Buckets(masses, np.ones(self._n_rows), self._costs, usage * self._n_rows)
        self._kinds = single_rows.merge(self._kind_of_row)

    def _programme(self, cuts: Array) -> _Programme:
        """With each constraint's bound, and then the budget, tightened by its entry of `cuts`."""
        pairs = zip(self._all_totals, cuts[:-1], strict=True)
        tightened = tuple(replace(totals, bound=totals.bound - cut) for totals, cut in pairs)
        budget = (self._usage_limit - cuts[-1]) * self._n_rows
        return _Programme(tightened, self._n_classes, budget, self._deadline)

    def solve_exactly(self) -> Solution | None:
        """By an integer search. None if infeasible."""
        no_cuts = np.zeros(len(self._all_totals) + 1)
        result = self._programme(no_cuts).solve(self._kinds, integral=True)
        if result.x is None:
            return None
        targets = _rounded_targets(result, self._kind_of_row, self._n_classes)
        if result.status == _OPTIMAL:
            return Solution(targets, "highs")
        gap = result.fun - result.get("mip_dual_bound", -np.inf)
        if not is_worth_keeping(targets, self._costs, gap):
            raise self._deadline.missed("highs")
        return Solution(targets, "highs", "user_limit")

    def solve_by_rounding(self) -> Solution | None:
        """None if even fractions of rows are infeasible. If they are not but no rounding is, `_RoundingError`."""
        kinds = self._kinds
        _, row_of_kind = np.unique(self._kind_of_row, return_index=True)
        cell_of_kind = self._cell_of_row[row_of_kind]
        sides = [_sides(totals)[row_of_kind] for totals in self._all_totals]
        bucket_of_kind = _number_combinations(*sides, kinds.costs.argmin(axis=1), kinds.usage.argmin(axis=1))
        cuts = np.zeros(len(self._all_totals) + 1)
        deepest_cuts = [_DEEPEST_CUT * totals.bound if totals.bound > 0 else np.inf for totals in self._all_totals]
        has_searched = False
        for _ in range(_REPAIRS):
            result, bucket_of_kind = _solve_relaxation(self._programme(cuts), kinds, cell_of_kind, bucket_of_kind)
            if result.x is None:
                if not cuts.any():
                    return None
                break  # only the tightened limits are infeasible, which proves nothing about the real ones
            targets = _rounded_targets(result, bucket_of_kind[self._kind_of_row], self._n_classes)
            excesses = self._excesses(targets)
            if excesses.max() <= 1e-9:
                return Solution(targets, "highs", "rounded_lp")
            cuts = np.where(excesses > 1e-9, 1.2 * cuts + excesses, cuts)
            if not has_searched and (cuts[:-1] > deepest_cuts).any():
                has_searched = True
                if solution := self._search_doubtful(cell_of_kind, bucket_of_kind):
                    return solution
        raise _RoundingError

    def _search_doubtful(self, cell_of_kind: Array, bucket_of_kind: Array) -> Solution | None:
        """An integer search over the LP's buckets, from each of which the kinds that are nearest to a tie are split."""
        programme = self._programme(np.zeros(len(self._all_totals) + 1))
        result, bucket_of_kind = _solve_relaxation(programme, self._kinds, cell_of_kind, bucket_of_kind)
        reduced_costs = np.sort(programme.reduced_costs(self._kinds, result), axis=1)
        leads = pd.Series(reduced_costs[:, 1] - reduced_costs[:, 0])
        ranks = leads.groupby(bucket_of_kind).rank(method="first").to_numpy()
        finer = _number_combinations(bucket_of_kind, ranks.clip(max=_N_DOUBTFUL + 1))
        try:
            result = programme.solve(self._kinds.merge(finer), integral=True, gap=_DOUBTFUL_GAP)
        except SolverError:  # rounding may still succeed
            return None
        if result.x is None:
            return None
        targets = _rounded_targets(result, finer[self._kind_of_row], self._n_classes)
        return Solution(targets, "highs", "rounded_lp") if self._excesses(targets).max() <= 1e-9 else None

    def _excesses(self, targets: Array) -> Array:
        """Over each constraint's bound, and then over the budget."""
        over_bounds = [totals.value(targets) - totals.bound for totals in self._all_totals]
        over_budget = (self._usage * targets).sum() - self._usage_limit
        return np.array([*over_bounds, over_budget])


class _RoundingError(Exception):
    """No rounding of the LP's solution kept within the limits."""


def assign(
    all_totals: tuple[Totals, ...], costs: Array, budget: tuple[Array, float] | None, deadline: Deadline
) -> Solution | None:
    """One-hot targets of least cost, keeping the costs in `budget` within its limit. None if infeasible.

    With a budget, None is also the answer if no rounding keeps within it, as the caller can do without that step.
    """
    usage, usage_limit = budget or (np.zeros_like(costs), 0.0)
    problem = _Assignment(all_totals, costs, usage, usage_limit, deadline)
    if len(costs) <= _EXACT_ROWS:
        return problem.solve_exactly()
    with suppress(_RoundingError):
        return problem.solve_by_rounding()
    if budget is not None:
        return None
    if len(costs) <= _SEARCHABLE_ROWS:
        return problem.solve_exactly()
    names = " and ".join(totals.name for totals in all_totals)
    raise SolverError(
        f"No whole classes were found that satisfy {names}, though fractions of rows can. Loosen the bound, or search "
        "exactly with solver='highs' and a generous time_limit."
    )


def _sides(totals: Totals) -> Array:
    """A number for each row, which it shares with the rows that push every gap the same way.

    For a few groups that is the row's group. Thousands of groups along a number fall into a few stretches.
    """
    _, side_of_group = np.unique(np.sign(totals.contrast), axis=1, return_inverse=True)
    return np.asarray(side_of_group[totals.groups])


def _solve_relaxation(
    programme: _Programme, kinds: _Buckets, cell_of_kind: Array, bucket_of_kind: Array
) -> tuple[Any, Array]:
    """Solve the LP, splitting buckets until that changes nothing. Return its result, and the final buckets."""
    while True:
        result = programme.solve(kinds.merge(bucket_of_kind))
        if result.x is not None:
            reduced_costs = programme.reduced_costs(kinds, result)
            is_cheapest = reduced_costs <= reduced_costs.min(axis=1, keepdims=True) + 1e-9
            finer = _number_combinations(bucket_of_kind, is_cheapest.argmax(axis=1))
        else:
            # Buckets can be infeasible where rows are not, if their rows differ in their budget use or their cell.
            usage = pd.DataFrame(kinds.usage - kinds.usage[:, :1])
            is_above_mean = usage > usage.groupby(bucket_of_kind).transform("mean") + 1e-9
            finer = _number_combinations(bucket_of_kind, *is_above_mean.to_numpy().T)
            if finer.max() == bucket_of_kind.max():
                finer = _number_combinations(bucket_of_kind, cell_of_kind)
        if finer.max() == bucket_of_kind.max():
            return result, bucket_of_kind
        bucket_of_kind = finer


def _rounded_targets(result: Any, bucket_of_row: Array, n_classes: int) -> Array:
    """Round each bucket's class counts, keeping their sum, and deal the classes out to its rows."""
    n_buckets = bucket_of_row.max() + 1
    fractional_counts = result.x[: n_buckets * n_classes].reshape(n_buckets, n_classes)
    running_counts = np.round(fractional_counts.cumsum(axis=1))
    counts = np.diff(running_counts, axis=1, prepend=0).astype(np.int64)
    classes = np.repeat(np.tile(np.arange(n_classes), n_buckets), counts.ravel())
    # Rows in a bucket tie. A fixed shuffle keeps their order in the file from deciding who changes class.
    shuffled = np.random.default_rng(0).permutation(len(bucket_of_row))
    rows_by_bucket = shuffled[np.argsort(bucket_of_row[shuffled], stable=True)]
    targets = np.zeros((len(bucket_of_row), n_classes))
    targets[rows_by_bucket, classes] = 1
    return targets


def _number_combinations(*keys: Array) -> Array:
    """Number the distinct combinations of `keys` from 0."""
    numbers = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        codes, distinct = pd.factorize(key)
        numbers, _ = pd.factorize(numbers * len(distinct) + codes)
    return numbers
