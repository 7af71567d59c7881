"""SQL expressions, and arithmetic on them. A gap is NULL, and a condition that is NULL counts as false."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mt_bench.errors import InputError

_LARGEST = 1e308  # stands in for infinity, which has no literal
_TERMS_IN_A_BRACKET = 40  # databases limit the depth of an expression
_serial_numbers = itertools.count()


class Sql:
    """Text with a {} for each argument, which is an expression or a constant. With a `name`, it gets its own column."""

    def __init__(self, template: str, *arguments: Any, is_number: bool = True, name: str = "") -> None:
        self.template = template
        self.arguments = arguments
        self.is_number = is_number
        self.name = name
        self.serial_number = next(_serial_numbers)  # which is above those of its arguments


def verbatim(text: str) -> Sql:
    return Sql(text.replace("{", "{{").replace("}", "}}"), is_number=False)


def identifier(name: str) -> str:
    if "\0" in name or not name:
        raise InputError(f"{name!r} cannot be a name in SQL. Rename it.")
    return '"' + name.replace('"', '""') + '"'


def literal(value: Any) -> str:
    if isinstance(value, str):
        if "\0" in value:
            raise InputError(f"{value!r} cannot be text in SQL. Correct it, and fit again.")
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | np.integer):
        return str(value)
    if math.isnan(value):
        return "NULL"
    text = repr(float(np.clip(value, -_LARGEST, _LARGEST)))
    return text if "e" in text else f"{text.removesuffix('.0')}e0"  # DuckDB would read 0.5 as a short decimal


def is_constant(value: Any, constant: Any) -> bool:
    return not isinstance(value, Sql) and bool(value == constant)


def condition(template: str, *arguments: Any) -> Sql:
    return Sql(template, *arguments, is_number=False)


def compare(left: Any, sign: str, right: Any) -> Sql | bool:
    if not isinstance(right, Sql):
        if math.isnan(right):
            return False
        if abs(right) < 1e15 and right == int(right):
            right = int(right)
    return condition(f"{{}} {sign} {{}}", left, right)


def either(left: Any, right: Any) -> Any:
    if not isinstance(left, Sql):
        return bool(left) or right
    if not isinstance(right, Sql):
        return bool(right) or left
    return condition("({} OR {})", left, right)


def both(left: Any, right: Any) -> Any:
    if not isinstance(left, Sql):
        return bool(left) and right
    if not isinstance(right, Sql):
        return bool(right) and left
    return condition("({} AND {})", left, right)


def is_among(value: Sql, options: Sequence[Any]) -> Sql:
    return condition(f"{{}} IN ({', '.join(['{}'] * len(options))})", value, *options)


def case(branches: Iterable[tuple[Any, Any]], otherwise: Any, gap: str = " ") -> Any:
    """The result of the first branch whose condition holds. `gap` is the white space before each branch."""
    arguments = []
    for holds, result in branches:
        if is_constant(holds, True):
            otherwise = result
            break
        if isinstance(holds, Sql):
            arguments += [holds, result]
    if not arguments:
        return otherwise
    template = "CASE" + f"{gap}WHEN {{}} THEN {{}}" * (len(arguments) // 2) + f"{gap}ELSE {{}} END"
    is_number = otherwise.is_number if isinstance(otherwise, Sql) else isinstance(otherwise, float)
    return Sql(template, *arguments, otherwise, is_number=is_number)


def pick(index: Sql, options: Sequence[Any]) -> Any:
    """The constant at this position. The commonest one needs no branch."""
    texts = list(map(literal, options))
    commonest, _ = Counter(texts).most_common(1)[0]
    branches = [(compare(index, "=", place), options[place]) for place, text in enumerate(texts) if text != commonest]
    return case(branches, options[texts.index(commonest)])


def add(terms: Iterable[Any], gap: str = " ") -> Any:
    terms = list(terms)
    constant = sum(term for term in terms if not isinstance(term, Sql))
    varying: list[Any] = [term for term in terms if isinstance(term, Sql)]
    if constant or not varying:
        varying.append(constant)
    while len(varying) > 1:
        brackets = [
            varying[start : start + _TERMS_IN_A_BRACKET] for start in range(0, len(varying), _TERMS_IN_A_BRACKET)
        ]
        varying = [Sql("(" + f"{gap}+ ".join(["{}"] * len(bracket)) + ")", *bracket) for bracket in brackets]
    return varying[0]


def subtract(left: Any, right: Any) -> Any:
    return Sql("({} - {})", left, right) if isinstance(right, Sql) else add([left, -right])


def multiply(left: Any, right: Any) -> Any:
    if isinstance(left, Sql) and isinstance(right, Sql):
        return Sql("({} * {})", left, right)
    factor, other = (right, left) if isinstance(left, Sql) else (left, right)
    if not isinstance(other, Sql):
        return factor * other
    if factor in (0, 1):
        return other if factor else 0.0
    return Sql("({} * {})", factor, other)


def clip(value: Any, low: Any = -math.inf, high: Any = math.inf) -> Any:
    """SQLite has no GREATEST and no LEAST."""
    branches = []
    if not is_constant(low, -math.inf):
        branches.append((compare(value, "<", low), low))
    if not is_constant(high, math.inf):
        branches.append((compare(value, ">", high), high))
    return case(branches, value)
