"""What every constraint offers, and the declaration shared by those on one numeric feature."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench.constraints.stencil import Sampling, Stencil, draw_values, sort_with_anchor
from mt_bench.constraints.totals import Totals
from mt_bench.errors import InputError, require_choice
from mt_bench.schema.columns import Column, Feature, Schema

Bounds = tuple[float, float]
Scale = Literal["probability", "logit", "log"]

EVERYWHERE: Bounds = (-math.inf, math.inf)

SCALE_PARAMETER = """
    Parameters
    ----------
    scale : {"probability", "logit", "log"}, default="probability"
        What must obey the constraint, which does not survive a link. By default it is the prediction itself: a number,
        or the probability of `classes_[1]`. "logit" is a classifier's log-odds, and makes no difference in regression.
        "log" is the logarithm of the prediction, and needs the objective poisson, gamma or tweedie.
"""

METHOD_PARAMETERS = """
    Parameters
    ----------
    schema : Schema
        The kinds and ranges of the table's columns. `schema.position(feature)` finds a column among the rows.
    constraints : sequence of Constraint
        All the resolved constraints of one model.
    anchors : ndarray of shape (n_anchors, n_columns)
        The rows to draw probes around, in the user's units, with a category as its code.
    rows : ndarray of shape (n_rows, n_columns)
        Rows in the user's units, with a category as its code.
    sampling : Sampling
        How many probes to draw, where, and which of them to compare.
    labels : ndarray of shape (n_rows, 1) or (n_rows, n_classes)
        Numbers in the user's units, or one-hot classes. An unknown label is NaN.
    weights : ndarray of shape (n_rows,)
        The rows' positive weights.
    totals : Totals
        What `compile` returned for these rows.
    outputs : ndarray of shape (n_rows, 1) or (n_rows, n_classes)
        The model's predictions, in the form of `labels`.
