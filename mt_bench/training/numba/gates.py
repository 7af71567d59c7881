"""The head of a network that gives coefficients: from its outputs to a score, and back.

`models.coefficients.gated_scores` is the same sum in NumPy.
"""

import math
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled
from mt_bench.training.numba.losses import CodedLoss, row_loss

_ONE = np.float32(1)


class Head(NamedTuple):
    """A network without basis functions has an empty one."""

    heights: Array  # (rows, functions)
    rests_low: Array  # (gates,)
    scales: Array  # (functions,) a mix is its parameter times this
    centres: Array  # (curves, functions) the mean of what a mix multiplies. Taking it off keeps the score's level still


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
    mixes = np.empty((n_curves, n_functions), np.float32)
    tops = np.zeros(n_curves, np.float32)  # of the curves that rest high
    centre = np.float32(0)
    for curve in range(n_curves):
        for function in range(n_functions):
            mixes[curve, function] = parameters[curve, function] * head.scales[function]
            centre += mixes[curve, function] * head.centres[curve, function]
            gradient[curve, function] = 0
        if curve > 0 and not head.rests_low[curve - 1]:
            tops[curve] = mixes[curve].sum()

    score = np.empty(1, np.float32)
    shares = np.ones(n_curves, np.float32)  # of each curve, that the row gets
    slopes = np.ones(n_curves, np.float32)  # of the score in each output
    share_errors = np.zeros(n_curves, np.float32)
    total_loss = 0.0
    for number, row in enumerate(rows):
        heights = head.heights[row]
        score[0] = outputs[number, 0] - centre
        for curve in range(n_curves):
            value = -tops[curve]
            for function in range(n_functions):
                value += mixes[curve, function] * heights[function]
            if curve > 0:
                gate = _ONE / (_ONE + math.exp(-outputs[number, curve]))
                shares[curve] = gate if head.rests_low[curve - 1] else _ONE - gate
                slopes[curve] = gate * (_ONE - gate) * abs(value)
            score[0] += shares[curve] * value

        weight = np.float32(weights[row] / len(rows))
        total_loss += weight * row_loss(score, targets[row], loss.code, loss.constants)
        error = weight * score[0]
        for curve in range(n_curves):
            outputs[number, curve] = error * slopes[curve]
            share_error = error * shares[curve]
            share_errors[curve] += share_error
            for function in range(n_functions):
                gradient[curve, function] += share_error * heights[function]

    for curve in range(n_curves):
        rests_high = curve > 0 and not head.rests_low[curve - 1]
        for function in range(n_functions):
            by_level = share_errors[0] * head.centres[curve, function] + rests_high * share_errors[curve]
            gradient[curve, function] = (gradient[curve, function] - by_level) * head.scales[function]
    return total_loss
