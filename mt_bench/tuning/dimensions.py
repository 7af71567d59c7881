"""A conditional search space that contains the default setting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import optuna

from mt_bench.estimators.space import Dimension, label


def _suggest(dimension: Dimension, trial: optuna.trial.BaseTrial) -> Any:
    name, low, high = dimension.name, dimension.low, dimension.high
    if dimension.switch and not trial.suggest_categorical(dimension.switch, (False, True)):
        return dimension.off
    if dimension.choices:
        labelled = {label(choice): choice for choice in dimension.choices}
        return labelled[trial.suggest_categorical(name, list(labelled))]
    if isinstance(low, int):
        return trial.suggest_int(name, low, int(high), log=low > 0)
    return trial.suggest_float(name, low, high, log=low > 0)


def _point(dimension: Dimension, value: Any) -> dict[str, Any]:
    """The Optuna parameters from which `_suggest` returns `value`."""
    if dimension.switch and value == dimension.off:
        return {dimension.switch: False}
    return {dimension.name: label(value)} | ({dimension.switch: True} if dimension.switch else {})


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
        points = (_point(d, self.default[d.name]) for d in self.dimensions if d.applies(self.default))
        return {name: value for point in points for name, value in point.items()}

    def as_begun(self, described: Mapping[str, str], default: Mapping[str, Any]) -> "Space":
        """The part of this space that a study can go on with, if a release with another space began it.

        Optuna lets the range of a number change within a study, but not a list of choices.
        """
        known = [d for d in self.dimensions if d.name in described]
        kept = [d.holding(default[d.name]) for d in known if not d.choices or str(d) == described[d.name]]
        return Space({**self.default, **default}, kept)

    def describe(self) -> dict[str, str]:
        return {dimension.name: str(dimension) for dimension in self.dimensions}
