"""The links through which a proof about scores carries over to predictions."""

import numpy as np

from mt_bench.objectives import BinaryLogLoss, Objective, Ordinal, Quantiles, SquaredError, Tweedie


def has_rising_link(objective: Objective) -> bool:
    """Whether a higher score is known to give a higher prediction."""
    if type(objective) is Ordinal:
        return objective.slope > 0 and bool((np.diff(objective.cuts) >= 0).all())
    return type(objective) in (SquaredError, BinaryLogLoss, Tweedie, Quantiles) and objective.unit > 0
