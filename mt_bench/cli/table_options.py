"""The flags with which `fit`, `predict` and `audit` describe a table."""

import argparse
import csv
import dataclasses

from mt_bench.tables.options import DATE_ORDERS, SUMMARY_ROWS, ReadingOptions


def _columns(text: str) -> list[str]:
    """A name that holds a comma goes in double quotes, as in a CSV header."""
    cells = next(csv.reader([" ".join(text.split())], skipinitialspace=True), [])
    if not (names := [name for name in cells if name.strip()]):
        raise argparse.ArgumentTypeError("give one or more columns, separated by commas")
    return names


def add_columns(parser: argparse.ArgumentParser, flag: str, meaning: str) -> None:
    parser.add_argument(flag, type=_columns, action="extend", default=[], metavar="COLUMNS", help=meaning)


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
        "--no-pickle", action="store_true", help="refuse a model that could run code: use it on files from strangers"
    )


def reading_options(arguments: argparse.Namespace) -> ReadingOptions:
    return ReadingOptions(
        **{field.name: getattr(arguments, field.name) for field in dataclasses.fields(ReadingOptions)}
    )
