"""A lookup network's starting weights, the signs that they must keep, and Adam's state."""

import copy
import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.dense import Activation
from mt_bench.models.kernels.activations import packed
from mt_bench.models.lookup import Cells, Entries, LookupNetwork, LookupNetworks
from mt_bench.objectives.base import KernelLoss
from mt_bench.training.adam import require_finite, unflatten
from mt_bench.training.numba import bounded
from mt_bench.training.numba.curves import CELL, RANK, VALUE, Shapes, fill_table
from mt_bench.training.numba.gates import Head
from mt_bench.training.numba.heads import NO_HEAD, starting_mixes
from mt_bench.training.numba.layers import array_starts
from mt_bench.training.numba.losses import coded
from mt_bench.training.numba.masks import open_weights
from mt_bench.training.numba.optimiser import AVERAGES, MAY_BE_NEGATIVE, MAY_BE_POSITIVE, MEANS, SQUARES, VALUES, Adam
from mt_bench.training.shaping.groups import Groups

_ANY_SIGN = MAY_BE_POSITIVE | MAY_BE_NEGATIVE
_WARM_UP_STEPS = 20
_WAVE_FREQUENCY = 2.0  # the spread of the starting waves' cycles over an input's knots
_LEAST_KNOTS_FOR_WAVES = 9
_TINY = np.float32(1e-18)


@dataclass(frozen=True)
class Design:
    """One network, and how it is trained."""

    hidden: tuple[int, ...]
    ramp_scale: float  # of a ramp against a shape that spans the input; the smaller, the smoother the curves
    weight_decay: float  # of the matrices
    rank_scale: float = 1.0  # of the shape that follows an input's rank. With neither, its curve is a straight line
    gain: float = 1.0  # of the first layer's starting weights
    dropout: float = 0.0
    learning_rate: float = 0.01
    activation: Activation = "silu"  # of the free units
    recency: float = 8.0  # the network is the mean of all its steps, weighted by their number to this power
    beta_2: float = 0.99  # of Adam
    free_ramp_factor: float = 1.0  # on `ramp_scale`, for the inputs that have no direction
    waves: float = 0.0  # the height of the random waves that those inputs' curves start with


