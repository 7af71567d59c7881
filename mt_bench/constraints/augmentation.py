"""Algorithm 2 of the thesis: probe rows for a set of anchors, with all their inequalities in one sparse matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mt_bench._utils.arrays import Array
from mt_bench.constraints.base import Ranking, ShapeConstraint
from mt_bench.constraints.stencil import Sampling, Stencil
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


class _Block(NamedTuple):
    """Inequalities of one constraint, each over the same number of rows."""

    owner: int
    row_numbers: Array  # (inequalities, terms)
    weights: Array  # (inequalities, terms)


def stencils_of(
    constraint: ShapeConstraint, anchors: Array, schema: Schema, sampling: Sampling, *, apart: bool
) -> list[Stencil]:
    """Compile a constraint to the scale of the targets.

    With `apart`, a gap or a code is a state of its own, and any inequality that would meet one is void.
    """
    compiled = constraint.compile(schema.impute(anchors), schema, sampling)
    stencils = [stencil.on_targets(sampling.units) for stencil in compiled if len(stencil.terms)]
    if apart:
        return [_void_off_scale(stencil, anchors, schema) for stencil in stencils]
    return stencils


def _void_off_scale(stencil: Stencil, anchors: Array, schema: Schema) -> Stencil:
    is_off_scale = np.zeros((len(anchors), stencil.n_slots), bool)
    for position, values in stencil.values.items():
        column = schema.columns[position]
        is_off_scale |= column.is_off_scale(values) | column.is_off_scale(anchors[:, position, None])
    if not is_off_scale.any():
        return stencil
    is_void = is_off_scale[:, stencil.terms].any(axis=2)
    return replace(stencil, active=stencil.active & ~is_void)


def compile_stencils(
    anchors: Array, schema: Schema, constraints: Sequence[ShapeConstraint], sampling: Sampling, *, apart: bool = False
) -> list[tuple[int, Stencil]]:
    """Compile all constraints to (constraint number, stencil), refusing a result too large to hold."""
    trial = Sampling(sampling.copies, "neighbours", np.random.default_rng(0))
    rows_per_anchor = 1
    for constraint in constraints:
        stencils = stencils_of(constraint, anchors[:1], schema, trial, apart=False)
        rows_per_anchor += sum(stencil.n_slots for stencil in stencils)
    cells = len(anchors) * rows_per_anchor * len(input_columns(schema))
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
    """Draw the probes of all constraints, and gather their inequalities."""
    anchor_numbers = np.arange(len(anchors))
    rows = [anchors]
    anchor_of_rows = [anchor_numbers]
    blocks = []
    limits = [np.zeros(0)]
    n_rows = len(anchors)
    for number, stencil in compile_stencils(anchors, schema, constraints, sampling, apart=apart):
        # Every slot becomes a new row, except the one that is the anchor itself.
        is_probe = np.arange(stencil.n_slots) != stencil.anchor_slot[:, None]
        new_row_numbers = n_rows - 1 + is_probe.cumsum().reshape(is_probe.shape)
        row_of_slot = np.where(is_probe, new_row_numbers, anchor_numbers[:, None])

        anchor_of_probes = np.nonzero(is_probe)[0]
        probes = anchors[anchor_of_probes]
        for position, values in stencil.values.items():
            probes[:, position] = values[is_probe]
        rows.append(probes)
        anchor_of_rows.append(anchor_of_probes)
        n_rows += len(probes)

        weights = np.broadcast_to(stencil.weights, (len(anchors), *stencil.terms.shape))
        blocks.append(_Block(number, row_of_slot[:, stencil.terms][stencil.active], weights[stencil.active]))
        limits.append(np.broadcast_to(stencil.limits, stencil.active.shape)[stencil.active])
    inequalities, owners = _stack(blocks, n_rows)
    return Augmented(np.concatenate(rows), np.concatenate(anchor_of_rows), inequalities, owners, np.concatenate(limits))


def _stack(blocks: list[_Block], n_rows: int) -> tuple[sparse.csr_array, Array]:
    """Join blocks into one matrix. Also return each inequality's owner."""
    matrices = [sparse.csr_array((0, n_rows))]
    owners = [np.zeros(0, np.int64)]
    for block in blocks:
        n_inequalities, n_terms = block.row_numbers.shape
        starts = np.arange(n_inequalities + 1) * n_terms
        entries = (block.weights.ravel(), block.row_numbers.ravel(), starts)
        matrices.append(sparse.csr_array(entries, shape=(n_inequalities, n_rows)))
        owners.append(np.full(n_inequalities, block.owner))
    return sparse.vstack(matrices, format="csr"), np.concatenate(owners)


def peer_groups(rows: Array, position: int) -> Array:
    """Number the groups of rows that agree in every column but one, by hashing."""
    others = pd.DataFrame(np.delete(rows, position, axis=1))
    if others.shape[1] == 0:
        return np.zeros(len(rows), np.int64)
    return np.asarray(others.groupby(list(others.columns), sort=False, dropna=False).ngroup())


def link_all_pairs(augmented: Augmented, schema: Schema, constraints: Sequence[ShapeConstraint]) -> Augmented:
    """Extend each constraint that has `rankings`, such as Increasing, to every two rows that differ in its feature.

    Identical rows are tied together, as any model predicts the same for them. That keeps the count linear.
    """
    rows = augmented.rows
    blocks = []
    for number, constraint in enumerate(constraints):
        rankings = constraint.rankings(rows, schema)
        if rankings:
            pairs = np.concatenate([_neighbouring_pairs(rows, ranking) for ranking in rankings])
            blocks.append(_Block(number, pairs, np.tile([1.0, -1.0], (len(pairs), 1))))
    links, link_owners = _stack(blocks, len(rows))
    is_kept = ~np.isin(augmented.owner, [block.owner for block in blocks])
    return replace(
        augmented,
        inequalities=sparse.vstack([augmented.inequalities[is_kept], links], format="csr"),
        owner=np.concatenate([augmented.owner[is_kept], link_owners]),
        limits=np.pad(augmented.limits[is_kept], (0, len(link_owners))),
    )


def _neighbouring_pairs(rows: Array, ranking: Ranking) -> Array:
    """(lower, upper) row numbers of the neighbours among peers, in both directions where their ranks are equal."""
    groups = peer_groups(rows[ranking.members], ranking.position)
    order = np.lexsort((ranking.ranks, groups))
    members = ranking.members[order]
    pairs = np.column_stack([members[:-1], members[1:]])
    are_peers = np.diff(groups[order]) == 0
    ranks = ranking.ranks[order]
    are_tied = are_peers & (ranks[:-1] == ranks[1:])
    return np.concatenate([pairs[are_peers], pairs[are_tied][:, ::-1]])


def random_rows(
    rows: Array, schema: Schema, constraints: Sequence[ShapeConstraint], count: int, rng: np.random.Generator
) -> Array:
    """Unlabelled rows that cover the input space: constrained features from their bounds, the rest resampled."""
    drawn = np.take_along_axis(rows, rng.integers(len(rows), size=(count, rows.shape[1])), axis=0)
    for constraint in constraints:
        for feature, values in constraint.random_values(count, rng).items():
            drawn[:, schema.position(feature)] = values
    return drawn
