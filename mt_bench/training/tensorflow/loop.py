"""The TensorFlow training loop: Adam over many mini-batches in one XLA call.

Batches reach XLA in chunks of a fixed shape, with the number of real steps as an argument. So one compilation
serves every table of about the same width, whatever its length: all iterations, folds and trials in a process.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any, ClassVar

import numpy as np

from mt_bench._utils.arrays import Array, Tensor
from mt_bench.training.adam import BETA_1, BETA_2, EPSILON, require_finite, shuffled_batches, unflatten
from mt_bench.training.tensorflow.backend import silenced, tensorflow

_CHUNK_CELLS, _CHUNK_STEPS, _WIDTH_STEP = 2**18, 128, 8


class TensorLoss:
    """What a network minimises. Subclasses are frozen dataclasses, because they key the compilation cache."""

    n_statistics = 1
    # Arrays whose last axis meets the first parameter's rows. Zeros widen both, so similar widths share a compilation.
    padded: ClassVar[tuple[str, ...]] = ()

    def loss(self, parameters: Sequence[Tensor], batch: Mapping[str, Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        """Return the loss and `n_statistics` scalars to report.

        `batch["weight"]` is scaled so that `sum(weight * row_loss)` is the batch's mean, and is 0 on padding.
        """
        raise NotImplementedError

    def project(self, parameters: list[Tensor]) -> list[Tensor]:
        """Bring the parameters back into their feasible set after a step."""
        return parameters


@functools.lru_cache(maxsize=64)
def _compile(objective: TensorLoss, parameter_shapes: tuple[Any, ...], inputs: tuple[Any, ...], n_chunked: int) -> Any:
    tf = tensorflow()
    count = len(parameter_shapes)
    names = [name for name, _ in inputs]
    lengths = [math.prod(shape) for shape in parameter_shapes] * 3

    # Each argument costs Python time on every call, so the settings and Adam's state travel as two flat vectors.
    def run(controls: Tensor, flat_state: Tensor, *data: Tensor) -> tuple[Tensor, Tensor]:
        steps, done = tf.cast(controls[0], tf.int32), controls[1]
        rates, decays = controls[2 : 2 + count], controls[2 + count :]
        tensors = list(map(tf.reshape, tf.split(flat_state, lengths), parameter_shapes * 3))

        def step(at: Tensor, state: list[Tensor], totals: Tensor) -> tuple[Tensor, list[Tensor], Tensor]:
            parameters = state[:count]
            batch = {name: data[n][at] if n < n_chunked else data[n] for n, name in enumerate(names)}
            with tf.GradientTape() as tape:
                tape.watch(parameters)
                loss, statistics = objective.loss(parameters, batch)
            gradients = tape.gradient(loss, parameters, unconnected_gradients="zero")
            gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]
            time = done + tf.cast(at + 1, tf.float32)
            sizes = rates * (tf.sqrt(1 - BETA_2**time) / (1 - BETA_1**time))
            keeps = 1 - rates * decays
            means = [m + (g - m) * (1 - BETA_1) for m, g in zip(state[count : 2 * count], gradients, strict=True)]
            squares = [v + (g * g - v) * (1 - BETA_2) for v, g in zip(state[2 * count :], gradients, strict=True)]
            moved = [
                keeps[n] * parameters[n] - sizes[n] * means[n] / (tf.sqrt(squares[n]) + EPSILON) for n in range(count)
            ]
            return at + 1, [*objective.project(moved), *means, *squares], totals + tf.stack(statistics)

        start = (tf.constant(0), tensors, tf.zeros(objective.n_statistics))
        _, state, totals = tf.while_loop(lambda at, *_: at < steps, step, start)
        return tf.concat([tf.reshape(tensor, [-1]) for tensor in state], axis=0), totals

    shapes = [(2 + 2 * count,), (sum(lengths),), *(shape for _, shape in inputs)]
    signature = [tf.TensorSpec(shape, tf.float32) for shape in shapes]
    return tf.function(run, jit_compile=True, autograph=False).get_concrete_function(*signature)


class Trainer:
    """Adam's state for one network.

    `rates` and `decays` (decoupled weight decay) are one number or one for each parameter. A negative rate
    ascends, which is how Lagrange multipliers are trained. `constants` join every batch unchanged.
    """

    def __init__(
        self,
        objective: TensorLoss,
        parameters: Sequence[Array],
        rng: np.random.Generator,
        *,
        batch_size: int,
        rates: float | Sequence[float],
        decays: float | Sequence[float] = 0.0,
        constants: Mapping[str, Array] | None = None,
    ) -> None:
        self._objective, self._rng, self._batch_size = objective, rng, batch_size
        self._n_inputs = len(parameters[0]) if objective.padded else None
        self._shapes = tuple(parameter.shape for parameter in self._widened(parameters))
        self._rates, self._decays = (np.full(len(parameters), value, np.float32) for value in (rates, decays))
        self._constants = {name: np.asarray(value, np.float32) for name, value in (constants or {}).items()}
        self._state = tensorflow().constant(np.zeros(3 * sum(map(math.prod, self._shapes)), np.float32))
        self.assign(parameters)
        self.steps_done = 0

    def _widened(self, parameters: Sequence[Array]) -> Sequence[Array]:
        if not self._n_inputs:
            return parameters
        return [np.pad(parameters[0], [(0, -self._n_inputs % _WIDTH_STEP), (0, 0)]), *parameters[1:]]

    def assign(self, parameters: Sequence[Array]) -> None:
        """Replace the parameters, and keep Adam's moments."""
        flat = np.concatenate([parameter.ravel() for parameter in self._widened(parameters)])
        self._state = tensorflow().constant(np.concatenate([flat, self._state.numpy()[len(flat) :]], dtype=np.float32))

    @property
    def parameters(self) -> list[Array]:
        first, *others = unflatten(self._state.numpy(), self._shapes)
        return [first[: self._n_inputs] if self._n_inputs else first, *others]

    def epoch(self, data: Mapping[str, Array], rate_factor: float = 1.0) -> Array:
        """Make a shuffled pass over `data` and return the objective's statistics, averaged over batches.

        All arrays have one entry for each row, and `data["weight"]` should average 1.
        """
        order, share = shuffled_batches(len(data["weight"]), self._batch_size, 1, self._rng)
        tf = tensorflow()
        shapes = {
            name: (*array.shape[1:-1], self._shapes[0][0]) if name in self._objective.padded else array.shape[1:]
            for name, array in data.items()
        }
        cells = self._batch_size * sum(map(math.prod, shapes.values()))
        length = min(max(_CHUNK_CELLS // cells, 4), _CHUNK_STEPS)
        chunk = {name: np.zeros((length, self._batch_size, *shapes[name]), np.float32) for name in data}
        inputs = {**chunk, **self._constants}
        run = _compile(self._objective, self._shapes, tuple((n, a.shape) for n, a in inputs.items()), len(chunk))
        totals = np.zeros(self._objective.n_statistics)
        for start in range(0, len(order), length):
            picked = order[start : start + length]
            for name, array in data.items():
                batches = array.take(picked, axis=0)
                chunk[name][tuple(map(slice, batches.shape))] = batches
            chunk["weight"][: len(picked)] *= share[start : start + length]
            controls = np.hstack([len(picked), self.steps_done, self._rates * rate_factor, self._decays], dtype="f")
            with nullcontext() if self.steps_done else silenced():  # XLA announces its first compilation
                self._state, statistics = run(tf.constant(controls), self._state, *map(tf.constant, inputs.values()))
            totals += statistics.numpy()
            self.steps_done += len(picked)
        require_finite(totals)
        return totals / len(order)