class LookupTrainer:
    """The network rises in each input that has 1 in `signs`, and falls in those with -1, after any step.

    With a `head` that has basis functions, it learns their coefficients. With `groups`, no unit mixes two of them.
    """

    def __init__(
        self,
        design: Design,
        shapes: Shapes,
        signs: Array,
        intercept: Array,
        row_loss: KernelLoss,
        rng: np.random.Generator,
        head: Head = NO_HEAD,
        groups: Groups | None = None,
    ) -> None:
        self.design = design
        self.head = head
        self._loss = coded(row_loss)
        self._shapes = _scaled_shapes(shapes, design, signs)

        n_lines = len(shapes.rises) + 2 * len(signs)
        self._n_scores = len(intercept)
        n_outputs = self._n_scores + len(head.rests_low)
        # The first layer ends in a plain unit for each output, so it is wider if that would take much of it.
        hidden = [max(design.hidden[0], 4 * n_outputs), *design.hidden[1:]]
        self._sizes = np.array([n_lines, *hidden, n_outputs], np.int64)
        monotone_share = _monotone_share(design, signs)
        self._n_monotone = np.array([math.ceil(monotone_share * width) for width in hidden], np.int64)

        parameters, allowed_signs = self._starting_parameters(signs, rng)
        if design.waves:
            self._add_waves(parameters[0], signs, rng)
        parameters[-1][: self._n_scores] += intercept
        parameters.append(starting_mixes(head, rng))
        allowed_signs.append(np.full(head.centres.shape, MAY_BE_POSITIVE))
        if groups is not None and groups.are_limiting:
            for number, is_open in open_weights(groups, shapes, self._sizes, head).items():
                parameters[number] = parameters[number] * is_open
                allowed_signs[number] = allowed_signs[number] * is_open
        self._array_shapes = [array.shape for array in parameters]
        self._allowed_signs = np.concatenate(allowed_signs, axis=None).astype(np.uint8)
        values = np.concatenate(parameters, axis=None)
        self._state = np.zeros((4, len(values)), np.float32)
        self._state[VALUES] = values
        self._state[AVERAGES] = values
        self._steps_done = 0

    def _starting_parameters(self, signs: Array, rng: np.random.Generator) -> tuple[list[Array], list[Array]]:
        """Each layer's matrix and bias, and the signs that their entries may have.

        A constrained input or a monotone unit feeds only monotone units and outputs, and only with its own sign.
        """
        cell_signs = np.repeat(signs, np.diff(self._shapes.starts)) * _is_knot(self._shapes)
        source_signs = np.concatenate([cell_signs, np.repeat(signs, 2)])  # for each line of the layer's matrix
        n_constrained = np.count_nonzero(signs)
        parameters = []
        allowed_signs = []
        for layer in range(len(self._sizes) - 1):
            matrix, bias = self._random_layer(layer, rng)
            is_monotone = self._is_monotone(layer)
            line_signs = source_signs[:, None]
            # Weights of one sign add up where random ones cancel, so they start smaller.
            shrinkage = min(1, 2 / math.sqrt(n_constrained or 1))
            signed_matrix = np.abs(matrix) * line_signs * is_monotone * shrinkage
            one_sign = np.where(line_signs > 0, MAY_BE_POSITIVE, MAY_BE_NEGATIVE) * is_monotone
            parameters += [np.where(line_signs == 0, matrix, signed_matrix), bias]
            allowed_signs += [np.where(line_signs == 0, _ANY_SIGN, one_sign), np.full(len(bias), _ANY_SIGN)]

            source_signs = (is_monotone & signs.any()).astype(int)
            n_constrained = np.count_nonzero(source_signs)
        return parameters, allowed_signs

    def _random_layer(self, layer: int, rng: np.random.Generator) -> tuple[Array, Array]:
        n_in, n_out = self._sizes[layer : layer + 2]
        matrix = rng.normal(size=(n_in, n_out))
        bias = rng.uniform(-1, 1, n_out)
        if layer == len(self._n_monotone):
            return matrix * 0.3 / math.sqrt(n_in), np.zeros(n_out)
        if layer > 0:
            return matrix / math.sqrt(n_in), bias * 0.3

        shapes = self._shapes
        line_scales = np.concatenate([np.where(_is_knot(shapes), 0.1, 1), np.repeat(shapes.n_knots > 0, 2)])
        line_scales[shapes.starts[1:] - 1] = 0  # a gap starts as an average value
        matrix = matrix * line_scales[:, None] * 0.7 * self.design.gain / math.sqrt(len(shapes.n_knots))
        bias = 0.7 * bias
        n_outputs = self._sizes[-1]
        matrix[:, -n_outputs:] = 0
        bias[-n_outputs:] = 0
        return matrix, bias

    def _add_waves(self, first_matrix: Array, signs: Array, rng: np.random.Generator) -> None:
        """Add a sine to each unit's curve of each free number, as periodic embeddings have (Gorishniy et al., 2022).

        From straight lines alone, a network is slow to find an effect that rises and falls.
        """
        shapes = self._shapes
        n_units = self._sizes[1] - self._sizes[-1]  # not those that go straight to the outputs
        height = self.design.waves / math.sqrt(len(signs))
        ramp_scale = self.design.ramp_scale * self.design.free_ramp_factor
        for position in np.flatnonzero((signs == 0) & (shapes.n_knots >= _LEAST_KNOTS_FOR_WAVES)):
            places = np.linspace(0, 1, shapes.n_knots[position])[:, None]
            cycles = places * rng.normal(0, _WAVE_FREQUENCY, n_units) + rng.random(n_units)
            ramps = shapes.starts[position] + np.arange(1, len(places))
            first_matrix[ramps, :n_units] += np.diff(height * np.sin(2 * np.pi * cycles), axis=0) / ramp_scale

    def _is_monotone(self, layer: int) -> Array:
        """For each of the layer's units. The outputs are, and so are the first layer's units that are added to them."""
        width = self._sizes[layer + 1]
        if layer == len(self._n_monotone):
            return np.ones(width, bool)
        is_monotone: Array = np.arange(width) < self._n_monotone[layer]
        if layer == 0:
            is_monotone[-self._sizes[-1] :] = True
        return is_monotone

    def step(self, entries: Entries, targets: Array, weights: Array, batches: Array, rate_factor: float = 1.0) -> float:
        """Take a step on each row of `batches`, which numbers rows of the other arrays. Return the mean loss."""
        # The kernel does not check its indices.
        if targets.shape != (entries.n_rows, self._n_scores) or batches.max() >= min(len(weights), len(targets)):
            raise ValueError(f"Targets {targets.shape} do not fit the rows, or the layers {self._sizes}.")
        design = self.design
        layer_decays = [design.weight_decay, 0.0] * (len(self._sizes) - 1)  # a bias does not decay
        decays = np.array([*layer_decays, 0.0])  # nor does the head
        starts = np.append(array_starts(self._sizes), self._state.shape[1])
        total_loss = bounded.train(
            self._state,
            Adam(starts, decays, design.beta_2, _TINY),
            self._allowed_signs,
            self._shapes,
            bounded.Layers(self._sizes, self._n_monotone, design.activation == "relu", float(design.dropout)),
            self.head,
            self._schedule(len(batches), rate_factor),
            self._loss,
            entries,
            packed(targets),
            packed(weights),
            np.require(batches, np.int64, ["C", "W"]),
        )
        self._steps_done += len(batches)
        require_finite(total_loss)
        return total_loss / len(batches)

    def _schedule(self, n_steps: int, rate_factor: float) -> bounded.Schedule:
        step_numbers = self._steps_done + np.arange(1, n_steps + 1)
        learning_rates = rate_factor * self.design.learning_rate * np.minimum(step_numbers / _WARM_UP_STEPS, 1)
        averaging_rates = np.minimum((self.design.recency + 1) / (step_numbers + self.design.recency), 1)
        return bounded.Schedule(packed(learning_rates), packed(averaging_rates), self._steps_done)

    def restarted(self) -> "LookupTrainer":
        """A trainer that goes on from the average, with neither weight decay nor dropout."""
        trainer = copy.deepcopy(self)
        trainer.design = replace(self.design, weight_decay=0.0, dropout=0.0)
        trainer._steps_done = 0
        trainer._state[VALUES] = self._state[AVERAGES]
        trainer._state[[MEANS, SQUARES]] = 0
        return trainer

    def network(self, *, averaged: bool = True) -> LookupNetwork:
        """The running average of the steps so far, or else the network after the latest."""
        flat = self._state[AVERAGES if averaged else VALUES]
        first_matrix, first_bias, *later_layers, mix_parameters = unflatten(flat, self._array_shapes)
        later_layers[-1] = later_layers[-1].copy()
        later_layers[-1][0] -= (mix_parameters * self.head.scales * self.head.centres).sum()  # as training does
        table = np.zeros((self._shapes.starts[-1] + 1, len(first_bias)), np.float32)
        offset = np.zeros_like(first_bias)
        fill_table(first_matrix, self._shapes, table, offset)
        is_relu = self.design.activation == "relu"
        return LookupNetwork([table, first_bias + offset, *later_layers], tuple(self._n_monotone.tolist()), is_relu)

    def mixes(self) -> Array:
        """The running average of the head's curves, as (curves, functions)."""
        return np.asarray(unflatten(self._state[AVERAGES], self._array_shapes)[-1] * self.head.scales)


