"""Where a flow starts, and the loss that trains it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mt_bench._utils.arrays import Tensor
from mt_bench.models.integral.flow import Flow, FlowLayout, forward_with, log_density
from mt_bench.models.integral.quadrature import Span
from mt_bench.training.tensorflow import integrand
from mt_bench.training.tensorflow.backend import tensorflow
from mt_bench.training.tensorflow.loop import TensorLoss

N_KNOTS = 64
_UNITS = 32  # of each integrand


def initial_flow(spans: Sequence[Span], hidden: Sequence[int], rng: np.random.Generator) -> Flow:
    """A map near the identity. Its parameters are the dense network's weights, then the integrands' units."""
    n_columns = len(spans)
    # A unit of degree k sees the first k columns. So a column's offset and integrand see only the columns before it.
    input_degrees = np.arange(1, n_columns + 1)
    hidden_degrees = [1 + np.arange(size) * (n_columns - 1) // size for size in hidden]
    output_degrees = np.concatenate([np.arange(n_columns), np.repeat(np.arange(n_columns), _UNITS)])
    degrees = [input_degrees, *hidden_degrees, output_degrees]
    constants = {f"mask{layer}": below[:, None] <= above for layer, (below, above) in enumerate(pairwise(degrees))}
    constants["places"] = np.arcsinh([span.knots for span in spans])

    units = integrand.initial_units(spans, _UNITS, level=1.0, sharpness=1.0)
    weights = integrand.initial_dense([len(layer) for layer in degrees], rng)
    return Flow(FlowLayout(spans, constants), [*weights, units])


@dataclass(frozen=True)
class Likelihood(TensorLoss):
    def loss(self, parameters: Sequence[Tensor], batch: Mapping[str, Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        ops = integrand.tensorflow_ops()
        # Padding repeats a real row, so its logarithm is finite.
        loss = -tensorflow().reduce_sum(batch["weight"] * log_density(ops, *forward_with(ops, parameters, batch)))
        return loss, [loss]
