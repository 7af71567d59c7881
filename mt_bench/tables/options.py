"""The options that settle what a file leaves ambiguous. Each is a flag, and a key under `reading` in a task file."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from mt_bench.errors import InputError, require_choice, require_number

_NAMED_CHARACTERS = {"comma": ",", "point": ".", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "?", ".")  # the usual marks, in any letter case
DATE_ORDERS = ("day-first", "month-first", "year-first")
SUMMARY_ROWS = ("drop", "keep")


@dataclass(frozen=True)
class ReadingOptions:
    """None means that the file decides. `header_row` counts from 1.

    `missing` adds to the usual marks, and `not_missing` makes one of them a category, as NA is among regions.
    """

    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    footer_rows: int | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    summary_rows: str | None = None

    def __post_init__(self) -> None:
        for name in ("separator", "decimal"):
            given = getattr(self, name)
            object.__setattr__(self, name, _NAMED_CHARACTERS.get(given, given))
        for name in ("missing", "not_missing"):
            marks = getattr(self, name) or ()
            object.__setattr__(self, name, (marks,) if isinstance(marks, str) else tuple(map(str, marks)))
        self._check()

    def _check(self) -> None:
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"The separator {self.separator!r} cannot be used. Give one character, or the word tab.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be point or comma, not {self.decimal!r}.")
        if self.dates is not None:
            require_choice("date order", self.dates, DATE_ORDERS)
        if self.summary_rows is not None:
            require_choice("treatment of summary rows", self.summary_rows, SUMMARY_ROWS)
        for word in self.not_missing:
            if word.lower() not in MISSING[1:]:
                raise InputError(f"{word!r} is no usual mark for a missing value, so leave it out of --not-missing.")
            if word.lower() in (mark.strip().lower() for mark in self.missing):
                raise InputError(f"{word!r} is named both by --missing and by --not-missing. Keep one.")
        if self.header_row is not None:
            require_number("The header row", self.header_row, 1, whole=True)
        if self.footer_rows is not None:
            require_number("The number of footer rows", self.footer_rows, 0, whole=True)

    def over(self, base: "ReadingOptions") -> "ReadingOptions":
        """These options where they are given, and otherwise those of `base`. The marks of both count."""
        given: dict[str, Any] = {name: value for name, value in asdict(self).items() if value is not None}
        given["missing"] = base.missing + self.missing
        given["not_missing"] = base.not_missing + self.not_missing
        return replace(base, **given)
