"""Finding a table's header, and finding columns by names as people type them."""

import statistics
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from mt_bench.errors import InputError, unknown

Record = tuple[int, Sequence[Any]]  # a row's number in the file, from 1, and its cells


class Merge(NamedTuple):
    """A merged range with both its ends: rows by their numbers in the file, and columns from 0."""

    top: int
    bottom: int
    left: int
    right: int


def tidy(name: object) -> str:
    return "" if name is None else " ".join(unicodedata.normalize("NFC", str(name)).split())


def fold(name: object) -> str:
    """Without letter case, padding, or the choice between a space and an underscore."""
    return tidy(tidy(name).replace("_", " ")).casefold()


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def find_header(records: Sequence[Record], expected: Collection[str], row: int | None) -> tuple[int, int]:
    """The header's position in `records`, and how many of the `expected` names it holds.

    It is the first row with the most expected names. Among equals, a title loses to a row as full as the data's.
    """
    wanted = {fold(name) for name in expected}
    found = [len(wanted & {fold(cell) for cell in cells}) for _, cells in records]
    if row is not None:
        at = next((at for at, (number, _) in enumerate(records) if number >= row), len(records) - 1)
    else:
        filled = [sum(not is_blank(cell) for cell in cells) for _, cells in records]
        usual = statistics.median_high(filled)
        at = max(range(len(records)), key=lambda at: (found[at], filled[at] >= max(usual - 1, min(usual, 2))))
    return at, found[at]


def whole_header(
    records: Sequence[Record], at: int, merges: Sequence[Merge], expected: Collection[str]
) -> tuple[int, int, Sequence[Any]]:
    """The first and last positions of the header that includes `records[at]`, and its cells.

    A header of several rows has its names joined, as Sales over 2023 is "Sales 2023". An `expected` name stays whole.
    """
    merges = [merge for merge in merges if merge.top <= records[-1][0]]
    wanted, top, bottom = {fold(name) for name in expected}, records[at][0], records[at][0]
    for merge in merges:
        if merge.top <= records[at][0] <= merge.bottom and not is_blank(_cell(records, merge.top, merge.left)):
            top, bottom = min(top, merge.top), max(bottom, merge.bottom)
    if groups := _groups_over_names(records, bottom, merges):
        merges, bottom = [*merges, *groups], bottom + 1
    cells = _joined(records, top, bottom, merges, wanted) if top < bottom else records[at][1]
    if any(merge.bottom == top - 1 and merge.left < merge.right for merge in merges):
        # Groups above the names count where the names need them. Otherwise they are titles.
        taller = _joined(records, top - 1, bottom, merges, wanted)
        if _merit(taller, wanted) > _merit(cells, wanted):
            top, cells = top - 1, taller
    inside = [place for place, (number, _) in enumerate(records) if top <= number <= bottom]
    return inside[0], inside[-1], cells


def _cell(records: Sequence[Record], row: int, column: int) -> Any:
    return next((cells[column] for number, cells in records if number == row and column < len(cells)), None)


def _merit(cells: Sequence[Any], wanted: set[str]) -> tuple[int, int]:
    names = [fold(cell) for cell in cells if not is_blank(cell)]
    return len(wanted.intersection(names)), len(set(names)) - len(names)


def _groups_over_names(records: Sequence[Record], row: int, merges: Sequence[Merge]) -> list[Merge]:
    """The cells of `row` that stand over several names in the next row. In a text file, blanks show their reach."""
    width = max((len(cells) for number, cells in records if row <= number <= row + 1), default=0)
    upper, lower, data = ([_cell(records, row + step, at) for at in range(width)] for step in range(3))
    starts = [at for at in range(width) if not is_blank(upper[at])]
    spans = [range(left, end) for left, end in zip(starts, [*starts[1:], width], strict=False)]
    groups = [span for span in spans if len(span) > 1 and not any(is_blank(lower[at]) for at in span)]
    alone = [span[0] for span in spans if span not in groups]
    leaves_gaps = all(is_blank(lower[at]) for at in alone) and not all(is_blank(data[at]) for at in alone)
    is_merged = any(merge.bottom == row and merge.left < merge.right for merge in merges)
    is_words = all(isinstance(cell, str | None) for cell in lower) and not all(isinstance(c, str | None) for c in data)
    if leaves_gaps or (is_merged and is_words):
        return [Merge(row, row, span[0], span[-1]) for span in groups]
    return []


def _joined(records: Sequence[Record], top: int, bottom: int, merges: Sequence[Merge], wanted: set[str]) -> list[str]:
    rows = {number: cells for number, cells in records if top <= number <= bottom}
    width = max(map(len, rows.values()))
    grid = {number: [*map(tidy, cells), *[""] * (width - len(cells))] for number, cells in rows.items()}
    for merge in (merge for merge in merges if merge.top in grid):
        for at in range(merge.left, min(merge.right + 1, width)):
            grid[merge.top][at] = grid[merge.top][merge.left]
    parts = [[part for part in column if part] or [""] for column in zip(*grid.values(), strict=True)]
    lowest = Counter(fold(column[-1]) for column in parts)
    return [
        column[-1] if fold(column[-1]) in wanted and lowest[fold(column[-1])] == 1 else " ".join(column)
        for column in parts
    ]


def column_names(cells: Sequence[Any]) -> list[str]:
    names = [tidy(cell) or f"column {at}" for at, cell in enumerate(cells, 1)]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"The header names the column {name!r} {count} times. Rename or delete the copies, "
                "or give --header-row if another row is the header."
            )
    return names


def find_column(name: object, names: Sequence[str]) -> str | None:
    """The one of `names` that `name` means, exactly or else once both are folded."""
    if tidy(name) in names:
        return tidy(name)
    alike = [known for known in names if fold(known) == fold(name)]
    if len(alike) > 1:
        raise InputError(f"{name!r} could mean the column {alike[0]!r} or {alike[1]!r}. Spell it exactly.")
    return alike[0] if alike else None


def require_column(name: object, names: Sequence[str]) -> str:
    if (found := find_column(name, names)) is None:
        raise unknown("column", name, names)
    return found
