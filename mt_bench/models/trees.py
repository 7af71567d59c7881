"""A sum of decision trees."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mt_bench._utils.arrays import Array


@dataclass(frozen=True)
class Trees:
    """(baseline + the values of the leaves that a row reaches) / divisor. The nodes of all trees share the arrays."""

    n_inputs: int
    roots: Array  # (trees,) node numbers
    first_outputs: Array  # (trees,) the output from which on a tree's values are added
    features: Array  # (nodes,) the input that a node splits on, or -1 for a leaf
    thresholds: Array  # (nodes,) a row goes left if its input is at most this
    children: Array  # (nodes, 2) left and right
    gaps_go_left: Array  # (nodes,)
    values: Array  # (nodes, outputs of one tree)
    baseline: Array  # (outputs,)
    divisor: float = 1.0
    rounds_inputs: bool = False  # to float32, as scikit-learn's forests do
    set_numbers: Array | None = None  # (nodes,) for a split on categories its row of `sets`, and else -1
    sets: Array | None = None  # (sets, bytes) the codes that go left, as bits from the lowest; other codes go right

    def __post_init__(self) -> None:
        """The kernel does not check its indices, and these arrays may come from a file."""
        count, splits = len(self.features), np.flatnonzero(self.features >= 0)
        shapes = [self.thresholds.shape, self.gaps_go_left.shape, self.children.shape, self.values.shape[:1]]
        if not (
            shapes == [(count,), (count,), (count, 2), (count,)]
            and self.roots.shape == self.first_outputs.shape
            and ((self.roots >= 0) & (self.roots < count)).all()
            and ((self.first_outputs >= 0) & (self.first_outputs <= len(self.baseline) - self.values.shape[1])).all()
            and (self.features < self.n_inputs).all()
            and self._set_numbers.shape == (count,)
            and self._sets.ndim == 2
            and (self._set_numbers < len(self._sets)).all()
            and ((self.children[splits] > splits[:, None]) & (self.children[splits] < count)).all()
        ):
            raise ValueError("The arrays do not describe trees.")

    @cached_property
    def _set_numbers(self) -> Array:
        return _for_kernel(np.full(len(self.features), -1) if self.set_numbers is None else self.set_numbers, np.int32)

    @cached_property
    def _sets(self) -> Array:
        return _for_kernel(np.zeros((0, 0)) if self.sets is None else self.sets, np.uint8)

    def breaks(self, signs: Array) -> Array:
        """For each tree of one output, whether it ever falls where `signs` has 1, or rises where it has -1.

        The check is exact, and a sum of trees that pass it is monotone.
        """
        from mt_bench.models.kernels.trees import find_breaks

        if signs.shape != (self.n_inputs,) or self.values.shape[1] != 1:
            raise ValueError("It takes a sign for each input, and trees of one output.")
        whole = [_for_kernel(a, np.int32) for a in (self.roots, self.features, self.children, self._set_numbers)]
        real = [_for_kernel(a, np.float64) for a in (self.thresholds, self.values)]
        gaps_go_left, signs = _for_kernel(self.gaps_go_left, np.bool_), _for_kernel(signs, np.int64)
        return np.asarray(find_breaks(*whole, *real, gaps_go_left, self._sets, signs))

    def predict(self, inputs: Array) -> Array:
        from mt_bench.models.kernels.trees import add_leaves

        if inputs.shape[1] != self.n_inputs:
            raise ValueError(f"The trees take {self.n_inputs} inputs, not {inputs.shape[1]}.")
        if self.rounds_inputs:
            with np.errstate(over="ignore"):
                inputs = inputs.astype(np.float32)
        totals = np.tile(self.baseline.astype(float), (len(inputs), 1))
        whole = [_for_kernel(a, np.int32) for a in (self.roots, self.first_outputs, self.features, self.children)]
        real = [_for_kernel(a, np.float64) for a in (inputs, self.thresholds, self.values)]
        add_leaves(*whole, self._set_numbers, *real, _for_kernel(self.gaps_go_left, np.bool_), self._sets, totals)
        return totals / self.divisor


def load_kernels() -> None:
    """Compile the kernels or read them from disk, so that no fit is timed with that."""
    zeros = np.zeros(1)
    leaf = Trees(1, zeros, zeros, zeros - 1, zeros, np.zeros((1, 2)), zeros, zeros[:, None], zeros)
    leaf.predict(zeros[:, None])
    leaf.breaks(zeros)


def _for_kernel(values: Array, dtype: type) -> Array:
    """Numba compiles anew for each layout, and for read-only arrays."""
    return np.require(values, dtype, ["C", "W"])
