"""An audit's report, in the user's units: the verdict, the worst violations, and response curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.auditing.verdicts import OPEN, PROVED, REFUTED, VERDICT_COLUMNS, counter_examples
from mt_bench.constraints import Constraint, Ordered, ShapeConstraint
from mt_bench.reporting.charts import BLACK, BLUE, GREY, VERMILION, Axis, Chart, Look, Series
from mt_bench.reporting.document import Document, write_csv
from mt_bench.reporting.fairness import add_groups
from mt_bench.reporting.glossary import add_glossary
from mt_bench.schema.columns import category_key
from mt_bench.words import in_words, number, percentage

MAX_PANELS = 24
_FAINT, _VIOLATING = Look(BLUE, size=0.6, opacity=0.35), Look(VERMILION, size=2.2)


@dataclass(frozen=True)
class Findings:
    """`about` names the model, the data and the like. `n_features` counts all that have a shape constraint."""

    verdict: str
    is_alarm: bool
    about: Mapping[str, str]
    notes: Sequence[str]
    found: pd.DataFrame
    worst: pd.DataFrame | None  # in words
    worst_charts: Sequence[Chart]
    response_charts: Sequence[Chart]
    n_features: int
    groups: tuple[pd.DataFrame, str] | None = None  # of `fairness`, and what it means


def verdicts_table(found: pd.DataFrame) -> pd.DataFrame:
    return found[["constraint", "verdict", "evidence"]]


def violations_table(found: pd.DataFrame) -> pd.DataFrame:
    shown = found.drop(columns=["tolerance", *VERDICT_COLUMNS], errors="ignore").dropna(axis=1, how="all")
    shown = shown.assign(pct_violation=shown["pct_violation"].map(percentage)).astype(object).fillna("")
    return shown.map(lambda cell: number(cell) if isinstance(cell, float) else cell)


def worst_in_words(worst: pd.DataFrame, row_numbers: Sequence[int]) -> pd.DataFrame:
    """`worst_violations`, with each row under its number in the file."""

    def compared(points: list[dict[str, Any]], predictions: list[float]) -> str:
        places = (", ".join(f"{name} = {in_words(value)}" for name, value in point.items()) for point in points)
        return "; ".join(f"{place} gives {in_words(output)}" for place, output in zip(places, predictions, strict=True))

    return pd.DataFrame(
        {
            "constraint": worst["constraint"] + (" on the " + worst["output"] if "output" in worst else ""),
            "row": [row_numbers[at] for at in worst["row"]],
            "violation": [f"{size:.4g}" for size in worst["violation"]],
            "with all else as in that row": list(map(compared, worst["points"], worst["predictions"])),
        }
    )


def _across(feature: str, values: pd.Series, constraints: Sequence[Constraint]) -> tuple[Axis, pd.Series]:
    """A feature's axis, and its values as they are drawn."""
    values = values.infer_objects()
    if orders := [c for c in constraints if isinstance(c, Ordered) and str(c.feature) == feature]:
        # In the declared order, so that a falling line is a violation wherever the order is a chain.
        below = dict(zip(orders[-1].levels, orders[-1].closure().sum(axis=0), strict=True))
        values = values.map(category_key)
        return Axis(feature, "names", sorted(values.unique(), key=lambda value: below.get(value, 0))), values
    if values.dtype.kind == "M" and not values.dt.year.between(1000, 5000).all():
        # A chart's margins and ticks would leave the calendar around an open end such as 9999-12-31.
        return Axis(f"{feature} (year)"), values.dt.year + (values.dt.day_of_year - 1) / 366
    if values.dtype.kind in "ifM":
        return Axis(feature), values.dt.tz_localize(None) if values.dtype.kind == "M" else values
    return Axis(feature, "names", list(values.unique())), values


def _in_order(table: pd.DataFrame, axis: Axis) -> pd.DataFrame:
    places = {name: at for at, name in enumerate(axis.also)}
    return table.sort_values("value", key=(lambda values: values.map(places)) if places else None, kind="stable")


