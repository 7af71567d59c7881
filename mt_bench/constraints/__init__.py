"""Constraints: small frozen declarations that name columns, in the user's units."""

from mt_bench.constraints.additivity import Interactions
from mt_bench.constraints.base import Constraint, PopulationConstraint, ShapeConstraint
from mt_bench.constraints.curvature import Concave, Convex
from mt_bench.constraints.fairness import DIDI, EqualizedOdds, EqualOpportunity, FairnessConstraint, GeDI
from mt_bench.constraints.interactions import Edgeworth, JointMonotonic, MonotonicDominance, RangeDominance, Trapezoid
from mt_bench.constraints.limits import Bounded, Slope
from mt_bench.constraints.monotonic import Decreasing, Increasing, Ordered
from mt_bench.constraints.population import ClassBalance
from mt_bench.constraints.rule import Rule
from mt_bench.constraints.stencil import Sampling, Stencil
from mt_bench.constraints.totals import Totals
from mt_bench.constraints.turning import Peak, Valley

__all__ = [
    "DIDI",
    "Bounded",
    "ClassBalance",
    "Concave",
    "Constraint",
    "Convex",
    "Decreasing",
    "Edgeworth",
    "EqualOpportunity",
    "EqualizedOdds",
    "FairnessConstraint",
    "GeDI",
    "Increasing",
    "Interactions",
    "JointMonotonic",
    "MonotonicDominance",
    "Ordered",
    "Peak",
    "PopulationConstraint",
    "RangeDominance",
    "Rule",
    "Sampling",
    "ShapeConstraint",
    "Slope",
    "Stencil",
    "Totals",
    "Trapezoid",
    "Valley",
]

# The built-in constraints: those that task files and model files can hold, and that `mt-bench list` shows.
# A report's glossary quotes the first line of each one's docstring.
KINDS: tuple[type[Constraint], ...] = (
    Increasing,
    Decreasing,
    Ordered,
    Concave,
    Convex,
    Peak,
    Valley,
    MonotonicDominance,
    RangeDominance,
    Edgeworth,
    Trapezoid,
    JointMonotonic,
    Interactions,
    Slope,
    Bounded,
    DIDI,
    GeDI,
    EqualOpportunity,
    EqualizedOdds,
    ClassBalance,
)
