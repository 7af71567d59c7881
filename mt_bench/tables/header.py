"""Finding a table's header, and finding columns by names as people type them."""

import statistics
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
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
    """A name in one Unicode form, with single spaces inside it and none around it."""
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
    n_expected = [len(wanted.intersection(map(fold, cells))) for _, cells in records]
    if row is not None:
        from_that_row = (position for position, (number, _) in enumerate(records) if number >= row)
        header = next(from_that_row, len(records) - 1)
    else:
        n_filled = [sum(not is_blank(cell) for cell in cells) for _, cells in records]
        usual = statistics.median_high(n_filled)
        enough = max(usual - 1, min(usual, 2))
        header = max(range(len(records)), key=lambda position: (n_expected[position], n_filled[position] >= enough))
    return header, n_expected[header]


def whole_header(
    records: Sequence[Record], position: int, merges: Sequence[Merge], expected: Collection[str]
) -> tuple[int, int, Sequence[Any]]:
    """The first and last positions of the header that includes `records[position]`, and its cells.

    A header of several rows has its names joined, as Sales over 2023 is "Sales 2023". An `expected` name stays whole.
    """
    merges = [merge for merge in merges if merge.top <= records[-1][0]]
    wanted = {fold(name) for name in expected}
    row, cells = records[position]
    top = bottom = row
    for merge in merges:
        if merge.top <= row <= merge.bottom and not is_blank(_cell(records, merge.top, merge.left)):
            top = min(top, merge.top)
            bottom = max(bottom, merge.bottom)
    groups = _groups_over_names(records, bottom, merges)
    if groups:
        merges = [*merges, *groups]
        bottom += 1
    if top < bottom:
        cells = _joined(records, top, bottom, merges, wanted)
    if _has_wide_merge(merges, top - 1):
        # Groups above the names count where the names need them. Otherwise they are titles.
        taller = _joined(records, top - 1, bottom, merges, wanted)
        if _merit(taller, wanted) > _merit(cells, wanted):
            top -= 1
            cells = taller
    inside = [index for index, (number, _) in enumerate(records) if top <= number <= bottom]
    return inside[0], inside[-1], cells


def _has_wide_merge(merges: Sequence[Merge], row: int) -> bool:
    """Whether a range over several columns ends in this row."""
    return any(merge.bottom == row and merge.left < merge.right for merge in merges)


def _is_all_text(cells: Sequence[Any]) -> bool:
    return all(isinstance(cell, str | None) for cell in cells)


def _cell(records: Sequence[Record], row: int, column: int) -> Any:
    return next((cells[column] for number, cells in records if number == row and column < len(cells)), None)


def _merit(cells: Sequence[Any], wanted: set[str]) -> tuple[int, int]:
    """A header is better with more of the wanted names, and then with fewer repeats."""
    names = [fold(cell) for cell in cells if not is_blank(cell)]
    return len(wanted.intersection(names)), len(set(names)) - len(names)


def _groups_over_names(records: Sequence[Record], row: int, merges: Sequence[Merge]) -> list[Merge]:
    """The cells of `row` that stand over several names in the next row. In a text file, blanks show their reach."""
    width = max((len(cells) for number, cells in records if row <= number <= row + 1), default=0)
    upper = [_cell(records, row, column) for column in range(width)]
    lower = [_cell(records, row + 1, column) for column in range(width)]
    data = [_cell(records, row + 2, column) for column in range(width)]

    # Each upper cell reaches to the next one that is filled.
    starts = [column for column in range(width) if not is_blank(upper[column])]
    spans = [range(left, end) for left, end in pairwise([*starts, width])]
    groups = [span for span in spans if len(span) > 1 and not any(is_blank(lower[column]) for column in span)]
    ungrouped = [span[0] for span in spans if span not in groups]

    # A second row of names is blank under the ungrouped ones, or is all text over data that is not.
    is_blank_below = all(is_blank(lower[column]) for column in ungrouped)
    has_data_below = not all(is_blank(data[column]) for column in ungrouped)
    is_text_over_data = _is_all_text(lower) and not _is_all_text(data)
    if (is_blank_below and has_data_below) or (_has_wide_merge(merges, row) and is_text_over_data):
        return [Merge(row, row, span[0], span[-1]) for span in groups]
    return []


def _joined(records: Sequence[Record], top: int, bottom: int, merges: Sequence[Merge], wanted: set[str]) -> list[str]:
    """One name for each column of the rows from `top` to `bottom`."""
    grid = {number: list(map(tidy, cells)) for number, cells in records if top <= number <= bottom}
    width = max(map(len, grid.values()))
    for cells in grid.values():
        cells += [""] * (width - len(cells))
    for merge in merges:
        if merge.top in grid:
            for column in range(merge.left, min(merge.right + 1, width)):
                grid[merge.top][column] = grid[merge.top][merge.left]

    stacks = [list(filter(None, stack)) or [""] for stack in zip(*grid.values(), strict=True)]
    lowest_counts = Counter(fold(stack[-1]) for stack in stacks)
    names = []
    for stack in stacks:
        lowest = fold(stack[-1])
        stands_alone = lowest in wanted and lowest_counts[lowest] == 1
        names.append(stack[-1] if stands_alone else " ".join(stack))
    return names


def column_names(cells: Sequence[Any]) -> list[str]:
    names = [tidy(cell) or f"column {number}" for number, cell in enumerate(cells, 1)]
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
    column = find_column(name, names)
    if column is None:
        raise unknown("column", name, names)
    return column
