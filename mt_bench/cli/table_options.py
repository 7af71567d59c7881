"""The flags with which `fit`, `predict` and `audit` describe a table."""

import argparse
import csv
import dataclasses
from typing import Any

from mt_bench.errors import InputError
from mt_bench.tables.options import DATE_ORDERS, SUMMARY_ROWS, ReadingOptions


def _columns(text: str) -> list[str]:
    """A name that holds a comma goes in double quotes, as in a CSV header."""
    cells = next(csv.reader([" ".join(text.split())], skipinitialspace=True), [])
    if not (names := [name for name in cells if name.strip()]):
        raise argparse.ArgumentTypeError("give one or more columns, separated by commas")
    return names


def add_columns(parser: argparse.ArgumentParser, flag: str, meaning: str, metavar: str = "COLUMNS") -> None:
    parser.add_argument(flag, type=_columns, action="extend", default=[], metavar=metavar, help=meaning)


def _range(text: str) -> tuple[float | None, float | None]:
    try:
        low, high = (float(end) if end.strip() else None for end in text.split(".."))
    except ValueError:
        raise argparse.ArgumentTypeError(f"write a range as 0..1.5, 0.. or ..1.5, not as {text!r}") from None
    return low, high


def _slope(text: str) -> tuple[str, float | None, float | None]:
    column, _, ends = text.rpartition("=")
    if not column.strip():
        raise argparse.ArgumentTypeError("give a column and the range of its slope, as in price=-2..0")
    return column.strip(), *_range(ends)


def add_limits(parser: argparse.ArgumentParser) -> None:
    """The constraints that are no plain direction."""
    meaning = "the range of the prediction or probability; for a low end under 0, write --bounded=-1..1"
    parser.add_argument("--bounded", type=_range, metavar="LOW..HIGH", help=meaning)
    meaning = "the range of the prediction's change for one unit of the column"
    parser.add_argument("--slope", type=_slope, action="append", default=[], metavar="COLUMN=LOW..HIGH", help=meaning)
    meaning = "bound the disparity between the groups of this column, or of the intersection of several; repeatable"
    parser.add_argument("--didi", type=_columns, action="append", default=[], metavar="COLUMNS", help=meaning)
    parser.add_argument("--didi-ratio", type=float, metavar="R", help="to this share of the labels' (default: 0.2)")
    meaning = "whether it counts a classifier's classes or its probabilities (default: class)"
    parser.add_argument("--didi-scale", choices=("class", "probability"), help=meaning)


def limits(arguments: argparse.Namespace) -> list[Any]:
    from mt_bench.constraints import DIDI, Bounded, Slope

    given = {name: value for name in ("ratio", "scale") if (value := getattr(arguments, f"didi_{name}")) is not None}
    if given and not arguments.didi:
        raise InputError(f"--didi-{next(iter(given))} belongs to --didi. Name a column there, or leave it out.")
    bounded = [Bounded(*arguments.bounded)] if arguments.bounded else []
    return [*bounded, *(Slope(*own) for own in arguments.slope), *(DIDI(tuple(own), **given) for own in arguments.didi)]


def add_beside(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("columns that are no features")
    group.add_argument("--weight", metavar="COLUMN", help="how much each row counts")
    group.add_argument("--exposure", metavar="COLUMN", help="the time or amount over which a count or a cost arose")
    group.add_argument("--group", metavar="COLUMN", help="rows that belong together, such as a customer's")
    meaning = "columns that the model never sees, by whose groups it is measured"
    group.add_argument("--protected", type=_columns, action="extend", default=[], metavar="COLUMNS", help=meaning)
    group.add_argument("--favourable", metavar="CLASS", help="the class that a person hopes for, such as good")
    meaning = "the probability from which the positive class is predicted (default: the model's, or above 0.5)"
    group.add_argument("--threshold", type=float, metavar="P", help=meaning)


def add_directions(parser: argparse.ArgumentParser) -> None:
    add_columns(parser, "--increasing", "a higher value in these must never lower the prediction")
    add_columns(parser, "--decreasing", "a higher value in these must never raise the prediction")


def _special(text: str) -> tuple[str, str]:
    column, _, codes = text.rpartition("=")
    if not column.strip():
        raise argparse.ArgumentTypeError(
            "give a column and its codes, as in score=-7,-8, or its range, as in grade=0..7"
        )
    return column.strip(), codes


def add_special(parser: argparse.ArgumentParser) -> None:
    meaning = (
        "values that are codes and no numbers (score=-7,-8), or the range of those that are (grade=0..7); * is all"
    )
    parser.add_argument("--special", type=_special, action="append", default=[], metavar="COLUMN=CODES", help=meaning)


def add_reading(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the file", "Needed only where the file is ambiguous.")
    group.add_argument("--separator", metavar="CHARACTER", help="between cells: one character, or tab")
    group.add_argument("--encoding", metavar="NAME", help="if it is not UTF-8, UTF-16 or Windows-1252")
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook")
    group.add_argument("--header-row", type=int, metavar="N", help="the row of the column names, from 1")
    group.add_argument("--footer-rows", type=int, metavar="N", help="rows of totals or notes to leave out at the end")
    group.add_argument("--decimal", metavar="{point,comma}", help="the decimal mark")
    group.add_argument("--dates", choices=DATE_ORDERS, help="how to read 01/02/2024 and 24-01-25")
    group.add_argument("--missing", action="append", metavar="TEXT", help="another mark for a missing value")
    group.add_argument("--not-missing", action="append", metavar="TEXT", help="a usual mark, such as NA, is a category")
    group.add_argument("--summary-rows", choices=SUMMARY_ROWS, help="what to do with subtotals, totals and averages")


def add_model(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("model", metavar="MODEL", help=meaning)
    parser.add_argument(
        "--pickle",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="load a model that holds a pickle, which can run any code: only for a model that you trust",
    )


def reading_options(arguments: argparse.Namespace) -> ReadingOptions:
    return ReadingOptions(
        **{field.name: getattr(arguments, field.name) for field in dataclasses.fields(ReadingOptions)}
    )
