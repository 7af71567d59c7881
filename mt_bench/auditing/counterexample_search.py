"""Searching for the worst violation of a model that can only be asked.

A small population of rows evolves: those that come nearest to a violation, or have the largest, get children with a few
cells changed. Under a direction, each also has a window on the feature, which narrows around its least slope.
"""

from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.coverage import Coverage
from mt_bench.auditing.probing import Checks, check
from mt_bench.auditing.target import AuditTarget
from mt_bench.auditing.witness import Witness, larger
from mt_bench.constraints import Sampling, ShapeConstraint, Stencil
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.constraints.stencil import along_knots, chain

ROUNDS = 30
_POPULATION, _PARENTS, _FRESH, _POINTS = 48, 8, 8, 10
_NARROWEST = 1e-7  # of a window


@dataclass(frozen=True)
class Climbed:
    witness: Witness | None
    n_checks: int


def climb(subject: AuditTarget, constraint: ShapeConstraint, predictions: Array, seed: int) -> Climbed:
    """`predictions` are those for the subject's own rows. A member takes each of its cells from one of those."""
    rng, (n_rows, n_columns) = np.random.default_rng(seed), subject.rows.shape
    orders = np.argsort(subject.rows_with_gaps, axis=0, stable=True)
    ranks, windows = (
        np.argsort(orders, axis=0)[rng.integers(n_rows, size=_POPULATION)],
        np.tile([0.0, 1.0], (_POPULATION, 1)),
    )
    best, n_checks = None, 0
    for _ in range(ROUNDS):
        view, merits = subject.mixed(np.take_along_axis(orders, ranks, axis=0)), np.full(_POPULATION, -np.inf)
        shares = windows[:, :1] + np.diff(windows) * np.linspace(0, 1, _POINTS)
        for stencil in _stencils(subject, view, constraint, shares, rng):
            checks = check(view, constraint, np.arange(_POPULATION), stencil, predictions)
            best, n_checks = larger(best, Witness.worst_of(view, checks)), n_checks + int(checks.stencil.active.sum())
            own, places = _merits(checks, np.diff(windows)[:, 0] if isinstance(constraint, Monotonic) else 1.0)
            merits = np.maximum(merits, own)
        parents = np.lexsort((rng.random(_POPULATION), -merits))[:_PARENTS]
        picked = np.concatenate([parents, rng.choice(parents, _POPULATION - _PARENTS)])
        ranks, windows = ranks[picked], windows[picked]
        kinds = np.where(np.arange(_POPULATION) < _PARENTS, -1, rng.integers(4, size=_POPULATION))
        moves = rng.normal(size=ranks.shape) * n_rows * 10 ** rng.uniform(-2, 0, (_POPULATION, 1))
        is_moved = (kinds[:, None] >= 2) & (rng.random(ranks.shape) < 1.5 / n_columns)
        ranks = np.clip(ranks + is_moved * moves.round().astype(int), 0, n_rows - 1)
        if isinstance(constraint, Monotonic):
            lower, upper = (shares[picked, ends] for ends in stencil.terms[places[picked]].T)
            reach = (
                np.where(kinds == 0, upper - lower, 1.5 * np.diff(windows)[:, 0] * rng.random(_POPULATION)) + _NARROWEST
            )
            changed = np.column_stack([lower - reach * rng.uniform(0.3, 1), upper + reach * rng.uniform(0.3, 1)]).clip(
                0, 1
            )
            windows = np.where(np.isin(kinds, (0, 1))[:, None], changed, windows)
        ranks[-_FRESH:], windows[-_FRESH:] = (
            rng.integers(n_rows, size=(_FRESH, n_columns)),
            np.sort(rng.uniform(-0.5, 1.5, (_FRESH, 2))).clip(0, 1),
        )
    return Climbed(best, n_checks)


def _stencils(
    subject: AuditTarget, view: AuditTarget, constraint: ShapeConstraint, shares: Array, rng: np.random.Generator
) -> list[Stencil]:
    if not isinstance(constraint, Monotonic):
        return [own for own in constraint.compile(view.rows, view.schema, Sampling(6, "every", rng)) if len(own.terms)]
    position = subject.schema.position(constraint.feature)
    values, even = Coverage.of(subject.seen(position), constraint.probed).values, np.linspace(0, 1, 65)
    along = along_knots(np.union1d(along_knots(values, even), along_knots(values[[0, -1]], even)), shares)
    along = along.round().clip(np.ceil(values[0]), np.floor(values[-1])) if constraint.whole else along
    return [chain({position: along}, along, np.full(len(along), -1), "every", constraint.sign)]


def _merits(checks: Checks, widths: Array | float) -> tuple[Array, Array]:
    """Each member's merit and its best check. A violation counts by its size, and anything else by its slope."""
    stencil = checks.stencil
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        slopes = stencil.excess(checks.responses) / np.reshape(widths, (-1, 1)) / np.ptp(stencil.terms, axis=1)
    merits = np.where(
        checks.counted, checks.excess, np.where(stencil.active, np.minimum(np.nan_to_num(slopes), 0), -np.inf)
    )
    return merits.max(axis=1), merits.argmax(axis=1)
