"""The dense network in TensorFlow, as a part of a larger loss."""

from collections.abc import Sequence

from mt_bench._utils.arrays import Tensor
from mt_bench.models.dense import Activation
from mt_bench.training.tensorflow.backend import tensorflow


def forward(weights: Sequence[Tensor], inputs: Tensor, activation: Activation) -> Tensor:
    """The network on a (rows, inputs) tensor."""
    tf = tensorflow()
    layer = inputs
    for matrix, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        sums = layer @ matrix + bias
        layer = sums * tf.sigmoid(sums) if activation == "silu" else getattr(tf.nn, activation)(sums)
    return layer @ weights[-2] + weights[-1]
