"""Giving each row one class under population constraints, fast.

The constraints see only how many rows of each group take each class. So the LP is solved on *buckets* of rows,
and a bucket is split whenever the LP's prices make its rows prefer different classes. When none is split, the
solution is optimal for the full LP. Rounding it moves a few rows; if that breaks a limit, the limit is
tightened by as much and the LP solved again. (HiGHS needs minutes to find an integer solution by itself.)
"""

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
_MOST_NODES = 20_000  # of an integer search that has no time limit. Unlike seconds, they are the same on any machine
_OPTIMAL, _AT_LIMIT, _INFEASIBLE, _OTHER = 0, 1, 2, 4  # linprog's statuses


@dataclass(frozen=True)
class _Buckets:
    """Sets of rows from one cell (a combination of groups), with their mean cost and budget use for each class."""

    cells: Array
    counts: Array
    costs: Array
    usage: Array

    def merge(self, labels: Array) -> "_Buckets":
        counts = np.bincount(labels, self.counts)
        average = sparse.csr_array((self.counts / counts[labels], (labels, np.arange(len(labels)))))
        cells = np.zeros(len(counts), np.int64)
        cells[labels] = self.cells
        return _Buckets(cells, counts, average @ self.costs, average @ self.usage)


class _Programme:
    """The constraints, as rows over the number of each class in each cell and over the gaps' absolute values."""

    def __init__(
        self, totals: tuple[Totals, ...], member: Array, n_classes: int, budget: float, deadline: Deadline
    ) -> None:
        n_rows, on_counts, on_sizes, limits = len(totals[0].groups), [], [], []
        for each in totals:
            gaps = sparse.kron((each.contrast * n_rows / each.sizes)[:, each.groups[member]], sparse.eye(n_classes))
            n_gaps = gaps.shape[0]
            shift = n_rows * (each.contrast @ np.broadcast_to(each.offset, (len(each.sizes), n_classes))).ravel()
            if each.summed:
                on_counts += [gaps, -gaps, sparse.csr_array((1, gaps.shape[1]))]
                on_sizes.append(sparse.vstack([-sparse.eye(n_gaps), -sparse.eye(n_gaps), np.ones((1, n_gaps))]))
                limits += [-shift, shift, np.array([each.bound * n_rows])]
            else:
                on_counts.append(gaps)
                on_sizes.append(sparse.csr_array((n_gaps, 0)))
                limits.append(each.bound * n_rows - shift)
        self.on_counts, self.on_sizes = sparse.vstack(on_counts).tocsc(), sparse.block_diag(on_sizes)
        self.limits, self.deadline = np.append(np.concatenate(limits), budget), deadline

    def solve(self, buckets: _Buckets, *, integral: bool = False) -> Any:
        n_buckets, n_classes = buckets.costs.shape
        n_sizes = self.on_sizes.shape[1]
        columns = (buckets.cells[:, None] * n_classes + np.arange(n_classes)).ravel()
        usage = sparse.csr_array(buckets.usage.reshape(1, -1))
        each_placed = sparse.kron(sparse.eye(n_buckets), np.ones((1, n_classes)))
        options = {"time_limit": self.deadline.left("highs"), "mip_rel_gap": 1e-9}
        if integral and self.deadline.is_open:
            options["mip_max_nodes"] = _MOST_NODES
        result = linprog(
            np.pad(buckets.costs.ravel(), (0, n_sizes)),
            sparse.block_array([[self.on_counts[:, columns], self.on_sizes], [usage, None]]),
            self.limits,
            sparse.hstack([each_placed, sparse.csr_array((n_buckets, n_sizes))]),
            buckets.counts,
            integrality=np.arange(len(columns) + n_sizes) < len(columns) if integral else None,
            options=options,
        )
        if "mip_max_nodes" in options and result.status == _OTHER and result.x is not None:
            result.status = _AT_LIMIT  # SciPy has no status for the limit on nodes
        # An unfinished LP has neither a feasible point nor prices. An unfinished integer search may have targets.
        if result.status == _AT_LIMIT and (result.x is None or not integral):
            raise self.deadline.missed("highs")
        if result.status not in (_OPTIMAL, _AT_LIMIT, _INFEASIBLE):
            raise SolverError(f"highs failed on the master problem ({result.message}). Choose another solver.")
        return result

    def reduced_costs(self, buckets: _Buckets, result: Any) -> Array:
        duals = result.ineqlin.marginals
        prices = (duals[:-1] @ self.on_counts).reshape(-1, buckets.costs.shape[1])
        return np.asarray(buckets.costs - prices[buckets.cells] - duals[-1] * buckets.usage)


