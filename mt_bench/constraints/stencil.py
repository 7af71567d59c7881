"""The compiled form of a shape constraint: probe rows around each anchor, and inequalities between them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mt_bench._utils.arrays import Array

Links = Literal["ground", "neighbours", "every"]

_FEW_LEVELS = 32  # up to this many steps, whole numbers are drawn without repeats


@dataclass(frozen=True)
class Units:
    """Constraints are written in the user's units, while methods train on targets: label = origin + unit · target."""

    origin: float = 0.0
    unit: float = 1.0

    def of_user(self, targets: Array) -> Array:
        return self.origin + self.unit * targets


def sums_of_weights(weights: Array) -> Array:
    """Sum along the last axis. The weights of a difference sum to exactly 0, however they were rounded."""
    sums = weights.sum(axis=-1)
    return np.where(np.abs(sums) <= 1e-9 * np.abs(weights).sum(axis=-1), 0.0, sums)


@dataclass(frozen=True)
class Sampling:
    """How to probe a shape constraint. A method or the audit passes it to `ShapeConstraint.compile`.

    Parameters
    ----------
    copies : int
        How many probes to draw for each anchor row.
    links : {"ground", "neighbours", "every"}
        Which probes to compare: each with its anchor, the fewest pairs that imply the others (for the master step),
        or all pairs (for penalties and audits).
    rng : numpy.random.Generator
        The source of the draws.
    stratified : bool, default=False
        Whether to spread the probes evenly over the range, instead of drawing them independently.
    knots : mapping of int to ndarray, default=None
        Narrows where an audit draws. It maps a column's position to sorted values within the constraint's bounds.
        Each span between two neighbouring values gets the same share of the probes.
    units : Units, default=Units()
        The scale of the outputs that a method checks against the inequalities. By default it is the user's own.

    Examples
    --------
    An anchor and three probes make six pairs.

    >>> import numpy as np
    >>> import pandas as pd
    >>> from mt_bench.constraints import Increasing, Sampling
    >>> from mt_bench.schema.columns import Schema
    >>> schema = Schema.infer(pd.DataFrame({"dose": [0.5, 4.0]}))
    >>> sampling = Sampling(copies=3, links="every", rng=np.random.default_rng(0))
    >>> (stencil,) = Increasing("dose").resolve(schema).compile(np.array([[1.0]]), schema, sampling)
    >>> stencil.n_slots, len(stencil.terms)
    (4, 6)
    """

    copies: int
    links: Links
    rng: np.random.Generator
    stratified: bool = False
    knots: Mapping[int, Array] | None = None
    units: Units = Units()

    def knots_of(self, position: int) -> Array | None:
        """Look up the knots of one column.

        Parameters
        ----------
        position : int
            The column's position.

        Returns
        -------
        ndarray or None
            Its knots, if it has any.
        """
        return self.knots.get(position) if self.knots else None


