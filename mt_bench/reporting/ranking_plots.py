"""Charts of a ranking."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mt_bench.estimators.registry import suite
from mt_bench.reporting.charts import BLACK, Axis, Chart, Look, Series
from mt_bench.reporting.pictures import styled
from mt_bench.reporting.ranking import Ranking, critical_difference


def level_groups(mean_ranks: pd.Series, gap: float) -> list[tuple[float, float]]:
    """The ends of each longest run of ascending ranks that spans less than `gap`."""
    ranks = mean_ranks.to_numpy()
    groups: list[tuple[float, float]] = []
    for first, rank in enumerate(ranks):
        last = np.searchsorted(ranks, rank + gap) - 1
        if last > first and not (groups and ranks[last] <= groups[-1][1]):
            groups.append((float(rank), float(ranks[last])))
    return groups


def _title(ranking: Ranking, gap: float) -> str:
    return f"Mean rank over {len(ranking.losses)} tasks. A bar joins methods less than {gap:.1f} apart."


def mean_ranks(ranking: Ranking) -> Chart:
    """The critical-difference diagram on its side, which fits any width."""
    ranks = ranking.ranks.mean()
    gap = critical_difference(len(ranks), len(ranking.losses))
    names = list(ranks.index)
    series = [Series("mean rank", ranks, names, "points", notes=names, in_legend=False)]
    for number, (low, high) in enumerate(level_groups(ranks, gap), 1):
        ends = ranks[ranks.between(low, high)].index[[0, -1]]
        name = f"{ends[0]} to {ends[1]}: too close to call"
        beside_the_dots = ranks.max() + 0.04 * len(ranks) * number
        series.append(Series(name, [beside_the_dots] * 2, ends, look=Look(BLACK, size=2), in_legend=False))
    return Chart(_title(ranking, gap), Axis("mean rank (lower is better)", "whole", [1]), Axis("", "names"), series)


@styled()
def critical_difference_diagram(ranking: Ranking, looks: Mapping[str, Look]) -> Figure:
    """In the form that papers use."""
    ranks = ranking.ranks.mean()
    count = len(ranks)
    gap = critical_difference(count, len(ranking.losses))
    groups = level_groups(ranks, gap)
    on_left = math.ceil(count / 2)  # the better half has its labels there
    top = 0.6 * len(groups) + 1
    figure = Figure(figsize=(7, 0.9 + 0.24 * (top + on_left)), layout="constrained")
    axes = figure.add_subplot()
    for position, (method, rank) in enumerate(ranks.items()):
        is_left = position < on_left
        depth = top + (position if is_left else count - 1 - position)
        edge = 1 if is_left else count
        axes.plot([rank, rank, edge], [0, depth, depth], color=looks[str(method)].colour, clip_on=False)
        axes.annotate(
            f"{method}  {rank:.1f}" if is_left else f"{rank:.1f}  {method}",
            (edge, depth),
            (-5 if is_left else 5, 0),
            textcoords="offset points",
            ha="right" if is_left else "left",
            va="center",
            annotation_clip=False,
        )
    for number, (low, high) in enumerate(groups, 1):
        height = 0.6 * number
        axes.plot([low, high], [height] * 2, color="black", linewidth=3.5, solid_capstyle="round", clip_on=False)
    axes.set(xlim=(1, count), ylim=(top + on_left - 0.5, 0), xticks=range(1, count + 1), yticks=[])
    axes.set_title(_title(ranking, gap))
    axes.xaxis.tick_top()
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.grid(False)
    return figure


def loss_against_time(ranking: Ranking, looks: Mapping[str, Look]) -> list[Chart]:
    labels = {"fit": "CPU seconds for a fit", "predict": "CPU microseconds to predict a row"}
    # The constant model lies so far off that it would squeeze the others together.
    ratios = {method: ranking.loss_ratio(method) for method in ranking.losses if method not in suite("floor")}
    y_axis = Axis(f"loss as a ratio to {ranking.yardstick} (lower is better)", "log")
    charts = []
    for kind, cost in ranking.costs().dropna(axis=1, how="all").items():
        series = [
            Series(method, [cost[method]], [ratio.value], "points", looks[method], y_ends=([ratio.low], [ratio.high]))
            for method, ratio in ratios.items()
            if cost[method] > 0
        ]
        charts.append(Chart(f"Loss against the time to {kind}", Axis(labels[str(kind)], "log"), y_axis, series))
    return charts
