"""Which shapes of a model's scores are also shapes of its predictions."""

from mt_bench.constraints.additivity import Interactions
from mt_bench.constraints.base import Link, ShapeConstraint
from mt_bench.constraints.curvature import Convex, Curved
from mt_bench.constraints.interactions import Edgeworth, RangeDominance

# These compare differences of outputs, and not just outputs. So a bend in the link, or in a learner, can break them.
NEEDS_LINEARITY = (Curved, Edgeworth, RangeDominance)
# A link breaks `Interactions` too, though a learner may bend within each group.
ON_A_SCALE = (*NEEDS_LINEARITY, Interactions)


def follows_from_scores(shape: ShapeConstraint, objective: Link) -> bool:
    """Whether a model obeys the shape as it was declared, if its scores do. `Slope` has its own rules."""
    if not isinstance(shape, ON_A_SCALE) or shape.is_on_scores(objective):
        return True
    return isinstance(shape, Convex) and objective.has_log_link  # the exponential of a convex curve is convex
