"""Pictures of a ranking. Draw them inside `matplotlib.rc_context(plots.STYLE)`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from mt_bench.methods.common.registry import suite
from mt_bench.reporting.plots import panels, shared_legend
from mt_bench.reporting.ranking import Ranking, critical_difference


def level_groups(mean_ranks: pd.Series, gap: float) -> list[tuple[float, float]]:
    """The ends of each longest run of ascending ranks that spans less than `gap`."""
    ranks, groups = mean_ranks.to_numpy(), list[tuple[float, float]]()
    for first, rank in enumerate(ranks):
        last = np.searchsorted(ranks, rank + gap) - 1
        if last > first and not (groups and ranks[last] <= groups[-1][1]):
            groups.append((float(rank), float(ranks[last])))
    return groups


def critical_difference_diagram(ranking: Ranking, colours: Mapping[str, Any]) -> Figure:
    ranks = ranking.ranks.mean()
    count, gap = len(ranks), critical_difference(len(ranks), len(ranking.losses))
    groups, on_left = level_groups(ranks, gap), math.ceil(count / 2)
    top = 0.6 * len(groups) + 1
    figure = Figure(figsize=(9, 0.9 + 0.24 * (top + on_left)), layout="constrained")
    axes = figure.add_subplot()
    for at, (method, rank) in enumerate(ranks.items()):
        is_left = at < on_left
        depth, edge = top + (at if is_left else count - 1 - at), 1 if is_left else count
        axes.plot([rank, rank, edge], [0, depth, depth], color=colours[str(method)], clip_on=False)
        axes.annotate(
            f"{method}  {rank:.1f}" if is_left else f"{rank:.1f}  {method}",
            (edge, depth),
            (-5 if is_left else 5, 0),
            textcoords="offset points",
            ha="right" if is_left else "left",
            va="center",
            annotation_clip=False,
        )
    for at, (low, high) in enumerate(groups, 1):
        axes.plot([low, high], [0.6 * at] * 2, color="black", linewidth=3.5, solid_capstyle="round", clip_on=False)
    axes.set(xlim=(1, count), ylim=(top + on_left - 0.5, 0), xticks=range(1, count + 1), yticks=[])
    axes.set_title(f"Mean rank over {len(ranking.losses)} tasks. A bar joins methods less than {gap:.1f} apart.")
    axes.xaxis.tick_top()
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.spines["top"].set_visible(True)
    axes.grid(False)
    return figure


def loss_against_time(ranking: Ranking, colours: Mapping[str, Any]) -> Figure:
    costs = ranking.costs().dropna(axis=1, how="all")
    labels = {"fit": "CPU seconds for a fit", "predict": "CPU microseconds to predict a row"}
    figure, all_axes = panels(costs.shape[1], size=(5.0, 4.0))
    # The constant model lies so far off that it would squeeze the others together.
    methods = [method for method in ranking.losses if method not in suite("floor")]
    for axes, (kind, cost) in zip(all_axes, costs.items(), strict=True):
        axes.axhline(1, color="grey", linewidth=0.8)
        for at, method in enumerate(methods):
            ratio = ranking.loss_ratio(method)
            spread = np.nan_to_num([[ratio.value - ratio.low], [ratio.high - ratio.value]]).clip(0)
            marker = "osD^v"[at % 5]
            axes.errorbar(cost[method], ratio.value, spread, fmt=marker, color=colours[method], label=method, capsize=2)
        axes.set(xscale="log", xlabel=labels[str(kind)], ylabel=f"loss as a ratio to {ranking.yardstick}")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    shared_legend(figure)
    return figure
