"""The sampled Shapley values of lookup networks.

A network's first layer is a sum over its inputs. So a swap of one cell only adds a line to it, which is found once.
"""

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.models.lookup import LookupNetworks

_AT_ONCE = 1000  # pairs of a row and an order, whose first layers stay in the cache


def of_networks(networks: LookupNetworks, inputs: Array, typical: Array, sources: Array, orders: Array) -> Array:
    """(rows, columns). `sources` has each input's column."""
    is_of_column = sources[:, None] == np.arange(orders.shape[1])
    is_equal = (inputs == typical) | (np.isnan(inputs) & np.isnan(typical))
    is_changed = ~is_equal @ is_of_column
    values = np.zeros(is_changed.shape)
    # Rows with as many changes take as many steps, so they go together.
    n_changes = is_changed.sum(axis=1)
    batch_size = max(_AT_ONCE // len(orders), 1)
    for count in np.unique(n_changes[n_changes > 0]):
        alike = np.flatnonzero(n_changes == count)
        for start in range(0, len(alike), batch_size):
            rows = alike[start : start + batch_size]
            columns = np.nonzero(is_changed[rows])[1].reshape(len(rows), count)
            swapped = np.where(is_of_column.T[columns], inputs[rows, None], typical)
            places = np.argsort(orders, axis=1)[:, columns]
            values[rows[:, None], columns] = _mean_moves(networks, swapped, typical, np.argsort(places, axis=2))
    return values


def _mean_moves(networks: LookupNetworks, swapped: Array, typical: Array, sequences: Array) -> Array:
    """(rows, changes): how far each change moves the score, as a mean over the orders.

    `swapped` is (rows, changes, inputs): the typical row with one change. `sequences` is (orders, rows, steps): the
    change that each step makes.
    """
    n_orders, n_rows, n_steps = sequences.shape
    entries = networks.cells.locate(np.vstack([typical, swapped.reshape(n_rows * n_steps, -1)]))
    lines_by_step = (sequences + n_steps * np.arange(n_rows)[:, None]).reshape(-1, n_steps).T
    scores = np.zeros((1 + n_steps, n_orders * n_rows))
    for network, share in zip(networks.members, networks.shares, strict=True):
        sums = network.table_sums(entries, np.arange(entries.n_rows))
        changes = sums[1:] - sums[0]
        first_layer = np.tile(sums[0], (n_orders * n_rows, 1))
        scores[0] += share * network.from_table_sums(sums[:1].copy())[:, 0]
        for step, lines in enumerate(lines_by_step, 1):
            first_layer += changes.take(lines, axis=0)
            scores[step] += share * network.from_table_sums(first_layer.copy())[:, 0]
    moves = np.bincount(lines_by_step.ravel(), np.diff(scores, axis=0).ravel())
    return moves.reshape(n_rows, n_steps) / n_orders
