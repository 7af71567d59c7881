"""For proofs and export: a model as a plain weighted sum, and all the trees of such a sum as one `Trees`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.base import Mean, Weighted
from mt_bench.models.symmetric import N_BINS, SymmetricTrees
from mt_bench.models.trees import Trees


def terms_of(model: Any, weight: float = 1.0) -> Iterator[tuple[float, Any]]:
    """The members of nested means, each with its weight in the whole."""
    if type(model) in (Mean, Weighted):
        shares = model.weights if type(model) is Weighted else [1 / len(model.members)] * len(model.members)
        for member, share in zip(model.members, shares, strict=True):
            yield from terms_of(member, weight * float(share))
    else:
        yield weight, model


def of_tables(
    n_inputs: int, features: Array, thresholds: Array, gaps_go_left: Array, values: Array, **more: Any
) -> Trees:
    """Symmetric trees. The splits are (trees, levels), and bit n of a leaf's number is 1 for right at level n."""
    n_trees, depth = features.shape
    size, levels = 2 ** (depth + 1) - 1, np.repeat(np.arange(depth), 2 ** np.arange(depth))
    roots = np.arange(n_trees) * size

    def by_node(splits: Array, fill: float) -> Array:
        return np.pad(splits[:, levels], [(0, 0), (0, 2**depth)], constant_values=fill).ravel()

    children = roots[:, None, None] + 2 * np.arange(size)[:, None] + [1, 2]
    reversed_bits = [int(f"{leaf:0{depth}b}"[::-1], 2) for leaf in range(2**depth)]
    leaves = np.pad(values[:, reversed_bits].astype(float), [(0, 0), (len(levels), 0)]).reshape(-1, 1)
    if (numbers := more.pop("set_numbers", None)) is not None:
        more["set_numbers"] = by_node(numbers, -1)
    splits = (
        by_node(features.astype(int), -1),
        by_node(thresholds, 0),
        children.reshape(-1, 2),
        by_node(gaps_go_left, 0),
    )
    return Trees(n_inputs, roots, 0 * roots, *splits, leaves, **more)


def _of_symmetric(trees: SymmetricTrees, n_inputs: int) -> Trees:
    binning, features, bins = trees.binning, trees.features, trees.thresholds.astype(int)
    is_set = binning.are_codes[features].astype(bool)
    thresholds = np.where(is_set, -np.inf, np.where(bins < N_BINS - 1, binning.tables[features, bins], np.inf))
    kinds, numbers = np.unique(features[is_set] * N_BINS + bins[is_set], return_inverse=True)
    set_numbers = np.full(features.shape, -1)
    set_numbers[is_set] = numbers
    sets = np.packbits(binning.tables[kinds // N_BINS] <= (kinds % N_BINS)[:, None], axis=1, bitorder="little")
    more = {"baseline": np.array([trees.baseline]), "set_numbers": set_numbers, "sets": sets}
    return of_tables(
        n_inputs, binning.sources[features], thresholds, binning.gap_bins[features] <= bins, trees.values, **more
    )


def _unrounded(thresholds: Array) -> Array:
    """The largest numbers that are still at most `thresholds` once rounded to float32."""
    with np.errstate(over="ignore", invalid="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
        middle = below.astype(float) / 2 + np.nextafter(below, np.float32(np.inf)).astype(float) / 2
        found = np.where(middle.astype(np.float32) == below, middle, np.nextafter(middle, -np.inf))
    return np.where(np.isfinite(thresholds), found, thresholds)


def together(terms: Sequence[tuple[float, Trees | SymmetricTrees]], n_inputs: int) -> Trees:
    """Their weighted sum, with no divisor and no rounding of its inputs."""
    parts = [own if isinstance(own, Trees) else _of_symmetric(own, n_inputs) for _, own in terms]
    factors = [weight / own.divisor for (weight, _), own in zip(terms, parts, strict=True)]
    firsts = np.cumsum([0, *(len(own.features) for own in parts)])
    sets = [np.zeros((0, 0), np.uint8) if own.sets is None else own.sets for own in parts]
    first_sets, width = np.cumsum([0, *map(len, sets)]), max(own.shape[1] for own in sets)
    numbers = [np.full(len(own.features), -1) if own.set_numbers is None else own.set_numbers for own in parts]
    return Trees(
        n_inputs,
        np.concatenate([own.roots + first for own, first in zip(parts, firsts, strict=False)]),
        np.concatenate([own.first_outputs for own in parts]),
        np.concatenate([own.features for own in parts]),
        np.concatenate([_unrounded(own.thresholds) if own.rounds_inputs else own.thresholds for own in parts]),
        np.concatenate([own.children + first for own, first in zip(parts, firsts, strict=False)]),
        np.concatenate([own.gaps_go_left for own in parts]).astype(bool),
        np.concatenate([own.values * factor for own, factor in zip(parts, factors, strict=True)]),
        np.sum([own.baseline * factor for own, factor in zip(parts, factors, strict=True)], axis=0),
        set_numbers=np.concatenate(
            [np.where(own < 0, -1, own + at) for own, at in zip(numbers, first_sets, strict=False)]
        ),
        sets=np.concatenate([np.pad(own, [(0, 0), (0, width - own.shape[1])]) for own in sets]),
    )


def goes_left(trees: Trees, nodes: Array, values: Array) -> Array:
    """Of the result of `together`, for split `nodes` and their inputs' `values`, which broadcast."""
    assert trees.sets is not None
    assert trees.set_numbers is not None
    nodes, values = np.broadcast_arrays(nodes, values)
    left = (values <= trees.thresholds[nodes]) | (np.isnan(values) & trees.gaps_go_left[nodes])
    is_listed = (trees.set_numbers[nodes] >= 0) & (values >= 0) & (values < 8 * trees.sets.shape[1])
    codes = values[is_listed].astype(int)
    left[is_listed] = (trees.sets[trees.set_numbers[nodes[is_listed]], codes >> 3] >> (codes & 7)) & 1
    return np.asarray(left)
