"""Asking a model about a shape constraint's probes, and telling violations from rounding."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.probes.coverage import Sweep
from mt_bench.auditing.probes.outliers import middle, robust_spread
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import Interactions, Ordered, Sampling, ShapeConstraint, Stencil

_TOLERANCE = 1e-5  # times the spread of the predictions: above float32 noise, below any real effect
_FAR_TOLERANCE = 1e-6  # times a prediction's distance from the median one: the float32 noise of a far-out row
_SUMMED_ROUNDINGS = 16  # how many roundings of its output a sum of many trees may be off by
CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Checks:
    """One stencil's n blocks of m checks."""

    anchors: Array  # (n,) positions in X
    stencil: Stencil
    responses: Array  # (n, slots)
    excess: Array  # (n, m) the violations, with rounding as 0
    counted: Array  # (n, m) which of them are above the tolerance


def tolerance_for(predictions: Array) -> float:
    return _TOLERANCE * robust_spread(predictions)


def probe(target: AuditTarget, sweep: Sweep, predictions: Array, n_copies: int, seed: int) -> Iterator[Checks]:
    """Make a sweep's checks, a bounded number of anchors at a time. `predictions` are those for X itself."""
    constraint = sweep.constraint
    sampling = Sampling(n_copies, "every", np.random.default_rng(seed), knots=sweep.knots)
    copies = len(constraint.levels) if isinstance(constraint, Ordered) else n_copies
    step = max(CELLS_AT_ONCE // ((copies + 1) * max(copies, target.rows.shape[1])), 1)
    for start in range(0, len(target.rows), step):
        anchors = np.arange(start, min(start + step, len(target.rows)))
        for drawn in constraint.compile(target.rows[anchors], target.schema, sampling):
            if len(drawn.terms):
                yield check(target, constraint, anchors, drawn, predictions)


def check(
    target: AuditTarget, constraint: ShapeConstraint, anchors: Array, drawn: Stencil, predictions: Array
) -> Checks:
    """Ask the model about one stencil's probes around the `anchors`."""
    is_about_sums = isinstance(constraint, Interactions)  # which binds gaps and codes too, and leaves no slack
    stencil = drawn if is_about_sums else _without_marks(target, drawn)
    responses, below, above = target.responses_and_rounding(anchors, stencil.values, constraint)
    if is_about_sums:
        below = _SUMMED_ROUNDINGS * below
        above = _SUMMED_ROUNDINGS * above
    # An output near 0 may be a difference of larger numbers, and carry their rounding.
    typical = target.rounding * middle(np.abs(responses).max(axis=1))
    with np.errstate(over="ignore"):
        excess = stencil.excess(responses)
        excess[excess <= np.maximum(_explained_by_rounding(stencil, below, above), typical)] = 0.0
    far = np.abs(_FAR_TOLERANCE * responses - _FAR_TOLERANCE * middle(predictions))
    counted = excess > np.maximum(_explained_by_rounding(stencil, far, far), tolerance_for(predictions))
    return Checks(anchors, stencil, responses, excess, counted)


def _without_marks(target: AuditTarget, stencil: Stencil) -> Stencil:
    """Void the checks on a probe that the model reads as a gap or a code."""
    is_mark = np.any([target.is_mark(position, values) for position, values in stencil.values.items()], axis=0)
    if not is_mark.any():
        return stencil
    return dataclasses.replace(stencil, active=stencil.active & ~is_mark[:, stencil.terms].any(axis=2))


def _explained_by_rounding(stencil: Stencil, below: Array, above: Array) -> Array:
    """How much of each check's excess would go if the outputs were lower by `below` or higher by `above`."""
    total = np.zeros(stencil.active.shape)
    for term, slots in enumerate(stencil.terms.T):
        weights = stencil.weights[..., term]
        slack = np.where(weights > 0, below[:, slots], above[:, slots])
        total += np.abs(weights) * np.where(weights == 0, 0.0, slack)
    return total
