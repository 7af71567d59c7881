"""A conditional search space that contains the default setting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import optuna

from mt_bench.estimators.space import Dimension, label


def _suggest(dimension: Dimension, trial: optuna.trial.BaseTrial) -> Any:
    if dimension.switch and not trial.suggest_categorical(dimension.switch, (False, True)):
        return dimension.off
    if dimension.choices:
        by_label = {label(choice): choice for choice in dimension.choices}
        return by_label[trial.suggest_categorical(dimension.name, list(by_label))]
    is_log = dimension.low > 0
    if isinstance(dimension.low, int):
        return trial.suggest_int(dimension.name, dimension.low, int(dimension.high), log=is_log)
    return trial.suggest_float(dimension.name, dimension.low, dimension.high, log=is_log)


def _point(dimension: Dimension, value: Any) -> dict[str, Any]:
    """The Optuna parameters from which `_suggest` returns `value`."""
    if not dimension.switch:
        return {dimension.name: label(value)}
    if value == dimension.off:
        return {dimension.switch: False}
    return {dimension.name: label(value), dimension.switch: True}


@dataclass(frozen=True)
class Space:
    """`default` has every parameter of the estimator. A dimension comes after those that its `when` names."""

    default: Mapping[str, Any]
    dimensions: Sequence[Dimension]

    def suggest(self, trial: optuna.trial.BaseTrial) -> dict[str, Any]:
        parameters = dict(self.default)
        for dimension in self.dimensions:
            if dimension.applies(parameters):
                parameters[dimension.name] = _suggest(dimension, trial)
        return parameters

    def default_point(self) -> dict[str, Any]:
        """The Optuna parameters from which `suggest` returns the default."""
        point: dict[str, Any] = {}
        for dimension in self.dimensions:
            if dimension.applies(self.default):
                point |= _point(dimension, self.default[dimension.name])
        return point

    def as_begun(self, described: Mapping[str, str], default: Mapping[str, Any]) -> "Space":
        """The part of this space that a study can go on with, if a release with another space began it.

        Optuna lets the range of a number change within a study, but not a list of choices.
        """
        kept = []
        for dimension in self.dimensions:
            if dimension.name not in described:
                continue
            if not dimension.choices or str(dimension) == described[dimension.name]:
                kept.append(dimension.holding(default[dimension.name]))
        return Space({**self.default, **default}, kept)

    def describe(self) -> dict[str, str]:
        return {dimension.name: str(dimension) for dimension in self.dimensions}
