"""For proofs and export: a model as a plain weighted sum, and all the trees of such a sum as one `Trees`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.base import Mean, Weighted
from mt_bench.models.symmetric import N_BINS, SymmetricTrees
from mt_bench.models.trees import Trees

TREE_KINDS = (Trees, SymmetricTrees)  # what `together` can add up

WeightedTrees = tuple[float, Trees | SymmetricTrees]


def terms_of(model: Any, weight: float = 1.0) -> Iterator[tuple[float, Any]]:
    """The members of nested means, each with its weight in the whole."""
    if type(model) not in (Mean, Weighted):
        yield weight, model
        return
    shares = model.weights if type(model) is Weighted else [1 / len(model.members)] * len(model.members)
    for member, share in zip(model.members, shares, strict=True):
        yield from terms_of(member, weight * float(share))


def of_tables(
    n_inputs: int,
    features: Array,
    thresholds: Array,
    gaps_go_left: Array,
    values: Array,
    *,
    baseline: Array,
    set_numbers: Array | None = None,
    sets: Array | None = None,
) -> Trees:
    """Symmetric trees as ordinary ones.

    The splits are (trees, levels), and bit n of a leaf's number in `values` is 1 for going right at level n.
    """
    n_trees, depth = features.shape
    n_leaves = 2**depth
    n_nodes = 2 * n_leaves - 1  # of one tree, breadth first
    level_of_split = np.repeat(np.arange(depth), 2 ** np.arange(depth))

    def by_node(by_level: Array, at_leaves: float) -> Array:
        return np.pad(by_level[:, level_of_split], [(0, 0), (0, n_leaves)], constant_values=at_leaves).ravel()

    roots = np.arange(n_trees) * n_nodes
    children = roots[:, None, None] + 2 * np.arange(n_nodes)[:, None] + [1, 2]
    # From left to right, the first level is a leaf's highest bit, and not its lowest.
    leaf_order = [int(f"{leaf:0{depth}b}"[::-1], 2) for leaf in range(n_leaves)]
    node_values = np.pad(values[:, leaf_order].astype(float), [(0, 0), (n_nodes - n_leaves, 0)])
    return Trees(
        n_inputs=n_inputs,
        roots=roots,
        first_outputs=np.zeros_like(roots),
        features=by_node(features.astype(int), -1),
        thresholds=by_node(thresholds, 0),
        children=children.reshape(-1, 2),
        gaps_go_left=by_node(gaps_go_left, 0),
        values=node_values.reshape(-1, 1),
        baseline=baseline,
        set_numbers=None if set_numbers is None else by_node(set_numbers, -1),
        sets=sets,
    )


def _as_ordinary_trees(trees: Trees | SymmetricTrees, n_inputs: int) -> Trees:
    if isinstance(trees, Trees):
        return trees
    binning = trees.binning
    features = trees.features.astype(int)
    bins = trees.thresholds.astype(int)
    is_categorical = binning.are_codes[features].astype(bool)
    upper_edges = np.where(bins < N_BINS - 1, binning.tables[features, bins], np.inf)

    # Each distinct pair of a categorical feature and a bin gives one set of categories that go left.
    pairs, pair_numbers = np.unique(features[is_categorical] * N_BINS + bins[is_categorical], return_inverse=True)
    set_features, set_bins = np.divmod(pairs, N_BINS)
    set_numbers = np.full(features.shape, -1)
    set_numbers[is_categorical] = pair_numbers
    return of_tables(
        n_inputs,
        features=binning.sources[features],
        thresholds=np.where(is_categorical, -np.inf, upper_edges),
        gaps_go_left=binning.gap_bins[features] <= bins,
        values=trees.values,
        baseline=np.array([trees.baseline]),
        set_numbers=set_numbers,
        sets=np.packbits(binning.tables[set_features] <= set_bins[:, None], axis=1, bitorder="little"),
    )


def _exact_thresholds(trees: Trees) -> Array:
    """For trees that round their inputs to float32, the largest unrounded inputs that still go left."""
    thresholds = trees.thresholds
    if not trees.rounds_inputs:
        return thresholds
    with np.errstate(over="ignore", invalid="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
        above = np.nextafter(below, np.float32(np.inf))
        middle = below.astype(float) / 2 + above.astype(float) / 2
        largest = np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))
    return np.where(np.isfinite(thresholds), largest, thresholds)


def together(terms: Sequence[WeightedTrees], n_inputs: int) -> Trees:
    """Their weighted sum, with no divisor and no rounding of its inputs."""
    members = [_as_ordinary_trees(trees, n_inputs) for _, trees in terms]
    roots, children, values, baselines = [], [], [], []
    first_node = 0
    for (weight, _), trees in zip(terms, members, strict=True):
        factor = weight / trees.divisor
        roots.append(trees.roots.astype(int) + first_node)
        children.append(trees.children.astype(int) + first_node)
        values.append(trees.values * factor)
        baselines.append(trees.baseline * factor)
        first_node += len(trees.features)
    set_numbers, sets = _joined_sets(members)
    return Trees(
        n_inputs=n_inputs,
        roots=np.concatenate(roots),
        first_outputs=np.concatenate([trees.first_outputs for trees in members]),
        features=np.concatenate([trees.features for trees in members]),
        thresholds=np.concatenate([_exact_thresholds(trees) for trees in members]),
        children=np.concatenate(children),
        gaps_go_left=np.concatenate([trees.gaps_go_left for trees in members]).astype(bool),
        values=np.concatenate(values),
        baseline=np.sum(baselines, axis=0),
        set_numbers=set_numbers,
        sets=sets,
    )


def _joined_sets(members: Sequence[Trees]) -> tuple[Array, Array]:
    """The `set_numbers` and `sets` of all the members' nodes."""
    set_numbers, sets = [], []
    first_set = 0
    for trees in members:
        numbers = np.full(len(trees.features), -1) if trees.set_numbers is None else trees.set_numbers.astype(int)
        set_numbers.append(np.where(numbers < 0, -1, numbers + first_set))
        sets.append(np.zeros((0, 0), np.uint8) if trees.sets is None else trees.sets)
        first_set += len(sets[-1])
    n_bytes = max(bits.shape[1] for bits in sets)
    padded = [np.pad(bits, [(0, 0), (0, n_bytes - bits.shape[1])]) for bits in sets]
    return np.concatenate(set_numbers), np.concatenate(padded)


def goes_left(trees: Trees, nodes: Array, values: Array) -> Array:
    """Whether `values` go left at the split `nodes`, with which they broadcast. `trees` comes from `together`."""
    assert trees.sets is not None
    assert trees.set_numbers is not None
    nodes, values = np.broadcast_arrays(nodes, values)
    is_left = (values <= trees.thresholds[nodes]) | (np.isnan(values) & trees.gaps_go_left[nodes])
    is_category = (trees.set_numbers[nodes] >= 0) & (values >= 0) & (values < 8 * trees.sets.shape[1])
    byte, bit = np.divmod(values[is_category].astype(int), 8)
    is_left[is_category] = (trees.sets[trees.set_numbers[nodes[is_category]], byte] >> bit) & 1
    return np.asarray(is_left)
