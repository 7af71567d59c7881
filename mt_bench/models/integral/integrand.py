"""The positive network that integral networks and flows integrate, written once for NumPy and TensorFlow.

    f(t, z) = softplus(Σᵣ cᵣ(z) · tanh(gainᵣ · asinh(t) + shiftᵣ))

It has one hidden layer in t, whose output weights c come from a dense network of the other features z. So a row
costs one pass through the dense network, however many nodes the quadrature has.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array, Tensor
from mt_bench.models import dense

ACTIVATION: dense.Activation = "silu"


@dataclass(frozen=True)
class Ops:
    """The operations whose names differ between the two libraries."""

    dense: Callable[..., Any]
    tanh: Callable[..., Any]
    log: Callable[..., Any]
    softplus: Callable[..., Any]
    reshape: Callable[..., Any]
    transpose: Callable[..., Any]
    sum: Callable[..., Any]


def _softplus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))  # several times as fast as logaddexp


NUMPY = Ops(dense.predict, np.tanh, np.log, _softplus, np.reshape, np.transpose, np.sum)


def logits(ops: Ops, units: Tensor, conditioning: Tensor, places: Tensor) -> Tensor:
    """f before its softplus, as (rows, integrands, nodes).

    `conditioning` (rows, integrands · units) is each row's own part of c. `places` is asinh of the nodes:
    (rows, integrands, nodes), or (integrands, nodes) if the rows share them.
    """
    gains, shifts, shared = units[0], units[1], units[2]
    coefficients = shared + ops.reshape(conditioning, (-1, *shared.shape))
    if len(places.shape) == 3:
        hidden = ops.tanh(places[:, :, :, None] * gains[:, None] + shifts[:, None])
        return ops.sum(hidden * coefficients[:, :, None], 3)
    hidden = ops.tanh(places[:, None] * gains[:, :, None] + shifts[:, :, None])
    return ops.transpose(ops.transpose(coefficients, (1, 0, 2)) @ hidden, (1, 0, 2))
