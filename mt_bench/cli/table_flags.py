"""The flags with which `fit`, `predict` and `audit` describe a table, its constraints and a model."""

import argparse
import csv
from collections.abc import Iterable
from typing import Any

from mt_bench.cli import options
from mt_bench.datasets.table_spec import TABLE_OPTIONS, Codes, Levels, Names, Number
from mt_bench.errors import InputError
from mt_bench.tables.options import DATE_ORDERS, SUMMARY_ROWS, ReadingOptions


def _parse_columns(text: str) -> list[str]:
    """A name that holds a comma goes in double quotes, as in a CSV header."""
    one_line = " ".join(text.split())
    cells = next(csv.reader([one_line], skipinitialspace=True), [])
    names = [name for name in cells if name.strip()]
    if not names:
        raise argparse.ArgumentTypeError("give one or more columns, separated by commas")
    return names


def _parse_levels(text: str) -> list[float]:
    try:
        return [float(word[:-1]) / 100 if word.endswith("%") else float(word) for word in options.names(text)]
    except ValueError:
        raise argparse.ArgumentTypeError(f"write the quantiles as 0.1,0.5,0.9, not as {text!r}") from None


def _parse_codes(text: str) -> tuple[str, str]:
    column, _, codes = text.rpartition("=")
    if not column.strip():
        raise argparse.ArgumentTypeError(
            "give a column and its codes, as in score=-7,-8, or its range, as in grade=0..7"
        )
    return column.strip(), codes


def _parse_range(text: str) -> tuple[float | None, float | None]:
    try:
        low, high = (float(end) if end.strip() else None for end in text.split(".."))
    except ValueError:
        raise argparse.ArgumentTypeError(f"write a range as 0..1.5, 0.. or ..1.5, not as {text!r}") from None
    return low, high


def _parse_slope(text: str) -> tuple[str, float | None, float | None]:
    column, _, ends = text.rpartition("=")
    if not column.strip():
        raise argparse.ArgumentTypeError("give a column and the range of its slope, as in price=-2..0")
    low, high = _parse_range(ends)
    return column.strip(), low, high


# How argparse reads a table option, by its annotation in `TableSpec`. Any other is plain text.
_PARSING: dict[Any, dict[str, Any]] = {
    Names: {"type": _parse_columns, "action": "extend", "default": []},
    Number: {"type": float},
    Levels: {"type": _parse_levels},
    Codes: {"type": _parse_codes, "action": "append", "default": []},
}


def add_table_options(parser: argparse.ArgumentParser, names: Iterable[str] = TABLE_OPTIONS) -> None:
    """A flag for each of these options of `TableSpec`, as it is declared there."""
    sections: dict[str | None, Any] = {None: parser}
    for name in names:
        declared = TABLE_OPTIONS[name]
        title = declared.metadata["section"]
        if title not in sections:
            sections[title] = parser.add_argument_group(title)
        sections[title].add_argument(
            _flag(name),
            metavar=declared.metadata["metavar"],
            choices=declared.metadata["choices"],
            help=declared.metadata["summary"],
            **_PARSING.get(declared.type, {}),
        )


def add_list(parser: argparse._ActionsContainer, flag: str, summary: str, metavar: str = "COLUMNS") -> None:
    """A flag that takes names with commas between them, and may be repeated."""
    parser.add_argument(flag, metavar=metavar, help=summary, **_PARSING[Names])


def add_constraints(parser: argparse.ArgumentParser) -> None:
    add_list(parser, "--increasing", "a higher value in these must never lower the prediction")
    add_list(parser, "--decreasing", "a higher value in these must never raise the prediction")
    add_list(
        parser, "--peak", "the prediction rises and then falls in these; hour=17 fixes where, or else it is learnt"
    )
    add_list(parser, "--valley", "the prediction falls and then rises in these; age=55 fixes where")
    add_list(parser, "--concave", "the slope never rises in these; of the log-odds or the logarithm under such a link")
    add_list(
        parser, "--convex", "the slope never falls in these, on the same scale; age=18..65 limits either to a range"
    )
    parser.add_argument(
        "--interactions",
        type=_parse_columns,
        action="append",
        metavar="COLUMNS",
        help="only the columns of one such group interact; repeatable; the word none makes the model additive",
    )
    parser.add_argument(
        "--bounded",
        type=_parse_range,
        metavar="LOW..HIGH",
        help="the range of the prediction or probability; for a low end under 0, write --bounded=-1..1",
    )
    parser.add_argument(
        "--slope",
        type=_parse_slope,
        action="append",
        default=[],
        metavar="COLUMN=LOW..HIGH",
        help="the range of the prediction's change for one unit of the column",
    )
    _add_fairness(parser)


