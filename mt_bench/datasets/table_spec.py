"""The options that describe a user's table, each declared once.

Every field of `TableSpec` is a key of a task file. One that is declared with `option` is also a flag of `mt-bench fit`
and an entry in the docstring of `mt_bench.fit`, and its annotation decides how each of them reads a value.

To add one, declare it here, name it in the signature of `mt_bench.fit`, and use it in `table_task.read_table`.
The command imports this module to show its help, so it must import nothing heavy.
"""

# ruff: noqa: RUF009 (`option` returns a field, so no default is shared)

import copy
import textwrap
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from mt_bench.datasets.split_rule import SplitRule
from mt_bench.tables.options import ReadingOptions

TASK_FILE_SUFFIXES = (".yaml", ".yml")

# The types that an option may have.
Text = str | None
Names = tuple[str, ...]
Number = float | None
Levels = tuple[float, ...] | None
Codes = dict[str, Any]

_SIDE_COLUMNS = "columns that are no features"


def option(
    *,
    default: Any,
    summary: str,
    accepts: str,
    details: str,
    metavar: str | None = None,
    choices: tuple[str, ...] | None = None,
    section: str | None = None,
) -> Any:
    """A field of `TableSpec` that is also a flag and a keyword.

    `metavar`, `summary`, `choices` and `section` are for `--help`. `accepts` and `details` are the type and the
    description in the docstring.
    """
    metadata = {
        "metavar": metavar,
        "summary": summary,
        "accepts": accepts,
        "details": details,
        "choices": choices,
        "section": section,
    }
    return field(default_factory=lambda: copy.copy(default), metadata=metadata)


