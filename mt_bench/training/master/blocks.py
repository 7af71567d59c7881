"""Projecting each block of a stencil onto its own inequalities, whatever their form."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.compiling import kernel
from mt_bench.constraints import Stencil


def project_blocks(stencil: Stencil, outputs: Array, margins: Array | float = 0.0, max_sweeps: int = 200) -> Array:
    """The nearest (n, k) outputs with `excess <= -margins`, by Hildreth's method (dual coordinate ascent).

    Blocks are small, so this converges in a few dozen sweeps, and a feasible block costs one.
    """
    weights = np.ascontiguousarray(np.broadcast_to(stencil.weights, (len(outputs), *stencil.terms.shape)))
    margins = np.ascontiguousarray(np.broadcast_to(margins - stencil.limits, stencil.active.shape), dtype=np.float64)
    projected = np.array(outputs, dtype=np.float64, order="C")
    _sweep(
        projected,
        np.ascontiguousarray(stencil.terms),
        weights.copy(),
        stencil.active.copy(),
        margins.copy(),
        max_sweeps,
    )
    return projected


@kernel(nogil=True)
def _sweep(outputs: Array, terms: Array, weights: Array, active: Array, margins: Array, max_sweeps: int) -> None:
    duals = np.empty(len(terms))
    for block in range(len(outputs)):
        duals[:] = 0.0
        first_change = 0.0
        for _ in range(max_sweeps):
            change = 0.0
            for row in range(len(terms)):
                if not active[block, row]:
                    continue
                excess, norm = margins[block, row], 0.0
                for term in range(terms.shape[1]):
                    excess += weights[block, row, term] * outputs[block, terms[row, term]]
                    norm += weights[block, row, term] ** 2
                step = max(excess / norm, -duals[row])
                if step != 0.0:
                    duals[row] += step
                    change = max(change, abs(step))
                    for term in range(terms.shape[1]):
                        outputs[block, terms[row, term]] -= step * weights[block, row, term]
            first_change = first_change or change
            if change <= 1e-6 * first_change:
                break
