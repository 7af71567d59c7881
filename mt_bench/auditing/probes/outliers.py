"""Finding values that lie far from the rest, and measuring spread without them."""

import numpy as np

from mt_bench._utils.arrays import Array

_MOST_CORES = 4
_CLIPPED_SHARE = 0.1


def middle(values: Array) -> float:
    """A median that occurs. Of two candidates it is the one nearer to 0, so that no huge value is chosen."""
    ordered = np.sort(values, axis=None)
    return float(min(ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2], key=abs))


def robust_spread(values: Array) -> float:
    """The standard deviation, with the highest and the lowest tenth (at least one value each) moved in to the rest."""
    ordered = np.sort(values)
    n_clipped = max(int(_CLIPPED_SHARE * len(values)), 1)
    if len(values) <= 2 * n_clipped:
        return 0.0
    kept = np.clip(values, ordered[n_clipped], ordered[-1 - n_clipped])
    unit = float(np.abs(kept).max()) or 1.0  # squares of huge values would overflow
    return unit * float((kept / unit).std())


def cores(values: Array, jump: float, least_share: float) -> list[Array]:
    """Masks of what is left of `values` as their strays are peeled off, widest first. Gaps are never strays.

    Strays begin where the distance from the median grows by more than a factor of `jump` from one value to the
    next. A core keeps `least_share` of the values, or all but one.
    """
    known = values[~np.isnan(values)]
    if len(known) < 3:
        return []
    distances = np.abs(values / 2 - middle(known) / 2)  # halved, as the difference may overflow
    ordered = np.sort(distances)[: len(known)]
    sizes = np.flatnonzero(ordered[1:] / jump > ordered[:-1]) + 1
    # Beside a value that most rows share, every other would seem far out.
    is_large_enough = (sizes >= least_share * len(known)) & (ordered[sizes - 1] > 0)
    sizes = sizes[is_large_enough | (sizes == len(known) - 1)][::-1]
    if len(sizes) > _MOST_CORES:
        sizes = sizes[np.linspace(0, len(sizes) - 1, _MOST_CORES).round().astype(int)]
    return [~(distances > ordered[size - 1]) for size in sizes]
