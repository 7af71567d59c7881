"""Limits on which columns may interact."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench._utils.words import listed
from mt_bench.constraints.base import METHOD_PARAMETERS, Constraint, Link, ShapeConstraint
from mt_bench.constraints.stencil import Sampling, Stencil
from mt_bench.errors import InputError
from mt_bench.schema.columns import Feature, Schema


@dataclass(frozen=True)
class Interactions(ShapeConstraint):
    """Only the columns of one group interact. With no groups, the model is additive.

    The model's scores are a sum of functions, each of which reads one group or one single column. Scores are on the
    scale of the link: log-odds for classes, and logarithms under a log link. So it binds every column, also categories
    and those that it does not name. Clipping would break it, so a method that guarantees it refuses `Bounded`.

    Parameters
    ----------
    groups : sequence of sequence of str or int
        The names or positions of the columns in each group. Groups may overlap.

    Examples
    --------
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import Interactions
    >>> X = pd.DataFrame({"age": [18.0, 45.5, 80.0], "power": [90.0, 60.0, 75.0], "miles": [5.0, 20.0, 9.0]})
    >>> constraint = Interactions([("age", "power")])
    >>> audit(lambda X: X["power"] / X["age"] + X["miles"], X, [constraint])["verdict"].item()
    'not refuted'
    >>> audit(lambda X: X["power"] * X["miles"], X, [constraint])["verdict"].item()
    'refuted'
    """

    groups: Sequence[Sequence[Feature]]

    def __post_init__(self) -> None:
        if not _is_collection(self.groups) or not all(_is_collection(group) for group in self.groups):
            raise InputError(
                f"Interactions takes a list of groups of columns, such as [('age', 'power')], not {self.groups!r}. "
                "An empty list makes the model additive."
            )
        object.__setattr__(self, "groups", tuple(tuple(group) for group in self.groups))
        for group in self.groups:
            if len(set(group)) < 2:
                raise InputError(
                    f"A group of Interactions needs two different columns or more, not {list(group)!r}. "
                    "Leave it out: a column that no group names acts alone."
                )

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(dict.fromkeys(feature for group in self.groups for feature in group))

    @property
    def shaped_features(self) -> tuple[Feature, ...]:
        return ()

    @property
    def on_logit(self) -> bool:
        return True

    def is_on_scores(self, objective: Link) -> bool:
        return True

    @shares_parameters(METHOD_PARAMETERS)
    def group_positions(self, schema: Schema) -> list[tuple[int, ...]]:
        """Look up the groups' columns.

        Returns
        -------
        list of tuple of int
            The sorted positions of each group's columns. A column that no group names is in none of them.
        """
        return [tuple(sorted({schema.position(feature) for feature in group})) for group in self.groups]

    @classmethod
    def require_compatible(cls, constraints: Sequence[Constraint], schema: Schema) -> None:
        limits = [constraint for constraint in constraints if isinstance(constraint, Interactions)]
        if len(limits) > 1:
            raise InputError(
                f"{limits[0]} and {limits[1]} each forbid what the other allows. Merge their groups into one list."
            )

    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        # One rectangle for each column: it alone moves, the earlier ones that share no group with it move, or both do.
        groups = self.group_positions(schema)
        donors = anchors[sampling.rng.permutation(len(anchors))]
        stencils = []
        for position in range(len(schema.columns)):
            partners = {partner for group in groups if position in group for partner in group}
            strangers = [other for other in range(position) if other not in partners]
            if strangers:
                stencils.append(mixed_difference([[position], strangers], anchors, donors))
        return stencils

    def __str__(self) -> str:
        groups = [" × ".join(map(str, group)) for group in self.groups]
        return f"{type(self).__name__}({listed(groups, 8) if groups else 'none'})"


def mixed_difference(parts: Sequence[Sequence[int]], anchors: Array, donors: Array) -> Stencil:
    """Ask that the `parts`, each some columns' positions, have no joint effect as they take the donors' values.

    For two parts that is f(neither) - f(first) - f(second) + f(both) = 0.
    """
    slots = np.arange(2 ** len(parts))
    signs = np.ones(len(slots))
    values = {}
    for number, part in enumerate(parts):
        is_moved = slots // 2**number % 2 == 1
        signs[is_moved] *= -1
        for position in part:
            values[position] = np.where(is_moved, donors[:, [position]], anchors[:, [position]])
    active = np.ones((len(anchors), 2), bool)
    return Stencil(values, np.zeros(len(anchors), int), np.tile(slots, (2, 1)), np.array([signs, -signs]), active)


def _is_collection(value: object) -> bool:
    return np.iterable(value) and hasattr(value, "__len__") and not isinstance(value, str | bytes | dict)
