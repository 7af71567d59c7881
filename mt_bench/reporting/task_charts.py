"""The charts of one task of a benchmark."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from mt_bench._utils.words import number, percentage
from mt_bench.bench.scores import direction
from mt_bench.estimators.registry import suite
from mt_bench.reporting import tables
from mt_bench.reporting.charts import BLUE, GREY, VERMILION, Axis, Chart, Look, Series

Details = Mapping[str, Mapping[str, pd.DataFrame]]  # method -> table name -> table

_OBEYS = Look(BLUE)
_VIOLATES = Look(VERMILION, "diamond", is_hollow=True, size=1.4)


def _better(name: str, shown: str | None = None) -> str:
    return f"{shown or name} ({direction(name)} is better)"


def score_and_violation(title: str, metric: str, rows: pd.DataFrame) -> Chart:
    """A line for each method, so that no dot can hide another. A name carries its violation."""
    # The constant model lies so far off that it would squeeze the others together.
    is_floor = rows["method"].isin(suite("floor"))
    if not is_floor.all():
        rows = rows[~is_floor]
    score = f"test_{metric}"
    scores = rows.groupby("method", sort=False)[score].agg(["mean", "std"]).loc[tables.best_first(rows, metric)]
    labels = _labels_with_violations(rows)
    is_violator = scores.index.isin(tables.violators(rows))
    is_audited = "pct_violation" in rows.select_dtypes("number") or bool(tables.measures(rows))

    series = []
    for name, look, group in (
        ("no violation found", _OBEYS, scores[~is_violator]),
        ("violates a constraint", _VIOLATES, scores[is_violator]),
    ):
        if len(group):
            ends = (group["mean"] - group["std"], group["mean"] + group["std"])
            names = [labels[method] for method in group.index]
            series.append(Series(name, group["mean"], names, "points", look, ends, notes=names, in_legend=is_audited))
    y_axis = Axis("", "names", [labels[method] for method in scores.index])
    return Chart(title, Axis(_better(score, f"test {metric}")), y_axis, series)


def _labels_with_violations(rows: pd.DataFrame) -> dict[str, str]:
    labels = {}
    for method, means in rows.groupby("method").mean(numeric_only=True).iterrows():
        figures = [number(means[name], 2) for name in tables.measures(rows)]
        if means.get("pct_violation", 0) > 0:
            figures.insert(0, percentage(means["pct_violation"]))
        labels[method] = f"{method} ({', '.join(figures)})" if figures else method
    return labels


def progress(details: Details, metric: str, measured: list[str], looks: Mapping[str, Look]) -> list[Chart]:
    """Scores and violations at each method's checkpoints, on the validation rows or, without those, the test rows."""
    histories = _by_method(details, "history")
    if any(f"val_{metric}" in history for history in histories.values()):
        score = f"val_{metric}"
        violation = "val_avg_violation"
    else:
        score = f"test_{metric}"
        violation = "avg_violation"
    titles = {score: "Score while training", violation: "Violation while training"}
    titles |= {f"train_{name}": f"{name} while training" for name in measured}
    charts = []
    for name, title in titles.items():
        series = []
        for method, history in histories.items():
            if name in history and history[name].count() > 1:
                scored = history.dropna(subset=name)
                notes = [f"{method}, iteration {step:g}" for step in scored["step"]]
                series.append(Series(method, range(len(scored)), scored[name], "both", looks[method], notes=notes))
        if series:
            y_axis = Axis(_better(name), "violation" if name == violation else "linear")
            charts.append(Chart(title, Axis("checkpoint", "whole"), y_axis, series))
    return charts


def responses(details: Details, looks: Mapping[str, Look]) -> list[Chart]:
    """One for each constrained feature."""
    by_feature: dict[str, dict[str, pd.DataFrame]] = {}
    for method, table in _by_method(details, "curves").items():
        for feature, curve in table.groupby("feature", sort=False):
            by_feature.setdefault(str(feature), {})[method] = curve.infer_objects()
    charts = []
    for feature, curves in by_feature.items():
        series = [
            Series(method, curve["value"], curve["prediction"], "both" if len(curve) < 8 else "line", looks[method])
            for method, curve in curves.items()
        ]
        first = next(iter(curves.values()))
        if "truth" in first:
            series.append(Series("truth", first["value"], first["truth"], look=Look(GREY, dash="dot", size=1.6)))
        x_axis = Axis(feature, "linear" if first["value"].dtype.kind in "if" else "names")
        charts.append(Chart(f"Response to {feature}", x_axis, Axis("mean prediction"), series))
    return charts


def densities(details: Details) -> list[Chart]:
    grids = _by_method(details, "density")
    peak = max((np.exp(grid["log_density"].max()) for grid in grids.values()), default=1)
    charts = []
    for method, grid in grids.items():
        x_name, y_name = grid.columns[:2]
        heat = np.exp(grid.pivot(index=y_name, columns=x_name, values="log_density"))
        charts.append(Chart(f"Density of {method}", Axis(x_name), Axis(y_name), heat=heat, hottest=float(peak)))
    return charts


def _by_method(details: Details, name: str) -> dict[str, pd.DataFrame]:
    """The table of this name, of each method that logged one."""
    return {method: logged[name] for method, logged in details.items() if name in logged}
