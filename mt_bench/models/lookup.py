"""Networks whose first layer is a piecewise-linear curve of each input, for each unit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.arrays import for_kernel
from mt_bench.models.dense import Activation, layer_sizes, layers_fit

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
        """The entries of these rows alone."""
        counts = self.ends[rows + 1] - self.ends[rows]
        ends = np.concatenate([[0], np.cumsum(counts)])
        picked = np.repeat(self.ends[rows] - ends[:-1], counts) + np.arange(ends[-1])
        return Entries(ends, self.cells[picked], self.fractions[picked])

    def then(self, others: "Entries") -> "Entries":
        """These rows, followed by the others."""
        return Entries(
            ends=np.concatenate([self.ends, others.ends[1:] + self.ends[-1]]),
            cells=np.concatenate([self.cells, others.cells]),
            fractions=np.concatenate([self.fractions, others.fractions]),
        )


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
        """The cell in which each input of each row lies."""
        from mt_bench.models.kernels.lookups import locate

        if inputs.shape[1] != len(self.usual):
            raise ValueError(f"The network takes {len(self.usual)} inputs, not {inputs.shape[1]}.")
        ends, cells, fractions = locate(
            for_kernel(inputs, np.float64),
            for_kernel(self.starts, np.int64),
            for_kernel(self.n_knots, np.int64),
            for_kernel(self.knots, np.float64),
            for_kernel(self.usual, np.int64),
        )
        return Entries(ends, cells, fractions)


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
        hidden_sizes = layer_sizes(self.weights)[1:-1]
        if not (
            layers_fit(self.weights)
            and len(self.n_monotone) == len(hidden_sizes) > 0
            and all(0 <= count <= size for count, size in zip(self.n_monotone, hidden_sizes, strict=True))
            and hidden_sizes[0] >= self.n_outputs
        ):
            raise ValueError("The arrays do not describe a network.")

    @property
    def n_outputs(self) -> int:
        return len(self.weights[-1])

    @property
    def activation(self) -> Activation:
        """The activation of its free units, or tanh if it has none."""
        if self.n_monotone[0] == len(self.weights[1]):
            return "tanh"
        return "relu" if self.is_relu else "silu"

    def scores(self, entries: Entries, rows: Array, dtype: type = np.float64) -> Array:
        """The scores of these rows of `entries`. In float32, rounding could break a guarantee in the seventh digit."""
        scores = np.empty((len(rows), self.n_outputs))
        for start in range(0, len(rows), _IN_CACHE):
            batch = slice(start, start + _IN_CACHE)
            scores[batch] = self.from_table_sums(self.table_sums(entries, rows[batch], dtype))
        return scores

    def table_sums(self, entries: Entries, rows: Array, dtype: type = np.float64) -> Array:
        """The first layer, before its bias and its activation."""
        return _table_sums(self._weights_as(dtype)[0], entries, rows)

    def from_table_sums(self, first_layer: Array) -> Array:
        """The scores. It overwrites `first_layer`."""
        from mt_bench.models.kernels.mixed import activate

        weights = self._weights_as(first_layer.dtype.type)
        matrices = weights[2::2]
        biases = weights[1::2]
        unused_slopes = np.empty((1, max(map(len, biases))), first_layer.dtype)
        layer = first_layer
        for depth, n_monotone in enumerate(self.n_monotone):
            n_linear = self.n_outputs if depth == 0 else 0
            activate(layer, biases[depth], n_monotone, n_linear, bool(self.is_relu), unused_slopes)
            layer = layer @ matrices[depth]
        return np.asarray(layer + biases[-1] + first_layer[:, -self.n_outputs :])

    def _weights_as(self, dtype: type) -> list[Array]:
        if dtype not in self._converted:
            self._converted[dtype] = [for_kernel(array, dtype) for array in self.weights]
        return self._converted[dtype]

    @cached_property
    def _converted(self) -> dict[type, list[Array]]:
        return {}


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
        batches = []
        for start in range(0, max(len(inputs), 1), _AT_ONCE):
            entries = self.cells.locate(inputs[start : start + _AT_ONCE])
            rows = np.arange(entries.n_rows)
            weighted = zip(self.members, self.shares, strict=True)
            batches.append(sum(share * member.scores(entries, rows) for member, share in weighted))
        return np.concatenate(batches)

    def predict_crossed(self, rows: Array, points: Array, varied: Array) -> Array:
        """The only output for each row and point, in float32. The `varied` inputs come from the point.

        The first layer is a sum over the inputs, so its part for the rows and its part for the points are each worked
        out once. A row takes the same operations whatever rows come with it, so rounding cannot make it disagree with
        itself, which would break a guarantee.
        """
        from mt_bench.models.kernels.mixed import finish_crossed

        is_varied_cell = np.repeat(varied, np.diff(self.cells.starts))
        is_varied_line = np.append(is_varied_cell, False)[:, None]  # a table has one spare line
        row_entries = self.cells.locate(rows)
        point_entries = self.cells.locate(points)
        total = np.zeros((len(rows), len(points)))
        for member, share in zip(self.members, self.shares, strict=True):
            if member.n_outputs != 1:
                raise ValueError("A grid needs a network with one output.")
            table, bias, *later_weights = (for_kernel(array, np.float32) for array in member.weights)
            total += share * finish_crossed(
                _table_sums(table * ~is_varied_line, row_entries, np.arange(len(rows))) + bias,
                _table_sums(table * is_varied_line, point_entries, np.arange(len(points))),
                np.concatenate(later_weights, axis=None),
                np.array(layer_sizes(member.weights)[1:], np.int64),
                np.array(member.n_monotone, np.int64),
                bool(member.is_relu),
            )
        return total


def _table_sums(table: Array, entries: Entries, rows: Array) -> Array:
    """For each of the rows, the sum of its entries' lines of the table."""
    from mt_bench.models.kernels.lookups import look_up

    sums = np.empty((len(rows), table.shape[1]), table.dtype)
    no_bias = np.zeros(table.shape[1], table.dtype)
    look_up(table, no_bias, entries.ends, entries.cells, entries.fractions, rows, sums)
    return sums
