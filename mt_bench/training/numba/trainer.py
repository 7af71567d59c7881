"""Training the plain dense network: the steps of `loop.Trainer`, taken by the fused kernel."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.dense import Activation
from mt_bench.models.kernels.activations import ACTIVATION_CODES, packed
from mt_bench.objectives.base import KernelLoss
from mt_bench.training.adam import require_finite, shuffled_batches, unflatten
from mt_bench.training.numba import fused
from mt_bench.training.numba.losses import coded
from mt_bench.training.numba.threads import one_blas_thread


class DenseTrainer:
    """Adam's state for one dense network.

    `decays` (decoupled weight decay) is one number or one for each array.
    """

    def __init__(
        self,
        parameters: Sequence[Array],
        activation: Activation,
        row_loss: KernelLoss,
        rng: np.random.Generator,
        *,
        batch_size: int,
        rate: float,
        decays: float | Sequence[float] = 0.0,
    ) -> None:
        self._codes = ACTIVATION_CODES[activation], *coded(row_loss)
        self._rng, self._batch_size, self._rate = rng, batch_size, rate
        self._shapes = [parameter.shape for parameter in parameters]
        self._sizes = np.array([len(parameters[0]), *map(len, parameters[1::2])], np.int64)
        self._decays = np.full(len(parameters), decays, np.float32)
        self._state = np.zeros((3, sum(map(math.prod, self._shapes))), np.float32)
        self._state[0] = np.concatenate([parameter.ravel() for parameter in parameters])
        self._steps_done = 0

    @property
    def parameters(self) -> list[Array]:
        return unflatten(self._state[0], self._shapes)

    def epoch(self, inputs: Array, targets: Array, weights: Array, rate_factor: float = 1.0, passes: int = 1) -> float:
        """Make `passes` shuffled passes over the rows, and return the mean loss. `weights` should average 1."""
        n_rows = len(weights)
        # The kernel does not check its indices.
        if inputs.shape != (n_rows, self._sizes[0]) or targets.shape != (n_rows, self._sizes[-1]):
            raise ValueError(f"Inputs {inputs.shape} and targets {targets.shape} do not fit the layers {self._sizes}.")
        order, share = shuffled_batches(n_rows, min(self._batch_size, n_rows), passes, self._rng)
        inputs, targets, weights = map(packed, (inputs, targets, weights))
        schedule = self._rate * rate_factor, self._decays, self._steps_done
        with one_blas_thread():
            total = fused.train(
                self._state, self._sizes, *self._codes, inputs, targets, weights, order, share, *schedule
            )
        self._steps_done += len(order)
        require_finite(total)
        return total / len(order)


@functools.cache
def load_kernel() -> None:
    """Compile the kernel or read it from Numba's cache, so that a fit which is timed next does not pay for that."""
    row = np.ones((1, 1))
    DenseTrainer([row, row[0]], "relu", "mse", np.random.default_rng(0), batch_size=1, rate=0.0).epoch(row, row, row[0])
