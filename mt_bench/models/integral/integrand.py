"""The positive network that integral networks and flows integrate, written once for NumPy and TensorFlow.

    f(t, z) = softplus(Σᵣ cᵣ(z) · tanh(gainᵣ · asinh(t) + shiftᵣ))

It has one hidden layer in t, whose output weights c come from a dense network of the other features z. So a row
costs one pass through the dense network, however many nodes the quadrature has.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mt_bench.arrays import Array, Tensor
from mt_bench.engines.tensorflow.backend import tensorflow
from mt_bench.models import dense
from mt_bench.models.integral.quadrature import Span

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


def tensorflow_ops() -> Ops:
    tf = tensorflow()
    return Ops(dense.forward, tf.tanh, tf.math.log, tf.nn.softplus, tf.reshape, tf.transpose, tf.reduce_sum)


def initial_dense(sizes: Sequence[int], rng: np.random.Generator) -> list[Array]:
    """The dense network's weights, with outputs near 0."""
    weights = dense.initial_weights(sizes, rng)
    if len(sizes) > 2:
        # With few inputs, Glorot's first layer is so nearly linear that training stalls on a wavy function.
        weights[:2] = rng.normal(scale=max(sizes[0], 1) ** -0.5, size=sizes[:2]), rng.uniform(-1, 1, sizes[1])
    weights[-2] *= 0.1
    return weights


def decays(parameters: Sequence[Array], n_hidden: int, decay: float) -> list[float]:
    """Decay the dense network's matrices only: 0 is not a neutral value for the other parameters."""
    return [decay if at % 2 == 0 and at <= 2 * n_hidden else 0.0 for at in range(len(parameters))]


def initial_units(spans: Sequence[Span], n_units: int, level: Array | float, sharpness: float) -> Array:
    """(3, integrands, units): gains, shifts and the part of c that all rows share, such that f starts at `level`.

    The first unit is a constant. The others are steps spread over the span, about 1/`sharpness` spacings wide.
    """
    units = np.zeros((3, len(spans), n_units))
    for at, span in enumerate(spans):
        centres, spacing = np.linspace(np.arcsinh(span.low), np.arcsinh(span.high), n_units - 1, retstep=True)
        units[:2, at, 1:] = np.array([np.ones_like(centres), -centres]) * sharpness / spacing
    units[1, :, 0], units[2, :, 0] = 3.0, np.log(np.expm1(level))
    return units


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
