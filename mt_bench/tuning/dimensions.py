"""A conditional search space that contains the default setting."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import optuna


@dataclass(frozen=True)
class Dimension:
    """One parameter: a choice among `choices`, or else a number between `low` and `high`, on a log scale.

    It is searched only while each parameter in `when` has one of the values listed there. With a `switch`, a
    choice of that name comes first, and if it is False the parameter is `off`.
    """

    name: str
    choices: Sequence[Any] = ()
    low: float = 0
    high: float = 0
    when: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    switch: str = ""
    off: Any = None

    def holding(self, default: Any) -> "Dimension":
        """The same dimension, widened where needed to hold `default`."""
        if self.choices:
            return self if default in self.choices else dataclasses.replace(self, choices=(*self.choices, default))
        if not default:  # None or 0, neither of which lies on a log scale
            return dataclasses.replace(self, switch=self.switch or f"set_{self.name}", off=default)
        kind = type(self.low)
        return dataclasses.replace(self, low=kind(min(self.low, default)), high=kind(max(self.high, default)))

    def applies(self, parameters: Mapping[str, Any]) -> bool:
        return all(parameters[name] in values for name, values in self.when.items())

    def suggest(self, trial: optuna.trial.BaseTrial) -> Any:
        if self.switch and not trial.suggest_categorical(self.switch, (False, True)):
            return self.off
        if self.choices:
            labelled = {_label(choice): choice for choice in self.choices}
            return labelled[trial.suggest_categorical(self.name, list(labelled))]
        if isinstance(self.low, int):
            return trial.suggest_int(self.name, self.low, int(self.high), log=True)
        return trial.suggest_float(self.name, self.low, self.high, log=True)

    def point(self, value: Any) -> dict[str, Any]:
        """The Optuna parameters from which `suggest` returns `value`."""
        if self.switch and value == self.off:
            return {self.switch: False}
        return {self.name: _label(value)} | ({self.switch: True} if self.switch else {})

    def __str__(self) -> str:
        values = ", ".join(str(_label(c)) for c in self.choices) if self.choices else f"{self.low:g} to {self.high:g}"
        conditions = "".join(f", if {name} is {' or '.join(map(str, among))}" for name, among in self.when.items())
        return f"{self.off}, or " * bool(self.switch) + values + conditions


def _label(choice: Any) -> Any:
    """Optuna stores only scalars, so layer widths become text."""
    return "x".join(map(str, choice)) if isinstance(choice, list) else choice


@dataclass(frozen=True)
class Space:
    """`default` has every parameter of the estimator. A dimension comes after those that its `when` names."""

    default: Mapping[str, Any]
    dimensions: Sequence[Dimension]

    def suggest(self, trial: optuna.trial.BaseTrial) -> dict[str, Any]:
        parameters = dict(self.default)
        for dimension in self.dimensions:
            if dimension.applies(parameters):
                parameters[dimension.name] = dimension.suggest(trial)
        return parameters

    def default_point(self) -> dict[str, Any]:
        points = (d.point(self.default[d.name]) for d in self.dimensions if d.applies(self.default))
        return {name: value for point in points for name, value in point.items()}

    def describe(self) -> dict[str, str]:
        return {dimension.name: str(dimension) for dimension in self.dimensions}
