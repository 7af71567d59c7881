"""Laying expressions out as one query.

What is used twice, is deeply nested or has a name becomes a column of a *step*: a subquery that the next one reads.
The steps are materialised, or a database would copy such an expression into each place that uses it.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from mt_bench.exporting.sql.expressions import Sql, identifier, literal, verbatim
from mt_bench.exporting.sql.graph import too_large
from mt_bench.exporting.sql.inputs import SOURCE

_MOST_NESTING = 8  # older releases of SQLite have a short stack
_MOST_COLUMNS = 1600  # in a step, for PostgreSQL
_MOST_STEPS = 120
_LONGEST_NAME = 50  # in bytes. PostgreSQL cuts a name at 63


def query(outputs: Mapping[str, Any], table: str, kept: Sequence[str]) -> str:
    """The SELECT of the `kept` columns of `table`, as they are, and of the `outputs`."""
    passed_on = {name: Sql("{}", verbatim(f"{SOURCE}.{identifier(name)}"), is_number=False, name=name) for name in kept}
    result = passed_on | dict(outputs)
    layout = _Layout(list(result.values()))

    source = ".".join(map(identifier, table.split("."))) + f" AS {SOURCE}"
    steps = []
    for number, columns in enumerate(layout.steps(), 1):
        steps.append(f"mt_step_{number} AS MATERIALIZED (\n{_select(columns, source)}\n)")
        source = f"mt_step_{number}"
    last = _select([f"{layout.typed_text(value)} AS {identifier(name)}" for name, value in result.items()], source)
    return ("WITH " + ",\n".join(steps) + "\n" if steps else "") + last + "\n"


def _select(columns: list[str], source: str) -> str:
    if len(columns) > _MOST_COLUMNS:
        raise too_large(f"it needs over {_MOST_COLUMNS:,} columns at once")
    return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"


class _Layout:
    """Which expressions get a column, under which name, and in which step."""

    def __init__(self, roots: list[Any]) -> None:
        self._names: dict[Sql, str] = {}
        self._step_of: dict[Sql, int] = {}
        self._last_read: dict[Sql, int] = defaultdict(int)  # the latest step that reads each column
        self._taken: set[str] = set()

        n_uses = _count_uses(roots)
        nesting: dict[Sql, int] = {}
        reads: dict[Sql, set[Sql]] = {}  # the columns in an expression's text
        for expression in sorted(n_uses, key=lambda expression: expression.serial_number):
            arguments = _expressions(expression.arguments)
            nesting[expression] = 1 + max((nesting[argument] for argument in arguments), default=0)
            reads[expression] = set().union(*(reads[argument] for argument in arguments))
            is_shared = n_uses[expression] > 1 and bool(expression.arguments)
            if expression.name or is_shared or nesting[expression] > _MOST_NESTING:
                self._add_column(expression, reads[expression])
                nesting[expression] = 0
                reads[expression] = {expression}
        self._n_steps = max(self._step_of.values(), default=0)
        if self._n_steps > _MOST_STEPS:
            raise too_large(f"it needs over {_MOST_STEPS} steps")
        for root in _expressions(roots):
            self._last_read |= dict.fromkeys(reads[root], self._n_steps + 1)

    def _add_column(self, expression: Sql, columns_read: set[Sql]) -> None:
        step = 1 + max((self._step_of[column] for column in columns_read), default=0)
        self._step_of[expression] = step
        for column in columns_read:
            self._last_read[column] = max(self._last_read[column], step)
        name = expression.name.encode()[:_LONGEST_NAME].decode(errors="ignore")
        if not name or name.casefold() in self._taken:
            name += f"_{len(self._names)}"
        while name.casefold() in self._taken:
            name += "_"
        self._taken.add(name.casefold())
        self._names[expression] = identifier(name)

    def steps(self) -> list[list[str]]:
        """Each step's columns: those that it passes on, and its own."""
        steps: list[list[str]] = [[] for _ in range(self._n_steps)]
        for expression, name in self._names.items():
            step = self._step_of[expression]
            steps[step - 1].append(f"{_typed(self._written_out(expression), expression.is_number)} AS {name}")
            for later in range(step + 1, self._last_read[expression]):
                steps[later - 1].append(name)
        return steps

    def typed_text(self, value: Any) -> str:
        is_number = value.is_number if isinstance(value, Sql) else isinstance(value, float)
        return _typed(self._text(value), is_number and value not in self._names)

    def _text(self, value: Any) -> str:
        if not isinstance(value, Sql):
            return literal(value)
        return self._names.get(value) or self._written_out(value)

    def _written_out(self, expression: Sql) -> str:
        return expression.template.format(*map(self._text, expression.arguments))


def _typed(text: str, is_number: bool) -> str:
    """PostgreSQL takes literals for exact decimals, which are slow and come back as another type."""
    return f"CAST({text} AS DOUBLE PRECISION)" if is_number else text


def _expressions(values: Sequence[Any]) -> list[Sql]:
    return [value for value in values if isinstance(value, Sql)]


def _count_uses(roots: list[Any]) -> Counter[Sql]:
    n_uses: Counter[Sql] = Counter()
    waiting = _expressions(roots)
    while waiting:
        expression = waiting.pop()
        n_uses[expression] += 1
        if n_uses[expression] == 1:
            waiting += _expressions(expression.arguments)
    return n_uses