def _is_knot(shapes: Shapes) -> Array:
    """For each cell. The others stand for a category or a gap."""
    after_knots = shapes.starts[:-1] + shapes.n_knots
    return np.arange(shapes.starts[-1]) < np.repeat(after_knots, np.diff(shapes.starts))


def _scaled_shapes(shapes: Shapes, design: Design, signs: Array) -> Shapes:
    rises = shapes.rises.copy()
    ramp_scales = design.ramp_scale * np.where(signs == 0, design.free_ramp_factor, 1)
    rises[_is_knot(shapes), CELL] *= np.repeat(ramp_scales, shapes.n_knots)
    rises[rises[:, VALUE] > 0, RANK] *= design.rank_scale  # an input with two values has its rank alone
    return shapes._replace(rises=rises)


def _monotone_share(design: Design, signs: Array) -> float:
    """Of a hidden layer's units. The monotone ones are tanh."""
    if design.activation == "tanh" or signs.all():
        return 1.0
    return 0.5 if signs.any() else 0.0


class Batches:
    """Passes over some rows, each in a new order, cut into batches of one size."""

    def __init__(self, rows: Array, size: int, rng: np.random.Generator) -> None:
        self._rows = rows
        self._size = min(size, len(rows))
        self._rng = rng
        self._waiting = rows[:0]

    def take(self, count: int) -> Array:
        """The next `count` batches, as the rows of an array."""
        n_wanted = count * self._size
        if len(self._waiting) < n_wanted:
            n_passes = math.ceil((n_wanted - len(self._waiting)) / len(self._rows))
            passes = self._rng.permuted(np.tile(self._rows, (n_passes, 1)), axis=1)
            self._waiting = np.concatenate([self._waiting, passes.ravel()])
        taken = self._waiting[:n_wanted]
        self._waiting = self._waiting[n_wanted:]
        return taken.reshape(count, self._size)


@functools.cache
def load_kernels() -> None:
    """Compile the kernels or read them from disk, so that no fit is timed with that."""
    cells = Cells(starts=np.array([0, 2]), n_knots=np.array([1]), knots=np.zeros(2), usual=np.array([-1]))
    shapes = Shapes(cells.starts, cells.n_knots, cells.usual, np.zeros((2, 3), np.float32), np.zeros(2, np.float32))
    design = Design(hidden=(4,), ramp_scale=0.0, weight_decay=0.0)
    trainer = LookupTrainer(design, shapes, np.array([1]), np.zeros(1), "mse", np.random.default_rng(0))
    row = np.zeros((1, 1))
    entries = cells.locate(row)
    trainer.step(entries, targets=row, weights=np.ones(1), batches=np.array([[0]]))
    network = trainer.network()
    network.scores(entries, np.array([0]), np.float32)
    LookupNetworks(cells, (network,), np.ones(1)).predict(row)
