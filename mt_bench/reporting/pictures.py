"""Charts as Matplotlib figures."""

import math
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from mt_bench.reporting.charts import DASHES, MARKERS, Chart, Ruler, Series, shortened

_STYLE: Any = {
    "text.parse_math": False,  # a $ in a user's column name is a dollar sign
    "pdf.fonttype": 42,  # TrueType, as publishers refuse the default Type 3
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "font.size": 9,
    "axes.titlesize": 10,
    "legend.frameon": False,
}
_MOST_INCHES = 60  # of a panel's height
_MARKERS = dict(zip(MARKERS, "osD^vXP", strict=True))
_DASHES = dict(zip((*DASHES, "dot"), ("-", "--", "-.", ":"), strict=True))


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save figures inside this."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph")  # a name in a script that the font lacks
        yield


@styled()
def draw(charts: Sequence[Chart], columns: int = 3) -> Figure:
    columns = min(columns, len(charts))
    width = {1: 6.5, 2: 5.0, 3: 4.0}.get(columns, 3.3)
    heights = [_height(charts[start : start + columns], columns) for start in range(0, len(charts), columns)]
    figure = Figure(figsize=(width * columns, sum(heights) + 0.4), layout="constrained")
    places = figure.add_gridspec(len(heights), columns, height_ratios=heights)
    entries: dict[str, Any] = {}
    for position, chart in enumerate(charts):
        axes = figure.add_subplot(places[position])
        _panel(axes, chart, round(10 * width))
        handles, labels = axes.get_legend_handles_labels()
        if chart.own_legend and labels:
            axes.legend(fontsize=8, frameon=True, edgecolor="none")
        else:
            entries |= dict(zip(labels, handles, strict=True))
    if entries:
        inches = 0.7 + 0.07 * max(map(len, entries))  # of the widest entry
        n_columns = min(len(entries), max(int(figure.get_figwidth() / inches), 1))
        figure.legend([*entries.values()], [*entries], loc="outside lower center", ncols=n_columns, handlelength=3)
        further_lines = max(math.ceil(len(entries) / n_columns) - 2, 0)  # a long legend must not squeeze the panels
        figure.set_figheight(figure.get_figheight() + 0.19 * further_lines)
    return figure


def _height(row: Sequence[Chart], columns: int) -> float:
    """A row of panels is as high as its longest list of names needs."""
    usual = 3.0 if columns > 2 else 3.8
    for_names = 1 + 0.19 * max(chart.n_rows for chart in row)
    return min(max(usual, for_names), _MOST_INCHES)


def _panel(axes: Any, chart: Chart, letters: int) -> None:
    x = chart.ruler("x")
    y = chart.ruler("y")
    bars = [series for series in chart.series if series.form == "bars"]
    for position, series in enumerate(bars):
        places = y.place(series.y) + 0.8 * (position + 0.5) / len(bars) - 0.4
        axes.barh(places, x.place(series.x), 0.8 / len(bars), color=series.look.colour, label=series.name)
    for series in chart.series:
        if series.form != "bars":
            _series(axes, series, x, y)
    if chart.heat is not None:
        mesh = axes.pcolormesh(
            chart.heat.columns, chart.heat.index, chart.heat, cmap="magma", vmin=0, vmax=chart.hottest
        )
        axes.figure.colorbar(mesh, ax=axes)
        axes.grid(False)
    _label_axes(axes, chart, x, y, letters)


def _label_axes(axes: Any, chart: Chart, x: Ruler, y: Ruler, letters: int) -> None:
    """About so many `letters` fit along the panel."""
    if any(np.asarray(series.x).dtype.kind == "M" for series in chart.series):
        locator = AutoDateLocator(minticks=2, maxticks=6)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    elif not x.ticks:
        axes.locator_params(axis="x", nbins=5)
    for axis, set_limits, ruler in ((axes.xaxis, axes.set_xlim, x), (axes.yaxis, axes.set_ylim, y)):
        if ruler.ticks:
            axis.set_ticks(list(ruler.ticks), shortened(ruler.ticks.values(), 32))
        if ruler.limits:
            set_limits(ruler.limits)
    if chart.x.scale == "names" and sum(map(len, (x.ticks or {}).values())) > letters:
        axes.tick_params(axis="x", labelrotation=30, labelrotation_mode="xtick")
    axes.set_title(textwrap.fill(chart.title, letters + 5))
    axes.set_xlabel(textwrap.fill(chart.x.title, letters + 5))
    axes.set_ylabel(textwrap.fill(chart.y.title, letters + 5))


def _series(axes: Any, series: Series, x: Ruler, y: Ruler) -> None:
    look = series.look
    x_places = x.place(series.x)
    y_places = y.place(series.y)
    axes.plot(
        x_places,
        y_places,
        color=look.colour,
        alpha=look.opacity,
        linestyle="none" if series.form == "points" else _DASHES[look.dash],
        linewidth=1.4 * look.size,
        drawstyle="steps-post" if series.form == "steps" else "default",
        marker=_MARKERS[look.marker] if series.form in ("points", "both") else "none",
        markersize=5.5 * look.size**0.5,
        markerfacecolor="none" if look.is_hollow else look.colour,
        label=series.name if series.in_legend else None,
    )
    if series.x_ends:
        axes.hlines(y_places, *map(x.place, series.x_ends), color=look.colour, linewidth=1)
    if series.y_ends:
        axes.vlines(x_places, *map(y.place, series.y_ends), color=look.colour, linewidth=1)