def assign(
    totals: tuple[Totals, ...], costs: Array, budget: tuple[Array, float] | None, seconds: float | Deadline
) -> Solution | None:
    """One-hot targets of least cost, keeping the costs in `budget` within its limit. None if infeasible.

    With a budget, None is also the answer if no rounding keeps within it, as the caller can do without that step.
    """
    (n_rows, n_classes), deadline = costs.shape, Deadline.of(seconds)
    usage, limit = budget or (np.zeros_like(costs), 0.0)
    cell = _number(*(each.groups for each in totals))
    member = np.unique(cell, return_index=True)[1]
    kind = _number(cell, *costs.T, *usage.T)  # identical rows are interchangeable
    costs = costs / (np.abs(costs).mean() or 1.0)
    kinds = _Buckets(cell, np.ones(n_rows), costs, usage * n_rows).merge(kind)

    def exactly() -> Solution | None:
        result = _Programme(totals, member, n_classes, limit * n_rows, deadline).solve(kinds, integral=True)
        if result.x is None:
            return None
        targets = _targets(result, kind, n_classes)
        if result.status == _OPTIMAL:
            return Solution(targets, "highs")
        if not is_worth_keeping(targets, costs, result.fun - result.get("mip_dual_bound", -np.inf)):
            raise deadline.missed("highs")
        return Solution(targets, "highs", "user_limit")

    if n_rows <= _EXACT_ROWS:
        return exactly()
    bucket = _number(kinds.cells, kinds.costs.argmin(axis=1), kinds.usage.argmin(axis=1))
    cuts = np.zeros(len(totals) + 1)
    for _ in range(_REPAIRS):
        tightened = tuple(replace(each, bound=each.bound - cut) for each, cut in zip(totals, cuts, strict=False))
        programme = _Programme(tightened, member, n_classes, (limit - cuts[-1]) * n_rows, deadline)
        result, bucket = _solve_relaxation(programme, kinds, bucket)
        if result.x is None:
            if not cuts.any():
                return None
            break  # only the tightened limits are infeasible, which proves nothing about the real ones
        targets = _targets(result, bucket[kind], n_classes)
        excess = np.array([*(each.value(targets) - each.bound for each in totals), (usage * targets).sum() - limit])
        if excess.max() <= 1e-9:
            return Solution(targets, "highs", "rounded_lp")
        cuts = np.where(excess > 1e-9, 1.2 * cuts + excess, cuts)
    if budget is not None:
        return None
    if n_rows <= _SEARCHABLE_ROWS:
        return exactly()
    raise SolverError(
        f"No whole classes were found that satisfy {' and '.join(each.name for each in totals)}, though fractions of "
        "rows can. Loosen the bound, or search exactly with solver='highs' and a generous time_limit."
    )


def _solve_relaxation(programme: _Programme, kinds: _Buckets, bucket: Array) -> tuple[Any, Array]:
    while True:
        result = programme.solve(kinds.merge(bucket))
        if result.x is not None:
            reduced = programme.reduced_costs(kinds, result)
            finer = _number(bucket, (reduced <= reduced.min(axis=1, keepdims=True) + 1e-9).argmax(axis=1))
        else:
            # Only the budget can make buckets infeasible where rows are not, so cut each by its use of it.
            uses = pd.DataFrame(kinds.usage - kinds.usage[:, :1])
            finer = _number(bucket, *(uses > uses.groupby(bucket).transform("mean") + 1e-9).to_numpy().T)
        if finer.max() == bucket.max():
            return result, bucket
        bucket = finer


def _targets(result: Any, bucket: Array, n_classes: int) -> Array:
    """Round each bucket's class counts, keeping their sum, and deal the classes out to its rows."""
    shares = result.x[: (bucket.max() + 1) * n_classes].reshape(-1, n_classes)
    counts = np.diff(np.round(shares.cumsum(axis=1)), axis=1, prepend=0).astype(np.int64).ravel()
    # Rows in a bucket tie. A fixed shuffle keeps their order in the file from deciding who changes class.
    shuffled = np.random.default_rng(0).permutation(len(bucket))
    rows = shuffled[np.argsort(bucket[shuffled], stable=True)]
    targets = np.zeros((len(bucket), n_classes))
    targets[rows, np.repeat(np.arange(counts.size) % n_classes, counts)] = 1
    return targets


def _number(*keys: Array) -> Array:
    """Number the distinct combinations of `keys` from 0."""
    numbers = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        codes, distinct = pd.factorize(key)
        numbers, _ = pd.factorize(numbers * len(distinct) + codes)
    return numbers
