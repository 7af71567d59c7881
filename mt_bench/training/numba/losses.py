"""The losses, as the compiled training loops take them. Each is tested against its `Objective`."""

import math
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled
from mt_bench.objectives.base import KernelLoss
from mt_bench.objectives.quantiles import NEAR
from mt_bench.objectives.tweedie import REACH

# "cross_entropy" and "brier" take logits and probability targets; "brier" is the MSE of the probabilities.
# The losses from "tweedie" on have a single score.
LOSS_CODES = {"mse": 0, "mae": 1, "cross_entropy": 2, "brier": 3, "tweedie": 4, "pinball": 5, "ordinal": 6}

_MSE, _MAE, _CROSS_ENTROPY, _BRIER, _TWEEDIE, _PINBALL, _ORDINAL = LOSS_CODES.values()
_ZERO = np.float32(0)
_ONE = np.float32(1)


class CodedLoss(NamedTuple):
    code: int
    constants: Array  # Tweedie's power, a quantile's level, or the scale and the cut points of ordered classes


def coded(loss: KernelLoss) -> CodedLoss:
    name, *constants = (loss,) if isinstance(loss, str) else loss
    return CodedLoss(LOSS_CODES[name], np.array(constants, float))


@compiled
def single_loss(score: float, target: float, loss: int, constants: Array) -> tuple[float, float, float]:
    """The Tweedie, pinball or ordinal loss of one score, with its gradient and its curvature."""
    # The product is in double precision, whatever the arguments'.
    s = 1.0 * score
    y = 1.0 * target
    if loss == _PINBALL:
        gradient = (s > y) - constants[0]
        return gradient * (s - y), gradient, abs(gradient) / max(abs(s - y), NEAR)
    if loss == _ORDINAL:
        return _ordinal_loss(s, constants[0], constants[1 + int(y)], constants[2 + int(y)])
    return _tweedie_loss(min(max(s, -REACH), REACH), y, constants[0])


@compiled
def _ordinal_loss(score: float, scale: float, lower_cut: float, upper_cut: float) -> tuple[float, float, float]:
    below = lower_cut - scale * score
    above = scale * score - upper_cut
    chance_below = 1 / (1 + math.exp(-below))
    chance_above = 1 / (1 + math.exp(-above))
    loss = np.logaddexp(0, below) + np.logaddexp(0, above) - math.log(-math.expm1(below + above))
    gradient = scale * (chance_above - chance_below)
    curvature = scale * scale * (chance_below * (1 - chance_below) + chance_above * (1 - chance_above))
    return loss, gradient, curvature


@compiled
def _tweedie_loss(score: float, y: float, power: float) -> tuple[float, float, float]:
    """The deviance, for the logarithm of the mean."""
    mean = math.exp(score)
    if power == 1:
        log_term = y * (math.log(y) - score) if y > 0 else 0.0
        return 2 * (log_term - y + mean), 2 * (mean - y), 2 * mean
    if power == 2:
        return 2 * (y / mean - math.log(y) + score - 1), 2 * (1 - y / mean), 2 * y / mean
    factor = math.exp((1 - power) * score)
    half_loss = y ** (2 - power) / ((1 - power) * (2 - power)) + factor * (mean / (2 - power) - y / (1 - power))
    return 2 * half_loss, 2 * factor * (mean - y), 2 * factor * ((2 - power) * mean + (power - 1) * y)


@compiled
def row_loss(scores: Array, targets: Array, loss: int, constants: Array) -> float:
    """Return one row's loss, and overwrite its scores with the loss's gradient.

    It is one function because it runs for every row, and each call that passes arrays on costs time.
    """
    total = 0.0
    n_outputs = len(scores)
    if loss >= _TWEEDIE:
        total, gradient, _ = single_loss(scores[0], targets[0], loss, constants)
        scores[0] = gradient
        return float(total)

    if loss in (_MSE, _MAE):
        for output in range(n_outputs):
            error = scores[output] - targets[output]
            total += error * error if loss == _MSE else abs(error)
            scores[output] = 2 * error if loss == _MSE else np.sign(error)
        return total

    if n_outputs > 1:
        highest = scores.max()
        partition = 0.0
        target_sum = targets.sum()
    else:  # a single logit is a softmax against a second logit of zero
        highest = max(scores[0], _ZERO)
        partition = math.exp(-highest)
        target_sum = _ONE
    for output in range(n_outputs):
        total -= targets[output] * scores[output]
        scores[output] = math.exp(scores[output] - highest)
        partition += scores[output]
    if loss == _CROSS_ENTROPY:
        for output in range(n_outputs):
            scores[output] = target_sum * scores[output] / partition - targets[output]
        return float(total + target_sum * (highest + math.log(partition)))

    brier = 0.0
    mean_error = 0.0
    for output in range(n_outputs):
        scores[output] /= partition
        brier += (scores[output] - targets[output]) ** 2
        mean_error += scores[output] * (scores[output] - targets[output])
    for output in range(n_outputs):
        scores[output] = 2 * scores[output] * (scores[output] - targets[output] - mean_error)
    return brier
