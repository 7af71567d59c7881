"""A document as one HTML file that works offline. Plotly draws its charts at the reader's width."""

import base64
import functools
import gzip
import html
import re
import textwrap
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from plotly.offline import get_plotlyjs

from mt_bench._utils.words import in_words
from mt_bench.reporting.charts import Axis, Chart, Ruler, Series, shortened

_MODES = {"line": "lines", "steps": "lines", "points": "markers", "both": "lines+markers"}
_MAGMA = [[0, "#000004"], [0.25, "#51127c"], [0.5, "#b73779"], [0.75, "#fc8961"], [1, "#fcfdbf"]]


def render(title: str, blocks: Sequence[tuple[str, Any]]) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    library = _packed_plotly() if any(kind == "charts" for kind, _ in blocks) else ""
    return template.render(title=title, blocks=blocks, library=library, figure=_figure)


@functools.cache
def _packed_plotly() -> str:
    """The library is nearly all of a page. Packed, it takes 2 MB in place of 5."""
    return base64.b64encode(gzip.compress(get_plotlyjs().encode(), compresslevel=4, mtime=0)).decode()


def _text(text: object) -> str:
    """Plotly reads tags and entities in its labels."""
    return html.escape(str(text), quote=False)


def _values(values: Any) -> list[Any]:
    """For JSON, which has no NaN and no dates."""
    cells = pd.Series(np.asarray(values))
    if cells.dtype.kind == "M":
        return list(map(str, cells))
    return [float(f"{cell:.12g}") if np.isfinite(cell) else None for cell in cells.astype(float)]


def _figure(chart: Chart) -> dict[str, Any]:
    x = chart.ruler("x")
    y = chart.ruler("y")
    data = [_trace(chart, series, x, y) for series in chart.series]
    heat = chart.heat
    if heat is not None:
        grid = {"x": _values(heat.columns), "y": _values(heat.index), "z": list(map(_values, heat.to_numpy()))}
        data.append({"type": "heatmap", "name": "", "zmin": 0, "zmax": chart.hottest, "colorscale": _MAGMA, **grid})
    n_named = sum(series.in_legend for series in chart.series)
    plot_height = 90 + 24 * chart.n_rows if chart.n_rows else 290
    legend_height = 19 * ((n_named + 1) // 2)
    layout = {
        "xaxis": _axis(chart.x, x),
        "yaxis": _axis(chart.y, y),
        "height": plot_height + legend_height,
        "margin": {"l": 10, "r": 12, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#1c2430"},
        "showlegend": n_named > 0,
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
        "hovermode": "closest",
        "dragmode": False,  # or a finger on a chart could not scroll the page
    }
    return {"data": data, "layout": layout}


def _axis(axis: Axis, ruler: Ruler) -> dict[str, Any]:
    phrases = [axis.title] if len(axis.title) <= 34 else re.split(r" (?=\(\w+ is better)", axis.title)
    title = "<br>".join(_text(line) for phrase in phrases for line in textwrap.wrap(phrase, 40))
    layout = {"title": {"text": title, "standoff": 8}, "automargin": True, "zeroline": False, "gridcolor": "#e6e9ee"}
    if ruler.ticks:
        layout["tickvals"] = list(ruler.ticks)
        layout["ticktext"] = list(map(_text, shortened(ruler.ticks.values(), 28)))
    if ruler.limits:
        return layout | {"range": ruler.limits}
    return layout | {"exponentformat": "e", "minexponent": 7}


def _trace(chart: Chart, series: Series, x: Ruler, y: Ruler) -> dict[str, Any]:
    look = series.look
    notes = series.notes or [series.name] * len(series.x)
    hints = [
        f"<b>{_text(note)}</b>{_hint(chart.x, x_value)}{_hint(chart.y, y_value)}"
        for note, x_value, y_value in zip(notes, series.x, series.y, strict=True)
    ]
    trace: dict[str, Any] = {
        "name": _text(series.name),
        "x": _values(x.place(series.x)),
        "y": _values(y.place(series.y)),
        "hovertext": hints,
        "hoverinfo": "text",
        "showlegend": series.in_legend,
        "opacity": look.opacity,
    }
    if series.form == "bars":
        return trace | {"type": "bar", "orientation": "h", "marker": {"color": look.colour}}
    if series.x_ends:
        trace["error_x"] = _error_bars(x, series.x, series.x_ends, look.colour)
    if series.y_ends:
        trace["error_y"] = _error_bars(y, series.y, series.y_ends, look.colour)
    shape = "hv" if series.form == "steps" else "linear"
    symbol = f"{look.marker}-open" if look.is_hollow else look.marker
    return trace | {
        "mode": _MODES[series.form],
        "line": {"color": look.colour, "dash": look.dash, "width": 1.8 * look.size, "shape": shape},
        "marker": {"color": look.colour, "symbol": symbol, "size": 8 * look.size**0.5},
    }


def _error_bars(ruler: Ruler, values: Any, ends: tuple[Any, Any], colour: str) -> dict[str, Any]:
    below, above = (_values(abs(ruler.place(end) - ruler.place(values))) for end in ends)
    return {"array": above, "arrayminus": below, "color": colour, "thickness": 1.2, "width": 0}


def _hint(axis: Axis, value: Any) -> str:
    return f"<br>{_text(axis.title.partition(' (')[0])}: {_text(in_words(value))}" if axis.title else ""
