"""Reading the columns of a database's table, whatever types it has given them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mt_bench.exporting.sql.expressions import (
    Sql,
    add,
    case,
    compare,
    condition,
    identifier,
    is_among,
    multiply,
    verbatim,
)
from mt_bench.tables.conforming import loosely

SOURCE = "data"  # the query's own name for the table
_BLANKS = ("", "NA", "NaN", "nan")  # SQLite would read these as 0
_AS_BOOLEAN = {"yes": ("true", "1"), "no": ("false", "0")}  # a database may store such a column as one


def _cell(name: str) -> Sql:
    """With the table's name, as SQLite would take the name of a missing column for text."""
    return verbatim(f"{SOURCE}.{identifier(name)}")


def read_text(name: str) -> Sql:
    return Sql("TRIM(CAST({} AS TEXT))", _cell(name), is_number=False, name=name)


def _is_filled(name: str) -> Sql:
    return condition("CAST({} AS TEXT) NOT IN ({}, {}, {}, {})", _cell(name), *_BLANKS)


def read_number(name: str) -> Sql:
    number = Sql("CASE WHEN {} THEN CAST({} AS DOUBLE PRECISION) END", _is_filled(name), _cell(name), name=name)
    number.is_number = False  # so that it is not cast again
    return number


def read_date(name: str) -> Sql:
    """As days since 1970. The three databases share no function of dates, but all spell one as 2024-01-25 13:00:00."""
    text = Sql("CASE WHEN {} THEN CAST({} AS TEXT) END", _is_filled(name), _cell(name), is_number=False)

    def part(start: int, length: int = 2) -> Sql:
        return Sql("CAST(SUBSTR({}, {}, {}) AS DOUBLE PRECISION)", text, start, length)

    def floor(value: Any, divisor: float) -> Sql:
        return Sql("FLOOR({} / {})", value, divisor)

    # Years are counted from March, so that a leap day comes last.
    months = add([multiply(part(1, 4), 12.0), part(6), -3.0])
    year = floor(months, 12.0)
    month = add([months, multiply(year, -12.0)])
    leap_days = add([floor(year, 4.0), multiply(floor(year, 100.0), -1.0), floor(year, 400.0)])
    days_before_month = floor(add([multiply(month, 153.0), 2.0]), 5.0)
    days = add([multiply(year, 365.0), leap_days, days_before_month, part(9), -719_469.0])
    seconds = add([multiply(part(12), 3600.0), multiply(part(15), 60.0), part(18)])
    time_of_day = case([(compare(Sql("LENGTH({})", text), ">=", 19), Sql("({} / {})", seconds, 86_400.0))], 0.0)
    return Sql("({} + {})", days, time_of_day, name=name)


def is_category(cell: Sql, wanted: Sequence[Any], known: Sequence[Any]) -> Sql:
    """Whether the cell holds one of the `wanted` categories, which are some of the `known` ones."""
    spellings = list(wanted)
    if not isinstance(wanted[0], str):
        return is_among(cell, np.array(wanted, float).tolist())
    for category in wanted:
        others = [f"{category}.0"] if category.removeprefix("-").isdigit() else []  # a code in a column of floats
        if len(known) <= 2:
            others += _AS_BOOLEAN.get(loosely(category), ())
        spellings += [other for other in others if other not in known]
    return is_among(cell, spellings)
