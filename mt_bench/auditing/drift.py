"""How far two samples of a column differ: the population stability index (PSI)."""

import numpy as np
from scipy.stats import chi2

from mt_bench.arrays import Array

_N_BINS, _MOST_CATEGORIES = 10, 20


def stability(
    earlier: Array, later: Array, sizes: tuple[float, float], *, is_category: bool = False
) -> tuple[float, float]:
    """Σ (a − b) · ln(a / b) over the two samples' shares of each bin, and what chance alone exceeds one time in twenty.

    The bins are the earlier sample's tenths or its commonest categories, and the gaps. `sizes` count the
    independent cases in each sample.
    """
    if is_category:
        edges = np.arange(-0.5, _MOST_CATEGORIES)  # the codes go by frequency, and none is -1
    elif len(edges := np.unique(known := earlier[~np.isnan(earlier)])) > _N_BINS:
        edges = np.unique(np.quantile(known, np.arange(1, _N_BINS) / _N_BINS, method="lower"))
    bins = [np.where(np.isnan(own), len(edges) + 1, np.searchsorted(edges, own)) for own in (earlier, later)]
    counts = np.array([np.bincount(own, minlength=len(edges) + 2) for own in bins], float)
    counts = np.maximum(counts[:, counts.any(axis=0)], 0.5)  # an empty bin would make it infinite
    a, b = counts / counts.sum(axis=1, keepdims=True)
    by_chance = chi2.ppf(0.95, max(len(a) - 1, 1)) * (1 / sizes[0] + 1 / sizes[1])
    return float((a - b) @ np.log(a / b)), float(by_chance)
