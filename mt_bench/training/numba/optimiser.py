"""The Adam step of all compiled networks."""

import math
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.kernels.activations import compiled
from mt_bench.training.adam import BETA_1, EPSILON

# The rows of a network's state. Each has an entry for every parameter. Only a network that is averaged has the last.
VALUES, MEANS, SQUARES, AVERAGES = range(4)
# The bits that say on which sides of zero a parameter may be.
MAY_BE_POSITIVE = 1
MAY_BE_NEGATIVE = 2

_ZERO = np.float32(0)
_ONE = np.float32(1)


class Adam(NamedTuple):
    """What stays the same from step to step."""

    starts: Array  # where each array of parameters starts in the state, and where the last one ends
    decays: Array  # each array's decoupled weight decay
    beta_2: float
    tiny: np.float32  # anything smaller is flushed: an idle weight decays towards subnormal numbers, which are slow


@compiled
def adam_step(
    adam: Adam,
    state: Array,
    gradient: Array,
    rate: float,
    step_number: int,
    allowed_signs: Array | None,
    averaging_rate: np.float32 | None,
) -> None:
    """Update `state` in place. Steps are numbered from 1.

    With `allowed_signs`, a parameter that leaves its side of zero is set to 0. With `averaging_rate`, the averages move
    by that share of the way to the new values. Numba compiles a version without the branch for either that is None.
    """
    values = state[VALUES]
    means = state[MEANS]
    squares = state[SQUARES]
    if averaging_rate is not None:
        averages = state[AVERAGES]
    tiny = adam.tiny
    mean_rate = np.float32(1 - BETA_1)
    square_rate = np.float32(1 - adam.beta_2)
    time = float(step_number)
    step_size = np.float32(rate * math.sqrt(1 - adam.beta_2**time) / (1 - BETA_1**time))

    for array in range(len(adam.decays)):
        shrinkage = np.float32(1 - rate * adam.decays[array])
        for i in range(np.uintp(adam.starts[array]), np.uintp(adam.starts[array + 1])):
            mean = means[i] + (gradient[i] - means[i]) * mean_rate
            square = squares[i] + (gradient[i] * gradient[i] - squares[i]) * square_rate
            value = shrinkage * values[i] - step_size * mean / (np.sqrt(square) + np.float32(EPSILON))
            is_zeroed = abs(value) < tiny
            if allowed_signs is not None:
                is_zeroed |= (value > 0) & (allowed_signs[i] & MAY_BE_POSITIVE == 0)
                is_zeroed |= (value < 0) & (allowed_signs[i] & MAY_BE_NEGATIVE == 0)
            value = _ZERO if is_zeroed else value
            if averaging_rate is not None:
                average = (_ONE - averaging_rate) * averages[i] + averaging_rate * value
                averages[i] = _ZERO if abs(average) < tiny else average
            values[i] = value
            means[i] = _ZERO if abs(mean) < tiny else mean
            squares[i] = max(square, tiny)
