"""How large a user's table may be."""

from pathlib import Path

from mt_bench.errors import InputError

MAX_BYTES = 1_000_000_000  # once unpacked
MAX_ROWS = 5_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000


def most_rows(n_columns: int) -> int:
    return min(MAX_ROWS, MAX_CELLS // n_columns)


def require_size(path: Path, *, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    for count, limit, unit, fix in (
        (size, MAX_BYTES, "bytes", "Use a sample of its rows"),
        (rows, MAX_ROWS, "rows", "Use a sample of them"),
        (columns, MAX_COLUMNS, "columns", "Keep those that the model needs"),
        (rows * columns, MAX_CELLS, "cells", "Use fewer rows or columns"),
    ):
        if count > limit:
            raise InputError(f"{path} has more than {limit:,} {unit}, which is the limit. {fix}.")
