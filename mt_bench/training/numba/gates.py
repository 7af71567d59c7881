"""The head of a network that gives coefficients: from its outputs to a score, and back.

`models.coefficients.gated_scores` is the same sum in NumPy.
"""

from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled, sigmoid
from mt_bench.models.kernels.products import multiply, transpose
from mt_bench.training.numba.losses import CodedLoss, row_loss

_ONE = np.float32(1)


class Head(NamedTuple):
    """A network without basis functions has an empty one."""

    heights: Array  # (rows, functions)
    rests_low: Array  # (gates,)
    scales: Array  # (functions,) a mix is its parameter times this
    centres: Array  # (curves, functions) the mean of what a mix multiplies. Taking it off keeps the score's level still


@compiled
def _rests_high(head: Head, curve: int) -> bool:
    return curve > 0 and not head.rests_low[curve - 1]


@compiled
def _apply_gates(head: Head, mixes: Array, outputs: Array, curves: Array, shares: Array, scores: Array) -> None:
    """Add each curve's share to `scores`, and overwrite `outputs` with the score's slopes. All are (curves, rows)."""
    for row in range(len(scores)):
        scores[row] += outputs[0, row] + curves[0, row]
        shares[0, row] = 1
        outputs[0, row] = 1
    for curve in range(1, len(curves)):
        rests_high = _rests_high(head, curve)
        top = mixes[curve].sum() if rests_high else np.float32(0)
        for row in range(len(scores)):
            gate = sigmoid(outputs[curve, row], _ONE)
            value = curves[curve, row] - top
            share = _ONE - gate if rests_high else gate
            scores[row] += share * value
            shares[curve, row] = share
            outputs[curve, row] = gate * (_ONE - gate) * abs(value)


@compiled
def through_head(
    head: Head,
    parameters: Array,
    outputs: Array,
    rows: Array,
    targets: Array,
    weights: Array,
    loss: CodedLoss,
    gradient: Array,
) -> float:
    """Return the batch's loss. Overwrite `outputs` with their gradient, and `gradient` with the parameters'."""
    n_curves, n_functions = parameters.shape
    n_rows = len(rows)
    mixes = np.empty((n_curves, n_functions), np.float32)
    centre = np.float32(0)
    for curve in range(n_curves):
        for function in range(n_functions):
            mixes[curve, function] = parameters[curve, function] * head.scales[function]
            centre += mixes[curve, function] * head.centres[curve, function]

    # There are few curves, so the rows go last, where they fill the vector registers.
    heights = np.empty((n_rows, n_functions), np.float32)
    for number in range(n_rows):
        row_heights = head.heights[rows[number]]
        for function in range(n_functions):
            heights[number, function] = row_heights[function]
    heights_by_function = np.empty((n_functions, n_rows), np.float32)
    transpose(heights, heights_by_function)
    curves = np.empty((n_curves, n_rows), np.float32)
    multiply(mixes, heights_by_function, curves)
    slopes = np.empty((n_curves, n_rows), np.float32)
    transpose(outputs, slopes)
    shares = np.empty((n_curves, n_rows), np.float32)
    scores = np.full(n_rows, -centre, np.float32)
    _apply_gates(head, mixes, slopes, curves, shares, scores)

    total_loss = 0.0
    for number, row in enumerate(rows):
        weight = np.float32(weights[row] / n_rows)
        total_loss += weight * row_loss(scores[number : number + 1], targets[row], loss.code, loss.constants)
        error = weight * scores[number]
        for curve in range(n_curves):
            outputs[number, curve] = error * slopes[curve, number]
            shares[curve, number] *= error

    multiply(shares, heights, gradient)
    total_error = shares[0].sum()
    for curve in range(n_curves):
        by_top = shares[curve].sum() if _rests_high(head, curve) else np.float32(0)
        for function in range(n_functions):
            by_centre = total_error * head.centres[curve, function]
            gradient[curve, function] = (gradient[curve, function] - by_top - by_centre) * head.scales[function]
    return total_loss
