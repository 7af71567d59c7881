"""The sampled Shapley values of lookup networks.

A network's first layer is a sum over its inputs. So a swap of one cell only adds a line to it, which is found once.
"""

import math

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.shapley.sampling import covers_all_orders, fixed_orders
from mt_bench.models.lookup import LookupNetworks

_AT_ONCE = 2000  # first layers, so that they stay in the cache
_MORE_ORDERS = 1.5  # for all networks together, which makes up for how they differ


def orders_by_network(n_networks: int, n_columns: int, n_orders: int) -> Array:
    """(networks, orders, columns). The networks of a mean are much alike, so each takes a few orders of its own."""
    count = n_orders
    if not covers_all_orders(n_columns, n_orders):
        n_pairs = math.ceil(_MORE_ORDERS * n_orders / n_networks / 2)
        count = min(2 * n_pairs, n_orders)
    return np.array([fixed_orders(n_columns, count, seed) for seed in range(n_networks)])


def of_networks(networks: LookupNetworks, inputs: Array, typical: Array, sources: Array, orders: Array) -> Array:
    """(rows, columns). `sources` has each input's column, and `orders` comes from `orders_by_network`."""
    _, n_orders, n_columns = orders.shape
    is_of_column = sources[:, None] == np.arange(n_columns)
    is_equal = (inputs == typical) | (np.isnan(inputs) & np.isnan(typical))
    is_changed = ~is_equal @ is_of_column
    places_in_order = np.argsort(orders)
    values = np.zeros(is_changed.shape)
    # Rows with as many changes take as many steps, so they go together.
    n_changes = is_changed.sum(axis=1)
    for count in np.unique(n_changes[n_changes > 0]):
        alike = np.flatnonzero(n_changes == count)
        batch_size = max(_AT_ONCE // (n_orders * count), 1)
        for start in range(0, len(alike), batch_size):
            rows = alike[start : start + batch_size]
            columns = np.nonzero(is_changed[rows])[1].reshape(len(rows), count)
            swapped = np.where(is_of_column.T[columns], inputs[rows, None], typical)
            sequences = np.argsort(places_in_order[:, :, columns])
            values[rows[:, None], columns] = _mean_moves(networks, swapped, typical, sequences)
    return values


def _mean_moves(networks: LookupNetworks, swapped: Array, typical: Array, sequences: Array) -> Array:
    """(rows, changes): how far each change moves the score, as a mean over the orders.

    `swapped` is (rows, changes, inputs): the typical row with one change. `sequences` is (networks, orders, rows,
    steps): the change that each step makes.
    """
    _, n_orders, n_rows, n_steps = sequences.shape
    entries = networks.cells.locate(np.vstack([typical, swapped.reshape(n_rows * n_steps, -1)]))
    first_lines = n_steps * np.arange(n_rows)[:, None]
    moves = np.zeros(n_rows * n_steps)
    for network, share, own_sequences in zip(networks.members, networks.shares, sequences, strict=True):
        sums = network.table_sums(entries, np.arange(entries.n_rows))
        changes = sums[1:] - sums[0]
        lines_by_step = (first_lines + own_sequences).reshape(-1, n_steps).T
        first_layers = changes.take(lines_by_step, axis=0)
        first_layers[0] += sums[0]
        for step in range(1, n_steps):  # several times as fast as np.cumsum along this axis
            first_layers[step] += first_layers[step - 1]
        scores = network.from_table_sums(first_layers.reshape(lines_by_step.size, -1)).reshape(n_steps, -1)
        typical_score = network.from_table_sums(sums[:1]).item()
        moves += share * np.bincount(lines_by_step.ravel(), np.diff(scores, axis=0, prepend=typical_score).ravel())
    return moves.reshape(n_rows, n_steps) / n_orders
