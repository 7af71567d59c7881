"""Numbers, dates and lists as people read them, and any text as Markdown shows it."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd


def number(value: float, digits: int = 4) -> str:
    """With so many significant digits, but never cut short before the point. NaN is empty."""
    if pd.isna(value):
        return ""
    if abs(value) >= 10**digits:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def in_words(value: Any) -> str:
    """A table's cell as a sentence quotes it: a date without its midnight, and a number without noise."""
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e5 <= abs(float(value)) < 1e15 else f"{value:.6g}"
    return str(value)


def percentage(share: float) -> str:
    """Never "0%" or "100%" for a share that is not quite that."""
    if pd.isna(share):
        return ""
    digits = 3 if share >= 0.1 else 2
    shown = np.format_float_positional(100 * share, precision=digits, fractional=False, trim="-")
    return ">99.9%" if shown == "100" and share < 1 else f"{shown}%"


def listed(names: Iterable[object], most: int | None = None) -> str:
    """Such as "a, b and c", or with `most` "a, b and 7 more"."""
    words = list(map(str, names))
    if most is not None and len(words) > most:
        n_left_out = len(words) - (most - 1)
        words = [*words[: most - 1], f"{n_left_out:,} more"]
    all_but_last = ", ".join(words[:-1])
    return " and ".join(filter(None, [all_but_last, *words[-1:]]))


def escape_markdown(text: object) -> str:
    """The text on one line, with its markup escaped. An underscore inside a word is no markup."""
    flat = " ".join(str(text).split())
    return re.sub(r"([\\`*\[\]<>|&#$~!]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", flat)


def markdown_table(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join("| " + " | ".join(map(escape_markdown, row)) + " |" for row in rows)
