"""Asking a model about a shape constraint's probes, and telling violations from rounding."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.coverage import Sweep
from mt_bench.auditing.outliers import middle, robust_spread
from mt_bench.auditing.target import AuditTarget
from mt_bench.constraints import Ordered, Sampling, ShapeConstraint, Stencil

TOLERANCE = 1e-5  # times the spread of the predictions: above float32 noise, below any real effect
_FAR_TOLERANCE = 1e-6  # times a prediction's distance from the median one: the float32 noise of a far-out row
_CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Checks:
    """One stencil's n blocks of m checks."""

    anchors: Array  # (n,) positions in X
    stencil: Stencil
    responses: Array  # (n, slots)
    excess: Array  # (n, m) the violations, with rounding as 0
    counted: Array  # (n, m) which of them are above the tolerance


def tolerance_for(predictions: Array) -> float:
    return TOLERANCE * robust_spread(predictions)


def probe(subject: AuditTarget, sweep: Sweep, predictions: Array, n_copies: int, seed: int) -> Iterator[Checks]:
    """Make a sweep's checks, a bounded number of anchors at a time. `predictions` are those for X itself."""
    constraint = sweep.constraint
    sampling = Sampling(n_copies, "every", np.random.default_rng(seed), knots=sweep.knots)
    copies = len(constraint.levels) if isinstance(constraint, Ordered) else n_copies
    step = max(_CELLS_AT_ONCE // ((copies + 1) * max(copies, subject.rows.shape[1])), 1)
    for start in range(0, len(subject.rows), step):
        anchors = np.arange(start, min(start + step, len(subject.rows)))
        for drawn in constraint.compile(subject.rows[anchors], subject.schema, sampling):
            if len(drawn.terms):
                yield check(subject, constraint, anchors, drawn, predictions)


def check(
    subject: AuditTarget, constraint: ShapeConstraint, anchors: Array, drawn: Stencil, predictions: Array
) -> Checks:
    stencil = _without_marks(subject, drawn)
    responses, below, above = subject.responses_and_doubt(anchors, stencil.values, logit=constraint.on_logit)
    # An output near 0 may be a difference of larger numbers, and carry their rounding.
    typical = subject.rounding * middle(np.abs(responses).max(axis=1))
    with np.errstate(over="ignore"):
        excess = stencil.excess(responses)
        excess[excess <= np.maximum(_explained(stencil, below, above), typical)] = 0.0
    far = np.abs(_FAR_TOLERANCE * responses - _FAR_TOLERANCE * middle(predictions))
    counted = excess > np.maximum(_explained(stencil, far, far), tolerance_for(predictions))
    return Checks(anchors, stencil, responses, excess, counted)


def _without_marks(subject: AuditTarget, stencil: Stencil) -> Stencil:
    """Void the checks on a probe that the model reads as a gap or a code."""
    is_mark = np.any([subject.is_mark(position, values) for position, values in stencil.values.items()], axis=0)
    if not is_mark.any():
        return stencil
    return dataclasses.replace(stencil, active=stencil.active & ~is_mark[:, stencil.terms].any(axis=2))


def _explained(stencil: Stencil, below: Array, above: Array) -> Array:
    """How much of each check's excess would go if the outputs were lower by `below` or higher by `above`."""
    total = np.zeros(stencil.active.shape)
    for term, slots in enumerate(stencil.terms.T):
        weights = stencil.weights[..., term]
        total += np.abs(weights) * np.where(weights > 0, below[:, slots], np.where(weights < 0, above[:, slots], 0.0))
    return total