@dataclass(frozen=True)
class TableSpec:
    """Where a table is, what to predict from it, and how to read and split it."""

    data: Path
    target: str
    name: str = ""
    problem: Literal["regression", "classification"] | None = option(
        default=None,
        summary="default: inferred",
        choices=("regression", "classification"),
        accepts='{"regression", "classification"}, optional',
        details="By default, a target of text, of codes such as 01, or of two whole numbers means classification.",
    )
    positive: Text = option(
        default=None,
        metavar="CLASS",
        summary="of two classes, the one whose probability is constrained",
        accepts="str, optional",
        details="Of two classes, the one whose probability the constraints bind. The default is the one that means "
        "yes, or else the one that sorts last. The choice moves no row between training and testing.",
    )
    features: Names = option(
        default=(),
        metavar="COLUMNS",
        summary="use only these (default: all but ids and constants)",
        accepts="list of str, default=()",
        details="Use only these columns. By default all are used, but for empty, constant and id-like ones.",
    )
    ignore: Names = option(
        default=(),
        metavar="COLUMNS",
        summary="leave these out",
        accepts="list of str, default=()",
        details="Columns to leave out.",
    )
    categorical: Names = option(
        default=(),
        metavar="COLUMNS",
        summary="these hold categories, even if they look like numbers",
        accepts="list of str, default=()",
        details="Columns that hold categories, though they look like numbers or dates.",
    )
    constraints: tuple[Any, ...] = ()
    split: SplitRule = field(default_factory=SplitRule)
    reading: ReadingOptions = field(default_factory=ReadingOptions)
    special: Codes = option(
        default={},
        metavar="COLUMN=CODES",
        summary="values that are codes and no numbers (score=-7,-8), or the range of those that are "
        "(grade=0..7); * is all",
        accepts="dict, optional",
        details="Maps a column to the values that are codes, such as [-7, -8], or to the range of its real values, "
        'such as "0..7". The key `"*"` stands for every column of numbers. No constraint applies to a code.',
    )
    objective: Text = option(
        default=None,
        metavar="NAME",
        summary="squared_error (the default for numbers), poisson, gamma, tweedie, quantile or ordinal",
        accepts='{"squared_error", "poisson", "gamma", "tweedie", "quantile", "ordinal"}, optional',
        details="The loss. The default is squared error for numbers, and log loss for classes.",
    )
    tweedie_power: Number = option(
        default=None,
        metavar="P",
        summary="between 1 and 2 (default: 1.5)",
        accepts="float, optional",
        details='The power of the objective "tweedie", between 1 and 2. The default is 1.5.',
    )
    quantiles: Levels = option(
        default=None,
        metavar="LEVELS",
        summary="default: 0.1,0.5,0.9",
        accepts="float or list of float, optional",
        details='The levels of the objective "quantile", in rising order. The default is 0.1, 0.5 and 0.9.',
    )
    order: Names = option(
        default=(),
        metavar="CLASSES",
        summary="the ordered classes, lowest first",
        accepts="list, default=()",
        details='The classes of the objective "ordinal", lowest first. Text needs it. Numbers go by their value.',
    )
    weight: Text = option(
        default=None,
        metavar="COLUMN",
        summary="how much each row counts",
        section=_SIDE_COLUMNS,
        accepts="str, optional",
        details="The column that says how much each row counts: in training, in every score and in fairness. A row of "
        "weight 0 is left out, and a negative or an empty weight is refused.",
    )
    exposure: Text = option(
        default=None,
        metavar="COLUMN",
        summary="the time or amount over which a count or a cost arose",
        section=_SIDE_COLUMNS,
        accepts="str, optional",
        details="The column with the time or amount, above 0, over which a count or a cost arose. It needs an "
        "objective with a log link. The model learns the rate, and remembers this column's name.",
    )
    offset: Text = option(
        default=None,
        metavar="COLUMN",
        summary="a score that the model corrects, on the scale of the link, such as the logarithm of a tariff",
        section=_SIDE_COLUMNS,
        accepts="str, optional",
        details="The column with a score to which the model's own is added: a prediction, under a log link its "
        "logarithm, or for two classes the log-odds of the positive one. New rows need this column too.",
    )
    incumbent: Text = option(
        default=None,
        metavar="COLUMN",
        summary="today's score or premium, which is a rival and never an input",
        section=_SIDE_COLUMNS,
        accepts="str, optional",
        details="The column with today's score or premium, on any scale. It is never an input. The model's loss is "
        "compared with its own, on the same held-out rows.",
    )
    group: Text = option(
        default=None,
        metavar="COLUMN",
        summary="rows that belong together, such as a customer's",
        section=_SIDE_COLUMNS,
        accepts="str, optional",
        details="The column that names rows which belong together, such as a customer's. Every split keeps a group "
        "whole, and intervals resample whole groups. At least seven groups must remain for training.",
    )
    protected: Names = option(
        default=(),
        metavar="COLUMNS",
        summary="columns that the model never sees, by whose groups it is measured",
        section=_SIDE_COLUMNS,
        accepts="list of str, default=()",
        details="Columns that the model never sees, and by whose groups the report measures its fairness.",
    )
    favourable: Text = option(
        default=None,
        metavar="CLASS",
        summary="the class that a person hopes for, such as good",
        section=_SIDE_COLUMNS,
        accepts="str or int, optional",
        details="The class that a person hopes for. A fairness table of classes needs it, and it makes a row's "
        "reasons those that count against it.",
    )
    threshold: Number = option(
        default=None,
        metavar="P",
        summary="the probability from which the positive class is predicted (default: the model's, or above 0.5)",
        section=_SIDE_COLUMNS,
        accepts="float, optional",
        details="The probability from which the positive class is predicted, wherever the model is used. By "
        "default it is predicted above a half.",
    )


TABLE_OPTIONS: dict[str, Field[Any]] = {declared.name: declared for declared in fields(TableSpec) if declared.metadata}


def options_docstring() -> str:
    """A NumPy-style section of parameters, with an entry for each of the `TABLE_OPTIONS`."""
    lines = ["Parameters", "----------"]
    for name, declared in TABLE_OPTIONS.items():
        lines.append(f"{name} : {declared.metadata['accepts']}")
        lines += textwrap.wrap(declared.metadata["details"], 116, initial_indent="    ", subsequent_indent="    ")
    return "\n" + "\n".join(lines)
