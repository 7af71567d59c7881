"""What `fit` says about shapes: their cost, their turning points, and what they changed in training."""

import shlex
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from mt_bench._utils.words import in_words, listed, number
from mt_bench.constraints import Constraint
from mt_bench.constraints.curvature import Curved
from mt_bench.constraints.turning import Turning
from mt_bench.reporting.validation import verdict_on
from mt_bench.training.outliers import OutlierWarning
from mt_bench.workflows.fit.shape_costs import ShapeCost

_MOST_NAMED = 6


def cost_lines(cost: ShapeCost | None) -> list[str]:
    """The losses with and without the shapes, and with each one that was fitted alone."""
    if cost is None:
        return []
    loss_name = cost.shaped.model.objective_.loss_name.replace("_", " ")
    text = (
        f"The cost of {listed(cost.shapes, _MOST_NAMED)}: the held-out {loss_name} is {number(cost.shaped.loss)} "
        f"with, and {number(cost.unshaped.loss)} without."
    )
    if not np.isnan(cost.ratio.value):
        interval = ", with a 95% interval" if cost.ratio.has_interval else ""
        text += f" The ratio is {cost.ratio.shown('.3f')}{interval}: {verdict_on(cost.ratio)}."
    if cost.shaped.was_cut_short or cost.unshaped.was_cut_short:
        text += " The time budget cut a fit short, so this says little about the shapes."
    return [text, *(f"With {shape} alone, the ratio is {ratio.shown('.3f')}." for shape, ratio in cost.alone.items())]


def cost_warnings(cost: ShapeCost | None) -> list[str]:
    """One if the data contradict a shape, and else none."""
    if cost is None or not cost.is_contradicted:
        return []
    if len(cost.shapes) == 1:
        blamed = str(cost.shapes[0])
        evidence = f"it makes the held-out loss {cost.ratio.shown('.3f')} times as high"
    elif any(not cost.alone[shape].low > 1 for shape in cost.at_fault):  # only the whole cost is beyond doubt
        blamed = listed(cost.at_fault)
        evidence = f"the shapes make the held-out loss {cost.ratio.shown('.3f')} times as high, mostly through that"
    elif cost.at_fault:
        blamed = listed(cost.at_fault)
        ratios = listed(cost.alone[shape].shown(".3f") for shape in cost.at_fault)
        subject = "they make" if len(cost.at_fault) > 1 else "it makes"
        evidence = f"alone, {subject} the held-out loss {ratios} times as high"
    else:
        blamed = f"one or more of {listed(cost.shapes, _MOST_NAMED)}"
        evidence = f"together they make the held-out loss {cost.ratio.shown('.3f')} times as high"
    return [
        f"Warning: the data contradict {blamed}: {evidence}. The model was held to every shape all the same. "
        "Keep a shape that you require, and leave out one that was a guess."
    ]


def turning_point_lines(declared: Sequence[Constraint], estimator: Any) -> list[str]:
    """A sentence for each turning point that the fitted estimator learnt."""
    points = estimator.turning_points_
    return [
        f"{shape} turns at {in_words(points[shape.feature])}, which was learnt from the training rows."
        for shape in dict.fromkeys(declared)
        if isinstance(shape, Turning) and shape.at is None and shape.feature in points
    ]


@contextmanager
def outliers_noted(constraints: Sequence[Constraint]) -> Iterator[list[str]]:
    """Gives a list that gets a plain line for each `OutlierWarning` of this block. Other warnings go on as ever."""
    lines: list[str] = []
    with warnings.catch_warnings():
        show_as_ever = warnings.showwarning

        def show(message: Warning | str, *details: Any, **more: Any) -> None:
            if not isinstance(message, OutlierWarning):
                show_as_ever(message, *details, **more)
            elif _outlier_line(message, constraints) not in lines:
                lines.append(_outlier_line(message, constraints))

        warnings.simplefilter("always", OutlierWarning)
        warnings.showwarning = show
        yield lines


def _outlier_line(warning: OutlierWarning, constraints: Sequence[Constraint]) -> str:
    """With its advice as a flag and as a task file's entry."""
    curvatures = [shape for shape in constraints if isinstance(shape, Curved) and (shape.feature,) == warning.columns]
    if not curvatures:
        return f"Warning: {warning.finding}"
    curvature = curvatures[0]
    # An end that the user has set already stays.
    low = max(warning.within[0], curvature.domain[0])
    high = min(warning.within[1], curvature.domain[1])
    start, stop = (f"{end:g}" if np.isfinite(end) else "" for end in (low, high))
    flag = "--convex" if curvature.sign > 0 else "--concave"
    value = shlex.quote(f"{curvature.feature}={start}..{stop}")
    entry = f"within: [{start or 'null'}, {stop or 'null'}]"
    return (
        f"Warning: {warning.finding} If it should hold only among the rest, write {flag} {value}, "
        f"or `{entry}` in a task file."
    )