@dataclass(frozen=True)
class Stencil:
    """What a shape constraint compiles to: one block of linear inequalities for each anchor row.

    A block has *slots*, which are copies of its anchor with the columns in `values` overwritten. With f the model's
    outputs at the slots, inequality j of block i reads `sum(weights[i, j] * f[i, terms[j]]) <= limits[i, j]`.
    Write it in the user's units, or in probabilities. Each method converts it to the scale that it trains on.

    Parameters
    ----------
    values : dict of int to ndarray of shape (n_anchors, n_slots)
        For the position of each column that varies, its value in every slot.
    anchor_slot : ndarray of shape (n_anchors,)
        The slot that equals the anchor itself, or -1 if none does.
    terms : ndarray of shape (n_inequalities, n_terms)
        The slots that each inequality reads.
    weights : ndarray of shape (n_inequalities, n_terms) or (n_anchors, n_inequalities, n_terms)
        The weight of each term. The first shape is for blocks that share their weights.
    active : ndarray of shape (n_anchors, n_inequalities)
        False where an inequality is void, as between two equal probes.
    limits : float or ndarray of shape (n_anchors, n_inequalities), default=0.0
        The right-hand sides, in the units of the output.

    Examples
    --------
    The output must not fall when column 0 goes from 1 to 2. Here it falls from 5 to 3.

    >>> import numpy as np
    >>> from mt_bench.constraints import Stencil
    >>> stencil = Stencil(
    ...     values={0: np.array([[1.0, 2.0]])},
    ...     anchor_slot=np.array([0]),
    ...     terms=np.array([[0, 1]]),
    ...     weights=np.array([[1.0, -1.0]]),
    ...     active=np.array([[True]]),
    ... )
    >>> stencil.excess(np.array([[5.0, 3.0]])).tolist()
    [[2.0]]
    """

    values: dict[int, Array]
    anchor_slot: Array
    terms: Array
    weights: Array
    active: Array
    limits: Array | float = 0.0

    @property
    def n_slots(self) -> int:
        """How many slots each block has."""
        return int(next(iter(self.values.values())).shape[1])

    @property
    def only_compares(self) -> bool:
        """Whether each inequality only puts two outputs in order, and so means the same on every scale."""
        return self.terms.shape[1] == 2 and not sums_of_weights(self.weights).any() and not np.any(self.limits)

    def rows(self, anchors: Array) -> Array:
        """Build the rows that the slots stand for.

        Parameters
        ----------
        anchors : ndarray of shape (n_anchors, n_columns)
            The rows that the stencil was compiled for.

        Returns
        -------
        ndarray of shape (n_anchors, n_slots, n_columns)
            A row for each slot.
        """
        rows = np.repeat(anchors[:, None, :], self.n_slots, axis=1)
        for position, values in self.values.items():
            rows[:, :, position] = values
        return rows

    def on_targets(self, units: Units) -> "Stencil":
        """Convert the inequalities to the scale that a method trains on.

        Parameters
        ----------
        units : Units
            How the targets relate to the user's labels.

        Returns
        -------
        Stencil
            The same inequalities, for outputs on the scale of the targets.
        """
        if units == Units():
            return self
        limits = (self.limits - units.origin * sums_of_weights(self.weights)) / units.unit
        return replace(self, limits=limits if limits.any() else 0.0)

    def excess(self, outputs: Array) -> Array:
        """Measure by how much each inequality is broken.

        Parameters
        ----------
        outputs : ndarray of shape (n_anchors, n_slots)
            The model's outputs at the slots.

        Returns
        -------
        ndarray of shape (n_anchors, n_inequalities)
            The left-hand sides less the limits, or 0 where void. A positive entry is a violation.
        """
        total = sum(self.weights[..., term] * outputs[:, self.terms[:, term]] for term in range(self.terms.shape[1]))
        return np.where(self.active, total - self.limits, 0.0)


def sort_with_anchor(anchor_values: Array, drawn: Array) -> tuple[Array, Array]:
    """Sort each anchor's value in among its drawn ones. Return the sorted values and the anchor's slot."""
    return np.sort(np.column_stack([anchor_values, drawn]), axis=1), (drawn < anchor_values[:, None]).sum(axis=1)


def chain(
    values: dict[int, Array], along: Array, anchor_slot: Array, links: Links, sign: int, usable: Array | None = None
) -> Stencil:
    """Ask the output to rise (`sign` 1) or fall (-1) over slots whose positions `along` a line are sorted."""
    n_slots = along.shape[1]
    if links == "neighbours":
        lower = np.arange(n_slots - 1)
        upper = lower + 1
        # Equal neighbours stay linked, or a tie would cut the chain in two.
        active = np.ones((len(along), len(lower)), bool)
    else:
        lower, upper = np.triu_indices(n_slots, k=1)
        active = along[:, lower] < along[:, upper]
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
    if sampling.stratified:
        return (draws + np.arange(sampling.copies)) / max(sampling.copies, 1)
    return draws


def along_knots(knots: Array, share: Array) -> Array:
    """The values that lie `share`, from 0 to 1, of the way through `knots`."""
    return np.asarray(np.interp(share * (len(knots) - 1), np.arange(len(knots)), knots))


def draw_values(
    anchor_values: Array,
    bounds: tuple[float, float],
    sampling: Sampling,
    *,
    whole: bool,
    log: bool = False,
    knots: Array | None = None,
) -> Array:
    """Draw probe values for one feature: (anchors, copies), or fewer columns if the feature has few levels."""
    low, high = bounds
    if knots is not None and (not whole or np.floor(knots[-1]) > np.ceil(knots[0])):
        low, high = knots[0], knots[-1]
    if whole and not log and 0 < np.floor(high) - np.ceil(low) <= _FEW_LEVELS:
        # With few levels, repeats and the anchor's value would waste most of the probes.
        levels = np.arange(np.ceil(low), np.floor(high) + 1)
        priority = sampling.rng.random((len(anchor_values), len(levels))) + (levels == anchor_values[:, None])
        n_drawn = min(sampling.copies, len(levels) - 1)
        return np.asarray(levels[np.argsort(priority, axis=1)[:, :n_drawn]])
    share = draw_uniform(len(anchor_values), sampling)
    if knots is not None and len(knots) > 2:
        values = along_knots(knots, share)
    elif log:
        values = low * (high / low) ** share
    else:
        values = low + (high - low) * share
    return np.clip(np.round(values), np.ceil(low), np.floor(high)) if whole else values
