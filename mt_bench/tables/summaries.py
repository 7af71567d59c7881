"""Rows of totals, subtotals and averages. A word proves little, as Average is also a grade, so sums are checked."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from mt_bench._utils.arrays import Array
from mt_bench.tables.header import fold
from mt_bench.tables.spellings import read_numbers

_CERTAIN = "grand total|sub[- ]?totals?|zwischensumme|gesamtsumme|gesamtergebnis|sous-total|total général|subtotaal"
_TOTAL = "totals?|sum|summe|gesamt|totale"
_OTHERS = (
    "totaal|totalt|totaux|insgesamt|ergebnis|somme|somma|suma|summa|soma|razem|celkem|toplam|итого|всего|合计|合計|小计|小計|"
    "总计|総計|all|overall|result|average|avg|mean|median|mittelwert|durchschnitt|moyenne|media|média|promedio|gemiddelde|"
    "среднее|平均|min|minimum|max|maximum|count"
)
_WORD = f"{_CERTAIN}|{_TOTAL}|{_OTHERS}"
_LABEL = rf"(?:^|[\s(*_-])(?:{_WORD})(?:$|[\s:.,()*_-])"
_NAMED: dict[str, Callable[[Array], Any]] = {"min": np.min, "max": np.max, "median": np.median, "count": len}
_CLEAR = 5e-5  # the chance given to a sum that lies beyond every ordinary value
_ROWS_TRIED = 30  # of those that share a label
_LEAST_UNLABELLED = 4  # rows that a sum with no label must cover


class _Numbers:
    """A table's columns as numbers, each read when it is first needed."""

    def __init__(self, cells: pd.DataFrame, decimal: str | None) -> None:
        self._cells, self._decimals = cells, decimal or ".,"
        self._read: dict[str, Array] = {}
        self._is_numeric: dict[str, bool] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._read:
            self._read[name] = self._best(self._cells[name])
        return self._read[name]

    def __iter__(self) -> Iterator[Array]:
        """The columns that are mostly numbers."""
        for name in self._cells:
            if name not in self._is_numeric:
                self._is_numeric[name] = np.isfinite(self._best(self._cells[name].head(50))).mean() > 0.5
            if self._is_numeric[name]:
                yield self[name]

    def _best(self, cells: pd.Series) -> Array:
        text = cells.astype("str").fillna("").str.strip()
        sample = text.iloc[:: len(text) // 200 + 1]
        decimal = max(self._decimals, key=lambda decimal: read_numbers(sample, decimal).count())
        numbers = read_numbers(text, decimal).to_numpy()
        return np.where(np.abs(numbers) < 1e100, numbers, np.nan)


def summary_rows(cells: pd.DataFrame, decimal: str | None, target: str | None = None) -> dict[int, str]:
    """The numbers of the rows that sum up others, in order, each with what gave it away."""
    numbers = _Numbers(cells, decimal)
    found = _labelled(cells, numbers)
    if not found:
        found = dict.fromkeys(_running_sums(numbers, len(cells)), "its numbers are the sums of the rows above")
    last, others = len(cells) - 1, np.delete(np.arange(len(cells)), [*found, len(cells) - 1])
    if last not in found and len(others) >= _LEAST_UNLABELLED:
        if target is not None and _is_plain_sum(numbers[target][last], numbers[target][others]):
            found[last] = f"its {target!r} is the sum of the others"
        elif _closes(numbers, last, others):
            found[last] = "its numbers are the sums or the means of the others"
    return {cells.index[at]: found[at] for at in sorted(found)}


def _labelled(cells: pd.DataFrame, numbers: _Numbers) -> dict[int, str]:
    found: dict[int, str] = {}
    for _, column in cells.items():
        if column.dtype.kind != "O":
            continue
        text = column.astype("str").reset_index(drop=True)
        labels = text[text.str.contains(_LABEL, case=False, na=False)]
        labels = labels[labels.str.len() <= 60]  # anything longer is a sentence
        words = labels.str.lower().str.extract(f"({_LABEL})")[0].str.strip(" \t:.,()*_-")
        plain = np.delete(np.arange(len(text)), labels.index)
        for word, alike in labels.groupby(words):
            ends = alike.index.tolist() == [len(text) - 1] and re.fullmatch(f"(?:{_TOTAL}):?", fold(alike.iloc[0]))
            if ends or re.fullmatch(_CERTAIN, word) or _add_up(alike, text, plain, numbers):
                found |= {at: repr(label.strip()) for at, label in alike.items()}
    return found


def _add_up(labels: pd.Series, text: pd.Series, plain: Array, numbers: _Numbers) -> bool:
    """Whether most of these rows sum up the run of `plain` rows above or below, all of them, or the group they name."""
    if not len(plain):
        return False
    runs = np.split(plain, np.flatnonzero(np.diff(plain) > 1) + 1)
    above, below = {run[-1] + 1: run for run in runs}, {run[0] - 1: run for run in runs}
    tried, chances = labels.head(_ROWS_TRIED), []
    for count, (at, label) in enumerate(tried.items(), 1):
        group = np.flatnonzero(text == re.sub(_LABEL, "", label, count=1, flags=re.IGNORECASE).strip())
        spans = [span for span in (above.get(at), below.get(at), group, plain) if span is not None and len(span)]
        found = [chance for span in spans if (chance := _chance(numbers, at, span, plain, label)) is not None]
        chances += [min(found)] if found else []
        if count - len(chances) > 0.3 * len(tried):
            return False
    is_at_an_end = ((labels.index > plain[-1]) | (labels.index < plain[0])).all()
    return bool(np.prod(chances) < (1e-2 if is_at_an_end else 1e-4))


def _chance(numbers: _Numbers, at: int, span: Array, plain: Array, label: str) -> float | None:
    """How likely an ordinary row is to match the statistics of `span` as this one does. None if it does not match."""
    statistics = [statistic for word, statistic in _NAMED.items() if word in label.lower()] or [np.sum, np.mean]
    chances, misses = [], 0
    for column in numbers:
        value, parts, usual = column[at], _seen(column[span]), _seen(column[plain])
        if np.isnan(value) or not len(parts):
            continue
        digit = _last_digit(np.array([value, *parts[:50]]))
        # The parts of a sum may each have been rounded, and a mean is often shown shorter than they are.
        shown = max(digit, min(_last_digit(np.array([value])), 0.02 * abs(value)))
        slacks = [0.5001 * (digit * len(parts) ** 0.5 if each is np.sum else shown) for each in statistics]
        met = [
            slack
            for each, slack in zip(statistics, slacks, strict=True)
            if abs(each(parts) - value) <= slack + 1e-9 * abs(value)
        ]
        if not met:
            misses += 1
        elif len(parts) == 1 or (parts == value).all():
            chances.append(1.0)
        elif not usual.min() <= value <= usual.max():
            chances.append(min(_CLEAR if len(parts) >= _LEAST_UNLABELLED else 0.1, min(met) / abs(value or 1)))
        else:
            near = np.mean(np.abs(usual - value) <= min(met))
            chances.append(min(max(near, 4 * min(met) / (np.ptp(usual) or 1)), 1.0))
    is_match = chances and (len(chances) >= misses or min(chances) <= _CLEAR)
    return float(np.prod(chances)) if is_match else None


def _seen(values: Array) -> Array:
    return np.asarray(values[~np.isnan(values)])


def _last_digit(values: Array) -> float:
    return next((10.0**-places for places in range(9) if np.array_equal(values.round(places), values)), 1e-9)


def _is_plain_sum(value: float, parts: Array) -> bool:
    parts = _seen(parts)
    return bool(len(parts) > 1 and value > parts.max() and np.isclose(value, parts.sum(), rtol=1e-6, atol=0))


def _closes(numbers: _Numbers, at: int, others: Array) -> bool:
    """Whether every number in the row is a sum or a mean, and two of them could hardly be so by chance."""
    telling = 0
    for column in numbers:
        value, parts = column[at], _seen(column[others])
        if np.isnan(value) or not len(parts):
            continue
        if not np.isclose(value, [parts.sum(), parts.mean()], rtol=1e-6).any():
            return False
        telling += _is_plain_sum(value, parts) or _last_digit(np.array([value])) < _last_digit(parts) / 10
    return telling >= 2


def _running_sums(numbers: _Numbers, n_rows: int) -> Iterator[int]:
    """Subtotals under no known word: each is, in all its numbers, the sum of the rows since the one before."""
    start, reach = 0, 64
    while start + _LEAST_UNLABELLED < n_rows:
        end = min(start + reach, n_rows)
        possible, telling = np.arange(end - start) >= _LEAST_UNLABELLED, np.zeros(end - start, dtype=int)
        for column in numbers:
            values = column[start:end]
            before = np.concatenate([[0.0], np.nan_to_num(values[:-1])])
            is_sum = np.isclose(values, before.cumsum(), rtol=1e-9, atol=0)
            possible &= is_sum | np.isnan(values)
            telling += is_sum & (values > np.maximum.accumulate(before))
            if not possible.any():
                break
        if len(hits := np.flatnonzero(possible & (telling >= 2))):
            yield start + int(hits[0])
            start, reach = start + int(hits[0]) + 1, 64
        elif end == n_rows:
            return
        else:
            reach *= 16
