"""The compiled form of a shape constraint: probe rows around each anchor, and inequalities between them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mt_bench._utils.arrays import Array

Links = Literal["ground", "neighbours", "every"]


@dataclass(frozen=True)
class Units:
    """Constraints are written in the user's units, while methods train on targets: label = origin + unit · target."""

    origin: float = 0.0
    unit: float = 1.0

    def of_user(self, targets: Array) -> Array:
        return self.origin + self.unit * targets


def sums_of_weights(weights: Array) -> Array:
    """Along the last axis. Those of a difference are exactly 0, however the weights were rounded."""
    sums = weights.sum(axis=-1)
    return np.where(np.abs(sums) <= 1e-9 * np.abs(weights).sum(axis=-1), 0.0, sums)


@dataclass(frozen=True)
class Sampling:
    """How to probe a constraint.

    `links` picks the inequalities of a chain: each probe against its anchor (`ground`), the fewest that imply
    the others (`neighbours`, for the master step), or all of them (`every`, for penalties and audits).
    `stratified` spreads the probes evenly over the range instead of drawing them independently.
    `knots` narrows where an audit draws them: it maps a column's position to sorted values within the
    constraint's bounds, and each span between two neighbours gets the same share of the probes.
    `units` are those of the outputs that a method holds against the inequalities.
    """

    copies: int
    links: Links
    rng: np.random.Generator
    stratified: bool = False
    knots: Mapping[int, Array] | None = None
    units: Units = Units()

    def knots_of(self, position: int) -> Array | None:
        return self.knots.get(position) if self.knots else None


@dataclass(frozen=True)
class Stencil:
    """One block of inequalities for each of n anchor rows.

    A block has k *slots*: copies of its anchor with the columns in `values` overwritten. With f the model's
    outputs at the slots, inequality j of block i reads `sum(weights[i, j] * f[i, terms[j]]) <= limits[i, j]`.
    """

    values: dict[int, Array]  # column position -> (n, k)
    anchor_slot: Array  # (n,) the slot that equals the anchor itself, or -1
    terms: Array  # (m, t) slot numbers
    weights: Array  # (m, t) if the blocks share them, else (n, m, t)
    active: Array  # (n, m) False where an inequality is void, as between two equal probes
    limits: Array | float = 0.0  # (n, m), in the units of the output

    @property
    def n_slots(self) -> int:
        return int(next(iter(self.values.values())).shape[1])

    @property
    def only_compares(self) -> bool:
        """Whether each inequality only puts two outputs in order, and so means the same on every scale."""
        return self.terms.shape[1] == 2 and not sums_of_weights(self.weights).any() and not np.any(self.limits)

    def rows(self, anchors: Array) -> Array:
        """The slots as rows, of shape (n, k, columns)."""
        rows = np.repeat(anchors[:, None, :], self.n_slots, axis=1)
        for position, values in self.values.items():
            rows[:, :, position] = values
        return rows

    def on_targets(self, units: Units) -> "Stencil":
        """The same inequalities, for outputs on the scale of the targets."""
        if units == Units():
            return self
        limits = (self.limits - units.origin * sums_of_weights(self.weights)) / units.unit
        return replace(self, limits=limits if limits.any() else 0.0)

    def excess(self, outputs: Array) -> Array:
        """The left-hand sides less the limits, (n, m), for `outputs` of shape (n, k). Positive means violated."""
        total = sum(self.weights[..., term] * outputs[:, self.terms[:, term]] for term in range(self.terms.shape[1]))
        return np.where(self.active, total - self.limits, 0.0)


def sort_with_anchor(own: Array, drawn: Array) -> tuple[Array, Array]:
    """Sort each anchor's own value in among its drawn ones. Return the positions and the anchor's slot."""
    return np.sort(np.column_stack([own, drawn]), axis=1), (drawn < own[:, None]).sum(axis=1)


def chain(
    values: dict[int, Array], along: Array, anchor_slot: Array, links: Links, sign: int, usable: Array | None = None
) -> Stencil:
    """Ask the output to rise (`sign` 1) or fall (-1) over slots whose positions `along` a line are sorted."""
    n_slots = along.shape[1]
    if links == "neighbours":
        lower, upper = np.arange(n_slots - 1), np.arange(1, n_slots)
    else:
        lower, upper = np.triu_indices(n_slots, k=1)
    # Equal neighbours stay linked, or a tie would cut the chain in two.
    active = np.ones((len(along), len(lower)), bool) if links == "neighbours" else along[:, lower] < along[:, upper]
    if links == "ground":
        ground = np.maximum(anchor_slot, 0)[:, None]
        active &= (lower == ground) | (upper == ground)
    if usable is not None:
        active &= usable[:, lower] & usable[:, upper]
    weights = np.tile([float(sign), -float(sign)], (len(lower), 1))
    return Stencil(values, anchor_slot, np.column_stack([lower, upper]), weights, active)


def draw_uniform(n_anchors: int, sampling: Sampling) -> Array:
    """Draw (n, copies) numbers in [0, 1)."""
    draws = sampling.rng.random((n_anchors, sampling.copies))
    return (draws + np.arange(sampling.copies)) / max(sampling.copies, 1) if sampling.stratified else draws


def along_knots(knots: Array, share: Array) -> Array:
    """The values that lie `share`, from 0 to 1, of the way through `knots`."""
    return np.asarray(np.interp(share * (len(knots) - 1), np.arange(len(knots)), knots))


def draw_values(
    own: Array,
    bounds: tuple[float, float],
    sampling: Sampling,
    *,
    whole: bool,
    log: bool = False,
    knots: Array | None = None,
) -> Array:
    """Draw probe values for one feature, for anchors whose values are `own`."""
    low, high = bounds
    if knots is not None and (not whole or np.floor(knots[-1]) > np.ceil(knots[0])):
        low, high = knots[0], knots[-1]
    if whole and not log and 0 < np.floor(high) - np.ceil(low) <= 32:
        # With few levels, repeats and the anchor's own value would waste most of the probes.
        levels = np.arange(np.ceil(low), np.floor(high) + 1)
        priority = sampling.rng.random((len(own), len(levels))) + (levels == own[:, None])
        return np.asarray(levels[np.argsort(priority, axis=1)[:, : min(sampling.copies, len(levels) - 1)]])
    share = draw_uniform(len(own), sampling)
    if knots is not None and len(knots) > 2:
        values = along_knots(knots, share)
    else:
        values = low * (high / low) ** share if log else low + (high - low) * share
    return np.clip(np.round(values), np.ceil(low), np.floor(high)) if whole else values
