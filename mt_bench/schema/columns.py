"""Column kinds and ranges, and the conversion between a table and its *rows*.

*Rows* are the form that everything below the estimators works on: one float64 matrix in the user's units, with a
category as its code, a date as days since 1970 and a missing value as NaN. A special code stays the number that it is.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError, unknown
from mt_bench.schema.special import EVERY_COLUMN, Special, as_special

Feature = str | int
Kind = Literal["number", "date", "ordinal", "category"]

NO_CATEGORY = -1  # the code of a missing or unseen category
_KEEP_NAMES = "A ColumnTransformer keeps the names only with verbose_feature_names_out=False."
_EPOCH = pd.Timestamp("1970-01-01")
_DAY = pd.Timedelta(days=1)
_NUMERIC_CONTENT = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}


def category_key(value: object) -> str:
    """Spell a category so that 2, 2.0 and " 2" are the same one."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


@dataclass(frozen=True)
class Column:
    """What the training rows say about one feature. An ordinal is an ordered pandas categorical.

    The figures leave out its gaps and its `special` codes.
    """

    name: Hashable
    kind: Kind
    low: float
    high: float
    fill: float
    mean: float
    spread: float
    whole: bool
    categories: tuple[Any, ...] = ()  # for kind "category", most frequent first
    special: Special | None = None
    n_forgotten: int = 0  # of the rarest categories, which had codes in training but count as unseen

    @property
    def n_codes(self) -> int:
        """How many categories the model was trained with."""
        return len(self.categories) + self.n_forgotten

    def is_off_scale(self, values: Array) -> Array:
        """Which of `values` are gaps or codes."""
        if self.special:
            return np.asarray(np.isnan(values) | self.special.holds(values))
        return np.asarray(np.isnan(values))

    def code(self, category: object) -> int:
        """The number that stands for a category in rows. An unknown one is refused."""
        keys = [category_key(known) for known in self.categories]
        if category_key(category) not in keys:
            raise unknown(f"category of {self.name!r}:", category, keys)
        return keys.index(category_key(category))

    def to_values(self, numbers: Array) -> Any:
        """Undo the conversion to numbers."""
        if self.kind == "number":
            return numbers
        if self.kind == "date":
            return _EPOCH + pd.to_timedelta(np.round(numbers * 86_400), unit="s")
        codes = np.nan_to_num(np.round(numbers), nan=NO_CATEGORY).astype(np.int64)
        return pd.Categorical.from_codes(codes, list(self.categories), ordered=self.kind == "ordinal")


@dataclass(frozen=True)
class Schema:
    """The columns of a model's table, in the order of its rows."""

    columns: tuple[Column, ...]

    @classmethod
    def infer(cls, table: pd.DataFrame, categorical: Iterable[Feature] = (), special: Any = None) -> "Schema":
        """Describe `table`. Features in `categorical` are categories even if they hold numbers.

        `special` maps a column, or "*" for all that hold numbers, to its codes.
        """
        names = list(table.columns)
        if table.columns.has_duplicates:
            repeated = table.columns[table.columns.duplicated()][0]
            raise InputError(f"The column {repeated!r} appears more than once. Rename or drop the copies.")
        forced = {_position(names, feature) for feature in categorical}
        kinds = [_kind(table.iloc[:, position], position in forced) for position in range(len(names))]
        codes = _special_by_position(as_special(special), names, kinds)
        columns = [_describe(table.iloc[:, position], kind, codes.get(position)) for position, kind in enumerate(kinds)]
        return cls(tuple(columns))

    def beside(self, other: "Schema | None") -> "Schema":
        """This schema, followed by the columns of `other`."""
        return self if other is None else Schema(self.columns + other.columns)

    @property
    def special(self) -> dict[Hashable, Special]:
        return {column.name: column.special for column in self.columns if column.special}

    def knows(self, special: dict[Any, Special]) -> bool:
        """Whether its columns have all these codes already."""
        kinds = [column.kind for column in self.columns]
        for position, codes in _special_by_position(special, self.names, kinds).items():
            known = self.columns[position].special
            if known is None or known | codes != known:
                return False
        return True

    @property
    def names(self) -> list[Hashable]:
        return [column.name for column in self.columns]

    def position(self, feature: Feature) -> int:
        """Find a feature by name or, failing that, by position."""
        if isinstance(feature, Hashable) and feature in self._positions:
            return self._positions[feature]
        if isinstance(feature, int) and 0 <= feature < len(self.columns):
            return int(feature)
        return _position(self.names, feature)

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        """Thousands of constraints may each ask for a column."""
        return {column.name: position for position, column in enumerate(self.columns)}

    def __getitem__(self, feature: Feature) -> Column:
        return self.columns[self.position(feature)]

    def to_rows(self, table: pd.DataFrame) -> Array:
        """Convert the schema's columns, found by name in `table`, to rows."""
        absent = [name for name in self.names if name not in table.columns]
        if absent:
            raise InputError(f"The table lacks the column(s) {', '.join(map(repr, absent))} that the model uses.")
        rows = np.empty((len(table), len(self.columns)))
        for position, column in enumerate(self.columns):
            rows[:, position] = _to_numbers(table[column.name], column.kind, column.categories)
        return rows

    def to_table(self, rows: Array) -> pd.DataFrame:
        return pd.DataFrame(
            {column.name: column.to_values(rows[:, position]) for position, column in enumerate(self.columns)}
        )

    def impute(self, rows: Array) -> Array:
        """Fill gaps and codes with training medians. A constant fill keeps a monotone model monotone."""
        gaps = np.isnan(rows)
        for position, column in enumerate(self.columns):
            if column.special:
                gaps[:, position] |= column.special.holds(rows[:, position])
        if not gaps.any():
            return rows
        return np.where(gaps, [column.fill for column in self.columns], rows)


