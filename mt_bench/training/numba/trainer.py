"""Training the plain dense network: the steps of the TensorFlow `Trainer`, taken by the fused kernel."""

import functools
from collections.abc import Sequence

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.dense import Activation
from mt_bench.models.kernels.activations import ACTIVATION_CODES, packed
from mt_bench.objectives.base import KernelLoss
from mt_bench.training.adam import BETA_2, require_finite, shuffled_batches, unflatten
from mt_bench.training.numba import fused
from mt_bench.training.numba.layers import array_starts
from mt_bench.training.numba.losses import coded
from mt_bench.training.numba.optimiser import VALUES, Adam
from mt_bench.training.numba.threads import one_blas_thread

_TINY = np.float32(1e-30)


class DenseTrainer:
    """Adam's state for one dense network.

    `parameters` are each layer's matrix and bias. `decays` (decoupled weight decay) is one number or one for each.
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
        self._activation = ACTIVATION_CODES[activation]
        self._loss = coded(row_loss)
        self._rng = rng
        self._batch_size = batch_size
        self._rate = rate
        self._shapes = [parameter.shape for parameter in parameters]
        biases = parameters[1::2]
        self._sizes = np.array([len(parameters[0]), *map(len, biases)], np.int64)
        self._adam = Adam(array_starts(self._sizes), np.full(len(parameters), decays, np.float32), BETA_2, _TINY)
        values = np.concatenate(parameters, axis=None)
        self._state = np.zeros((3, len(values)), np.float32)
        self._state[VALUES] = values
        self._steps_done = 0

    @property
    def parameters(self) -> list[Array]:
        return unflatten(self._state[VALUES], self._shapes)

    def epoch(self, inputs: Array, targets: Array, weights: Array, rate_factor: float = 1.0, passes: int = 1) -> float:
        """Make `passes` shuffled passes over the rows, and return the mean loss. `weights` should average 1."""
        n_rows = len(weights)
        # The kernel does not check its indices.
        if inputs.shape != (n_rows, self._sizes[0]) or targets.shape != (n_rows, self._sizes[-1]):
            raise ValueError(f"Inputs {inputs.shape} and targets {targets.shape} do not fit the layers {self._sizes}.")
        batches, shares = shuffled_batches(n_rows, min(self._batch_size, n_rows), passes, self._rng)
        with one_blas_thread():
            total_loss = fused.train(
                self._state,
                self._adam,
                self._sizes,
                self._activation,
                self._loss,
                packed(inputs),
                packed(targets),
                packed(weights),
                batches,
                shares,
                self._rate * rate_factor,
                self._steps_done,
            )
        self._steps_done += len(batches)
        require_finite(total_loss)
        return total_loss / len(batches)


@functools.cache
def load_kernel() -> None:
    """Compile the kernel or read it from Numba's cache, so that a fit which is timed next does not pay for that."""
    matrix = np.ones((1, 1))
    vector = np.ones(1)
    trainer = DenseTrainer([matrix, vector], "relu", "mse", np.random.default_rng(0), batch_size=1, rate=0.0)
    trainer.epoch(inputs=matrix, targets=matrix, weights=vector)
