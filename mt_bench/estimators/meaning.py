"""The options that say what a table's codes and classes mean. Without them, a constraint could bind the wrong thing.

These classes make no constructor, so that a subclass may write its own. One that is a dataclass gets the options.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any


@dataclass(init=False, kw_only=True, repr=False, eq=False)
class ColumnMeaning:
    """`special` maps a column to its codes, such as [-7, -8], or to the range of its real values, such as "0..7"."""

    special: Mapping[Any, Any] | None = None


@dataclass(init=False, kw_only=True, repr=False, eq=False)
class ClassMeaning:
    """Of two classes, the constraints bind the probability of the `positive` one, by default the one that sorts last.
    It is predicted from a probability of `threshold`, by default above a half.

    `favourable` is the class that a person hopes for. `order` lists ordered classes, from the lowest.
    """

    positive: Any = None
    threshold: float | None = None
    favourable: Any = None
    order: Sequence[Any] | None = None


MEANING_OPTIONS = tuple(option.name for kind in (ColumnMeaning, ClassMeaning) for option in fields(kind))
