"""Searching for the worst violation of a model that can only be asked.

A small population of rows evolves: those that come nearest to a violation, or have the largest, get children with a few
cells changed. Under a direction, each also has a window on the feature, which narrows around its least slope.

A member takes each of its cells from one of the audited rows, and is stored as the *ranks* of those cells in their
columns. Its window is a pair of shares, from 0 to 1, of the feature's range.
"""

from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.probes.checks import Checks, check
from mt_bench.auditing.probes.coverage import Coverage
from mt_bench.auditing.probes.witness import Witness, larger
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import Sampling, ShapeConstraint, Stencil
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.constraints.stencil import along_knots, chain

_N_ROUNDS = 30
_N_MEMBERS = 48
_N_PARENTS = 8  # the best members, which live on unchanged
_N_FRESH = 8  # members that are drawn anew in each round
_N_POINTS = 10  # in a window
_NARROWEST = 1e-7  # of a window

# How a member differs from its parent. The two highest of the four numbers that are drawn both change cells.
_UNCHANGED, _NARROW_WINDOW, _REDRAW_WINDOW, _CHANGE_CELLS = range(-1, 3)


@dataclass(frozen=True)
class SearchResult:
    witness: Witness | None
    n_checks: int


def search(target: AuditTarget, constraint: ShapeConstraint, predictions: Array, seed: int) -> SearchResult:
    """`predictions` are those for the target's own rows."""
    rng = np.random.default_rng(seed)
    n_rows, n_columns = target.rows.shape
    has_windows = isinstance(constraint, Monotonic)
    rows_by_rank = np.argsort(target.rows_with_gaps, axis=0, stable=True)
    ranks = np.argsort(rows_by_rank, axis=0)[rng.integers(n_rows, size=_N_MEMBERS)]
    windows = np.tile([0.0, 1.0], (_N_MEMBERS, 1))
    witness = None
    n_checks = 0

    for _ in range(_N_ROUNDS):
        members = target.mixed(np.take_along_axis(rows_by_rank, ranks, axis=0))
        widths = np.diff(windows)
        shares = windows[:, :1] + widths * np.linspace(0, 1, _N_POINTS)
        fitness = np.full(_N_MEMBERS, -np.inf)
        for stencil in _stencils(target, members, constraint, shares, rng):
            checks = check(members, constraint, np.arange(_N_MEMBERS), stencil, predictions)
            witness = larger(witness, Witness.worst_of(members, checks))
            n_checks += int(checks.stencil.active.sum())
            fitness_of_checks = _fitness(checks, widths if has_windows else 1.0)
            fitness = np.maximum(fitness, fitness_of_checks.max(axis=1))

        parents = _choose_parents(fitness, rng)
        mutations = rng.integers(4, size=_N_MEMBERS)
        mutations[:_N_PARENTS] = _UNCHANGED
        ranks = _with_changed_cells(ranks[parents], mutations, n_rows, rng)
        windows = windows[parents]
        if has_windows:  # a direction has just one stencil
            best_pairs = stencil.terms[fitness_of_checks.argmax(axis=1)]
            stretches = np.take_along_axis(shares, best_pairs, axis=1)[parents]
            windows = _with_changed_windows(windows, stretches, mutations, rng)
        ranks[-_N_FRESH:] = rng.integers(n_rows, size=(_N_FRESH, n_columns))
        windows[-_N_FRESH:] = np.sort(rng.uniform(-0.5, 1.5, (_N_FRESH, 2))).clip(0, 1)
    return SearchResult(witness, n_checks)


def _stencils(
    target: AuditTarget, members: AuditTarget, constraint: ShapeConstraint, shares: Array, rng: np.random.Generator
) -> list[Stencil]:
    if not isinstance(constraint, Monotonic):
        stencils = constraint.compile(members.rows, members.schema, Sampling(6, "every", rng))
        return [stencil for stencil in stencils if len(stencil.terms)]
    position = target.schema.position(constraint.feature)
    seen = Coverage.of(target.seen(position), constraint.probed).values
    even = np.linspace(0, 1, 65)
    # Half of the knots follow the data, and half are spread over the range.
    knots = np.union1d(along_knots(seen, even), along_knots(seen[[0, -1]], even))
    values = along_knots(knots, shares)
    if constraint.whole:
        values = values.round().clip(np.ceil(seen[0]), np.floor(seen[-1]))
    return [chain({position: values}, values, np.full(len(values), -1), "every", constraint.sign)]


def _fitness(checks: Checks, widths: Array | float) -> Array:
    """Of each member's checks. A violation counts by its size, and anything else by its slope."""
    stencil = checks.stencil
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        slopes = stencil.excess(checks.responses) / np.reshape(widths, (-1, 1)) / np.ptp(stencil.terms, axis=1)
    nearness = np.where(stencil.active, np.minimum(np.nan_to_num(slopes), 0), -np.inf)
    return np.where(checks.counted, checks.excess, nearness)


def _choose_parents(fitness: Array, rng: np.random.Generator) -> Array:
    """The parent of each member of the next round. The fittest come first, with ties broken by chance."""
    fittest = np.lexsort((rng.random(_N_MEMBERS), -fitness))[:_N_PARENTS]
    return np.concatenate([fittest, rng.choice(fittest, _N_MEMBERS - _N_PARENTS)])


def _with_changed_cells(ranks: Array, mutations: Array, n_rows: int, rng: np.random.Generator) -> Array:
    """A cell or two move, by between a hundredth and all of their column's ranks."""
    steps = rng.normal(size=ranks.shape) * n_rows * 10 ** rng.uniform(-2, 0, (_N_MEMBERS, 1))
    is_moved = (mutations[:, None] >= _CHANGE_CELLS) & (rng.random(ranks.shape) < 1.5 / ranks.shape[1])
    return np.asarray(np.clip(ranks + is_moved * steps.round().astype(int), 0, n_rows - 1))


def _with_changed_windows(windows: Array, stretches: Array, mutations: Array, rng: np.random.Generator) -> Array:
    """A new window lies around the stretch between the two points of the parent's best check."""
    lower, upper = stretches.T
    random_margins = 1.5 * np.diff(windows)[:, 0] * rng.random(_N_MEMBERS)
    margins = np.where(mutations == _NARROW_WINDOW, upper - lower, random_margins) + _NARROWEST
    new_lower = lower - margins * rng.uniform(0.3, 1)
    new_upper = upper + margins * rng.uniform(0.3, 1)
    is_changed = np.isin(mutations, (_NARROW_WINDOW, _REDRAW_WINDOW))
    return np.where(is_changed[:, None], np.column_stack([new_lower, new_upper]).clip(0, 1), windows)
