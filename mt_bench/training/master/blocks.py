"""Projecting each block of a stencil onto its own inequalities, whatever their form."""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.compiling import kernel
from mt_bench.constraints import Stencil


def project_blocks(stencil: Stencil, outputs: Array, margins: Array | float = 0.0, max_sweeps: int = 200) -> Array:
    """The nearest (n, k) outputs with `excess <= -margins`, by Hildreth's method (dual coordinate ascent).

    Blocks are small, so this converges in a few dozen sweeps, and a feasible block costs one.
    """
    # The copies are contiguous and writable, which is the one form that the kernel is compiled for.
    weights = np.broadcast_to(stencil.weights, (len(outputs), *stencil.terms.shape)).copy()
    offsets = np.broadcast_to(margins - stencil.limits, stencil.active.shape).astype(np.float64, order="C")
    projected = np.array(outputs, dtype=np.float64, order="C")
    _project(projected, np.ascontiguousarray(stencil.terms), weights, stencil.active.copy(), offsets, max_sweeps)
    return projected


@kernel(nogil=True)
def _project(outputs: Array, terms: Array, weights: Array, active: Array, offsets: Array, max_sweeps: int) -> None:
    """Move `outputs` in place, until each active inequality's weighted sum plus its offset is at most 0."""
    n_inequalities, n_terms = terms.shape
    duals = np.empty(n_inequalities)
    for block in range(len(outputs)):
        duals[:] = 0.0
        first_change = 0.0
        for sweep in range(max_sweeps):
            change = 0.0
            for row in range(n_inequalities):
                if not active[block, row]:
                    continue
                excess = offsets[block, row]
                squared_norm = 0.0
                for term in range(n_terms):
                    excess += weights[block, row, term] * outputs[block, terms[row, term]]
                    squared_norm += weights[block, row, term] ** 2
                step = max(excess / squared_norm, -duals[row])
                if step != 0.0:
                    duals[row] += step
                    change = max(change, abs(step))
                    for term in range(n_terms):
                        outputs[block, terms[row, term]] -= step * weights[block, row, term]
            if sweep == 0:
                first_change = change
            if change <= 1e-6 * first_change:
                break
