"""An audit's report, in the user's units: the verdict, the worst violations, and response curves."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench._utils.file_kinds import FileKind
from mt_bench._utils.files import require_output_file
from mt_bench._utils.words import in_words, number, percentage
from mt_bench.auditing.responses import Response
from mt_bench.auditing.verdicts import (
    OPEN,
    PROVED,
    REFUTED,
    UNMEASURED,
    VERDICT_COLUMNS,
    constraint_names,
    counter_examples,
)
from mt_bench.constraints import Constraint, Ordered, ShapeConstraint
from mt_bench.constraints.checks import shape_constraints
from mt_bench.constraints.turning import Turning
from mt_bench.reporting.charts import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    MOST_NAMES_ACROSS,
    ORANGE,
    VERMILION,
    Axis,
    Chart,
    Look,
    Series,
)
from mt_bench.reporting.document import Document, write_csv
from mt_bench.reporting.fairness import add_groups
from mt_bench.reporting.glossary import add_glossary
from mt_bench.schema.columns import category_key

MAX_PANELS = 24
_TITLE = "mt-bench audit"
_FAINT = Look(BLUE, size=0.6, opacity=0.35)
_VIOLATING = Look(VERMILION, size=2.2)
_TURNING = Look(VERMILION, dash="dot")
_STATE_LOOKS = [
    Look(colour, dash=dash) for dash in ("dash", "dot", "dashdot") for colour in (ORANGE, GREEN, "#cc79a7", "#5d2a9c")
]
# The files that an audit writes, each with a pattern for how it begins.
_FILES = {
    "audit.csv": rb"constraint,(output,)?avg_violation,",
    "counter-examples.csv": rb"refuted_constraint,model_output",
    "fairness.csv": rb"protected,group,rows,",
    "audit.md": b"# " + _TITLE.encode(),
    "audit.html": b"(?s)<!doctype html>.*<title>" + _TITLE.encode(),
    "audit-worst.png": rb"(?s)\x89PNG.*Matplotlib",
    "audit-curves.png": rb"(?s)\x89PNG.*Matplotlib",
}


@dataclass(frozen=True)
class Findings:
    """`about` names the model, the data and the like. `about_curves` says what the response curves show."""

    verdict: str
    is_alarm: bool
    about: Mapping[str, str]
    notes: Sequence[str]
    found: pd.DataFrame
    worst: pd.DataFrame | None  # in words
    worst_charts: Sequence[Chart]
    response_charts: Sequence[Chart]
    about_curves: str
    groups: tuple[pd.DataFrame, str] | None = None  # of `fairness`, and what it means


def verdicts_table(found: pd.DataFrame) -> pd.DataFrame:
    return found[["constraint", "verdict", "evidence"]].assign(constraint=constraint_names(found))


def violations_table(found: pd.DataFrame) -> pd.DataFrame:
    shown = found.assign(constraint=constraint_names(found), pct_violation=found["pct_violation"].map(percentage))
    shown = shown.drop(columns=["output", "tolerance", *VERDICT_COLUMNS], errors="ignore").dropna(axis=1, how="all")
    shown = shown.astype(object).fillna("")
    return shown.map(lambda cell: number(cell) if isinstance(cell, float) else cell)


def worst_in_words(worst: pd.DataFrame, row_numbers: Sequence[int]) -> pd.DataFrame:
    """`worst_violations`, with each row under its number in the file."""

    def cell(name: str, value: Any) -> str:
        return f"{name} = {'a gap' if pd.isna(value) else in_words(value)}"

    def compared(points: list[dict[str, Any]], predictions: list[float]) -> str:
        places = (", ".join(cell(name, value) for name, value in point.items()) for point in points)
        return "; ".join(f"{place} gives {in_words(output)}" for place, output in zip(places, predictions, strict=True))

    return pd.DataFrame(
        {
            "constraint": constraint_names(worst),
            "row": [row_numbers[position] for position in worst["row"]],
            "violation": [f"{size:.4g}" for size in worst["violation"]],
            "with all else as in that row": list(map(compared, worst["points"], worst["predictions"])),
        }
    )


def _across(feature: str, values: pd.Series, constraints: Sequence[Constraint]) -> tuple[Axis, pd.Series]:
    """A feature's axis, and its values as they are drawn."""
    values = values.infer_objects()
    orders = [order for order in constraints if isinstance(order, Ordered) and str(order.feature) == feature]
    if orders:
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
    places = {name: place for place, name in enumerate(axis.also)}
    return table.sort_values("value", key=(lambda values: values.map(places)) if places else None, kind="stable")


