"""A sum of decision trees."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.arrays import for_kernel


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
        if not (self._shapes_agree() and self._indices_are_in_range()):
            raise ValueError("The arrays do not describe trees.")

    def _shapes_agree(self) -> bool:
        n_nodes = len(self.features)
        return (
            self.thresholds.shape == self.gaps_go_left.shape == self._set_numbers.shape == (n_nodes,)
            and self.children.shape == (n_nodes, 2)
            and self.values.shape[:1] == (n_nodes,)
            and self.roots.shape == self.first_outputs.shape
            and self._sets.ndim == 2
        )

    def _indices_are_in_range(self) -> bool:
        """Children must also come after their parent, so that every walk ends."""
        n_nodes = len(self.features)
        splits = np.flatnonzero(self.features >= 0)
        children = self.children[splits]
        last_first_output = len(self.baseline) - self.values.shape[1]
        return bool(
            ((self.roots >= 0) & (self.roots < n_nodes)).all()
            and ((self.first_outputs >= 0) & (self.first_outputs <= last_first_output)).all()
            and (self.features < self.n_inputs).all()
            and (self._set_numbers < len(self._sets)).all()
            and ((children > splits[:, None]) & (children < n_nodes)).all()
        )

    @cached_property
    def _set_numbers(self) -> Array:
        return for_kernel(np.full(len(self.features), -1) if self.set_numbers is None else self.set_numbers, np.int32)

    @cached_property
    def _sets(self) -> Array:
        return for_kernel(np.zeros((0, 0)) if self.sets is None else self.sets, np.uint8)

    def breaks(self, signs: Array) -> Array:
        """For each tree of one output, whether it ever falls where `signs` has 1, or rises where it has -1.

        The check is exact, and a sum of trees that pass it is monotone.
        """
        from mt_bench.models.kernels.trees import find_breaks

        if signs.shape != (self.n_inputs,) or self.values.shape[1] != 1:
            raise ValueError("It takes a sign for each input, and trees of one output.")
        breaks = find_breaks(
            for_kernel(self.roots, np.int32),
            for_kernel(self.features, np.int32),
            for_kernel(self.children, np.int32),
            self._set_numbers,
            for_kernel(self.thresholds, np.float64),
            for_kernel(self.values, np.float64),
            for_kernel(self.gaps_go_left, np.bool_),
            self._sets,
            for_kernel(signs, np.int64),
        )
        return np.asarray(breaks)

    def keeps_to(self, groups: Array) -> bool:
        """Whether the splits on each path from a root all lie in one group. `groups` is (inputs, groups)."""
        nodes = self.roots
        open_groups = np.ones((len(nodes), groups.shape[1]), bool)
        while len(nodes):
            is_split = self.features[nodes] >= 0
            nodes = nodes[is_split]
            open_groups = open_groups[is_split] & groups[self.features[nodes]]
            if not open_groups.any(axis=1).all():
                return False
            nodes = self.children[nodes].ravel()
            open_groups = open_groups.repeat(2, axis=0)
        return True

    def predict(self, inputs: Array) -> Array:
        from mt_bench.models.kernels.trees import add_leaves

        if inputs.shape[1] != self.n_inputs:
            raise ValueError(f"The trees take {self.n_inputs} inputs, not {inputs.shape[1]}.")
        if self.rounds_inputs:
            with np.errstate(over="ignore"):
                inputs = inputs.astype(np.float32)
        totals = np.tile(self.baseline.astype(float), (len(inputs), 1))
        add_leaves(
            for_kernel(self.roots, np.int32),
            for_kernel(self.first_outputs, np.int32),
            for_kernel(self.features, np.int32),
            for_kernel(self.children, np.int32),
            self._set_numbers,
            for_kernel(inputs, np.float64),
            for_kernel(self.thresholds, np.float64),
            for_kernel(self.values, np.float64),
            for_kernel(self.gaps_go_left, np.bool_),
            self._sets,
            totals,
        )
        return totals / self.divisor


def load_kernels() -> None:
    """Compile the kernels or read them from disk, so that no fit is timed with that."""
    zero = np.zeros(1)
    one_leaf = Trees(
        n_inputs=1,
        roots=zero,
        first_outputs=zero,
        features=np.array([-1]),
        thresholds=zero,
        children=np.zeros((1, 2)),
        gaps_go_left=zero,
        values=np.zeros((1, 1)),
        baseline=zero,
    )
    one_leaf.predict(np.zeros((1, 1)))
    one_leaf.breaks(zero)
