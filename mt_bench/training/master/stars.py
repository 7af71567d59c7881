"""Exact weighted isotonic regression on stars: sorted arms that meet in one row.

Pool adjacent violators on each arm; the hub's value is then the root of a monotone piecewise-linear function;
clip the arms at it. The cost is linear in the number of rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mt_bench._utils.arrays import Array
from mt_bench._utils.compiling import kernel


@dataclass(frozen=True)
class Stars:
    hubs: Array  # for each arm, its hub; the arms of a hub are adjacent
    signs: Array  # for each arm, 1 if it rises away from the hub and -1 if it falls
    starts: Array  # arm i is nodes[starts[i]:starts[i + 1]], from the hub outwards
    nodes: Array

    def project(self, targets: Array, weights: Array) -> Array:
        """Minimise `sum(weights * (z - targets) ** 2)` under the order. Weights must be positive."""
        targets, weights = (np.ascontiguousarray(array, dtype=np.float64) for array in (targets, weights))
        return np.asarray(_project(self.hubs, self.signs, self.starts, self.nodes, targets, weights))


def order_pairs(inequalities: sparse.csr_array) -> tuple[Array, Array] | None:
    """The (lower, upper) rows if every inequality reads `z[lower] <= z[upper]`, else None."""
    if np.any(np.diff(inequalities.indptr) != 2):
        return None
    weights, rows = inequalities.data.reshape(-1, 2), inequalities.indices.reshape(-1, 2).astype(np.int64)
    if np.any(weights[:, 0] != -weights[:, 1]) or not weights.all():
        return None
    rising = weights[:, 0] > 0
    return np.where(rising, rows[:, 0], rows[:, 1]), np.where(rising, rows[:, 1], rows[:, 0])


def find_stars(inequalities: sparse.csr_array) -> Stars | None:
    """Recognise inequalities whose connected parts are all stars (a plain chain is one)."""
    pairs = order_pairs(inequalities)
    if pairs is None:
        return None
    lower, upper = pairs
    n_rows = inequalities.shape[1]
    n_above, n_below = np.bincount(lower, minlength=n_rows), np.bincount(upper, minlength=n_rows)
    is_hub = (n_above > 1) | (n_below > 1)
    above, below = np.full(n_rows, -1), np.full(n_rows, -1)
    above[lower], below[upper] = upper, lower
    # An arm leaves a hub upwards or downwards, or is a free chain, whose lowest row then serves as its hub.
    rises, falls, free = is_hub[lower], is_hub[upper], ~is_hub[lower] & (n_below[lower] == 0)
    hubs = np.concatenate([lower[rises], upper[falls], lower[free]])
    firsts = np.concatenate([upper[rises], lower[falls], upper[free]])
    signs = np.repeat([1, -1, 1], [rises.sum(), falls.sum(), free.sum()])
    order = np.argsort(hubs, stable=True)
    kept, starts, nodes = _walk(hubs[order], firsts[order], signs[order], above, below, is_hub)
    # In a star each inequality leads to one arm row. A path between hubs, or a cycle, leaves some over.
    return Stars(hubs[order][kept], signs[order][kept], starts, nodes) if len(nodes) == len(lower) else None


@kernel()
def _walk(hubs: Array, firsts: Array, signs: Array, above: Array, below: Array, is_hub: Array) -> tuple[Array, ...]:
    """Follow each candidate arm, dropping those that run into a hub."""
    nodes, starts = np.empty(2 * len(above), np.int64), np.zeros(len(hubs) + 1, np.int64)
    kept, n_arms = np.zeros(len(hubs), np.bool_), 0
    for arm in range(len(hubs)):
        node, end = firsts[arm], starts[n_arms]
        while node >= 0 and not is_hub[node]:
            nodes[end] = node
            end += 1
            node = above[node] if signs[arm] > 0 else below[node]
        if node < 0:
            kept[arm] = True
            n_arms += 1
            starts[n_arms] = end
    return kept, starts[: n_arms + 1], nodes[: starts[n_arms]]


@kernel()
def _project(hubs: Array, signs: Array, starts: Array, nodes: Array, targets: Array, weights: Array) -> Array:
    result = targets.copy()
    # One star's pools: their values, weights, arm directions and ends in `nodes`.
    value, mass = np.empty(len(nodes)), np.empty(len(nodes))
    side, end = np.empty(len(nodes), np.int64), np.empty(len(nodes), np.int64)
    arm = 0
    while arm < len(hubs):
        hub, at, n_pools = hubs[arm], starts[arm], 0
        while arm < len(hubs) and hubs[arm] == hub:
            sign, first_pool = signs[arm], n_pools
            for position in range(starts[arm], starts[arm + 1]):
                level, weight = targets[nodes[position]], weights[nodes[position]]
                while n_pools > first_pool and sign * (value[n_pools - 1] - level) > 0:
                    n_pools -= 1
                    level = (level * weight + value[n_pools] * mass[n_pools]) / (weight + mass[n_pools])
                    weight += mass[n_pools]
                value[n_pools], mass[n_pools], side[n_pools], end[n_pools] = level, weight, sign, position + 1
                n_pools += 1
            arm += 1
        centre = _hub_value(targets[hub], weights[hub], value, mass, side, n_pools)
        result[hub] = centre
        for pool in range(n_pools):
            level = centre if side[pool] * (value[pool] - centre) < 0 else value[pool]
            while at < end[pool]:
                result[nodes[at]] = level
                at += 1
    return result


@kernel()
def _hub_value(target: float, weight: float, value: Array, mass: Array, side: Array, n_pools: int) -> float:
    """The value that is the mean of the hub and the pools that it clips: Newton's method inside a bracket."""
    centre, low, high = target, -np.inf, np.inf
    for _ in range(200):
        total, total_mass = target * weight, weight
        for pool in range(n_pools):
            if side[pool] * (value[pool] - centre) < 0:
                total += value[pool] * mass[pool]
                total_mass += mass[pool]
        mean = total / total_mass
        if mean == centre:
            break
        if mean > centre:
            low = centre
        else:
            high = centre
        centre = mean if low < mean < high else (low + high) / 2
        if centre in (low, high):
            break
    return centre
