"""A lookup network's starting weights, the sides of zero that they must keep, and Adam's state."""

import copy
import functools
import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.dense import Activation
from mt_bench.models.kernels.activations import packed
from mt_bench.models.lookup import Cells, Entries, LookupNetwork, LookupNetworks
from mt_bench.objectives.base import KernelLoss
from mt_bench.training.adam import require_finite, unflatten
from mt_bench.training.numba import bounded
from mt_bench.training.numba.curves import Shapes, fill_table
from mt_bench.training.numba.losses import coded

_FREE = bounded.MAY_RISE | bounded.MAY_FALL
_WARMING_STEPS = 20


@dataclass(frozen=True)
class Design:
    """One network, and how it is trained."""

    hidden: tuple[int, ...]
    ramp_scale: float  # of a ramp against a shape that spans the input; the smaller, the smoother the curves
    weight_decay: float
    rank_scale: float = 1.0  # of the shape that follows an input's rank. With neither, its curve is a straight line
    gain: float = 1.0  # of the first layer's starting weights
    dropout: float = 0.0
    learning_rate: float = 0.01
    activation: Activation = "silu"  # of the free units
    recency: float = 8.0  # the network is the mean of all its steps, weighted by their number to this power


class LookupTrainer:
    """The network rises in each input that has 1 in `signs`, and falls in those with -1, after any step."""

    def __init__(
        self,
        design: Design,
        shapes: Shapes,
        signs: Array,
        intercept: Array,
        row_loss: KernelLoss,
        rng: np.random.Generator,
    ) -> None:
        self.design, self._loss, self._steps_done = design, coded(row_loss), 0
        is_knot = _is_knot(shapes)
        rises = shapes.rises.copy()
        rises[is_knot, 0] *= design.ramp_scale
        rises[rises[:, 2] > 0, 1] *= design.rank_scale
        self._shapes = shapes._replace(rises=rises)
        # The first layer ends in a plain unit for each output, so it is wider if that would take much of it.
        first = max(design.hidden[0], 4 * len(intercept))
        self._sizes = np.array([len(rises) + 2 * len(signs), first, *design.hidden[1:], len(intercept)], np.int64)
        share = 1 if design.activation == "tanh" or signs.all() else 0.5 * signs.any()
        self._n_monotone = np.array([math.ceil(share * width) for width in self._sizes[1:-1]], np.int64)
        weights, sides = self._starting_weights(signs, is_knot, rng)
        weights[-1] += intercept
        self._layout = [array.shape for array in weights]
        self._state = np.zeros((4, sum(array.size for array in weights)), np.float32)
        self._state[0] = self._state[3] = np.concatenate(weights, axis=None)
        self._sides = np.concatenate(sides, axis=None).astype(np.uint8)

    def _starting_weights(
        self, signs: Array, is_knot: Array, rng: np.random.Generator
    ) -> tuple[list[Array], list[Array]]:
        """A constrained input or a monotone unit feeds only monotone units and outputs, and only with its own sign."""
        starts, n_knots = self._shapes[:2]
        n_outputs, n_constrained, weights, sides = self._sizes[-1], np.count_nonzero(signs), [], []
        sources = np.concatenate([np.repeat(signs, np.diff(starts)) * is_knot, np.repeat(signs, 2)])
        for layer, (n_in, n_out) in enumerate(pairwise(self._sizes)):
            is_last = layer == len(self._n_monotone)
            is_monotone = np.arange(n_out) < (n_out if is_last else self._n_monotone[layer])
            matrix, bias = rng.normal(size=(n_in, n_out)), rng.uniform(-1, 1, n_out)
            if layer == 0:
                scales = np.concatenate([np.where(is_knot, 0.1, 1), np.repeat(n_knots > 0, 2)])
                scales[starts[1:] - 1] = 0  # a gap starts as an average value
                matrix, bias = matrix * scales[:, None] * 0.7 * self.design.gain / math.sqrt(len(signs)), 0.7 * bias
                matrix[:, -n_outputs:], bias[-n_outputs:], is_monotone[-n_outputs:] = 0, 0, True
            else:
                matrix, bias = matrix * (0.3 if is_last else 1) / math.sqrt(n_in), bias * (0 if is_last else 0.3)
            allowed = np.where(sources > 0, bounded.MAY_RISE, bounded.MAY_FALL)[:, None] * is_monotone
            # Weights of one sign add up where random ones cancel, so they start smaller.
            signed = np.abs(matrix) * sources[:, None] * is_monotone * min(1, 2 / math.sqrt(n_constrained or 1))
            weights += [np.where(sources[:, None] == 0, matrix, signed), bias]
            sides += [np.where(sources[:, None] == 0, _FREE, allowed), np.full(n_out, _FREE)]
            sources = (is_monotone & signs.any()).astype(int)
            n_constrained = np.count_nonzero(sources)
        return weights, sides

    def step(self, entries: Entries, targets: Array, weights: Array, batches: Array, rate_factor: float = 1.0) -> float:
        """Take a step on each row of `batches`, which numbers rows of the other arrays. Return the mean loss."""
        # The kernel does not check its indices.
        if targets.shape != (entries.n_rows, self._sizes[-1]) or batches.max() >= min(len(weights), len(targets)):
            raise ValueError(f"Targets {targets.shape} do not fit the rows, or the layers {self._sizes}.")
        design, times = self.design, self._steps_done + np.arange(1, len(batches) + 1)
        rates = rate_factor * design.learning_rate * np.minimum(times / _WARMING_STEPS, 1)
        pulls = np.minimum((design.recency + 1) / (times + design.recency), 1)
        layers = bounded.Layers(self._sizes, self._n_monotone, design.activation == "relu", float(design.dropout))
        schedule = bounded.Schedule(packed(rates), packed(pulls), float(design.weight_decay), self._steps_done)
        rows = entries, packed(targets), packed(weights), np.require(batches, np.int64, ["C", "W"])
        total = bounded.train(self._state, self._sides, self._shapes, layers, schedule, *self._loss, *rows)
        self._steps_done += len(batches)
        require_finite(total)
        return total / len(batches)

    def restarted(self) -> "LookupTrainer":
        """A trainer that goes on from the average, with neither weight decay nor dropout."""
        trainer = copy.deepcopy(self)
        trainer.design, trainer._steps_done = replace(self.design, weight_decay=0.0, dropout=0.0), 0
        trainer._state[0], trainer._state[1:3] = self._state[3], 0
        return trainer

    def network(self, *, averaged: bool = True) -> LookupNetwork:
        parameters, bias, *later = unflatten(self._state[3 if averaged else 0], self._layout)
        table, offset = np.zeros((self._shapes.starts[-1] + 1, len(bias)), np.float32), np.zeros_like(bias)
        fill_table(parameters, self._shapes, table, offset)
        is_relu = self.design.activation == "relu"
        return LookupNetwork([table, bias + offset, *later], tuple(self._n_monotone.tolist()), is_relu)


