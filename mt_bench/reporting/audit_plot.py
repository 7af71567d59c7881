"""An audit's findings in the user's units: response curves, and the worst violations in words."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from mt_bench.constraints import Constraint, Ordered
from mt_bench.reporting.plots import panels, shared_legend
from mt_bench.schema.columns import category_key
from mt_bench.words import in_words

MAX_PANELS = 24


def worst_in_words(worst: pd.DataFrame, row_numbers: Sequence[int]) -> pd.DataFrame:
    """`worst_violations`, with each row under its number in the file."""

    def compared(points: list[dict[str, Any]], predictions: list[float]) -> str:
        places = (", ".join(f"{name} = {in_words(value)}" for name, value in point.items()) for point in points)
        return "; ".join(f"{place} gives {in_words(output)}" for place, output in zip(places, predictions, strict=True))

    return pd.DataFrame(
        {
            "constraint": worst["constraint"],
            "row": [row_numbers[at] for at in worst["row"]],
            "violation": [f"{size:.4g}" for size in worst["violation"]],
            "with all else as in that row": list(map(compared, worst["points"], worst["predictions"])),
        }
    )


def response_figure(curves: pd.DataFrame, constraints: Sequence[Constraint], output: str) -> Figure:
    """A panel for each feature of `response_curves`. Draw it inside `matplotlib.rc_context(STYLE)`."""
    features = list(curves.groupby("feature", sort=False))[:MAX_PANELS]
    figure, all_axes = panels(len(features))
    for axes, (feature, table) in zip(all_axes, features, strict=True):
        lines = table["prediction"].to_numpy(float).reshape(table["row"].nunique(), -1)
        values = table["value"].iloc[: lines.shape[1]].infer_objects()
        own = [constraint for constraint in constraints if feature in map(str, constraint.features)]
        if orders := [constraint for constraint in own if isinstance(constraint, Ordered)]:
            # In the declared order, so that a falling line is a violation wherever the order is a chain.
            values, below = (
                values.map(category_key),
                dict(zip(orders[-1].levels, orders[-1].closure().sum(axis=0), strict=True)),
            )
            order = np.argsort([below.get(value, 0) for value in values], stable=True)
            values, lines = values.iloc[order], lines[:, order]
        if values.dtype.kind == "M" and not values.dt.year.between(1000, 5000).all():
            # Matplotlib's margins and ticks would leave its calendar around an open end such as 9999-12-31.
            values, feature = values.dt.year + (values.dt.day_of_year - 1) / 366, f"{feature} (year)"
        axes.plot(values, lines.T, color="#1f77b4", alpha=0.3, linewidth=0.8)
        axes.lines[0].set_label("one row, all else held")
        axes.plot(values, lines.mean(axis=0), color="black", marker="o" if len(values) < 8 else None, label="mean")
        if values.dtype.kind == "M":
            axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
        elif values.dtype.kind != "O":
            axes.locator_params(axis="x", nbins=5)
        title = ", ".join(type(constraint).__name__ for constraint in own)
        axes.set(title=textwrap.fill(title, 45), xlabel=textwrap.fill(feature, 50), ylabel=output)
    shared_legend(figure)
    return figure
