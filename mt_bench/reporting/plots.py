"""Plots of benchmark results."""

import math
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from mt_bench.bench.scores import LOWER_IS_BETTER
from mt_bench.methods.common.registry import suite
from mt_bench.reporting.tables import measures

STYLE: Any = {
    "text.parse_math": False,  # a $ in a user's column name is a dollar sign
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "font.size": 9,
    "axes.titlesize": 10,
    "legend.frameon": False,
}

Details = Mapping[str, Mapping[str, pd.DataFrame]]  # method -> table name -> table


def palette(methods: Iterable[str]) -> dict[str, Any]:
    """A colour of its own for each name. Use one palette for all the plots of a report."""
    names, paired = list(dict.fromkeys(methods)), mpl.colormaps["tab20"](np.arange(20))
    strong_first = [*paired[::2], *paired[1::2]]
    colours = strong_first if len(names) <= 20 else mpl.colormaps["turbo"](np.linspace(0, 1, len(names)))
    return {name: mpl.colors.to_hex(colour) for name, colour in zip(names, colours, strict=False)}


def panels(count: int, columns: int = 3, size: tuple[float, float] = (4.0, 3.0)) -> tuple[Figure, list[Any]]:
    """A figure with `count` panels. Draw it inside `matplotlib.rc_context(STYLE)`."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(max(size[0] * columns, 6.5), size[1] * rows + 0.4), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(count)]


def shared_legend(figure: Figure) -> None:
    entries = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        inches = 0.7 + 0.07 * max(map(len, entries))  # of the widest entry
        columns = min(len(entries), max(int(figure.get_figwidth() / inches), 1))
        figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=columns)


def violation_scale(axes: Any, which: str, values: Any) -> None:
    """A log scale that also has room for exactly zero."""
    positive = np.asarray(values, float)[np.asarray(values, float) > 0]
    if not len(positive):
        getattr(axes, f"set_{which}ticks")([0])
        return
    top = math.ceil(math.log10(positive.max()))
    bottom = max(math.floor(math.log10(positive.min())), top - 7)
    getattr(axes, f"set_{which}scale")("symlog", linthresh=10.0**bottom)
    ticks = [0.0, *(10.0**power for power in range(top, bottom - 1, -1 if top - bottom < 4 else -2))]
    getattr(axes, f"set_{which}ticks")(ticks, [f"{tick:g}" for tick in ticks])
    getattr(axes, f"{which}axis").set_minor_locator(NullLocator())
    low = 10.0**bottom
    getattr(axes, f"set_{which}lim")(-0.4 * low if np.nanmin(values) < low else 0.8 * low, 1.5 * 10.0**top)


def violation_column(rows: pd.DataFrame) -> str | None:
    return next((name for name in ("avg_violation", *measures(rows)) if name in rows), None)


def score_against_violation(
    tasks: Mapping[str, tuple[str, pd.DataFrame]], colours: Mapping[str, Any], columns: int = 3
) -> Figure:
    figure, all_axes = panels(len(tasks), columns, (4.0, 3.0) if columns <= 3 else (3.1, 2.8))
    for axes, (task, (metric, rows)) in zip(all_axes, tasks.items(), strict=True):
        measure, score = violation_column(rows), f"test_{metric}"
        # The constant model lies so far off that it would squeeze the others together.
        is_floor = rows["method"].isin(suite("floor"))
        shown = rows if is_floor.all() else rows[~is_floor]
        groups = shown.groupby("method", sort=False)
        for method, folds in groups:
            spread = folds[score].std() if len(folds) > 1 else None
            axes.errorbar(
                folds[measure].mean(),
                folds[score].mean(),
                spread,
                fmt="o",
                color=colours[method],
                label=method,
                alpha=0.85,
                capsize=2,
            )
        violation_scale(axes, "x", groups[measure].mean())
        if metric in LOWER_IS_BETTER:
            axes.invert_yaxis()
        axes.set(title=textwrap.shorten(task, 50), xlabel=measure, ylabel=f"test {metric}")
    shared_legend(figure)
    return figure


def task_details(details: Details, metric: str, measured: list[str], colours: Mapping[str, Any]) -> Figure | None:
    """Iteration histories, then response curves along each constrained feature."""
    histories = {method: tables["history"] for method, tables in details.items() if len(tables.get("history", ())) > 1}
    curves = {method: tables["curves"] for method, tables in details.items() if "curves" in tables}
    wanted = (f"val_{metric}", "val_avg_violation", *(f"train_{name}" for name in measured), "lambda")
    series = [name for name in wanted if any(name in history for history in histories.values())]
    features = list(dict.fromkeys(feature for table in curves.values() for feature in table["feature"]))[:12]
    if not series + features:
        return None
    figure, all_axes = panels(len(series) + len(features))
    for axes, name in zip(all_axes, series, strict=False):
        having = {method: history.dropna(subset=name) for method, history in histories.items() if name in history}
        for method, history in having.items():
            axes.plot(history["step"], history[name], color=colours[method], label=method)
        if name == "val_avg_violation":
            violation_scale(axes, "y", pd.concat(history[name] for history in having.values()))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="epoch" if name == "lambda" else "iteration", ylabel=name)
    for axes, feature in zip(all_axes[len(series) :], features, strict=True):
        for method, table in curves.items():
            curve = table[table["feature"] == feature].infer_objects()
            marker = "o" if len(curve) < 8 else None
            axes.plot(
                curve["value"], curve["prediction"], color=colours[method], label=method, marker=marker, linewidth=1.3
            )
        if "truth" in curve:
            axes.plot(curve["value"], curve["truth"], "k:", label="truth")
        if isinstance(curve["value"].iloc[0], str) and len(curve) > 8:
            axes.xaxis.set_major_locator(MaxNLocator(2))
        axes.set(xlabel=feature, ylabel="mean prediction")
    shared_legend(figure)
    return figure


def densities(details: Details) -> Figure | None:
    grids = {method: tables["density"] for method, tables in details.items() if "density" in tables}
    if not grids:
        return None
    figure, all_axes = panels(len(grids))
    peak = max(np.exp(grid["log_density"].max()) for grid in grids.values())
    for axes, (method, grid) in zip(all_axes, grids.items(), strict=True):
        across, up = grid.columns[:2]
        density = np.exp(grid.pivot(index=up, columns=across, values="log_density"))
        mesh = axes.pcolormesh(density.columns, density.index, density, cmap=mpl.colormaps["magma"], vmin=0, vmax=peak)
        axes.set(title=method, xlabel=across, ylabel=up)
        axes.grid(False)
    figure.colorbar(mesh, ax=all_axes, label="density")
    return figure
