"""Made-up rows on which an export is compared with its model."""

from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.auditing.proofs.cells import split_points
from mt_bench.exporting.columns import category_values
from mt_bench.models.additive import Table
from mt_bench.models.base import Encoded, states_of
from mt_bench.models.fitted import FittedModel
from mt_bench.models.plain_data import nested_values
from mt_bench.models.sums import TREE_KINDS, terms_of, together
from mt_bench.schema.columns import Column

_N_MADE_UP_ROWS = 2000
_SHARE_OF_GAPS_AND_CODES = 0.08


def awkward_rows(fitted: FittedModel, margin: float = 0.0) -> Array:
    """Unfilled rows from all over the columns' ranges, half of whose numbers lie on a threshold or just above one.

    With a `margin`, they lie that far to either side of it, relative to its size.
    """
    rng = np.random.default_rng(0)
    if fitted.offset:
        offsets = rng.uniform(fitted.offset.column.low, fitted.offset.column.high, _N_MADE_UP_ROWS)
        return np.column_stack([awkward_rows(fitted.at_mean_offset(), margin), offsets])
    columns = fitted.schema_.columns
    thresholds: list[Array] = [np.zeros(0)] * len(columns)
    for value in nested_values(fitted.model_):
        if type(value) is Encoded:
            for position, points in enumerate(_thresholds_of(value, fitted)):
                thresholds[position] = np.union1d(thresholds[position], points)
        if type(value) is Table:
            for position, bins in zip(value.positions, value.bins, strict=True):
                thresholds[position] = np.union1d(thresholds[position], np.nextafter(bins.edges, -np.inf))
    values = [_awkward_values(column, points, margin, rng) for column, points in zip(columns, thresholds, strict=True)]
    return np.column_stack(values)


def _thresholds_of(member: Encoded, fitted: FittedModel) -> list[Array]:
    """For each column, the values at which the member's trees split it. Empty if the member has no trees."""
    trees = [(weight, function) for weight, function in terms_of(member.function) if type(function) in TREE_KINDS]
    if not trees:
        return []
    encoder: Any = member.encoder
    takes_gaps = bool(states_of(fitted.model_))

    def encode(rows: Array) -> Array:
        return np.asarray(encoder(rows if takes_gaps else fitted.schema_.impute(rows), float))

    return split_points(together(trees, len(encoder.sources)), fitted.schema_, encoder.sources, encode)


def _awkward_values(column: Column, thresholds: Array, margin: float, rng: np.random.Generator) -> Array:
    if column.kind in ("category", "ordinal"):
        return rng.choice(category_values(column), _N_MADE_UP_ROWS)
    values = column.fill + rng.laplace(0, column.spread, _N_MADE_UP_ROWS)
    if len(thresholds):
        is_on_edge = rng.random(_N_MADE_UP_ROWS) < 0.5
        distances = margin * (np.abs(thresholds) + column.spread)
        edges = np.append(thresholds - distances, np.nextafter(thresholds, np.inf) + distances)
        values = np.where(is_on_edge, rng.choice(edges, _N_MADE_UP_ROWS), values)
    is_off_scale = rng.random(_N_MADE_UP_ROWS) < _SHARE_OF_GAPS_AND_CODES
    codes = column.special.codes if column.special else ()
    return np.where(is_off_scale, rng.choice([np.nan, *codes], _N_MADE_UP_ROWS), values)
