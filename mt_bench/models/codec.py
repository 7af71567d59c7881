"""Models and their settings to JSON and arrays, and back. Reading builds only the kinds that are listed here."""

import dataclasses
import datetime
import importlib
import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.constraints import KINDS

# The frozen dataclasses that a file may hold, by their homes. Files name only the class, so a home may change.
_BY_HOME = {
    "schema.columns": ("Column", "Schema"),
    "schema.encoder": ("Curve", "Decoder", "Encoder", "Flags", "Numbers", "Tails"),
    "schema.native": ("NativeEncoder",),
    "schema.special": ("Special",),
    "schema.states": ("States",),
    "tables.conforming": ("Origin",),
    "tables.options": ("ReadingOptions",),
    "constraints": tuple(kind.__name__ for kind in KINDS),
    "objectives": ("BinaryLogLoss", "MulticlassLogLoss", "Ordinal", "Quantiles", "SquaredError", "Tweedie"),
    "models.base": ("Constant", "Encoded", "Filled", "Mean", "Stacked", "Weighted"),
    "models.dense": ("Networks",),
    "models.fitted": ("FittedClassifier", "FittedModel"),
    "models.grid": ("Axis", "Grid"),
    "models.integral.flow": ("Flow", "FlowLayout"),
    "models.integral.network": ("IntegralNetworks",),
    "models.integral.quadrature": ("Span",),
    "models.integral.terms": ("Integral", "Steps", "Terms"),
    "models.lattice": ("CalibratedLattice", "Layout", "Pair", "Rule"),
    "models.learner": ("Learner", "Shares"),
    "models.lookup": ("Cells", "LookupNetwork", "LookupNetworks"),
    "models.mixture": ("Gaussians",),
    "models.sloped": ("SlopeLimited",),
    "models.symmetric": ("Binning", "SymmetricTrees"),
    "models.trees": ("Trees",),
}
HOMES = {name: home for home, names in _BY_HOME.items() for name in names}


def _random_state(*state: Any) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


# What a category, a column's name or a parameter may be: its type -> (its parts, how to build it from them).
_VALUES: dict[type, tuple[Callable[[Any], Sequence[Any]], Callable[..., Any]]] = {
    tuple: (list, lambda *parts: parts),
    dict: (lambda value: [list(item) for item in value.items()], lambda *items: dict(items)),
    float: (lambda value: [repr(value)], float),  # JSON lacks NaN and infinity
    bytes: (lambda value: [value.hex()], bytes.fromhex),
    Decimal: (lambda value: [str(value)], Decimal),
    datetime.date: (lambda value: [value.isoformat()], datetime.date.fromisoformat),
    datetime.time: (lambda value: [value.isoformat()], datetime.time.fromisoformat),
    datetime.datetime: (lambda value: [value.isoformat()], datetime.datetime.fromisoformat),
    pd.Timestamp: (lambda value: [value.isoformat()], pd.Timestamp),
    pd.Timedelta: (lambda value: [value.isoformat()], pd.Timedelta),
    pd.Period: (lambda value: [str(value), value.freqstr], pd.Period),
    pd.Interval: (lambda value: [value.left, value.right, value.closed], pd.Interval),
    np.random.RandomState: (lambda value: value.get_state(), _random_state),
}
_BUILDERS = {kind.__name__: build for kind, (_, build) in _VALUES.items()}


class ForeignObjectError(Exception):
    """A value that is not data of ours."""


def _kind(name: str) -> Any:
    return getattr(importlib.import_module(f"mt_bench.{HOMES[name]}"), name)


def _is_listed(kind: Any) -> bool:
    return kind.__name__ in HOMES and _kind(kind.__name__) is kind


class Writer:
    """Turns values into JSON. It collects their `arrays`, and the `foreign` objects that only a pickle can hold.

    A mapping with the key "$" stands for anything that JSON lacks. `extend` may describe a further value as one.
    """

    def __init__(self, schema: Any, extend: Callable[[Any], dict[str, Any] | None]) -> None:
        self.arrays: list[Array] = []
        self.foreign: list[Any] = []
        self.takes_foreign = True
        self.extend = extend
        self._schema = schema
        self._numbers: dict[int, int] = {}

    def write(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if value is self._schema:
            return {"$": "schema"}
        if kind is list:
            return [self.write(part) for part in value]
        if kind is dict and all(type(key) is str and key != "$" for key in value):
            return {key: self.write(part) for key, part in value.items()}
        if kind in _VALUES:
            return {"$": kind.__name__, "parts": [self.write(part) for part in _VALUES[kind][0](value)]}
        if kind is np.ndarray and value.dtype == object and value.ndim == 1:
            return {"$": "objects", "parts": self.write(value.tolist())}
        if kind is np.ndarray and not value.dtype.hasobject:
            return {"$": "array", "number": self._number(value, self.arrays)}
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return self.write(value.item())
        if isinstance(value, type) and _is_listed(value):
            return {"$": "class", "name": value.__name__}
        if _is_listed(kind):
            return self.fields(value)
        if (described := self.extend(value)) is not None:
            return described
        if not self.takes_foreign and id(value) not in self._numbers:
            raise ForeignObjectError
        return self.pickled(value)

    def pickled(self, value: Any) -> dict[str, Any]:
        return {"$": "pickled", "number": self._number(value, self.foreign)}

    def fields(self, value: Any) -> dict[str, Any]:
        named = {
            field.name: self.write(getattr(value, field.name)) for field in dataclasses.fields(value) if field.init
        }
        return {"$": type(value).__name__, **named}

    def _number(self, value: Any, kept: list[Any]) -> int:
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(kept)
            kept.append(value)
        return self._numbers[id(value)]


@dataclasses.dataclass
class Reader:
    """The inverse of `Writer`. `extensions` builds the further values, by their "$"."""

    arrays: Sequence[Array]
    foreign: Sequence[Any]
    schema: Any = None
    extensions: Mapping[str, Callable[[dict[str, Any]], Any]] = dataclasses.field(default_factory=dict)

    def read(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.read(part) for part in node]
        if not isinstance(node, dict):
            return node
        if (tag := node.get("$", "")) in self.extensions:
            return self.extensions[tag](node)
        named = {key: self.read(part) for key, part in node.items() if key != "$"}
        match tag:
            case "":
                return named
            case "schema":
                return self.schema
            case "objects":
                return np.fromiter(named["parts"], object)
            case "array":
                return self.arrays[named["number"]]
            case "pickled":
                return self.foreign[named["number"]]
            case "class":
                return _kind(named["name"])
        return _BUILDERS[tag](*named["parts"]) if tag in _BUILDERS else _kind(tag)(**named)
