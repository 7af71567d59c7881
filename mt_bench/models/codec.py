"""Models and their settings to JSON and arrays, and back. Reading builds only the kinds that are listed here."""

import dataclasses
import datetime
import importlib
import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.constraints import KINDS, Rule
from mt_bench.models.arrays import SAVED_IN_RUNS, runs_of

# The frozen dataclasses that a file may hold, by their modules. Files name only the class, so a class may move.
# These classes, and no others, count as plain data of ours. A module is imported only when a file needs it.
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
    "models.additive": ("AdditiveTables", "CellTotals", "Table"),
    "models.baseline": ("Baseline", "Figure", "Histogram"),
    "models.bins": ("Bins",),
    "models.base": ("Constant", "Encoded", "Filled", "Mean", "Stacked", "Weighted"),
    "models.basis": ("Basis", "BasisFunction", "ColumnSum", "Ramp"),
    "models.coefficients": ("CoefficientNetworks", "CoefficientTrees"),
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
    "models.offset": ("Offset", "WithOffset"),
    "models.random_classifiers": ("GroupThresholds", "Lottery"),
    "models.shaped": ("Shaped", "Shaping"),
    "models.shrunk": ("RareStates", "Shrunk"),
    "models.sloped": ("SlopeLimited",),
    "models.symmetric": ("Binning", "SymmetricTrees"),
    "models.trees": ("Trees",),
    "models.uncrossed": ("Uncrossed",),
}
HOMES = {name: home for home, names in _BY_HOME.items() for name in names}


def _random_state(*state: Any) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


class _Conversion(NamedTuple):
    to_parts: Callable[[Any], Sequence[Any]]
    from_parts: Callable[..., Any]


def _in_iso_format(value: Any) -> list[str]:
    return [value.isoformat()]


# What else a category, a column's name or a parameter may be.
VALUE_TYPES: dict[type, _Conversion] = {
    tuple: _Conversion(list, lambda *items: items),
    dict: _Conversion(lambda value: [list(item) for item in value.items()], lambda *items: dict(items)),
    float: _Conversion(lambda value: [repr(value)], float),  # JSON lacks NaN and infinity
    bytes: _Conversion(lambda value: [value.hex()], bytes.fromhex),
    Decimal: _Conversion(lambda value: [str(value)], Decimal),
    datetime.date: _Conversion(_in_iso_format, datetime.date.fromisoformat),
    datetime.time: _Conversion(_in_iso_format, datetime.time.fromisoformat),
    datetime.datetime: _Conversion(_in_iso_format, datetime.datetime.fromisoformat),
    pd.Timestamp: _Conversion(_in_iso_format, pd.Timestamp),
    pd.Timedelta: _Conversion(_in_iso_format, pd.Timedelta),
    pd.Period: _Conversion(lambda value: [str(value), value.freqstr], pd.Period),
    pd.Interval: _Conversion(lambda value: [value.left, value.right, value.closed], pd.Interval),
    np.random.RandomState: _Conversion(lambda value: value.get_state(), _random_state),
}
_CONVERSIONS_BY_TAG = {kind.__name__: conversion for kind, conversion in VALUE_TYPES.items()}


class ForeignObjectError(Exception):
    """A value that is not data of ours."""


def _listed_class(name: str) -> Any:
    return getattr(importlib.import_module(f"mt_bench.{HOMES[name]}"), name)


def is_listed(kind: type) -> bool:
    """Whether this very class is in the table. A user's subclass is not, whatever its name or its module."""
    return kind.__name__ in HOMES and _listed_class(kind.__name__) is kind


class Writer:
    """Turns values into JSON. It collects their `arrays`, and the `foreign` objects that only a pickle can hold.

    A mapping with the key "$" stands for anything that JSON lacks. `extend` may describe a further value as one.
    Many parts of a model refer to its `schema`, so they get a mere mention of it.
    """

    def __init__(self, schema: Any, extend: Callable[[Any], dict[str, Any] | None]) -> None:
        self.arrays: list[Array] = []
        self.foreign: list[Any] = []
        self.takes_foreign = True
        self.extend = extend
        self._schema = schema
        self._index_by_id: dict[int, int] = {}

    def write(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
            return value
        if value is self._schema:
            return {"$": "schema"}
        if kind is list:
            return [self.write(item) for item in value]
        if kind is dict and all(type(key) is str and key != "$" for key in value):
            return {key: self.write(item) for key, item in value.items()}
        if kind in VALUE_TYPES:
            return {"$": kind.__name__, "parts": [self.write(item) for item in VALUE_TYPES[kind].to_parts(value)]}
        if kind is np.ndarray and value.dtype == object and value.ndim == 1:
            return {"$": "objects", "parts": self.write(value.tolist())}
        if kind is np.ndarray and not value.dtype.hasobject:
            return {"$": "array", "number": self._store_once(value, self.arrays)}
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return self.write(value.item())
        if isinstance(value, type) and is_listed(value):
            return {"$": "class", "name": value.__name__}
        if isinstance(value, Rule):
            return {"$": "rule", "name": value.name}  # never its code
        if is_listed(kind):
            return self.fields(value)
        described = self.extend(value)
        if described is not None:
            return described
        if not self.takes_foreign and id(value) not in self._index_by_id:
            raise ForeignObjectError
        return self.pickled(value)

    def pickled(self, value: Any) -> dict[str, Any]:
        """Add a value to the `foreign` objects, and return a reference to it."""
        return {"$": "pickled", "number": self._store_once(value, self.foreign)}

    def fields(self, value: Any) -> dict[str, Any]:
        """A dataclass, as its name and the arguments that build it."""
        node: dict[str, Any] = {"$": type(value).__name__}
        for field in dataclasses.fields(value):
            if field.init:
                write = self._in_runs if field.metadata == SAVED_IN_RUNS else self.write
                node[field.name] = write(getattr(value, field.name))
        return node

    def _in_runs(self, array: Array) -> dict[str, Any]:
        values, lengths = runs_of(array)
        return {"$": "runs", "values": self.write(values), "lengths": self.write(lengths), "shape": list(array.shape)}

    def _store_once(self, value: Any, store: list[Any]) -> int:
        if id(value) not in self._index_by_id:
            self._index_by_id[id(value)] = len(store)
            store.append(value)
        return self._index_by_id[id(value)]


@dataclasses.dataclass
class Reader:
    """The inverse of `Writer`. `extensions` builds the further values, by their "$"."""

    arrays: Sequence[Array]
    foreign: Sequence[Any]
    schema: Any = None
    extensions: Mapping[str, Callable[[dict[str, Any]], Any]] = dataclasses.field(default_factory=dict)

    def read(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            return node
        tag = node.get("$", "")
        if tag in self.extensions:
            return self.extensions[tag](node)
        entries = {key: self.read(item) for key, item in node.items() if key != "$"}
        match tag:
            case "":
                return entries
            case "schema":
                return self.schema
            case "objects":
                return np.fromiter(entries["parts"], object)
            case "array":
                return self.arrays[entries["number"]]
            case "runs":
                return np.repeat(entries["values"], entries["lengths"]).reshape(entries["shape"])
            case "pickled":
                return self.foreign[entries["number"]]
            case "rule":
                return Rule(entries["name"], None)
            case "class":
                return _listed_class(entries["name"])
        if tag in _CONVERSIONS_BY_TAG:
            return _CONVERSIONS_BY_TAG[tag].from_parts(*entries["parts"])
        return _listed_class(tag)(**entries)
