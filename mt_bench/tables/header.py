"""Finding a table's header, and finding columns by names as people type them."""

import statistics
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from mt_bench.errors import InputError, unknown

Record = tuple[int, Sequence[Any]]  # a row's number in the file, from 1, and its cells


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
