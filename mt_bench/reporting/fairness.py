"""The table of `auditing.fairness`, for people."""

from typing import Any

import pandas as pd

from mt_bench._utils.resampling import Estimate
from mt_bench.auditing.fairness import why_favourable_is_needed
from mt_bench.reporting.document import Document

FOUR_FIFTHS = 0.8  # the adverse-impact ratio under which United States practice takes a closer look
BRACKETS = "Brackets hold 95% intervals. A figure whose rows are too few or too alike has none."


def groups_in_words(table: pd.DataFrame) -> pd.DataFrame:
    shown = table[["protected", "group"]].assign(rows=table["rows"].map("{:,}".format))
    for name in table:
        if f"{name}_low" in table:
            estimates = map(Estimate, table[name], table[f"{name}_low"], table[f"{name}_high"])
            shown[name.replace("_", " ")] = [estimate.shown(_number_format(name)) for estimate in estimates]
    return shown


def _number_format(figure: str) -> str:
    if figure.endswith("_rate"):
        return ".1%"
    return ".4g" if figure.startswith("mean_") else ".2f"


def meaning(classes: list[object], favourable: int | None, threshold: float | None) -> str:
    """What the table calls selected and positive."""
    if favourable is None:
        return BRACKETS
    rule = f"A row is selected if its likeliest class is {classes[favourable]!r}."
    if len(classes) == 2:
        if threshold is None:
            side = "is above 0.5" if favourable else "is at most 0.5"
        else:
            side = f"reaches {threshold:g}" if favourable else f"is under {threshold:g}"
        rule = f"A row is selected, as {classes[favourable]!r}, if its probability of {classes[1]!r} {side}."
    positive = classes[1 if len(classes) == 2 else favourable]
    return (
        f"{rule} --favourable and --threshold change that. The error rates and actual over expected are about the "
        f"class {positive!r}. {BRACKETS}"
    )


def why_left_out(model: Any) -> str:
    return f"The fairness table is left out. {why_favourable_is_needed(model)} Name it with --favourable."


def warnings_of(table: pd.DataFrame) -> list[str]:
    if "adverse_impact_ratio" not in table:
        return []
    warnings = []
    for row in table[table["adverse_impact_ratio"] < FOUR_FIFTHS].itertuples():
        ratio = Estimate(row.adverse_impact_ratio, row.adverse_impact_ratio_low, row.adverse_impact_ratio_high)
        side = "clearly under" if ratio.high < FOUR_FIFTHS else "under"
        warnings.append(
            f"For {row.protected} = {row.group}, the adverse-impact ratio is {ratio.shown('.2f')}, {side} 0.8."
        )
    return warnings


def add_groups(document: Document, table: pd.DataFrame, explanation: str) -> None:
    document.text(explanation)
    document.table(groups_in_words(table))