def worst_chart(curves: pd.DataFrame, constraint: ShapeConstraint, output: str, row_numbers: Sequence[int]) -> Chart:
    """Of `worst_curves`."""
    x_axis, values = _across(str(constraint.features[0]), curves["value"], [constraint])
    lines: list[Series] = []
    stretches: list[Series] = []  # drawn over the lines
    for (row, line), curve in _in_order(curves.assign(value=values), x_axis).groupby(["row", "line"], sort=False):
        note = f"row {row_numbers[row]}, {line}" if line else f"row {row_numbers[row]}"
        ends = np.flatnonzero(curve["is_compared"])
        # Categories have nothing between them.
        stretch = curve.iloc[ends] if x_axis.scale == "names" else curve.iloc[ends[0] : ends[-1] + 1]
        is_first = not lines
        lines.append(_piece("one row, all else held", curve, "line", Look(GREY, size=0.8), note, in_legend=is_first))
        stretches.append(_piece("the violating stretch", stretch, "line", _VIOLATING, note, in_legend=is_first))
        stretches.append(_piece("", curve.iloc[ends], "points", Look(VERMILION), note, in_legend=False))
    return _with_every_name(Chart(f"The worst rows for {constraint}", x_axis, Axis(output), lines + stretches))


def _piece(name: str, curve: pd.DataFrame, form: Any, look: Look, note: str, *, in_legend: bool) -> Series:
    notes = [note] * len(curve)
    return Series(name, curve["value"], curve["prediction"], form, look, notes=notes, in_legend=in_legend)


def response_charts(responses: Sequence[Response], constraints: Sequence[Constraint], output: str) -> list[Chart]:
    """One for each feature. The labels of the responses' rows must be their numbers in the file."""
    charts = []
    for response in responses:
        feature = str(response.feature)
        binding = [shape for shape in shape_constraints(constraints) if feature in map(str, shape.shaped_features)]
        title = ", ".join(map(_titled, binding)) or f"{feature}, unconstrained"
        across, values = _across(feature, response.values, binding)
        if response.is_unordered or across.scale == "names":
            charts.append(_category_chart(title, response, binding, output))
        else:
            marks = _turning_marks(response, binding)
            series = _along_numbers(response, values) + marks
            charts.append(Chart(title, across, Axis(output), series, own_legend=bool(response.states or marks)))
    return charts


def _titled(shape: ShapeConstraint) -> str:
    return shape.stated() if shape.on_logit or shape.on_log else str(shape)


def _turning_marks(response: Response, binding: Sequence[Constraint]) -> list[Series]:
    """An upright line at the turning point of each peak or valley that has one."""
    heights = np.append(response.single_rows.to_numpy(), response.mean)
    marks = []
    for shape in binding:
        if not isinstance(shape, Turning) or shape.at is None:
            continue
        value = pd.Timestamp(round(shape.at * 86_400), unit="s") if shape.is_date else shape.category or shape.at
        # Beside the curve's own values, so that it is put on the axis as they are.
        _, places = _across(str(response.feature), pd.Series([*_without_zones(response.values), value]), [])
        ends = [heights.min(), heights.max()]
        marks.append(Series(f"turning point: {in_words(value)}", places.iloc[[-1, -1]], ends, look=_TURNING))
    return marks


def _without_zones(values: pd.Series) -> list[Any]:
    return [value.tz_localize(None) if isinstance(value, pd.Timestamp) else value for value in values]


def about_responses(responses: Sequence[Response], n_rows: int, which_rows: str) -> str:
    """What the charts show, for responses on `n_rows` rows that are called `which_rows`."""
    if not responses:
        return ""
    n_averaged = responses[0].n_rows
    rows = f"all {n_rows:,}" if n_averaged == n_rows else f"a random {n_averaged:,} of the {n_rows:,}"
    text = f"A mean is over {rows} {which_rows}, each counted once, with the feature set to one value in all of them."
    if any(response.states for response in responses):
        text += " A gap or a special code has a mean of its own, which is named with its share of the rows."
    return text


def _along_numbers(response: Response, values: pd.Series) -> list[Series]:
    """A gap or a code has no place on the axis, so its mean is a level line."""
    series = _single_rows(response, values, np.arange(len(values)), "line")
    series.append(Series("mean", values, response.mean, "both" if len(values) < 8 else "line", Look(BLACK)))
    for state, look in zip(response.states, itertools.cycle(_STATE_LOOKS)):
        name = f"{state.name}: {percentage(state.share)} of rows"
        series.append(Series(name, values.iloc[[0, -1]], [state.mean] * 2, look=look))
    return series


