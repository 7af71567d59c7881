"""A model's Shapley values as the sum of its parts', where each part has a faster way than sampling its predictions."""

from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.shapley.networks import of_networks, orders_by_network
from mt_bench.auditing.shapley.trees import of_trees
from mt_bench.models.base import Encoded
from mt_bench.models.lookup import LookupNetworks
from mt_bench.models.shrunk import Shrunk
from mt_bench.models.sums import terms_of
from mt_bench.models.symmetric import SymmetricTrees
from mt_bench.schema.native import NativeEncoder


def has_fast_parts(model: Any) -> bool:
    """Whether `by_parts` takes this model of rows."""
    if type(model) is Shrunk:
        return has_fast_parts(model.model)
    return all(
        type(member) is Encoded
        and type(member.encoder) is NativeEncoder
        and all(type(function) in (SymmetricTrees, LookupNetworks) for _, function in terms_of(member.function))
        for _, member in terms_of(model)
    )


def by_parts(model: Any, rows: Array, typical: Array, n_orders: int) -> Array:
    """(rows, columns), for a model with one score."""
    if type(model) is Shrunk:
        all_rows, shifts = model.replaced_and_shifts(np.vstack([typical, rows]))
        values = by_parts(model.model, all_rows[1:], all_rows[0], n_orders)
        for column, shift in zip(model.columns, shifts, strict=True):
            values[:, column.states.position] += shift[1:, 0] - shift[0, 0]
        return values

    values = np.zeros(rows.shape)
    for weight, member in terms_of(model):
        inputs = member.encoder(rows)
        (typical_inputs,) = member.encoder(typical[None])
        sources = member.encoder.sources
        for share, function in terms_of(member.function, weight):
            if type(function) is SymmetricTrees:
                values += share * of_trees(function, inputs, typical_inputs, sources, len(typical))
            else:
                orders = orders_by_network(len(function.members), len(typical), n_orders)
                values += share * of_networks(function, inputs, typical_inputs, sources, orders)
    return values
