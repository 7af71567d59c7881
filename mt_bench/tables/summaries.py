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
_Statistic = Callable[[Array], Any]
_STATISTICS: dict[str, _Statistic] = {"min": np.min, "max": np.max, "median": np.median, "count": len}
_LONGEST_LABEL = 60  # anything longer is a sentence
_CLEAR = 5e-5  # the chance given to a sum that lies beyond every ordinary value
_ROWS_TRIED = 30  # of those that share a label
_LEAST_UNLABELLED = 4  # rows that a sum with no label must cover
_FIRST_WINDOW = 64  # rows searched for the next subtotal, so that many subtotals take linear time


class _Numbers:
    """A table's columns as numbers, each read when it is first needed."""

    def __init__(self, cells: pd.DataFrame, decimal: str | None) -> None:
        self._cells = cells
        self._names = list(cells.columns)
        self._decimals = decimal or ".,"
        self._read: dict[str, Array] = {}
        self._is_numeric: dict[str, bool] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self._read:
            self._read[name] = self._to_numbers(self._cells[name])
        return self._read[name]

    def __iter__(self) -> Iterator[Array]:
        """The columns that are mostly numbers."""
        for name in self._names:
            if name not in self._is_numeric:
                self._is_numeric[name] = np.isfinite(self._to_numbers(self._cells[name].head(50))).mean() > 0.5
            if self._is_numeric[name]:
                yield self[name]

    def _to_numbers(self, cells: pd.Series) -> Array:
        """Read the cells with the decimal mark under which more of them are numbers."""
        text = cells.astype("str").fillna("").str.strip()
        sample = text.iloc[:: len(text) // 200 + 1]
        decimal = max(self._decimals, key=lambda decimal: read_numbers(sample, decimal).count())
        numbers = read_numbers(text, decimal).to_numpy()
        return np.where(np.abs(numbers) < 1e100, numbers, np.nan)


def summary_rows(cells: pd.DataFrame, decimal: str | None, target: str | None = None) -> dict[int, str]:
    """The numbers of the rows that sum up others, in order, each with what gave it away."""
    numbers = _Numbers(cells, decimal)
    reasons = _labelled_summaries(cells, numbers)
    if not reasons:
        reasons = dict.fromkeys(_running_sums(numbers, len(cells)), "its numbers are the sums of the rows above")
    last = len(cells) - 1
    others = np.delete(np.arange(len(cells)), [*reasons, last])
    if last not in reasons and len(others) >= _LEAST_UNLABELLED:
        if target is not None and _is_plain_sum(numbers[target][last], numbers[target][others]):
            reasons[last] = f"its {target!r} is the sum of the others"
        elif _is_sums_or_means(numbers, last, others):
            reasons[last] = "its numbers are the sums or the means of the others"
    return {cells.index[row]: reasons[row] for row in sorted(reasons)}


def _labelled_summaries(cells: pd.DataFrame, numbers: _Numbers) -> dict[int, str]:
    """The positions of the summary rows that have a word such as Total, each with its label."""
    reasons: dict[int, str] = {}
    for _, column in cells.items():
        if column.dtype.kind != "O":
            continue
        text = column.astype("str").reset_index(drop=True)
        labels = _labels_in(text)
        if labels.empty:
            continue
        words = labels.str.lower().str.extract(f"({_LABEL})")[0].str.strip(" \t:.,()*_-")
        ordinary = np.delete(np.arange(len(text)), labels.index)
        for word, alike in labels.groupby(words):
            is_only_last = alike.index.tolist() == [len(text) - 1]
            is_final_total = is_only_last and re.fullmatch(f"(?:{_TOTAL}):?", fold(alike.iloc[0]))
            if is_final_total or re.fullmatch(_CERTAIN, word) or _add_up(alike, text, ordinary, numbers):
                reasons |= {row: repr(label.strip()) for row, label in alike.items()}
    return reasons


def _labels_in(text: pd.Series) -> pd.Series:
    """The cells that have one of the words. The search is slow, so it skips numbers, dates and repeats."""
    candidates = text[text.str.contains("[^-+0-9.,:/ ]", na=False)]
    search = re.compile(_LABEL, re.IGNORECASE).search
    labels = [cell for cell in candidates.unique().tolist() if len(cell) <= _LONGEST_LABEL and search(cell)]
    return candidates[candidates.isin(labels)]


def _add_up(labels: pd.Series, text: pd.Series, ordinary: Array, numbers: _Numbers) -> bool:
    """Whether most of these rows sum up the run of `ordinary` rows above or below, all of them, or a named group."""
    if not len(ordinary):
        return False
    runs = np.split(ordinary, np.flatnonzero(np.diff(ordinary) > 1) + 1)
    run_above = {run[-1] + 1: run for run in runs}
    run_below = {run[0] - 1: run for run in runs}
    tried = labels.head(_ROWS_TRIED)
    chances = []
    n_misses = 0
    for row, label in tried.items():
        group_name = re.sub(_LABEL, "", label, count=1, flags=re.IGNORECASE).strip()
        spans = [run_above.get(row), run_below.get(row), np.flatnonzero(text == group_name), ordinary]
        by_span = [_chance(numbers, row, span, ordinary, label) for span in spans if span is not None and len(span)]
        matches = [chance for chance in by_span if chance is not None]
        if matches:
            chances.append(min(matches))
        else:
            n_misses += 1
        if n_misses > 0.3 * len(tried):
            return False
    is_at_an_end = ((labels.index > ordinary[-1]) | (labels.index < ordinary[0])).all()
    return bool(np.prod(chances) < (1e-2 if is_at_an_end else 1e-4))


def _chance(numbers: _Numbers, row: int, span: Array, ordinary: Array, label: str) -> float | None:
    """How likely an ordinary row is to match the statistics of `span` as this one does. None if it does not match."""
    statistics = [statistic for word, statistic in _STATISTICS.items() if word in label.lower()] or [np.sum, np.mean]
    chances = []
    n_misses = 0
    for column in numbers:
        value = column[row]
        summed = _without_gaps(column[span])
        if np.isnan(value) or not len(summed):
            continue
        tolerance = _matching_tolerance(value, summed, statistics)
        if tolerance is None:
            n_misses += 1
        else:
            chances.append(_chance_of_match(value, summed, _without_gaps(column[ordinary]), tolerance))
    is_match = chances and (len(chances) >= n_misses or min(chances) <= _CLEAR)
    return float(np.prod(chances)) if is_match else None


def _matching_tolerance(value: float, summed: Array, statistics: list[_Statistic]) -> float | None:
    """The allowance for rounding under which `value` is one of these statistics of `summed`, or None if it is none."""
    step = _precision(np.append(value, summed[:50]))
    # The terms of a sum may each have been rounded, and a mean is often shown shorter than they are.
    step_of_sum = step * len(summed) ** 0.5
    step_of_others = max(step, min(_precision(np.array([value])), 0.02 * abs(value)))
    tolerances = []
    for statistic in statistics:
        tolerance = 0.5001 * (step_of_sum if statistic is np.sum else step_of_others)
        if abs(statistic(summed) - value) <= tolerance + 1e-9 * abs(value):
            tolerances.append(tolerance)
    return min(tolerances, default=None)


def _chance_of_match(value: float, summed: Array, ordinary_values: Array, tolerance: float) -> float:
    """How likely an ordinary cell of the column is to lie within `tolerance` of `value`."""
    if len(summed) == 1 or (summed == value).all():
        return 1.0
    if not ordinary_values.min() <= value <= ordinary_values.max():
        most = _CLEAR if len(summed) >= _LEAST_UNLABELLED else 0.1
        return min(most, tolerance / abs(value or 1))
    share_near = float(np.mean(np.abs(ordinary_values - value) <= tolerance))
    share_of_range = 4 * tolerance / (np.ptp(ordinary_values) or 1)
    return min(max(share_near, share_of_range), 1.0)


def _without_gaps(values: Array) -> Array:
    return np.asarray(values[~np.isnan(values)])


def _precision(values: Array) -> float:
    """What one step in the last decimal place of these values is worth."""
    for places in range(9):
        if (values.round(places) == values).all():
            return 10.0**-places
    return 1e-9


def _is_plain_sum(value: float, summed: Array) -> bool:
    summed = _without_gaps(summed)
    return bool(len(summed) > 1 and value > summed.max() and np.isclose(value, summed.sum(), rtol=1e-6, atol=0))


def _is_sums_or_means(numbers: _Numbers, row: int, others: Array) -> bool:
    """Whether every number in the row is a sum or a mean, and two of them could hardly be so by chance."""
    n_unlikely = 0
    for column in numbers:
        value = column[row]
        summed = _without_gaps(column[others])
        if np.isnan(value) or not len(summed):
            continue
        if not np.isclose(value, [summed.sum(), summed.mean()], rtol=1e-6).any():
            return False
        if _is_plain_sum(value, summed) or _precision(np.array([value])) < _precision(summed) / 10:
            n_unlikely += 1
    return n_unlikely >= 2


def _running_sums(numbers: _Numbers, n_rows: int) -> Iterator[int]:
    """Subtotals under no known word: each is, in all its numbers, the sum of the rows since the one before."""
    start = 0
    window = _FIRST_WINDOW
    while start + _LEAST_UNLABELLED < n_rows:
        end = min(start + window, n_rows)
        row = _first_running_sum(numbers, start, end)
        if row is not None:
            yield row
            start = row + 1
            window = _FIRST_WINDOW
        elif end == n_rows:
            return
        else:
            window *= 16


def _first_running_sum(numbers: _Numbers, start: int, end: int) -> int | None:
    """The first row before `end` that sums those from `start`, with two numbers that exceed all their terms."""
    is_possible = np.arange(end - start) >= _LEAST_UNLABELLED
    n_unlikely = np.zeros(end - start, dtype=int)
    for column in numbers:
        values = column[start:end]
        previous = np.concatenate([[0.0], np.nan_to_num(values[:-1])])
        is_sum = np.isclose(values, previous.cumsum(), rtol=1e-9, atol=0)
        is_possible &= is_sum | np.isnan(values)
        if not is_possible.any():
            return None
        n_unlikely += is_sum & (values > np.maximum.accumulate(previous))
    hits = np.flatnonzero(is_possible & (n_unlikely >= 2))
    return start + int(hits[0]) if len(hits) else None