def _add_fairness(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("fairness bounds", "Each is repeatable. Several columns mean their intersection.")

    def add_bound(flag: str, summary: str, metavar: str = "COLUMNS") -> None:
        group.add_argument(flag, type=_parse_columns, action="append", default=[], metavar=metavar, help=summary)

    def add_scale(flag: str) -> None:
        summary = "whether that counts a classifier's classes or its probabilities (default: class)"
        group.add_argument(flag, choices=("class", "probability"), help=summary)

    add_bound("--didi", "bound the disparity between the groups of this column")
    group.add_argument("--didi-ratio", type=float, metavar="R", help="to this share of the labels' (default: 0.2)")
    add_scale("--didi-scale")
    add_bound("--gedi", "bound the trend along this number, such as an age", metavar="COLUMN")
    group.add_argument("--gedi-ratio", type=float, metavar="R", help="to this share of the labels' (default: 0.2)")
    group.add_argument("--gedi-degree", type=int, metavar="K", help="of the trend's polynomial, 1 to 5 (default: 1)")
    add_scale("--gedi-scale")
    add_bound("--equal-opportunity", "rows whose label is --favourable get that class at a like rate in each group")
    add_bound("--equalized-odds", "rows that share a label get each class at a like rate in each group")
    group.add_argument("--rate-gap", type=float, metavar="G", help="by how much such rates may differ (default: 0.02)")
    add_scale("--rate-scale")


def other_constraints(arguments: argparse.Namespace) -> list[Any]:
    """The constraints of `add_constraints`, but for those that `workflows.shape_flags` makes."""
    from mt_bench.constraints import Bounded, Slope

    constraints: list[Any] = []
    if arguments.bounded:
        low, high = arguments.bounded
        constraints.append(Bounded(low, high))
    constraints += [Slope(column, low, high) for column, low, high in arguments.slope]
    return constraints + _fairness_constraints(arguments)


# For each flag that sets an option of fairness bounds: that option, and the flags of the bounds that have it.
_FAIRNESS_OPTIONS = {
    "didi_ratio": ("ratio", ["didi"]),
    "didi_scale": ("scale", ["didi"]),
    "gedi_ratio": ("ratio", ["gedi"]),
    "gedi_degree": ("degree", ["gedi"]),
    "gedi_scale": ("scale", ["gedi"]),
    "rate_gap": ("gap", ["equal_opportunity", "equalized_odds"]),
    "rate_scale": ("scale", ["equal_opportunity", "equalized_odds"]),
}


def _fairness_constraints(arguments: argparse.Namespace) -> list[Any]:
    from mt_bench.constraints import DIDI, EqualizedOdds, EqualOpportunity, GeDI

    kinds: dict[str, Any] = {
        "didi": DIDI,
        "gedi": GeDI,
        "equal_opportunity": EqualOpportunity,
        "equalized_odds": EqualizedOdds,
    }
    given = vars(arguments)
    settings: dict[str, dict[str, Any]] = {bound: {} for bound in kinds}
    for name, (option, bounds) in _FAIRNESS_OPTIONS.items():
        if given[name] is None:
            continue
        if not any(given[bound] for bound in bounds):
            owners = " or ".join(map(_flag, bounds))
            raise InputError(f"{_flag(name)} belongs to {owners}. Name a column there, or leave it out.")
        for bound in bounds:
            settings[bound][option] = given[name]
    return [kind(tuple(columns), **settings[bound]) for bound, kind in kinds.items() for columns in given[bound]]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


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


def reading_options(arguments: argparse.Namespace) -> ReadingOptions:
    return options.from_flags(ReadingOptions, arguments)


def add_model(parser: argparse.ArgumentParser, summary: str) -> None:
    parser.add_argument("model", metavar="MODEL", help=summary)
    parser.add_argument(
        "--pickle",
        action=argparse.BooleanOptionalAction,
        default=False,
        help="load a model that holds a pickle, which can run any code: only for a model that you trust",
    )