"""


class Link(Protocol):
    """What a constraint needs to know of an objective."""

    classifies: ClassVar[bool]
    has_log_link: ClassVar[bool]


class SignClaim(NamedTuple):
    """A demand that some `quantity`, such as the slope along a column, has one `sign` over a range."""

    quantity: Hashable
    sign: int
    where: Bounds = EVERYWHERE


class Ranking(NamedTuple):
    """Among the `members` that differ only in the column at `position`, a higher rank must not lower the output."""

    position: int
    members: Array
    ranks: Array


class Constraint(ABC):
    """The base class of all constraints.

    A constraint is a frozen declaration. It names columns, or positions for an array, and holds in the user's units.
    It keeps no data and no fitted state, so one object serves every method and the audit. Constraints that contradict
    each other are refused before training. To write one, subclass `ShapeConstraint` or `PopulationConstraint`.

    Examples
    --------
    >>> from mt_bench.constraints import Constraint, Edgeworth
    >>> constraint = Edgeworth("price", "advertising")
    >>> isinstance(constraint, Constraint), constraint.features
    (True, ('price', 'advertising'))
    """

    @property
    @abstractmethod
    def features(self) -> tuple[Feature, ...]:
        """The columns that the constraint names."""

    @shares_parameters(METHOD_PARAMETERS)
    def resolve(self, schema: Schema) -> Self:
        """Check the declaration against a table.

        Returns
        -------
        Constraint
            The same constraint, with the ranges that it left open filled in.
        """
        for feature in self.features:
            schema.position(feature)
        return self

    @classmethod  # noqa: B027 (most kinds have nothing to add)
    @shares_parameters(METHOD_PARAMETERS)
    def require_compatible(cls, constraints: Sequence["Constraint"], schema: Schema) -> None:
        """Raise an InputError if the constraints of this kind cannot hold together with all the others.

        It is called once for each kind in a list. A clash of two signs needs only `ShapeConstraint.sign_claims`.
        """

    def __str__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self.features))})"

    def stated(self) -> str:
        """Describe the constraint for a report.

        Returns
        -------
        str
            Its name, with any bound or order.
        """
        return str(self)


class ShapeConstraint(Constraint):
    """The base class of constraints on how the output changes between rows that differ only in the named features.

    The target must be a number, or two classes, where the constraint binds the probability of `classes_[1]`. It can
    also bind each quantile, or each tail of ordered classes.

    A subclass needs `features` and `compile`. That is enough for `mt`, `mt-adaptive`, `sbr` and the audit.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> import numpy as np
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import ShapeConstraint, Stencil
    >>> @dataclass(frozen=True)
    ... class DoublingHelps(ShapeConstraint):
    ...     features = ("dose",)
    ...
    ...     def compile(self, anchors, schema, sampling):
    ...         position = schema.position("dose")
    ...         stencil = Stencil(
    ...             values={position: anchors[:, [position]] * [1, 2]},
    ...             anchor_slot=np.zeros(len(anchors), int),
    ...             terms=np.array([[0, 1]]),
    ...             weights=np.array([[1.0, -1.0]]),
    ...             active=np.ones((len(anchors), 1), bool),
    ...         )
    ...         return [stencil]
    >>> X = pd.DataFrame({"dose": [1.0, 2.0, 3.0]})
    >>> audit(lambda X: -X["dose"], X, [DoublingHelps()])["avg_violation"].tolist()
    [2.0]
    """

    @property
    def shaped_features(self) -> tuple[Feature, ...]:
        """The columns along which it asks for a shape, and reports draw one. By default they are all that it names."""
        return self.features

    @property
    def on_logit(self) -> bool:
        """Whether a classifier must obey it on the log-odds rather than on the probability."""
        return getattr(self, "scale", None) == "logit"  # a subclass, a user's too, opts in by having that field

    @property
    def on_log(self) -> bool:
        """Whether the logarithm of the prediction must obey it rather than the prediction."""
        return getattr(self, "scale", None) == "log"

    def is_on_scores(self, objective: Link) -> bool:
        """Tell whether the constraint is declared for a model's scores, before the link.

        Parameters
        ----------
        objective : Objective
            The model's objective.

        Returns
        -------
        bool
            True without a link, and else if `scale` names the link. A direction survives any link, whatever this says.
        """
        if objective.classifies:
            return self.on_logit
        return self.on_log or not objective.has_log_link

    def stated(self) -> str:
        scale = getattr(self, "scale", None)
        return f"{self} on the {scale} scale" if scale in ("logit", "log") else str(self)

    @property
    def directions(self) -> dict[Feature, int]:
        """The features in which the constraint makes the output rise (1) or fall (-1) everywhere."""
        return {}

    @abstractmethod
    @shares_parameters(METHOD_PARAMETERS)
    def compile(self, anchors: Array, schema: Schema, sampling: Sampling) -> list[Stencil]:
        """Draw probes around `anchors`. The constraint must have been resolved.

        Returns
        -------
        list of Stencil
            The probes, and the inequalities that the outputs there must obey.
        """

    def survives_clipping(self, low: float, high: float) -> bool:
        """Tell whether a model that obeys the constraint still does when `Bounded` clips its output.

        Parameters
        ----------
        low : float
            The floor, or minus infinity.
        high : float
            The cap, or infinity.

        Returns
        -------
        bool
            False by default.
        """
        return False

    @shares_parameters(METHOD_PARAMETERS)
    def sign_claims(self, schema: Schema) -> list[SignClaim]:
        """List the signs that the constraint asks for. Opposite signs of one quantity in one place are refused.

        Returns
        -------
        list of SignClaim
            By default, the sign of the slope along each of `directions`.
        """
        return [SignClaim(("slope", schema.position(feature)), sign) for feature, sign in self.directions.items()]

    @shares_parameters(METHOD_PARAMETERS)
    def rankings(self, rows: Array, schema: Schema) -> list[Ranking]:
        """State the whole constraint as orders among `rows`, so that Moving Targets can link any two of them.

        Returns
        -------
        list of Ranking
            Empty by default, for a constraint that is more than an order along one column.
        """
        return []

    def random_values(self, count: int, rng: np.random.Generator) -> dict[Feature, Array]:
        """Draw values that cover the ranges of the resolved constraint, for unlabelled rows.

        Parameters
        ----------
        count : int
            How many values to draw for each feature.
        rng : numpy.random.Generator
            The source of the draws.

        Returns
        -------
        dict of feature to ndarray of shape (count,)
            Empty by default. A feature that is left out is resampled from the training rows.
        """
        return {}


class PopulationConstraint(Constraint):
    """The base class of constraints on the outputs of the real rows, taken together.

    A subclass needs `measure_name`, `features`, `compile` and `measure`. Its labels, outputs and bound are in the
    user's units. It may name the `protected` columns, which the model never sees.

    Attributes
    ----------
    measure_name : str
        The name under which its figure is reported.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> import numpy as np
    >>> import pandas as pd
    >>> from mt_bench import audit
    >>> from mt_bench.constraints import PopulationConstraint, Totals
    >>> @dataclass(frozen=True)
    ... class MeanAtMost(PopulationConstraint):
    ...     limit: float
    ...     measure_name = "mean"
    ...     features = ()
    ...
    ...     def compile(self, rows, schema, labels):
    ...         one_group = np.zeros(len(rows), int)
    ...         return Totals(str(self), one_group, np.eye(1), self.limit, summed=False)
    ...
    ...     def measure(self, totals, outputs, labels):
    ...         mean = totals.value(outputs)
    ...         return self.measure_name, mean, max(0.0, mean - self.limit)
    >>> X = pd.DataFrame({"size": [1.0, 2.0, 3.0]})
    >>> audit(lambda X: 10 * X["size"], X, [MeanAtMost(15)], y=[9, 21, 30])["value"].tolist()
    [20.0]
    """

    measure_name: ClassVar[str]

    @property
    def budget(self) -> float | None:
        """The most that `tune` allows the figure to be on validation rows, or None if it is not to judge by it."""
        return None

    @property
    def on_classes(self) -> bool:
        """Whether a classifier must obey it with its predicted classes rather than its probabilities."""
        return getattr(self, "scale", "class") == "class"  # a subclass, a user's too, opts out by having that field

    def favouring(self, position: int | None) -> Self:
        """Tell the constraint which class a person hopes for. Most have no use for that.

        Parameters
        ----------
        position : int or None
            The column of that class in `labels`, or None if the classifier names none.

        Returns
        -------
        PopulationConstraint
            The same constraint, with the class filled in if it left that open.
        """
        return self

    @abstractmethod
    @shares_parameters(METHOD_PARAMETERS)
    def compile(self, rows: Array, schema: Schema, labels: Array) -> Totals:
        """Turn the constraint into a limit on the mean outputs of groups of `rows`.

        Returns
        -------
        Totals
            The groups and the limit.
        """

    @shares_parameters(METHOD_PARAMETERS)
    def compile_weighted(self, rows: Array, schema: Schema, labels: Array, weights: Array) -> Totals:
        """Compile the constraint for rows that have weights. By default it counts each row once all the same.

        Returns
        -------
        Totals
            The groups and the limit.
        """
        return self.compile(rows, schema, labels)

    @abstractmethod
    @shares_parameters(METHOD_PARAMETERS)
    def measure(self, totals: Totals, outputs: Array, labels: Array) -> tuple[str, float, float]:
        """Measure how well a model's outputs obey the constraint.

        Returns
        -------
        name : str
            The name of the figure that is reported.
        value : float
            That figure.
        excess : float
            By how much the constraint is exceeded, or 0.
        """


def require_scale(scale: Scale) -> None:
    require_choice("scale", scale, ("probability", "logit", "log"))


def as_range(name: str, pair: Any, *, open_ends: bool = False) -> Any:
    """Check a (low, high) argument and return it as a tuple of floats. None stays None."""
    if pair is None:
        return None
    try:
        low, high = pair
        low = -math.inf if low is None else float(low)
        high = math.inf if high is None else float(high)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a pair (low, high) of numbers, not {pair!r}.") from None
    is_finite = math.isfinite(low) and math.isfinite(high)
    if not low < high or not (open_ends or is_finite):
        demand = "in rising order" if open_ends else "finite and in rising order"
        raise InputError(f"{name} must be {demand}, not {pair!r}.")
    return low, high


def ordered_column(constraint: Constraint, schema: Schema, feature: Feature) -> Column:
    """The feature's column, which must not hold unordered categories."""
    column = schema[feature]
    if column.kind == "category":
        fix = (
            "Code them as numbers, such as 0 and 1, or as an ordered pandas Categorical. A file's column of yes and no "
            "is ordered already. Declare no Ordered on it, as that makes it categories again: use Increasing instead."
        )
        if isinstance(constraint, OneFeatureConstraint) and constraint.directions:
            fix = "Declare their order with an Ordered constraint in its place, or make the column numeric."
        raise InputError(f"{constraint} needs ordered values, but {column.name!r} holds unordered categories. {fix}")
    return column


