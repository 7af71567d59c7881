"""A chart as plain data. `pictures` draws it for Markdown and papers, and `page` for a browser."""

import itertools
import math
import os.path
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from mt_bench._utils.arrays import Array

# Okabe and Ito's colours, which stay apart for colour-blind readers, less the yellow and with a dark violet.
BLUE = "#0072b2"
VERMILION = "#d55e00"
GREEN = "#009e73"
ORANGE = "#e69f00"
BLACK = "#000000"
GREY = "#8a8a8a"
_COLOURS = (BLUE, VERMILION, GREEN, BLACK, "#cc79a7", ORANGE, "#56b4e9", "#5d2a9c")
MARKERS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "x", "cross")
DASHES = ("solid", "dash", "dashdot")
MOST_NAMES_ACROSS = 8  # that each get a label


@dataclass(frozen=True)
class Look:
    colour: str = BLUE
    marker: str = "circle"
    dash: str = "solid"  # one of DASHES, or "dot"
    is_hollow: bool = False
    size: float = 1.0  # of its line and its marker, against the usual
    opacity: float = 1.0


def looks(names: Iterable[str]) -> dict[str, Look]:
    """Two names that share a colour differ in marker and in dash. Use one set for all the charts of a report."""
    styles = zip(itertools.cycle(_COLOURS), itertools.cycle(MARKERS), itertools.cycle(DASHES))
    return {name: Look(*style) for name, style in zip(dict.fromkeys(names), styles, strict=False)}


@dataclass(frozen=True)
class Series:
    """`x_ends` and `y_ends` are the low and the high ends of error bars. `notes` name single points, on hover."""

    name: str
    x: Any
    y: Any
    form: Literal["line", "points", "both", "steps", "bars"] = "line"
    look: Look = Look()
    x_ends: tuple[Any, Any] | None = None
    y_ends: tuple[Any, Any] | None = None
    notes: Sequence[str] = ()
    in_legend: bool = True


@dataclass(frozen=True)
class Axis:
    """A "violation" scale is a log scale with room for zero. An axis always takes in the values in `also`.

    "names" go in their order of appearance, `also` first: from the left, or from the top.
    """

    title: str = ""
    scale: Literal["linear", "whole", "log", "violation", "names"] = "linear"
    also: Sequence[Any] = ()


@dataclass(frozen=True)
class Chart:
    """`heat` is a table of values, by y and x, that is shown in colour from zero to `hottest`."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series] = ()
    own_legend: bool = False  # its series mean something else than those of the charts beside it
    heat: pd.DataFrame | None = None
    hottest: float = 1.0

    @property
    def n_rows(self) -> int:
        """The names down its side, each of which needs a line's height."""
        return len(self.ruler("y").ticks or ()) if self.y.scale == "names" else 0

    def ruler(self, which: Literal["x", "y"]) -> "Ruler":
        axis = self.x if which == "x" else self.y
        values = list(axis.also)
        for series in self.series:
            points, ends = (series.x, series.x_ends) if which == "x" else (series.y, series.y_ends)
            values += [*points, *itertools.chain(*ends or ())]
        if axis.scale == "names":
            return _names(values, is_across=which == "x")
        if axis.scale == "linear":
            return Ruler(limits=_padded(np.array(values, float)) if len(axis.also) else None)
        numbers = np.array(values, float)
        make_ruler = {"whole": _whole, "log": _log, "violation": _violation}[axis.scale]
        return make_ruler(numbers[np.isfinite(numbers)])


@dataclass(frozen=True)
class Ruler:
    """Where values go on a straight axis. `ticks` maps places to labels. None leaves a choice to the library."""

    place: Callable[[Any], Array] = np.asarray
    ticks: dict[float, str] | None = None
    limits: tuple[float, float] | None = None


def shortened(labels: Iterable[str], most: int) -> list[str]:
    """To `most` characters each. Long names often start alike, and then it is their shared start that goes.

    >>> shortened(["District number 1", "District number 2", "Other"], 10)
    ['…1', '…2', 'Other']
    """
    labels = list(labels)
    short = []
    for label in labels:
        if len(label) > most:
            alike = [other for other in labels if other[: most - 1] == label[: most - 1]]
            if len(alike) > 1:
                shared = os.path.commonprefix(alike)  # noqa: RUF071 (these are no paths)
                label = "…" + label[shared.rfind(" ") + 1 or len(shared) :]
        short.append(label if len(label) <= most else f"{label[: most - 1]}…")
    return short


def _padded(places: Array) -> tuple[float, float] | None:
    places = places[np.isfinite(places)]
    if not len(places):
        return None
    margin = 0.06 * (np.ptp(places) or abs(places[0]) or 1)
    return float(places.min() - margin), float(places.max() + margin)


def _names(values: list[Any], *, is_across: bool) -> Ruler:
    places = {name: float(place) for place, name in enumerate(dict.fromkeys(map(str, values)))}
    stride = math.ceil(len(places) / MOST_NAMES_ACROSS) if is_across else 1
    ticks = {place: name for name, place in list(places.items())[:: stride or 1]}
    limits = (-0.5, len(places) - 0.5) if is_across else (len(places) - 0.4, -0.6)
    return Ruler(lambda names: np.array([places[str(name)] for name in names]), ticks, limits)


def _whole(values: Array) -> Ruler:
    ticks = MaxNLocator(6, integer=True).tick_values(values.min(), max(values.max(), values.min() + 1))
    return Ruler(ticks={float(tick): f"{tick:g}" for tick in ticks}, limits=_padded(values))


def _log(values: Array) -> Ruler:
    def place(given: Any) -> Array:
        return np.asarray(np.log10(np.maximum(np.asarray(given, float), 1e-300)))

    limits = _padded(place(values[values > 0]))
    if limits is None:
        return Ruler()
    low = math.floor(limits[0])
    high = math.ceil(limits[1])
    leads = (1, 2, 5) if high - low <= 3 else (1,)
    ticks = [lead * 10.0**power for power in range(low, high + 1, 1 + (high - low) // 8) for lead in leads]
    if limits[1] - limits[0] < 0.7:
        even = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(10 ** limits[0], 10 ** limits[1])
        ticks = [tick for tick in even if tick > 0]
    return Ruler(place, {math.log10(tick): f"{tick:g}" for tick in ticks}, limits)


def _violation(values: Array) -> Ruler:
    """Straight from zero to its lowest power of ten, which is at most seven below the highest."""
    positive = values[values > 0]
    if not len(positive):
        return Ruler(ticks={0.0: "0"}, limits=(-0.5, 1.0))
    top = math.ceil(math.log10(positive.max()))
    bottom = max(math.floor(math.log10(positive.min())), top - 7)

    def place(given: Any) -> Array:
        scaled = np.asarray(given, float) / 10.0**bottom
        return np.asarray(np.minimum(scaled, 1) + np.log10(np.maximum(scaled, 1)))

    powers = range(top, bottom - 1, -1 if top - bottom < 4 else -2)
    ticks = {0.0: "0"} | {float(power - bottom + 1): f"{10.0**power:g}" for power in powers}
    return Ruler(place, ticks, (-0.3 if values.min() < 10.0**bottom else 0.9, top - bottom + 1.15))
