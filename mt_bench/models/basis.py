"""Basis functions: small functions of a few columns, from which a model with shapes is put together."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mt_bench._utils.arrays import Array

Combination = Literal["all", "any", "mean"]


@dataclass(frozen=True)
class ColumnSum:
    """A column, or a sum of columns with a sign each."""

    positions: tuple[int, ...]
    signs: tuple[int, ...]

    def along(self, numbers: Array) -> Array:
        """Where each row lies on the axis."""
        terms = (sign * numbers[:, position] for position, sign in zip(self.positions, self.signs, strict=True))
        return np.asarray(sum(terms))


@dataclass(frozen=True)
class Ramp:
    """0 at `start`, 1 at `stop`, straight between the two, and flat outside. It falls if `stop` is the lower.

    A curve that turned flat at both ends could be neither concave nor convex. So a ramp may have a tail that runs on
    in a straight line, below 0 (`tail` is -1) or above 1 (`tail` is 1). The model adds the tail separately.
    """

    axis: ColumnSum
    start: float
    stop: float
    tail: int = 0

    def __post_init__(self) -> None:
        width = self.stop - self.start
        if not (math.isfinite(width) and width != 0 and self.tail in (-1, 0, 1)):
            raise ValueError("The numbers do not describe a ramp.")

    def mirrored(self) -> "Ramp":
        """One minus this ramp."""
        return Ramp(self.axis, start=self.stop, stop=self.start, tail=-self.tail)

    def unclipped(self, places: Array) -> Array:
        """The straight line through its two ends, at places on its axis."""
        return np.asarray((places - self.start) / (self.stop - self.start))


@dataclass(frozen=True)
class BasisFunction:
    """It runs from 0 to 1, rises with each of its ramps, and is linear in each.

    "all" is their product, "any" is one minus the product of what each lacks to 1, and "mean" is their mean.
    """

    ramps: tuple[Ramp, ...]
    combination: Combination = "mean"

    def __post_init__(self) -> None:
        is_product = self.combination in ("all", "any") and len(self.ramps) == 2
        if not (is_product or (self.combination == "mean" and self.ramps)):
            raise ValueError("The ramps do not make a basis function.")

    @property
    def positions(self) -> frozenset[int]:
        """The columns that it reads."""
        return frozenset(position for ramp in self.ramps for position in ramp.axis.positions)

    def mirrored(self) -> "BasisFunction":
        """One minus this function."""
        opposites: dict[Combination, Combination] = {"all": "any", "any": "all", "mean": "mean"}
        ramps = tuple(ramp.mirrored() for ramp in self.ramps)
        return replace(self, ramps=ramps, combination=opposites[self.combination])


@dataclass(frozen=True)
class Basis:
    """Several basis functions, which share the work on their ramps. `numbers` has the columns, with no gaps."""

    functions: tuple[BasisFunction, ...] = ()

    def __len__(self) -> int:
        return len(self.functions)

    @cached_property
    def ramps(self) -> dict[Ramp, int]:
        """The distinct ramps, numbered."""
        distinct = dict.fromkeys(ramp for function in self.functions for ramp in function.ramps)
        return {ramp: number for number, ramp in enumerate(distinct)}

    @cached_property
    def members(self) -> list[list[int]]:
        """The numbers of each function's ramps."""
        return [[self.ramps[ramp] for ramp in function.ramps] for function in self.functions]

    def heights(self, numbers: Array, dtype: type = np.float64) -> Array:
        """Each function's value, as (functions, rows)."""
        ramp_heights = self._unclipped(numbers).clip(0, 1)
        heights: Array = np.empty((len(self), len(numbers)), dtype)
        for number, (function, members) in enumerate(zip(self.functions, self.members, strict=True)):
            first = ramp_heights[members[0]]
            last = ramp_heights[members[-1]]
            if len(members) == 1:
                heights[number] = first
            elif function.combination == "all":
                heights[number] = first * last
            elif function.combination == "any":
                heights[number] = 1 - (1 - first) * (1 - last)
            else:
                heights[number] = ramp_heights[members].mean(axis=0)
        return heights

    def ramp_slopes(self, steepest: Array) -> Array:
        """The slope of each ramp's tail, given the largest coefficient that each function can have."""
        slopes = np.zeros(len(self.ramps))
        for function, members, coefficient in zip(self.functions, self.members, steepest, strict=True):
            share = 1 / len(members) if function.combination == "mean" else 1.0
            np.add.at(slopes, members, share * coefficient)
        return slopes

    def tails(self, numbers: Array, slopes: Array) -> Array:
        """For each row, the sum of the ramps' tails, each times its slope."""
        total = np.zeros(len(numbers))
        for ramp, line, slope in zip(self.ramps, self._unclipped(numbers), slopes, strict=True):
            if ramp.tail and slope:
                total += slope * (np.maximum(line - 1, 0) if ramp.tail > 0 else np.minimum(line, 0))
        return total

    def _unclipped(self, numbers: Array) -> Array:
        places = {axis: axis.along(numbers) for axis in dict.fromkeys(ramp.axis for ramp in self.ramps)}
        lines = np.empty((len(self.ramps), len(numbers)))
        for ramp, number in self.ramps.items():
            lines[number] = ramp.unclipped(places[ramp.axis])
        return lines