def seen_range(column: Column) -> Bounds:
    """The training range. A constant column gets a width, so that it can still be probed."""
    if column.high > column.low:
        return column.low, column.high
    return column.low, column.low + 1.0


@dataclass(frozen=True)
class OneFeatureConstraint(ShapeConstraint):
    """A shape along one feature.

    Parameters
    ----------
    feature : str or int
        The column's name, or its position in an array. It must hold numbers, dates or ordered categories.
    bounds : (float, float), default=None
        The range that probes are drawn from. By default it is the training range.
    within : (float or None, float or None), default=None
        The range of the feature in which the constraint applies, such as `(None, 0.5)`. By default it applies
        everywhere. Outside that range the feature is free.
    whole : bool, default=None
        Whether probes are whole numbers. By default they are if the column's values are.
    log : bool, default=False
        Whether probes are drawn log-uniformly, which needs positive bounds.
    """

    feature: Feature
    bounds: Bounds | None = None
    _: KW_ONLY
    within: tuple[float | None, float | None] | None = None
    whole: bool | None = None
    log: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "bounds", as_range(f"The bounds of {self.feature!r}", self.bounds))
        object.__setattr__(self, "within", as_range(f"`within` of {self.feature!r}", self.within, open_ends=True))

    @property
    def features(self) -> tuple[Feature, ...]:
        return (self.feature,)

    @property
    def domain(self) -> Bounds:
        """Where the constraint applies."""
        return as_range("within", self.within, open_ends=True) or EVERYWHERE

    @property
    def probed(self) -> Bounds:
        """Where a resolved constraint is probed."""
        assert self.bounds is not None, "resolve the constraint first"
        low, high = self.domain
        return max(self.bounds[0], low), min(self.bounds[1], high)

    def resolve(self, schema: Schema) -> Self:
        column = ordered_column(self, schema, self.feature)
        resolved = dataclasses.replace(self, bounds=self.bounds or seen_range(column))
        low, high = resolved.probed
        if low >= high:
            raise InputError(f"{self} lies outside the feature's range {resolved.bounds}. Widen `within` or `bounds`.")
        if self.log and low <= 0:
            raise InputError(f"{self} has log=True, which needs positive bounds, not {resolved.bounds}.")
        has_two_levels = bool(np.floor(high) > np.ceil(low))
        if self.whole and not has_two_levels:
            raise InputError(f"{self} has whole=True, but its range holds fewer than two whole numbers. Widen it.")
        whole = self.whole
        if whole is None:
            whole = column.whole and has_two_levels
        return dataclasses.replace(resolved, whole=whole)

    def random_values(self, count: int, rng: np.random.Generator) -> dict[Feature, Array]:
        assert self.bounds is not None, "resolve the constraint first"
        no_anchors = np.full(count, np.nan)
        once = Sampling(1, "neighbours", rng)
        values = draw_values(no_anchors, self.bounds, once, whole=bool(self.whole), log=self.log)
        return {self.feature: values[:, 0]}

    @shares_parameters(METHOD_PARAMETERS)
    def line(self, anchors: Array, schema: Schema, sampling: Sampling) -> tuple[Array, Array, Array]:
        """Draw probes along the feature. The constraint must have been resolved.

        Returns
        -------
        along : ndarray of shape (n_anchors, n_slots)
            Each anchor's value and those drawn for it, sorted.
        anchor_slot : ndarray of shape (n_anchors,)
            Where the anchor's value stands among them.
        usable : ndarray of shape (n_anchors, n_slots)
            Which of them lie where the constraint applies.
        """
        position = schema.position(self.feature)
        anchor_values = anchors[:, position]
        knots = sampling.knots_of(position)
        drawn = draw_values(anchor_values, self.probed, sampling, whole=bool(self.whole), log=self.log, knots=knots)
        along, anchor_slot = sort_with_anchor(anchor_values, drawn)
        low, high = self.domain
        return along, anchor_slot, (along >= low) & (along <= high)

    def __str__(self) -> str:
        if not self.within:
            return super().__str__()
        low, high = self.domain
        return f"{super().__str__()} within [{low:g}, {high:g}]"
