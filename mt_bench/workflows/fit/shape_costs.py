"""What the declared shapes cost on the held-out rows, and which of them the data contradict. It changes no model."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mt_bench._utils.listener import Listener
from mt_bench._utils.resampling import Estimate
from mt_bench._utils.words import listed
from mt_bench.constraints import Constraint, Ordered, ShapeConstraint
from mt_bench.constraints.monotonic import Monotonic
from mt_bench.workflows.fit.held_out import HeldOutResult

# A cost matters if it is this share of the loss. Where most of the loss is noise, as with claims or defaults, no shape
# costs that much. So it also matters if it is this share of what the model gains over a constant.
_MATERIAL_SHARE_OF_LOSS = 0.05
_MATERIAL_SHARE_OF_GAIN = 0.1
_MOST_SUSPECTS = 4  # that each get a fit of their own
_MOST_NAMED = 6

# Trains the user's method under these constraints, and scores it under this name. None if it refuses them.
Refit = Callable[[Sequence[Constraint], str], HeldOutResult | None]


def is_direction(constraint: Constraint) -> bool:
    """An order of categories counts as one."""
    return isinstance(constraint, Monotonic | Ordered)


def costed_shapes(constraints: Sequence[Constraint]) -> list[Constraint]:
    """The shapes beyond directions and orders."""
    shapes = [shape for shape in constraints if isinstance(shape, ShapeConstraint) and not is_direction(shape)]
    return list(dict.fromkeys(shapes))


@dataclass(frozen=True)
class ShapeCost:
    """`alone` has the loss ratio of each shape that was fitted without the others, to find the one at fault."""

    shapes: list[Constraint]
    shaped: HeldOutResult
    unshaped: HeldOutResult
    is_contradicted: bool = False
    alone: dict[Constraint, Estimate] = dataclasses.field(default_factory=dict)
    at_fault: list[Constraint] = dataclasses.field(default_factory=list)

    @property
    def ratio(self) -> Estimate:
        return self.shaped.loss_over(self.unshaped)

    @property
    def contradicted(self) -> list[Constraint]:
        """All the shapes, if the cost could not be laid on any one."""
        return (self.at_fault or self.shapes) if self.is_contradicted else []

    @property
    def figures(self) -> dict[str, float]:
        return {
            "loss_with": self.shaped.loss,
            "loss_without": self.unshaped.loss,
            "ratio": self.ratio.value,
            "low": self.ratio.low,
            "high": self.ratio.high,
        }


def measure_cost(
    constraints: Sequence[Constraint],
    shaped: HeldOutResult,
    refit: Refit,
    constant_loss: Callable[[], float],
    listener: Listener,
) -> ShapeCost | None:
    """One more fit. Only if the shapes then prove costly, and there are several, each suspect gets a fit too."""
    shapes = costed_shapes(constraints)
    others = [constraint for constraint in constraints if constraint not in shapes]
    listener.say(f"Training {shaped.name} again without {listed(shapes, _MOST_NAMED)}, to measure the cost.")
    unshaped = refit(others, f"{shaped.name} without shapes")
    if unshaped is None:
        listener.say(f"Note: the cost is unknown, as {shaped.name} refuses its settings without the shapes.")
        return None

    def is_costly(result: HeldOutResult) -> bool:
        if result.was_cut_short or unshaped.was_cut_short:  # the budget may be to blame
            return False
        return is_clear_and_material(result.loss_over(unshaped), constant_loss() / unshaped.loss)

    if not shaped.loss_over(unshaped).low > 1 or not is_costly(shaped):
        return ShapeCost(shapes, shaped, unshaped)

    alone = {}
    at_fault = []
    if len(shapes) > 1 and not shaped.has_time_budget:
        for shape in _suspects(shapes, unshaped):
            listener.say(f"Training it with {shape} as the only shape, to find the one at fault.")
            result = refit([*others, shape], str(shape))
            if result is None:
                continue
            alone[shape] = result.loss_over(unshaped)
            if is_costly(result):
                at_fault.append(shape)
    if not at_fault:  # the whole cost is beyond doubt, so a shape that bears most of it is to blame
        whole_cost = shaped.loss_over(unshaped).value - 1
        at_fault = [shape for shape, ratio in alone.items() if ratio.value - 1 > whole_cost / 2]
    return ShapeCost(shapes, shaped, unshaped, is_contradicted=True, alone=alone, at_fault=at_fault)


def is_clear_and_material(ratio: Estimate, constants_ratio: float) -> bool:
    """Both ratios are losses over that of the fit without shapes."""
    if not (ratio.has_interval and ratio.low > 1):
        return False
    cost = ratio.value - 1
    gain = constants_ratio - 1
    # A gain no larger than the interval's width is noise, and any cost would be a large share of it.
    has_gain = gain > ratio.high - ratio.low
    return cost >= _MATERIAL_SHARE_OF_LOSS or (has_gain and cost >= _MATERIAL_SHARE_OF_GAIN * gain)


def _suspects(shapes: list[Constraint], unshaped: HeldOutResult) -> list[Constraint]:
    """The shapes that the fit without them breaks most, around the held-out rows."""
    violations = unshaped.audit.groupby("constraint")["avg_violation"].max()
    ranked = sorted(shapes, key=lambda shape: -violations.get(str(shape), 0))
    return ranked[:_MOST_SUSPECTS]
