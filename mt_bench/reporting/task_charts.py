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

_KEEPS, _BREAKS = Look(BLUE), Look(VERMILION, "diamond", is_hollow=True, size=1.4)


def _better(name: str, shown: str | None = None) -> str:
    return f"{shown or name} ({direction(name)} is better)"


def score_and_violation(title: str, metric: str, rows: pd.DataFrame) -> Chart:
    """A line for each method, so that no dot can hide another. A name carries its violation."""
    # The constant model lies so far off that it would squeeze the others together.
    is_floor, score = rows["method"].isin(suite("floor")), f"test_{metric}"
    rows = rows if is_floor.all() else rows[~is_floor]
    figures = rows.groupby("method", sort=False)[score].agg(["mean", "std"]).loc[tables.best_first(rows, metric)]
    means, violators = rows.groupby("method").mean(numeric_only=True), tables.violators(rows)

    def named(method: str) -> str:
        share = means["pct_violation"][method] if "pct_violation" in means else 0
        shown = [percentage(share)] * bool(share > 0) + [
            number(means[name][method], 2) for name in tables.measures(rows)
        ]
        return f"{method} ({', '.join(shown)})" if shown else method

    series = []
    kinds = (("no violation found", _KEEPS, False), ("violates a constraint", _BREAKS, True))
    for name, look, violates in kinds:
        if len(own := figures[figures.index.isin(violators) == violates]):
            ends, names = (own["mean"] - own["std"], own["mean"] + own["std"]), list(map(named, own.index))
            is_audited = "pct_violation" in means or bool(tables.measures(rows))
            series.append(Series(name, own["mean"], names, "points", look, ends, notes=names, in_legend=is_audited))
    return Chart(
        title, Axis(_better(score, f"test {metric}")), Axis("", "names", list(map(named, figures.index))), series
    )


def progress(details: Details, metric: str, measured: list[str], looks: Mapping[str, Look]) -> list[Chart]:
    """Scores and violations at each method's checkpoints, on the validation rows or, without those, the test rows."""
    histories = {method: found["history"] for method, found in details.items() if "history" in found}
    has_val = any(f"val_{metric}" in history for history in histories.values())
    wanted = {
        f"{'val' if has_val else 'test'}_{metric}": "Score while training",
        f"{'val_' * has_val}avg_violation": "Violation while training",
        **{f"train_{name}": f"{name} while training" for name in measured},
    }
    charts = []
    for name, title in wanted.items():
        series = []
        for method, history in histories.items():
            if name in history and len(scored := history.dropna(subset=name)) > 1:
                notes = [f"{method}, iteration {step:g}" for step in scored["step"]]
                series.append(Series(method, range(len(scored)), scored[name], "both", looks[method], notes=notes))
        up = Axis(_better(name), "violation" if name.endswith("avg_violation") else "linear")
        charts += [Chart(title, Axis("checkpoint", "whole"), up, series)] * bool(series)
    return charts


def responses(details: Details, looks: Mapping[str, Look]) -> list[Chart]:
    """One for each constrained feature."""
    curves = {method: found["curves"] for method, found in details.items() if "curves" in found}
    by_feature: dict[str, dict[str, pd.DataFrame]] = {}
    for method, table in curves.items():
        for feature, curve in table.groupby("feature", sort=False):
            by_feature.setdefault(str(feature), {})[method] = curve.infer_objects()
    charts = []
    for feature, found in by_feature.items():
        first = next(iter(found.values()))
        is_named = first["value"].dtype.kind not in "if"
        series = [
            Series(method, curve["value"], curve["prediction"], "both" if len(curve) < 8 else "line", looks[method])
            for method, curve in found.items()
        ]
        if "truth" in first:
            series.append(Series("truth", first["value"], first["truth"], look=Look(GREY, dash="dot", size=1.6)))
        across = Axis(feature, "names" if is_named else "linear")
        charts.append(Chart(f"Response to {feature}", across, Axis("mean prediction"), series))
    return charts


def densities(details: Details) -> list[Chart]:
    grids = {method: found["density"] for method, found in details.items() if "density" in found}
    peak, charts = max((np.exp(grid["log_density"].max()) for grid in grids.values()), default=1), []
    for method, grid in grids.items():
        across, up = grid.columns[:2]
        heat = np.exp(grid.pivot(index=up, columns=across, values="log_density"))
        charts.append(Chart(f"Density of {method}", Axis(across), Axis(up), heat=heat, hottest=float(peak)))
    return charts