def _is_knot(shapes: Shapes) -> Array:
    return np.arange(shapes.starts[-1]) < np.repeat(shapes.starts[:-1] + shapes.n_knots, np.diff(shapes.starts))


class Batches:
    """Passes over some rows, each in a new order, cut into batches of one size."""

    def __init__(self, rows: Array, size: int, rng: np.random.Generator) -> None:
        self._rows, self._size, self._rng, self._waiting = rows, min(size, len(rows)), rng, rows[:0]

    def take(self, count: int) -> Array:
        wanted = count * self._size
        if len(self._waiting) < wanted:
            passes = np.tile(self._rows, (math.ceil((wanted - len(self._waiting)) / len(self._rows)), 1))
            self._waiting = np.concatenate([self._waiting, self._rng.permuted(passes, axis=1).ravel()])
        taken, self._waiting = self._waiting[:wanted], self._waiting[wanted:]
        return taken.reshape(count, self._size)


@functools.cache
def load_kernels() -> None:
    """Compile the kernels or read them from disk, so that no fit is timed with that."""
    one, row = np.ones(1, np.int64), np.zeros((1, 1))
    cells = Cells(np.array([0, 2]), one, np.zeros(2), -one)
    shapes = Shapes(cells.starts, cells.n_knots, cells.usual, np.zeros((2, 3), np.float32), np.zeros(2, np.float32))
    trainer = LookupTrainer(Design((4,), 0, 0), shapes, one, row[0], "mse", np.random.default_rng(0))
    trainer.step(entries := cells.locate(row), row, row[0], row.astype(int))
    trainer.network().scores(entries, one - 1, np.float32)
    LookupNetworks(cells, (trainer.network(),), np.ones(1)).predict(row)
