"""An objective as users name it."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.objectives.base import Objective
from mt_bench.objectives.quantiles import Quantiles
from mt_bench.objectives.squared_error import SquaredError
from mt_bench.objectives.tweedie import Tweedie

LOG_LINK = ("poisson", "gamma", "tweedie")
FURTHER_OBJECTIVES = (*LOG_LINK, "quantile", "ordinal")  # beside the plain ones, which every method takes
OBJECTIVES = ("squared_error", *FURTHER_OBJECTIVES)
MOST_QUANTILES = 99
_POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}
_DEFAULT_LEVELS = (0.1, 0.5, 0.9)


@dataclass(frozen=True)
class ObjectiveChoice:
    """The three options that estimators, tasks and `fit` share. By default it is squared error or log loss."""

    objective: str | None = None
    tweedie_power: float | None = None
    quantiles: float | Sequence[float] | None = None

    def __post_init__(self) -> None:
        if self.objective is not None:
            require_choice("objective", self.objective, OBJECTIVES)
        for option, needed in (("tweedie_power", "tweedie"), ("quantiles", "quantile")):
            if getattr(self, option) is not None and self.objective != needed:
                raise InputError(f"{option} belongs to the objective {needed}. Choose that, or leave it out.")
        if self.tweedie_power is not None:
            require_number("tweedie_power", self.tweedie_power, 1, 2)
        _ = self.levels  # which checks them

    @classmethod
    def of(cls, holder: Any) -> "ObjectiveChoice":
        """Read the options from an estimator or a task. Not every estimator has `quantiles`."""
        return cls(holder.objective, holder.tweedie_power, getattr(holder, "quantiles", None))

    @property
    def is_plain(self) -> bool:
        """Whether every method takes it."""
        return self.objective in (None, "squared_error")

    @property
    def parameters(self) -> dict[str, Any]:
        """The keyword arguments that pass the choice on to an estimator."""
        return {} if self.is_plain else {name: value for name, value in vars(self).items() if value is not None}

    @property
    def problem(self) -> str | None:
        """The kind of task that the choice implies, if any."""
        if self.objective is None:
            return None
        return "classification" if self.objective == "ordinal" else "regression"

    @property
    def loss_name(self) -> str | None:
        """The score that ranks models, unless it is the problem's usual one."""
        if self.objective in LOG_LINK:
            return Tweedie.loss_name
        if self.objective == "quantile":
            return Quantiles.loss_name
        return None

    @property
    def levels(self) -> tuple[float, ...]:
        given: Any = _DEFAULT_LEVELS if self.quantiles is None else self.quantiles
        levels = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
        if not levels or not all(isinstance(level, numbers.Real) and 0 < float(level) < 1 for level in levels):
            raise InputError(f"quantiles must lie between 0 and 1, such as 0.1, 0.5 and 0.9, not {given!r}.")
        if levels != sorted(set(levels)) or len(levels) > MOST_QUANTILES:
            raise InputError(f"List up to {MOST_QUANTILES} quantiles, once each and in rising order, not {given!r}.")
        return tuple(map(float, levels))

    def for_numbers(self, labels: Array, weights: Array) -> Objective:
        """Fit the chosen objective to the labels of a regression."""
        if self.objective == "quantile":
            return Quantiles.fit(labels, weights, self.levels)
        if self.objective in _POWERS:
            return Tweedie.fit(labels, weights, self.tweedie_power or _POWERS[self.objective])
        return SquaredError.fit(labels, weights)
