"""Algorithm 2 of the thesis: probe rows for a set of anchors, with all their inequalities in one sparse matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import OneFeatureConstraint, ShapeConstraint
from mt_bench.constraints.interactions import TwoFeatureConstraint
from mt_bench.constraints.monotonic import Monotonic, Ordered
from mt_bench.constraints.stencil import Sampling, Stencil, draw_values
from mt_bench.errors import InputError
from mt_bench.schema.columns import Schema
from mt_bench.schema.encoding import input_columns

MAX_AUGMENTED_CELLS = 400_000_000


@dataclass(frozen=True)
class Augmented:
    """The anchors followed by their probes. Outputs f at `rows` are feasible if `inequalities @ f <= limits`."""

    rows: Array
    anchor: Array  # for each row, the number of its anchor
    inequalities: sparse.csr_array
    owner: Array  # for each inequality, the number of its constraint
    limits: Array


def stencils_of(
    constraint: ShapeConstraint, anchors: Array, schema: Schema, sampling: Sampling, *, apart: bool
) -> list[Stencil]:
    """With `apart`, a gap or a code is a state of its own, and any inequality that would meet one is void."""
    compiled = constraint.compile(schema.impute(anchors), schema, sampling)
    stencils = [stencil.on_targets(sampling.units) for stencil in compiled if len(stencil.terms)]
    for number, stencil in enumerate(stencils if apart else ()):
        is_off = np.zeros((len(anchors), stencil.n_slots), bool)
        for position, values in stencil.values.items():
            column = schema.columns[position]
            is_off |= column.is_off_scale(values) | column.is_off_scale(anchors[:, position, None])
        if is_off.any():
            stencils[number] = replace(stencil, active=stencil.active & ~is_off[:, stencil.terms].any(axis=2))
    return stencils


def compile_stencils(
    anchors: Array, schema: Schema, constraints: Sequence[ShapeConstraint], sampling: Sampling, *, apart: bool = False
) -> list[tuple[int, Stencil]]:
    """Compile all constraints to (constraint number, stencil), refusing a result too large to hold."""
    trial = Sampling(sampling.copies, "neighbours", np.random.default_rng(0))
    slots = 1 + sum(
        stencil.n_slots for c in constraints for stencil in stencils_of(c, anchors[:1], schema, trial, apart=False)
    )
    cells = len(anchors) * slots * len(input_columns(schema))
    if cells > MAX_AUGMENTED_CELLS:
        raise InputError(
            f"The augmented table would have {cells:,} cells, over the limit of {MAX_AUGMENTED_CELLS:,}. "
            "Lower n_copies, or use mt-adaptive, which holds few probes at a time."
        )
    return [
        (number, stencil)
        for number, constraint in enumerate(constraints)
        for stencil in stencils_of(constraint, anchors, schema, sampling, apart=apart)
    ]


def augment(
    anchors: Array, schema: Schema, constraints: Sequence[ShapeConstraint], sampling: Sampling, *, apart: bool = False
) -> Augmented:
    n_anchors = n_rows = len(anchors)
    rows, anchor, blocks, limits = [anchors], [np.arange(n_anchors)], [], [np.zeros(0)]
    for number, stencil in compile_stencils(anchors, schema, constraints, sampling, apart=apart):
        is_probe = np.arange(stencil.n_slots) != stencil.anchor_slot[:, None]
        row_of = np.where(is_probe, n_rows - 1 + is_probe.cumsum().reshape(is_probe.shape), anchor[0][:, None])
        anchor.append(np.nonzero(is_probe)[0])
        probes = anchors[anchor[-1]]
        for position, values in stencil.values.items():
            probes[:, position] = values[is_probe]
        rows.append(probes)
        n_rows += len(probes)
        weights = np.broadcast_to(stencil.weights, (n_anchors, *stencil.terms.shape))
        blocks.append((number, row_of[:, stencil.terms][stencil.active], weights[stencil.active]))
        limits.append(np.broadcast_to(stencil.limits, stencil.active.shape)[stencil.active])
    return Augmented(np.concatenate(rows), np.concatenate(anchor), *_stack(blocks, n_rows), np.concatenate(limits))


def _stack(blocks: list[tuple[int, Array, Array]], n_rows: int) -> tuple[sparse.csr_array, Array]:
    """Join (constraint number, row numbers, weights) blocks into a matrix and its owners."""
    matrices, owners = [sparse.csr_array((0, n_rows))], [np.zeros(0, np.int64)]
    for number, columns, weights in blocks:
        starts = np.arange(len(columns) + 1) * columns.shape[1]
        matrices.append(sparse.csr_array((weights.ravel(), columns.ravel(), starts), shape=(len(columns), n_rows)))
        owners.append(np.full(len(columns), number))
    return sparse.vstack(matrices, format="csr"), np.concatenate(owners)


def peer_groups(rows: Array, position: int) -> Array:
    """Number the groups of rows that agree in every column but one, by hashing."""
    others = pd.DataFrame(np.delete(rows, position, axis=1))
    if others.shape[1] == 0:
        return np.zeros(len(rows), np.int64)
    return np.asarray(others.groupby(list(others.columns), sort=False, dropna=False).ngroup())


def link_all_pairs(augmented: Augmented, schema: Schema, constraints: Sequence[ShapeConstraint]) -> Augmented:
    """Extend Increasing, Decreasing and Ordered to every two rows that differ in that feature alone.

    Identical rows are tied together, as any model predicts the same for them. That keeps the count linear.
    """
    rows, blocks = augmented.rows, []
    for number, constraint in enumerate(constraints):
        if not isinstance(constraint, Monotonic | Ordered):
            continue
        position = schema.position(constraint.feature)
        values = rows[:, position]
        if isinstance(constraint, Monotonic):
            (low, high), is_off = constraint.domain, schema.columns[position].is_off_scale(values)
            members = np.flatnonzero((values >= low) & (values <= high) & ~is_off)
            pairs = _sorted_links(members, peer_groups(rows[members], position), constraint.sign * values[members])
        else:
            links = []
            for lower, higher in constraint.codes(schema)[np.argwhere(constraint.closure())]:
                members = np.flatnonzero((values == lower) | (values == higher))
                links.append(_sorted_links(members, peer_groups(rows[members], position), values[members] == higher))
            pairs = np.concatenate(links)
        blocks.append((number, pairs, np.tile([1.0, -1.0], (len(pairs), 1))))
    linked, owner = _stack(blocks, len(rows))
    kept = ~np.isin(augmented.owner, [number for number, _, _ in blocks])
    inequalities = sparse.vstack([augmented.inequalities[kept], linked], format="csr")
    owners, limits = np.concatenate([augmented.owner[kept], owner]), np.pad(augmented.limits[kept], (0, len(owner)))
    return Augmented(rows, augmented.anchor, inequalities, owners, limits)


def _sorted_links(members: Array, groups: Array, values: Array) -> Array:
    """(lower, upper) row pairs between neighbours of each group, in both directions where they are equal."""
    order = np.lexsort((values, groups))
    members, groups, values = members[order], groups[order], values[order]
    pairs = np.column_stack([members[:-1], members[1:]])
    linked = groups[:-1] == groups[1:]
    return np.concatenate([pairs[linked], pairs[linked & (values[:-1] == values[1:])][:, ::-1]])


def random_rows(
    rows: Array, schema: Schema, constraints: Sequence[ShapeConstraint], count: int, rng: np.random.Generator
) -> Array:
    """Unlabelled rows that cover the input space: constrained features from their bounds, the rest resampled."""
    drawn = np.take_along_axis(rows, rng.integers(len(rows), size=(count, rows.shape[1])), axis=0)
    one = Sampling(1, "neighbours", rng)
    nowhere = np.full(count, np.nan)
    for constraint in constraints:
        if isinstance(constraint, OneFeatureConstraint):
            assert constraint.bounds is not None
            values = draw_values(nowhere, constraint.bounds, one, whole=bool(constraint.whole), log=constraint.log)
            drawn[:, schema.position(constraint.feature)] = values[:, 0]
        elif isinstance(constraint, TwoFeatureConstraint):
            for which, feature in enumerate(constraint.features):
                drawn[:, schema.position(feature)] = rng.uniform(*constraint.range_of(which), size=count)
    return drawn
