"""The losses, as the compiled training loops take them. Each is tested against its `Objective`."""

import math

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled
from mt_bench.objectives.base import KernelLoss
from mt_bench.objectives.quantiles import NEAR
from mt_bench.objectives.tweedie import REACH

# "cross_entropy" and "brier" take logits and probability targets; "brier" is the MSE of the probabilities.
LOSS_CODES = {"mse": 0, "mae": 1, "cross_entropy": 2, "brier": 3, "tweedie": 4, "pinball": 5, "ordinal": 6}

_MSE, _MAE, _CROSS_ENTROPY, _BRIER, _TWEEDIE, _PINBALL, _ORDINAL = LOSS_CODES.values()
_ZERO, _ONE = np.float32(0), np.float32(1)


def coded(loss: KernelLoss) -> tuple[int, Array]:
    """Its code and its constants."""
    name, *constants = (loss,) if isinstance(loss, str) else loss
    return LOSS_CODES[name], np.array(constants, float)


@compiled
def single_loss(score: float, target: float, loss: int, constants: Array) -> tuple[float, float, float]:
    """The Tweedie, pinball or ordinal loss of one score, with its gradient and its curvature."""
    s, y = 1.0 * score, 1.0 * target
    if loss == _PINBALL:
        slope = (s > y) - constants[0]
        return slope * (s - y), slope, abs(slope) / max(abs(s - y), NEAR)
    if loss == _ORDINAL:
        scale = constants[0]
        below, above = constants[1 + int(y)] - scale * s, scale * s - constants[2 + int(y)]
        low, high = 1 / (1 + math.exp(-below)), 1 / (1 + math.exp(-above))
        total = np.logaddexp(0, below) + np.logaddexp(0, above) - math.log(-math.expm1(below + above))
        return total, scale * (high - low), scale * scale * (low * (1 - low) + high * (1 - high))
    p, s = constants[0], min(max(s, -REACH), REACH)
    mean = math.exp(s)
    if p == 1:
        return 2 * ((y * (math.log(y) - s) if y > 0 else 0.0) - y + mean), 2 * (mean - y), 2 * mean
    if p == 2:
        return 2 * (y / mean - math.log(y) + s - 1), 2 * (1 - y / mean), 2 * y / mean
    factor = math.exp((1 - p) * s)
    half = y ** (2 - p) / ((1 - p) * (2 - p)) + factor * (mean / (2 - p) - y / (1 - p))
    return 2 * half, 2 * factor * (mean - y), 2 * factor * ((2 - p) * mean + (p - 1) * y)


@compiled
def row_loss(scores: Array, targets: Array, loss: int, constants: Array) -> float:
    """Return one row's loss, and overwrite its scores with the loss's gradient."""
    total, width = 0.0, len(scores)
    if loss >= _TWEEDIE:
        total, scores[0], _ = single_loss(scores[0], targets[0], loss, constants)
        return float(total)
    if loss in (_MSE, _MAE):
        for at in range(width):
            error = scores[at] - targets[at]
            total += error * error if loss == _MSE else abs(error)
            scores[at] = 2 * error if loss == _MSE else np.sign(error)
        return total
    # A single logit is a softmax against a second logit of zero.
    top = scores.max() if width > 1 else max(scores[0], _ZERO)
    partition, mass = (0.0, targets.sum()) if width > 1 else (math.exp(-top), _ONE)
    for at in range(width):
        total -= targets[at] * scores[at]
        scores[at] = math.exp(scores[at] - top)
        partition += scores[at]
    if loss == _CROSS_ENTROPY:
        for at in range(width):
            scores[at] = mass * scores[at] / partition - targets[at]
        return float(total + mass * (top + math.log(partition)))
    total, mean_error = 0.0, 0.0
    for at in range(width):
        scores[at] /= partition
        total += (scores[at] - targets[at]) ** 2
        mean_error += scores[at] * (scores[at] - targets[at])
    for at in range(width):
        scores[at] = 2 * scores[at] * (scores[at] - targets[at] - mean_error)
    return total
