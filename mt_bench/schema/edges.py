"""Where to cut a column of numbers: at round values, with enough rows between each two."""

import math

import numpy as np

from mt_bench._utils.arrays import Array

_LEEWAY = 0.49  # of the way to the next cut, by which a cut may move to reach a round value
_ROUND_STEPS = (10, 5, 1)  # times a power of ten, from the roundest


def round_edges(values: Array, shares: Array, min_rows: int, *, whole: bool) -> Array:
    """Ascending edges near these quantiles. Each belongs to the bin above it, and no bin has under `min_rows` rows."""
    ascending = np.sort(values)
    n_rows = len(ascending)
    at_shares = ascending[(shares * n_rows).astype(int)] if n_rows else ascending
    # A value that many rows share is cut off on both sides.
    cuts = np.union1d(*(np.searchsorted(ascending, at_shares, side) for side in ("left", "right")))
    cuts = cuts[_spaced(cuts, n_rows, min_rows)]

    neighbours = np.concatenate([[0], cuts, [n_rows]])
    spare_rows = (_LEEWAY * np.diff(neighbours)).astype(int)
    lowest_cuts = cuts - spare_rows[:-1]
    highest_cuts = cuts + spare_rows[1:]
    ranges = zip(ascending[lowest_cuts - 1].tolist(), ascending[highest_cuts].tolist(), strict=True)
    edges = np.unique([roundest(low, high, whole=whole) for low, high in ranges])
    return edges[_spaced(np.searchsorted(ascending, edges), n_rows, min_rows)]


def _spaced(cuts: Array, n_rows: int, min_rows: int) -> list[int]:
    """The positions of those `cuts`, which count rows, that leave `min_rows` on either side."""
    kept = []
    previous = 0
    for position, cut in enumerate(cuts.tolist()):
        if cut - previous >= min_rows and n_rows - cut >= min_rows:
            kept.append(position)
            previous = cut
    return kept


def roundest(low: float, high: float, *, whole: bool = False) -> float:
    """The number with the fewest digits that is above `low`, and at most `high`.

    >>> roundest(0.31, 0.4), roundest(1220, 1680), roundest(-3, 7)
    (0.4, 1500.0, 0.0)
    """
    if low < 0 <= high:
        return 0.0
    middle = low / 2 + high / 2
    first_power = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(first_power, -1 if whole else max(first_power - 15, -300), -1):
        for step in _ROUND_STEPS:
            multiple = round(middle / 10.0**power / step)
            for nearby in (multiple, multiple + 1, multiple - 1):
                number = float(f"{nearby * step}e{power}")  # from text, as 3 * 0.1 is not 0.3
                if low < number <= high:
                    return number
    return high
