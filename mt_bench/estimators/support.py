"""What a method may claim about a kind of constraint."""

from collections.abc import Mapping
from typing import Literal

from mt_bench.constraints import (
    KINDS,
    Bounded,
    Concave,
    Constraint,
    Convex,
    Decreasing,
    Edgeworth,
    FairnessConstraint,
    Increasing,
    Interactions,
    JointMonotonic,
    MonotonicDominance,
    Ordered,
    Peak,
    RangeDominance,
    Rule,
    ShapeConstraint,
    Slope,
    Trapezoid,
    Valley,
)
from mt_bench.errors import UnsupportedError
from mt_bench.objectives import Objective, Ordinal

Support = Literal["guaranteed", "encouraged", "unsupported"]
SupportTable = Mapping[type[Constraint], Support]

MONOTONE_ENCOURAGED: SupportTable = dict.fromkeys((Increasing, Decreasing, Ordered), "encouraged")
# Any monotone model can be given slope limits.
MONOTONE_GUARANTEES: SupportTable = dict.fromkeys((Increasing, Decreasing, Ordered, Slope), "guaranteed")
# A monotone learner keeps these too, if it gets derived inputs in the place of their columns.
_BY_DERIVED_INPUTS = (Peak, Valley, MonotonicDominance, JointMonotonic, Trapezoid)
ORDER_GUARANTEES: SupportTable = {**MONOTONE_GUARANTEES, **dict.fromkeys(_BY_DERIVED_INPUTS, "guaranteed")}
# These need a learner of coefficients, or one that can keep columns apart.
_BY_OUR_LEARNERS = (Concave, Convex, Edgeworth, RangeDominance, Interactions)
FAIR_SHAPE_GUARANTEES: SupportTable = {
    **ORDER_GUARANTEES,
    **dict.fromkeys(_BY_OUR_LEARNERS, "guaranteed"),
    FairnessConstraint: "encouraged",
}

_OUR_CLASSES = {base for kind in KINDS for base in kind.__mro__}
_BOOKKEEPING = {"_abc_impl"}


def look_up(table: SupportTable, kind: type[Constraint]) -> Support:
    """The entry for `kind`, or for its nearest base.

    A guarantee is built for what that base asks. Someone else's subclass may ask for more, so it inherits the
    guarantee only if it adds nothing but a name.
    """
    base = next((base for base in kind.__mro__ if base in table), None)
    # A method that takes "any constraint" knows of stencils and totals, and would pass over a rule.
    if base is None or (issubclass(kind, Rule) and base is Constraint):
        return "unsupported"
    added = [cls for cls in kind.__mro__ if cls not in base.__mro__ and cls not in _OUR_CLASSES]
    if table[base] == "guaranteed" and any(map(_has_behaviour, added)):
        return "unsupported"
    return table[base]


def is_built_in(kind: type[Constraint]) -> bool:
    """Whether it asks for just what one of our constraints does."""
    return look_up(dict.fromkeys(KINDS, "guaranteed"), kind) == "guaranteed"


def require_meaningful(constraint: Constraint, objective: Objective) -> None:
    if isinstance(constraint, ShapeConstraint | Bounded) and objective.n_outputs > 1:
        raise UnsupportedError(
            f"{constraint} has no meaning for a target with {objective.n_outputs} classes: there is no single "
            "output that could rise or fall. If the classes have an order, use the objective ordinal. "
            "Otherwise merge them into two, or predict a number."
        )
    if isinstance(constraint, Rule) and objective.n_outputs > 1:
        raise UnsupportedError(
            f"{constraint} binds one prediction for each row, but the target has {objective.n_outputs} classes. "
            "Merge them into two, or write a PopulationConstraint."
        )
    if isinstance(constraint, ShapeConstraint) and constraint.on_log and not objective.has_log_link:
        raise UnsupportedError(
            f"{constraint.stated()} needs a log link. Use the objective poisson, gamma or tweedie, or leave `scale` "
            'out. For the log-odds of classes, use scale="logit".'
        )
    if isinstance(constraint, Slope | Bounded) and isinstance(objective, Ordinal):
        raise UnsupportedError(f"{constraint} has no meaning for ordered classes. Predict a number.")


def _has_behaviour(cls: type) -> bool:
    defined = vars(cls).keys() - _BOOKKEEPING
    return "__post_init__" in defined or any(not name.startswith("__") for name in defined)
