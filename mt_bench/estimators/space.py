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
    """One parameter of a search space: a choice among `choices`, or else a number between `low` and `high`.

    Parameters
    ----------
    name : str
        The estimator's parameter.
    choices : list, default=()
        The values to choose from: numbers, words, or lists such as layer widths.
    low : int or float, default=0
        The lowest number. If it is an int, the number is whole. If it is above 0, the scale is logarithmic.
    high : int or float, default=0
        The highest number.
    when : dict, optional
        Maps other parameters to lists of values. This one is searched only while each of them has one of its values.
    switch : str, default=""
        The name of a choice between False and True that is made first. If that is False, the parameter is `off`.
    off : object, optional
        The parameter's value while its `switch` is False.
    first_is_auto : bool, default=False
        Whether the default "auto" stands for the first choice, and so is not offered beside it.

    Examples
    --------
    >>> from mt_bench.methods import Dimension
    >>> print(Dimension("beta", low=0.01, high=1.0, switch="use_beta"))
    None, or 0.01 to 1
    >>> print(Dimension("depth", (2, 4)).holding(6))
    2, 4, 6
    """

    name: str
    choices: Sequence[Any] = ()
    low: float = 0
    high: float = 0
    when: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    switch: str = ""
    off: Any = None
    first_is_auto: bool = False

    def holding(self, default: Any) -> "Dimension":
        """Widen the dimension where needed, so that the search can reach a value.

        Parameters
        ----------
        default : object
            The value. One that is not on a number's scale, such as None, gets a `switch`.

        Returns
        -------
        Dimension
            The same dimension, or a wider one.
        """
        if self.choices:
            return self if default in self.choices else dataclasses.replace(self, choices=(*self.choices, default))
        if not isinstance(default, int | float) or (self.low > 0 and default <= 0):  # it is not on the scale
            return dataclasses.replace(self, switch=self.switch or f"set_{self.name}", off=default)
        kind = type(self.low)
        return dataclasses.replace(self, low=kind(min(self.low, default)), high=kind(max(self.high, default)))

    def applies(self, parameters: Mapping[str, Any]) -> bool:
        """Say whether the dimension is searched, given the other parameters.

        Parameters
        ----------
        parameters : dict
            The values of at least the parameters in `when`.

        Returns
        -------
        bool
            Whether each of them has one of its listed values.
        """
        return all(parameters[name] in values for name, values in self.when.items())

    def __str__(self) -> str:
        text = ", ".join(str(label(choice)) for choice in self.choices) or f"{self.low:g} to {self.high:g}"
        if self.switch:
            text = f"{self.off}, or {text}"
        for name, values in self.when.items():
            text += f", if {name} is {' or '.join(map(str, values))}"
        return text


def label(choice: Any) -> Any:
    """Optuna stores only scalars, so layer widths become text."""
    return "x".join(map(str, choice)) if isinstance(choice, list) else choice


def around(name: str, default: Mapping[str, Any], down: float = 3, up: float = 2) -> Dimension:
    """A whole number from the default divided by `down` to the default times `up`."""
    value = default[name] or 1
    return Dimension(name, low=max(round(value / down), 1), high=max(round(value * up), 2))