def worst_chart(curves: pd.DataFrame, constraint: ShapeConstraint, output: str, row_numbers: Sequence[int]) -> Chart:
    """Of `worst_curves`."""
    across, values = _across(str(constraint.features[0]), curves["value"], [constraint])
    lines, stretches = list[Series](), list[Series]()
    for (row, line), curve in _in_order(curves.assign(value=values), across).groupby(["row", "line"], sort=False):
        ends = np.flatnonzero(curve["is_compared"])
        note = f"row {row_numbers[row]}" + f", {line}" * bool(line)
        # Categories have nothing between them.
        stretch = curve.iloc[ends] if across.scale == "names" else curve.iloc[ends[0] : ends[-1] + 1]
        for series, name, own, form, look in (
            (lines, "one row, all else held", curve, "line", Look(GREY, size=0.8)),
            (stretches, "the violating stretch", stretch, "line", _VIOLATING),
            (stretches, "", curve.iloc[ends], "points", Look(VERMILION)),
        ):
            notes, is_first = [note] * len(own), not series
            series.append(Series(name, own["value"], own["prediction"], form, look, notes=notes, in_legend=is_first))  # type: ignore[arg-type]
    return Chart(f"The worst rows for {constraint}", across, Axis(output), lines + stretches)


def response_charts(
    curves: pd.DataFrame, constraints: Sequence[Constraint], output: str, row_numbers: Sequence[int]
) -> list[Chart]:
    """One for each feature of `response_curves`."""
    drawn = []
    for feature, table in curves.groupby("feature", sort=False):
        across, values = _across(str(feature), table["value"], constraints)
        table, series = _in_order(table.assign(value=values), across), list[Series]()
        for row, line in table.groupby("row"):
            notes = [f"row {row_numbers[row]}"] * len(line)
            name, is_first = "one row, all else held", not series
            series.append(Series(name, line["value"], line["prediction"], look=_FAINT, notes=notes, in_legend=is_first))
        mean = table.groupby("value", sort=False)["prediction"].mean()
        series.append(Series("mean", mean.index, mean, "both" if len(mean) < 8 else "line", Look(BLACK)))
        title = ", ".join(str(each) for each in constraints if feature in map(str, each.features))
        title = title or f"{feature}, unconstrained"
        drawn.append(Chart(title, across, Axis(output), series))
    return drawn


def write_report(findings: Findings, folder: Path) -> list[Path]:
    """Write audit.csv, audit.md with its pictures, and audit.html. Return their paths."""
    document = Document("mt-bench audit")
    document.verdict(findings.verdict, is_alarm=findings.is_alarm)
    document.points(findings.about.items())
    for note in findings.notes:
        document.text(note)
    if len(findings.found):
        document.heading("Verdicts")
        ranks = findings.found["verdict"].map([REFUTED, OPEN, PROVED].index)
        document.table(verdicts_table(findings.found.loc[ranks.sort_values(kind="stable").index]))
        document.heading("Violations")
        document.table(violations_table(findings.found.sort_values("pct_violation", ascending=False, kind="stable")))
    if findings.groups:
        document.heading("Fairness")
        add_groups(document, *findings.groups)
    if findings.worst is not None:
        document.heading("The worst violations")
        if (count := findings.worst["constraint"].nunique()) > len(findings.worst_charts):
            document.text(f"{len(findings.worst_charts)} of the {count:,} violated constraints are drawn.")
        document.charts("audit-worst", "The worst rows, with the violating stretch marked", findings.worst_charts)
        document.table(findings.worst)
    if drawn := findings.response_charts:
        document.heading("Response curves")
        some = f" {len(drawn)} of the {findings.n_features:,} constrained features are drawn, the violated ones first."
        document.text(
            "Values far from all the others are probed, but not drawn." + some * (len(drawn) < findings.n_features)
        )
        document.charts("audit-curves", "The response along each constrained feature", drawn)
    add_glossary(document)
    tables = {
        "audit": findings.found.drop(columns=["rows", "predictions"]),
        "counter-examples": counter_examples(findings.found),
    }
    tables["fairness"] = findings.groups[0] if findings.groups else pd.DataFrame()
    written = []
    for name, table in tables.items():
        if len(table) or name == "audit":
            written.append(folder / f"{name}.csv")
            write_csv(table, written[-1])
        else:
            (folder / f"{name}.csv").unlink(missing_ok=True)  # an earlier audit's would pass for this one's
    return [*written, *document.write(folder, "audit")]
