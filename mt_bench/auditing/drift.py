"""How far two samples of a column differ: the population stability index (PSI)."""

import numpy as np
from scipy.stats import chi2

from mt_bench._utils.arrays import Array
from mt_bench.schema.special import Special

_N_BINS = 10
_MOST_CATEGORIES = 20


def stability(
    earlier: Array,
    later: Array,
    sizes: tuple[float, float],
    *,
    is_category: bool = False,
    special: Special | None = None,
) -> tuple[float, float]:
    """Σ (a − b) · ln(a / b) over the two samples' shares of each bin, and what chance alone exceeds one time in twenty.

    The bins are the earlier sample's tenths or its commonest categories, each `special` code, and the gaps. `sizes`
    count the independent cases in each sample.
    """
    values = np.concatenate([earlier, later])
    is_earlier = np.arange(len(values)) < len(earlier)
    is_gap = np.isnan(values)
    is_code = special.holds(values) if special else np.zeros(len(values), bool)
    if is_category:
        edges = np.arange(-0.5, _MOST_CATEGORIES)  # the codes go by frequency, and none is -1
    else:
        numbers = values[is_earlier & ~is_gap & ~is_code]
        edges = _edges(numbers)
    bins = np.where(is_gap, len(edges) + 1, np.searchsorted(edges, values))
    if special:
        # The values outside a range of real ones share the last bin.
        bins[is_code] = len(edges) + 2 + len(special.codes)
        for number, code in enumerate(special.codes):
            bins[values == code] = len(edges) + 2 + number

    counts = np.array([np.bincount(bins[side], minlength=bins.max() + 1) for side in (is_earlier, ~is_earlier)], float)
    counts = np.maximum(counts[:, counts.any(axis=0)], 0.5)  # an empty bin would make it infinite
    before, after = counts / counts.sum(axis=1, keepdims=True)
    index = (before - after) @ np.log(before / after)
    by_chance = chi2.ppf(0.95, max(len(before) - 1, 1)) * (1 / sizes[0] + 1 / sizes[1])
    return float(index), float(by_chance)


def _edges(numbers: Array) -> Array:
    """The upper ends of the bins."""
    distinct, counts = np.unique(numbers, return_counts=True)
    edges = distinct
    if len(distinct) > _N_BINS:
        edges = np.quantile(numbers, np.arange(1, _N_BINS) / _N_BINS, method="lower")
    # A value that fills more than a tenth gets a bin of its own. A cap that most rows reach would hide all below it.
    common = distinct[counts > len(numbers) / _N_BINS]
    return np.union1d(edges, np.nextafter(common, -np.inf))