def _category_chart(title: str, response: Response, binding: Sequence[Constraint], output: str) -> Chart:
    """Lines join only the levels that have an order, so that a falling line means something."""
    levels = response.values.map(category_key).to_numpy()
    places = {level: place for place, level in enumerate(levels)}
    orders = [constraint for constraint in binding if isinstance(constraint, Ordered)]
    if orders:
        axis, _ = _across(str(response.feature), pd.Series(orders[-1].levels), binding)
        ordered = [places[level] for level in axis.also]
    else:
        ordered = [] if response.is_unordered else list(places.values())
    unordered = sorted(set(places.values()) - set(ordered), key=lambda place: (response.mean[place], place))

    series: list[Series] = []
    if ordered:
        series += _single_rows(response, levels[ordered], np.array(ordered), "line")
        series.append(Series("mean", levels[ordered], response.mean[ordered], "both", Look(BLACK)))
    if unordered:
        points = _single_rows(response, levels[unordered], np.array(unordered), "points")
        points.append(Series("mean", levels[unordered], response.mean[unordered], "points", Look(BLACK)))
        if ordered:  # the legend has these names already
            points = [dataclasses.replace(dots, in_legend=False) for dots in points]
        series += points
    for state, look in zip(response.states, itertools.cycle(_STATE_LOOKS)):
        name = f"{state.name}: {percentage(state.share)}"
        series.append(Series("mean", [name], [state.mean], "points", Look(look.colour, "diamond"), in_legend=False))

    marks = _turning_marks(response, binding)
    chart = Chart(title, Axis(str(response.feature), "names"), Axis(output), series + marks, own_legend=bool(marks))
    return _with_every_name(chart)


def _with_every_name(chart: Chart) -> Chart:
    """Turned on its side if it has more categories than can be named along its foot."""
    if chart.x.scale != "names" or len({name for series in chart.series for name in series.x}) <= MOST_NAMES_ACROSS:
        return chart
    turned = [dataclasses.replace(series, x=series.y, y=series.x) for series in chart.series]
    return dataclasses.replace(chart, x=chart.y, y=chart.x, series=turned)


def _single_rows(response: Response, values: Any, places: Array, form: Any) -> list[Series]:
    return [
        Series(
            "one row, all else held",
            values,
            predictions.to_numpy()[places],
            form,
            _FAINT,
            notes=[f"row {row}"] * len(places),
            in_legend=position == 0,
        )
        for position, (row, predictions) in enumerate(response.single_rows.iterrows())
    ]


def require_room(folder: Path, inputs: Sequence[Path]) -> None:
    """Refuse a folder in which an audit would replace or delete anything but an earlier audit's files."""
    for name, beginning in _FILES.items():
        kind = FileKind("an earlier audit's file", functools.partial(_begins_with, beginning))
        require_output_file(folder / name, *inputs, kind=kind)


def _begins_with(pattern: bytes, path: Path) -> bool:
    with path.open("rb") as file:
        return re.match(pattern, file.read(1000)) is not None


def write_report(findings: Findings, folder: Path) -> list[Path]:
    """Write audit.csv, audit.md with its pictures, and audit.html. Return their paths."""
    document = Document(_TITLE)
    document.verdict(findings.verdict, is_alarm=findings.is_alarm)
    document.points(findings.about.items())
    for note in findings.notes:
        document.text(note)
    if len(findings.found):
        document.heading("Verdicts")
        ranks = findings.found["verdict"].map([REFUTED, UNMEASURED, OPEN, PROVED].index)
        document.table(verdicts_table(findings.found.loc[ranks.sort_values(kind="stable").index]))
        if len(counter_examples(findings.found)):
            document.text("counter-examples.csv, beside this page, has the whole rows. The model takes it as it is.")
        unproved = findings.found[findings.found["verdict"] != PROVED]
        if len(unproved):
            document.heading("Violations")
            document.table(violations_table(unproved.sort_values(["pct_violation", "max_violation"], ascending=False)))
    if findings.groups:
        document.heading("Fairness")
        add_groups(document, *findings.groups)
    if findings.worst is not None:
        document.heading("The worst violations")
        count = findings.worst["constraint"].nunique()
        if count > len(findings.worst_charts):
            document.text(f"{len(findings.worst_charts)} of the {count:,} violated constraints are drawn.")
        document.charts("audit-worst", "The worst rows, with the violating stretch marked", findings.worst_charts)
        document.table(findings.worst)
    if findings.response_charts:
        document.heading("Response curves")
        document.text(findings.about_curves)
        document.charts("audit-curves", "The response along each constrained feature", findings.response_charts)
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
    written += document.write(folder, "audit")
    for name in _FILES:
        if folder / name not in written:
            (folder / name).unlink(missing_ok=True)  # an earlier audit's would pass for this one's
    return written
