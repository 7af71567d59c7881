"""Training the integrand of `models.integral`: its TensorFlow operations and its starting point."""

from collections.abc import Sequence

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.integral.integrand import Ops
from mt_bench.models.integral.quadrature import Span
from mt_bench.training.initial_weights import initial_weights
from mt_bench.training.tensorflow import dense
from mt_bench.training.tensorflow.backend import tensorflow


def tensorflow_ops() -> Ops:
    tf = tensorflow()
    return Ops(dense.forward, tf.tanh, tf.math.log, tf.nn.softplus, tf.reshape, tf.transpose, tf.reduce_sum)


def initial_dense(sizes: Sequence[int], rng: np.random.Generator) -> list[Array]:
    """The dense network's weights, with outputs near 0."""
    weights = initial_weights(sizes, rng)
    if len(sizes) > 2:
        # With few inputs, Glorot's first layer is so nearly linear that training stalls on a wavy function.
        weights[0] = rng.normal(scale=max(sizes[0], 1) ** -0.5, size=sizes[:2])
        weights[1] = rng.uniform(-1, 1, sizes[1])
    weights[-2] *= 0.1
    return weights


def decays(parameters: Sequence[Array], n_hidden: int, decay: float) -> list[float]:
    """Decay the dense network's matrices only: 0 is not a neutral value for the other parameters."""
    matrices = range(0, 2 * n_hidden + 1, 2)
    return [decay if position in matrices else 0.0 for position in range(len(parameters))]


def initial_units(spans: Sequence[Span], n_units: int, level: Array | float, sharpness: float) -> Array:
    """(3, integrands, units): gains, shifts and the part of c that all rows share, such that f starts at `level`.

    The first unit is a constant. The others are steps spread over the span, about 1/`sharpness` spacings wide.
    """
    units = np.zeros((3, len(spans), n_units))
    gains, shifts, shared_c = units
    for number, span in enumerate(spans):
        centres, spacing = np.linspace(np.arcsinh(span.low), np.arcsinh(span.high), n_units - 1, retstep=True)
        gains[number, 1:] = sharpness / spacing
        shifts[number, 1:] = -centres * sharpness / spacing
    shifts[:, 0] = 3.0
    shared_c[:, 0] = np.log(np.expm1(level))  # the inverse of softplus
    return units