def _position(names: list[Hashable], feature: Feature) -> int:
    if feature in names:
        return names.index(feature)
    if isinstance(feature, int | np.integer) and 0 <= feature < len(names):
        return int(feature)
    error = unknown("column", feature, names)
    if isinstance(feature, str) and all(isinstance(name, int) for name in names):
        raise InputError(
            f"Unknown column {feature!r}: X has no column names. Pass a DataFrame, or name the column by its position. "
            f'In a Pipeline, call set_output(transform="pandas") on it. {_KEEP_NAMES}'
        )
    if any(str(name).endswith(f"__{feature}") for name in names):
        raise InputError(f"{error} {_KEEP_NAMES}")
    raise error


def _kind(values: pd.Series, force_category: bool) -> Kind:
    if force_category:
        return "category"
    if isinstance(values.dtype, pd.CategoricalDtype):
        return "ordinal" if values.dtype.ordered else "category"
    content = pd.api.types.infer_dtype(values, skipna=True)
    if content in ("datetime64", "datetime", "date"):
        return "date"
    if content == "complex":
        raise InputError(f"Complex data not supported, as in column {values.name!r}. Use real numbers.")
    return "number" if content in _NUMERIC_CONTENT else "category"


def _special_by_position(special: dict[Any, Special], names: list[Hashable], kinds: list[Kind]) -> dict[int, Special]:
    by_position: dict[int, Special] = {}
    for feature, codes in special.items():
        if feature == EVERY_COLUMN and feature not in names:
            positions = [position for position, kind in enumerate(kinds) if kind == "number"]
        else:
            positions = [_position(names, feature)]
        if not positions or kinds[positions[0]] != "number":
            raise InputError(f"Special codes are for columns of numbers, which {feature!r} is not. Leave it out.")
        for position in positions:
            by_position[position] = by_position.get(position, Special()) | codes
    return by_position


def _describe(values: pd.Series, kind: Kind, special: Special | None) -> Column:
    if kind == "category":
        return _describe_categories(values)
    categories = tuple(values.cat.categories) if kind == "ordinal" else ()
    numbers = _to_numbers(values, kind, categories)
    seen = numbers[~np.isnan(numbers)]
    if special:
        seen = seen[~special.holds(seen)]
    if seen.size == 0:
        seen = np.zeros(1)
    low = float(seen.min())
    high = float(seen.max())
    return Column(
        values.name,
        kind,
        low=low,
        high=high,
        fill=float(np.quantile(seen, 0.5, method="lower")),  # a value that occurs, so whole columns stay whole
        mean=float(seen.mean()),
        spread=float(seen.std()) if high > low else 1.0,
        whole=bool(np.all(seen == np.round(seen))),
        categories=categories,
        special=special,
    )


def _describe_categories(values: pd.Series) -> Column:
    counts = values.value_counts(sort=False)
    commonest_first = sorted(counts[counts > 0].items(), key=lambda item: (-item[1], category_key(item[0])))
    by_key = {category_key(value): value for value, _ in commonest_first}
    return Column(
        values.name,
        "category",
        low=0,
        high=len(by_key) - 1,
        fill=NO_CATEGORY,
        mean=0,
        spread=1,
        whole=True,
        categories=tuple(by_key.values()),
    )


def days_since_1970(values: pd.Series) -> Array:
    moments = pd.to_datetime(values, format="ISO8601", utc=True).dt.tz_localize(None)
    return np.asarray((moments - _EPOCH) / _DAY, dtype=float)


def _to_numbers(values: pd.Series, kind: Kind, categories: tuple[Any, ...]) -> Array:
    if kind in ("category", "ordinal"):
        absent = NO_CATEGORY if kind == "category" else np.nan
        code_of = {category_key(category): code for code, category in enumerate(categories)}
        indices, distinct = pd.factorize(values)
        codes = [code_of.get(category_key(value), absent) for value in distinct]
        return np.array([*codes, absent], float)[indices]  # a gap has the index -1
    try:
        if kind == "date":
            return days_since_1970(values)
        numbers = np.asarray(pd.to_numeric(values).to_numpy(dtype=float, na_value=np.nan))
    except (TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"Column {values.name!r} must hold {kind}s ({cause}). Correct or blank that cell.") from None
    if np.isinf(numbers).any():
        position = int(np.argmax(np.isinf(numbers)))
        raise InputError(
            f"Column {values.name!r} has an infinite value at position {position}. Replace it or leave it blank."
        )
    return numbers
