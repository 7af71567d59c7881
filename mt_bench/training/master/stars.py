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
        targets = np.ascontiguousarray(targets, dtype=np.float64)
        weights = np.ascontiguousarray(weights, dtype=np.float64)
        return np.asarray(_project(self.hubs, self.signs, self.starts, self.nodes, targets, weights))


def order_pairs(inequalities: sparse.csr_array) -> tuple[Array, Array] | None:
    """The (lower, upper) rows if every inequality reads `z[lower] <= z[upper]`, else None."""
    if np.any(np.diff(inequalities.indptr) != 2):
        return None
    weights = inequalities.data.reshape(-1, 2)
    rows = inequalities.indices.reshape(-1, 2).astype(np.int64)
    if np.any(weights[:, 0] != -weights[:, 1]) or not weights.all():
        return None
    first_is_lower = weights[:, 0] > 0
    lower = np.where(first_is_lower, rows[:, 0], rows[:, 1])
    upper = np.where(first_is_lower, rows[:, 1], rows[:, 0])
    return lower, upper


def find_stars(inequalities: sparse.csr_array) -> Stars | None:
    """Recognise inequalities whose connected parts are all stars (a plain chain is one)."""
    pairs = order_pairs(inequalities)
    if pairs is None:
        return None
    lower, upper = pairs
    n_rows = inequalities.shape[1]
    n_above = np.bincount(lower, minlength=n_rows)
    n_below = np.bincount(upper, minlength=n_rows)
    is_hub = (n_above > 1) | (n_below > 1)
    row_above = np.full(n_rows, -1)
    row_above[lower] = upper
    row_below = np.full(n_rows, -1)
    row_below[upper] = lower

    # An arm leaves a hub upwards or downwards, or is a free chain, whose lowest row then serves as its hub.
    rises = is_hub[lower]
    falls = is_hub[upper]
    starts_chain = ~is_hub[lower] & (n_below[lower] == 0)
    hubs = np.concatenate([lower[rises], upper[falls], lower[starts_chain]])
    first_nodes = np.concatenate([upper[rises], lower[falls], upper[starts_chain]])
    signs = np.repeat([1, -1, 1], [rises.sum(), falls.sum(), starts_chain.sum()])
    by_hub = np.argsort(hubs, stable=True)
    is_kept, starts, nodes = _follow_arms(first_nodes[by_hub], signs[by_hub], row_above, row_below, is_hub)
    # In a star each inequality leads to one arm row. A path between hubs, or a cycle, leaves some over.
    if len(nodes) != len(lower):
        return None
    arms = by_hub[is_kept]
    return Stars(hubs[arms], signs[arms], starts, nodes)


@kernel()
def _follow_arms(
    first_nodes: Array, signs: Array, row_above: Array, row_below: Array, is_hub: Array
) -> tuple[Array, Array, Array]:
    """Whether each arm ends without running into a hub, and the `starts` and `nodes` of those that do."""
    is_kept = np.zeros(len(first_nodes), np.bool_)
    starts = np.zeros(len(first_nodes) + 1, np.int64)
    nodes = np.empty(2 * len(row_above), np.int64)
    n_kept = 0
    for arm in range(len(first_nodes)):
        node = first_nodes[arm]
        end = starts[n_kept]
        while node >= 0 and not is_hub[node]:
            nodes[end] = node
            end += 1
            node = row_above[node] if signs[arm] > 0 else row_below[node]
        if node < 0:
            is_kept[arm] = True
            n_kept += 1
            starts[n_kept] = end
    return is_kept, starts[: n_kept + 1], nodes[: starts[n_kept]]


@kernel()
def _project(hubs: Array, signs: Array, starts: Array, nodes: Array, targets: Array, weights: Array) -> Array:
    result = targets.copy()
    # One star's pools: runs of neighbours on an arm that share a value.
    pool_values = np.empty(len(nodes))
    pool_weights = np.empty(len(nodes))
    pool_signs = np.empty(len(nodes), np.int64)
    pool_ends = np.empty(len(nodes), np.int64)  # in `nodes`
    arm = 0
    while arm < len(hubs):
        hub = hubs[arm]
        pool_start = starts[arm]
        n_pools = 0
        while arm < len(hubs) and hubs[arm] == hub:
            sign = signs[arm]
            first_pool = n_pools
            for position in range(starts[arm], starts[arm + 1]):
                value = targets[nodes[position]]
                weight = weights[nodes[position]]
                while n_pools > first_pool and sign * (pool_values[n_pools - 1] - value) > 0:
                    n_pools -= 1
                    total = value * weight + pool_values[n_pools] * pool_weights[n_pools]
                    weight += pool_weights[n_pools]
                    value = total / weight
                pool_values[n_pools] = value
                pool_weights[n_pools] = weight
                pool_signs[n_pools] = sign
                pool_ends[n_pools] = position + 1
                n_pools += 1
            arm += 1

        hub_value = _hub_value(targets[hub], weights[hub], pool_values, pool_weights, pool_signs, n_pools)
        result[hub] = hub_value
        for pool in range(n_pools):
            is_clipped = pool_signs[pool] * (pool_values[pool] - hub_value) < 0
            for position in range(pool_start, pool_ends[pool]):
                result[nodes[position]] = hub_value if is_clipped else pool_values[pool]
            pool_start = pool_ends[pool]
    return result


@kernel()
def _hub_value(
    target: float, weight: float, pool_values: Array, pool_weights: Array, pool_signs: Array, n_pools: int
) -> float:
    """The value that is the mean of the hub and the pools that it clips: Newton's method inside a bracket."""
    value = target
    low = -np.inf
    high = np.inf
    for _ in range(200):
        total = target * weight
        total_weight = weight
        for pool in range(n_pools):
            if pool_signs[pool] * (pool_values[pool] - value) < 0:
                total += pool_values[pool] * pool_weights[pool]
                total_weight += pool_weights[pool]
        mean = total / total_weight
        if mean == value:
            break
        if mean > value:
            low = value
        else:
            high = value
        value = mean if low < mean < high else (low + high) / 2
        if value in (low, high):
            break
    return value
