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

_CHUNK_CELLS = 2**18  # about as many numbers reach XLA at once
_LEAST_CHUNK_STEPS = 4
_MOST_CHUNK_STEPS = 128
_WIDTH_STEP = 8  # the inputs are padded to a multiple of it

Shape = tuple[int, ...]
NamedShapes = tuple[tuple[str, Shape], ...]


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


def _adam_step(
    parameter: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, step_size: Tensor, shrinkage: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The new parameter, mean and square. It is `numba.optimiser.adam_step` in operations that XLA can compile."""
    mean = mean + (gradient - mean) * (1 - BETA_1)
    square = square + (gradient * gradient - square) * (1 - BETA_2)
    parameter = shrinkage * parameter - step_size * mean / (tensorflow().sqrt(square) + EPSILON)
    return parameter, mean, square


@functools.lru_cache(maxsize=64)
def _compile(
    objective: TensorLoss, parameter_shapes: tuple[Shape, ...], chunk_shapes: NamedShapes, constant_shapes: NamedShapes
) -> Any:
    """A function that takes a step on each batch of a chunk, and returns the new state and the summed statistics.

    Each argument costs Python time on every call, so the settings and Adam's state travel as two flat vectors.
    `controls` has the number of steps to take, the steps done, each parameter's rate and each one's decay. `flat_state`
    has the parameters, Adam's means and its squares. The chunk's arrays and the constants follow.
    """
    tf = tensorflow()
    count = len(parameter_shapes)
    state_shapes = parameter_shapes * 3
    lengths = [math.prod(shape) for shape in state_shapes]
    input_shapes = dict(chunk_shapes + constant_shapes)
    chunk_names = dict(chunk_shapes).keys()

    def run(controls: Tensor, flat_state: Tensor, *arrays: Tensor) -> tuple[Tensor, Tensor]:
        n_steps = tf.cast(controls[0], tf.int32)
        steps_done = controls[1]
        rates = controls[2 : 2 + count]
        decays = controls[2 + count :]
        inputs = dict(zip(input_shapes, arrays, strict=True))

        def take_step(step: Tensor, state: list[Tensor], totals: Tensor) -> tuple[Tensor, list[Tensor], Tensor]:
            parameters = list(state[:count])
            means = list(state[count : 2 * count])
            squares = list(state[2 * count :])
            batch = {name: array[step] if name in chunk_names else array for name, array in inputs.items()}
            with tf.GradientTape() as tape:
                tape.watch(parameters)
                loss, statistics = objective.loss(parameters, batch)
            gradients = tape.gradient(loss, parameters, unconnected_gradients="zero")

            time = steps_done + tf.cast(step + 1, tf.float32)
            step_sizes = rates * (tf.sqrt(1 - BETA_2**time) / (1 - BETA_1**time))
            shrinkages = 1 - rates * decays
            for n, gradient in enumerate(gradients):
                dense_gradient = tf.convert_to_tensor(gradient)  # that of a gather is sparse
                parameters[n], means[n], squares[n] = _adam_step(
                    parameters[n], dense_gradient, means[n], squares[n], step_sizes[n], shrinkages[n]
                )
            return step + 1, [*objective.project(parameters), *means, *squares], totals + tf.stack(statistics)

        first_state = list(map(tf.reshape, tf.split(flat_state, lengths), state_shapes))
        start = (tf.constant(0), first_state, tf.zeros(objective.n_statistics))
        _, state, totals = tf.while_loop(lambda step, *_: step < n_steps, take_step, start)
        return tf.concat([tf.reshape(tensor, [-1]) for tensor in state], axis=0), totals

    shapes = [(2 + 2 * count,), (sum(lengths),), *input_shapes.values()]
    signature = [tf.TensorSpec(shape, tf.float32) for shape in shapes]
    return tf.function(run, jit_compile=True, autograph=False).get_concrete_function(*signature)


def _named_shapes(arrays: Mapping[str, Array]) -> NamedShapes:
    return tuple((name, array.shape) for name, array in arrays.items())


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
        self._objective = objective
        self._rng = rng
        self._batch_size = batch_size
        self._n_inputs = len(parameters[0]) if objective.padded else None  # before padding
        self._shapes = tuple(parameter.shape for parameter in self._padded(parameters))
        self._rates = np.full(len(parameters), rates, np.float32)
        self._decays = np.full(len(parameters), decays, np.float32)
        self._constants = {name: np.asarray(value, np.float32) for name, value in (constants or {}).items()}
        n_values = sum(math.prod(shape) for shape in self._shapes)
        self._state = tensorflow().constant(np.zeros(3 * n_values, np.float32))
        self.assign(parameters)
        self.steps_done = 0

    def _padded(self, parameters: Sequence[Array]) -> Sequence[Array]:
        """With rows of zeros under the first, for the inputs that only pad."""
        if not self._n_inputs:
            return parameters
        n_padding = -self._n_inputs % _WIDTH_STEP
        return [np.pad(parameters[0], [(0, n_padding), (0, 0)]), *parameters[1:]]

    def assign(self, parameters: Sequence[Array]) -> None:
        """Replace the parameters, and keep Adam's moments."""
        values = np.concatenate(self._padded(parameters), axis=None)
        moments = self._state.numpy()[len(values) :]
        self._state = tensorflow().constant(np.concatenate([values, moments], dtype=np.float32))

    @property
    def parameters(self) -> list[Array]:
        parameters = unflatten(self._state.numpy(), self._shapes)
        if self._n_inputs:
            parameters[0] = parameters[0][: self._n_inputs]
        return parameters

    def epoch(self, data: Mapping[str, Array], rate_factor: float = 1.0) -> Array:
        """Make a shuffled pass over `data` and return the objective's statistics, averaged over batches.

        All arrays have one entry for each row, and `data["weight"]` should average 1.
        """
        tf = tensorflow()
        batches, shares = shuffled_batches(len(data["weight"]), self._batch_size, 1, self._rng)
        chunk = self._empty_chunk(data)
        chunk_steps = len(chunk["weight"])
        run = _compile(self._objective, self._shapes, _named_shapes(chunk), _named_shapes(self._constants))

        totals = np.zeros(self._objective.n_statistics)
        for start in range(0, len(batches), chunk_steps):
            rows = batches[start : start + chunk_steps]
            n_steps = len(rows)
            for name, array in data.items():
                values = array.take(rows, axis=0)
                unpadded = tuple(slice(length) for length in values.shape)
                chunk[name][unpadded] = values
            chunk["weight"][:n_steps] *= shares[start : start + chunk_steps]

            controls = np.hstack([n_steps, self.steps_done, self._rates * rate_factor, self._decays], dtype=np.float32)
            inputs = [tf.constant(array) for array in (*chunk.values(), *self._constants.values())]
            with nullcontext() if self.steps_done else silenced():  # XLA announces its first compilation
                self._state, statistics = run(tf.constant(controls), self._state, *inputs)
            totals += statistics.numpy()
            self.steps_done += n_steps
        require_finite(totals)
        return totals / len(batches)

    def _empty_chunk(self, data: Mapping[str, Array]) -> dict[str, Array]:
        """Zeros of the shape (steps, batch, ...) for each array. The number of rows has no part in it."""
        padded_width = self._shapes[0][0] if self._objective.padded else 0
        row_shapes = {}
        for name, array in data.items():
            is_padded = name in self._objective.padded
            row_shapes[name] = (*array.shape[1:-1], padded_width) if is_padded else array.shape[1:]
        cells_per_step = self._batch_size * sum(math.prod(shape) for shape in row_shapes.values())
        n_steps = min(max(_CHUNK_CELLS // cells_per_step, _LEAST_CHUNK_STEPS), _MOST_CHUNK_STEPS)
        return {name: np.zeros((n_steps, self._batch_size, *shape), np.float32) for name, shape in row_shapes.items()}
