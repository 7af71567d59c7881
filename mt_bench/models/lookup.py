"""Networks whose first layer is a piecewise-linear curve of each input, for each unit."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.dense import Activation

_AT_ONCE = 8192  # rows that are located together
_IN_CACHE = 256  # and that pass through the layers together


class Entries(NamedTuple):
    """Rows as a sparse matrix. Row r has the entries from `ends[r]` to `ends[r + 1]`."""

    ends: Array
    cells: Array
    fractions: Array  # of the way to the next cell

    @property
    def n_rows(self) -> int:
        return len(self.ends) - 1

    def take(self, rows: Array) -> "Entries":
        counts = self.ends[rows + 1] - self.ends[rows]
        ends = np.concatenate([[0], np.cumsum(counts)])
        picked = np.repeat(self.ends[rows] - ends[:-1], counts) + np.arange(ends[-1])
        return Entries(ends, self.cells[picked], self.fractions[picked])

    def then(self, others: "Entries") -> "Entries":
        later = others._replace(ends=others.ends[1:] + self.ends[-1])
        return Entries(*map(np.concatenate, zip(self, later, strict=True)))


@dataclass(frozen=True)
class Cells:
    """The lines of a table. Each input has one for each of its knots or categories, and a last one for a gap."""

    starts: Array  # (inputs + 1,) each input's first cell
    n_knots: Array  # (inputs,) 0 for categories, which come as their codes
    knots: Array  # (cells,) ascending within an input, and 0 for any other cell
    usual: Array  # (inputs,) a cell so common that its line is all zeros and is skipped, or -1

    def __post_init__(self) -> None:
        """The kernels do not check their indices, and these arrays may come from a file."""
        if not (
            self.n_knots.shape == self.usual.shape == (len(self.starts) - 1,)
            and self.knots.shape == (self.starts[-1],)
            and self.starts[0] == 0
            and ((self.n_knots >= 0) & (self.n_knots < np.diff(self.starts))).all()
        ):
            raise ValueError("The arrays do not describe the cells of a table.")

    def locate(self, inputs: Array) -> Entries:
        from mt_bench.models.kernels.lookups import locate

        if inputs.shape[1] != len(self.usual):
            raise ValueError(f"The network takes {len(self.usual)} inputs, not {inputs.shape[1]}.")
        starts, n_knots, usual = (np.require(a, np.int64, ["C", "W"]) for a in (self.starts, self.n_knots, self.usual))
        inputs, knots = (np.require(array, float, ["C", "W"]) for array in (inputs, self.knots))
        return Entries(*locate(inputs, starts, n_knots, knots, usual))


@dataclass(frozen=True)
class LookupNetwork:
    """`weights` are the table, with one spare line, and its bias, and then each further layer's matrix and bias.

    In each hidden layer the first `n_monotone` units are tanh, and the rest SiLU or ReLU. The first layer ends in one
    unit with no activation for each output, to which it is added.
    """

    weights: list[Array]
    n_monotone: tuple[int, ...]
    is_relu: bool = False

    def __post_init__(self) -> None:
        sizes = [len(self.weights[0]), *map(len, self.weights[1::2])]
        if not (
            [array.shape for array in self.weights] == [s for layer in pairwise(sizes) for s in (layer, layer[1:])]
            and len(self.n_monotone) == len(sizes) - 2 > 0
            and all(0 <= count <= size for count, size in zip(self.n_monotone, sizes[1:], strict=False))
            and sizes[1] >= sizes[-1]
        ):
            raise ValueError("The arrays do not describe a network.")

    @property
    def activation(self) -> Activation:
        """Of its free units, or tanh if it has none."""
        return "tanh" if self.n_monotone[0] == len(self.weights[1]) else "relu" if self.is_relu else "silu"

    def scores(self, entries: Entries, rows: Array, dtype: type = np.float64) -> Array:
        """For these rows of `entries`. In float32, rounding could break a guarantee in the seventh digit."""
        from mt_bench.models.kernels.lookups import look_up
        from mt_bench.models.kernels.mixed import activate

        table, *later = (np.require(array, dtype, ["C", "W"]) for array in self.weights)
        n_outputs, scores = len(later[-1]), np.empty((len(rows), len(later[-1])))
        zeros = np.zeros_like(later[0])
        spare = np.empty((1, max(map(len, later[::2]))), zeros.dtype)
        for start in range(0, len(rows), _IN_CACHE):
            part = rows[start : start + _IN_CACHE]
            look_up(table, zeros, *entries, part, layer := np.empty((len(part), len(zeros)), zeros.dtype))
            first = layer
            for at, count in enumerate(self.n_monotone):
                activate(layer, later[2 * at], count, 0 if at else n_outputs, bool(self.is_relu), spare)
                layer = layer @ later[2 * at + 1]
            scores[start : start + _IN_CACHE] = layer + later[-1] + first[:, -n_outputs:]
        return scores


@dataclass(frozen=True)
class LookupNetworks:
    """A weighted mean of networks over the same cells. Beyond an input's outer knots they are flat."""

    cells: Cells
    members: tuple[LookupNetwork, ...]
    shares: Array

    def __post_init__(self) -> None:
        if any(len(member.weights[0]) != len(self.cells.knots) + 1 for member in self.members):
            raise ValueError("A network's table does not fit the cells.")

    def predict(self, inputs: Array) -> Array:
        parts = []
        for start in range(0, max(len(inputs), 1), _AT_ONCE):
            entries = self.cells.locate(inputs[start : start + _AT_ONCE])
            rows = np.arange(entries.n_rows)
            parts.append(
                sum(w * member.scores(entries, rows) for member, w in zip(self.members, self.shares, strict=True))
            )
        return np.concatenate(parts)

    def predict_crossed(self, rows: Array, points: Array, varied: Array) -> Array:
        """The only output for each row and point, in float32. The `varied` inputs come from the point.

        The first layer is a sum over the inputs, so its part for the rows and its part for the points are each worked
        out once. A row takes the same operations whatever rows come with it, so rounding cannot make it disagree with
        itself, which would break a guarantee.
        """
        from mt_bench.models.kernels.activations import packed
        from mt_bench.models.kernels.lookups import look_up
        from mt_bench.models.kernels.mixed import finish_crossed

        is_varied = np.append(np.repeat(varied, np.diff(self.cells.starts)), False)[:, None]
        located, total = [self.cells.locate(part) for part in (rows, points)], np.zeros((len(rows), len(points)))
        for member, share in zip(self.members, self.shares, strict=True):
            table, bias, *later = map(packed, member.weights)
            if len(later[-1]) != 1:
                raise ValueError("A grid needs a network with one output.")
            sums = [np.empty((entries.n_rows, len(bias)), np.float32) for entries in located]
            for entries, mask, out in zip(located, (~is_varied, is_varied), sums, strict=True):
                look_up(table * mask, np.zeros_like(bias), *entries, np.arange(len(out)), out)
            sizes = np.array([len(bias), *map(len, later[1::2])], np.int64)
            layers = (
                np.concatenate(later, axis=None),
                sizes,
                np.array(member.n_monotone, np.int64),
                bool(member.is_relu),
            )
            total += share * finish_crossed(sums[0] + bias, sums[1], *layers)
        return total
