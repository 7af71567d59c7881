"""The constraints that the flags of `fit` and `audit`, and the keywords of `mt_bench.fit`, stand for."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mt_bench._utils.words import listed
from mt_bench.constraints import Concave, Constraint, Convex, Decreasing, Increasing, Interactions, Peak, Valley
from mt_bench.constraints.base import Scale
from mt_bench.constraints.curvature import Curved
from mt_bench.errors import InputError

NO_INTERACTIONS = "none"


def flagged_shapes(flags: Mapping[str, Any]) -> list[Constraint]:
    """Those of `increasing`, `decreasing`, `peak`, `valley` and `interactions`, which need no scale."""
    shapes: list[Constraint] = [
        *map(Increasing, as_names(flags["increasing"])),
        *map(Decreasing, as_names(flags["decreasing"])),
        *(Peak(column, at) for column, at in _columns_and_points(flags["peak"])),
        *(Valley(column, at) for column, at in _columns_and_points(flags["valley"])),
    ]
    if flags["interactions"] is not None:
        shapes.append(_interactions(flags["interactions"]))
    return shapes


def flagged_curvatures(flags: Mapping[str, Any], scale: Scale = "probability") -> list[Curved]:
    """Those of `concave` and `convex`."""
    return [
        *(Concave(column, within=ends, scale=scale) for column, ends in _columns_and_ranges(flags["concave"])),
        *(Convex(column, within=ends, scale=scale) for column, ends in _columns_and_ranges(flags["convex"])),
    ]


def scale_of_link(*, classifies: bool, has_log_link: bool) -> Scale:
    """The scale on which a flag's curvature holds."""
    if classifies:
        return "logit"
    return "log" if has_log_link else "probability"


def scale_notes(curvatures: Sequence[Curved]) -> list[str]:
    """A sentence that names the scale of the flags' curvatures, unless it is the prediction's own."""
    if not curvatures or curvatures[0].scale == "probability":
        return []
    bound = "log-odds, not the probability" if curvatures[0].on_logit else "logarithm of the prediction"
    verb = "binds" if len(curvatures) == 1 else "bind"
    return [f"{listed(curvatures)} {verb} the {bound}."]


def as_names(given: Any) -> tuple[str, ...]:
    """One name needs no list around it."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        return (str(given),)
    return tuple(map(str, given))


def _interactions(groups: Any) -> Interactions:
    if groups in (NO_INTERACTIONS, [[NO_INTERACTIONS]]):
        return Interactions([])
    if isinstance(groups, list) and [NO_INTERACTIONS] in groups:
        raise InputError("--interactions none allows no group. Give either that, or the groups.")
    return Interactions(groups)


def _columns_and_ranges(given: Any) -> list[tuple[str, Any]]:
    """From words that are COLUMN or COLUMN=LOW..HIGH, where either end may be left open."""
    pairs: list[tuple[str, Any]] = []
    for word in as_names(given):
        column, _, ends = word.rpartition("=")
        if not column or ".." not in ends:
            pairs.append((word, None))
            continue
        try:
            low, high = (float(end) if end.strip() else None for end in ends.split(".."))
        except ValueError:
            raise InputError(
                f"Write the range of a curvature in numbers, as in age=18..65 or age=..65, not as {word!r}. "
                "For dates, use `within` in a task file."
            ) from None
        pairs.append((column.strip(), (low, high)))
    return pairs


def _columns_and_points(given: Any) -> list[tuple[str, Any]]:
    """From a mapping, or from words that are COLUMN or COLUMN=VALUE. A name that holds a = ends in another."""
    if isinstance(given, Mapping):
        return [(str(column), at) for column, at in given.items()]
    pairs = []
    for word in as_names(given):
        column, _, at = word.rpartition("=") if "=" in word else (word, "", "")
        pairs.append((column.strip(), at.strip() or None))
    return pairs
