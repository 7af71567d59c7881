"""The dimensions of a search space, as plain data.

Whatever sets the cost of a fit (iterations, epochs, probes, batch size) ranges `around` the profile's value.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

BOTH = (False, True)


@dataclass(frozen=True)
class Dimension:
    """One parameter: a choice among `choices`, or else a number between `low` and `high`.

    The number is whole if `low` is an int, and on a log scale if `low` is above 0. The parameter is searched only
    while each one in `when` has one of the values listed there. With a `switch`, a choice of that name comes first,
    and if it is False the parameter is `off`.
    """

    name: str
    choices: Sequence[Any] = ()
    low: float = 0
    high: float = 0
    when: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    switch: str = ""
    off: Any = None
    first_is_auto: bool = False  # the default "auto" is the first choice, and so is not offered beside it

    def holding(self, default: Any) -> "Dimension":
        """The same dimension, widened where needed to hold `default`."""
        if self.choices:
            return self if default in self.choices else dataclasses.replace(self, choices=(*self.choices, default))
        if not isinstance(default, int | float) or (self.low > 0 and default <= 0):  # it is not on the scale
            return dataclasses.replace(self, switch=self.switch or f"set_{self.name}", off=default)
        kind = type(self.low)
        return dataclasses.replace(self, low=kind(min(self.low, default)), high=kind(max(self.high, default)))

    def applies(self, parameters: Mapping[str, Any]) -> bool:
        return all(parameters[name] in values for name, values in self.when.items())

    def __str__(self) -> str:
        values = ", ".join(str(label(c)) for c in self.choices) if self.choices else f"{self.low:g} to {self.high:g}"
        conditions = "".join(f", if {name} is {' or '.join(map(str, among))}" for name, among in self.when.items())
        return f"{self.off}, or " * bool(self.switch) + values + conditions


def label(choice: Any) -> Any:
    """Optuna stores only scalars, so layer widths become text."""
    return "x".join(map(str, choice)) if isinstance(choice, list) else choice


def around(name: str, default: Mapping[str, Any], down: float = 3, up: float = 2) -> Dimension:
    """A whole number from the default divided by `down` to the default times `up`."""
    value = default[name] or 1
    return Dimension(name, low=max(round(value / down), 1), high=max(round(value * up), 2))
