"""The points of a fit that need a decision, for the top of its report and for the terminal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mt_bench._utils.resampling import Estimate
from mt_bench._utils.words import listed
from mt_bench.auditing.verdicts import REFUTED
from mt_bench.reporting import fairness
from mt_bench.reporting.monitoring import NOTABLE_PSI
from mt_bench.reporting.tables import shown_estimate

_MOST_ADVERSE = 6  # groups that are named


@dataclass(frozen=True)
class Rival:
    name: str
    figures: Mapping[str, float]
    ratio: Estimate  # the reported model's loss over this one's


@dataclass(frozen=True)
class Findings:
    """What the checks read. The first of `rivals` is the model itself.

    `unshaped` names it without its shapes beyond directions. `drift` is empty if the split was at random.
    """

    notes: Sequence[str]
    claims: Sequence[str]
    held_out: Mapping[str, Estimate]
    rivals: Sequence[Rival]
    unshaped: str | None
    audit: pd.DataFrame
    refit_audit: pd.DataFrame | None  # of the model that was trained again on all rows, if there is one
    groups: tuple[pd.DataFrame, str] | None
    why_no_groups: str  # if there are protected columns, but no table of them
    drift: pd.DataFrame


def verdict_on(ratio: Estimate) -> str:
    """Of one model's loss over another's."""
    if not ratio.has_interval:
        return "the same" if np.isclose(ratio.value, 1) else "too few cases to tell"
    if ratio.high < 1:
        return "better"
    return "worse" if ratio.low > 1 else "within the noise"


def shapes_and_bounds(audit: pd.DataFrame) -> pd.DataFrame:
    """The audit without the lines of population constraints, which alone have a measure."""
    return audit[audit["measure"].isna()] if len(audit) else audit


def outcome(points: Sequence[str]) -> str:
    if not points:
        return "No check raised a point."
    return "1 point needs a decision." if len(points) == 1 else f"{len(points)} points need a decision."


def is_warning(line: str) -> bool:
    return line.startswith("Warning")


def concerns(findings: Findings) -> list[str]:
    lines = (*findings.notes, *findings.claims)
    points = [line.removeprefix("Warning: ") for line in lines if is_warning(line)]

    for audit, whose in ((findings.audit, ""), (findings.refit_audit, " in the refitted model")):
        refuted = [] if audit is None else _refuted(audit)
        if refuted:
            points.append(f"The audit found violations of {listed(refuted, 8)}{whose}.")

    balance = findings.held_out.get("actual over expected")
    if balance and (balance.low > 1 or balance.high < 1):
        side = "little" if balance.low > 1 else "much"
        points.append(
            f"The model predicts too {side} on the held-out rows: actual over expected is {shown_estimate(balance)}."
        )

    # The cost of the shapes is among the warnings already, if it is large enough to matter.
    rivals = [rival for rival in findings.rivals[1:] if rival.name != findings.unshaped]
    ahead = [rival.name for rival in rivals if verdict_on(rival.ratio) == "worse"]
    if ahead:
        points.append(f"The model has a clearly higher loss than {listed(ahead)}.")

    if findings.groups:
        adverse = fairness.warnings_of(findings.groups[0])
        points += adverse[:_MOST_ADVERSE]
        if len(adverse) > _MOST_ADVERSE:
            points.append(f"The adverse-impact ratio is under 0.8 for {len(adverse) - _MOST_ADVERSE} more group(s).")
    if findings.why_no_groups:
        points.append(findings.why_no_groups)

    drift = findings.drift
    moved = drift["column"][(drift["PSI"] > NOTABLE_PSI) & (drift["PSI"] > 2 * drift["by chance"])]
    if len(moved):
        points.append(f"The held-out rows differ from the training rows in {listed(moved, 8)}.")
    return [point[0].upper() + point[1:] for point in points]


def _refuted(audit: pd.DataFrame) -> list[str]:
    return [row.constraint for row in shapes_and_bounds(audit).itertuples() if row.verdict == REFUTED]
