"""Weights for a mean of models, from their scores on held-out rows."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from mt_bench._utils.arrays import Array
from mt_bench.training.data import TrainingData

_PULL = 20.0  # towards equal weights. It is divided by the rows, whose evidence soon outweighs it
_NEGLIGIBLE = 0.03  # a member with less weight is not worth its time in prediction


def mix_weights(held: TrainingData, scores: Sequence[Array]) -> Array:
    """Weights from 0 that sum to 1, and nearly minimise the loss of the weighted scores."""
    weights = _best_weights(held, np.stack(scores, axis=-1))
    kept = weights >= min(_NEGLIGIBLE, weights.max())
    return np.asarray(weights * kept / weights[kept].sum())


def mixed(scores: Sequence[Array], weights: Array) -> Array:
    return np.asarray(np.stack(scores, axis=-1) @ weights)


def _best_weights(held: TrainingData, scores: Array) -> Array:
    count = scores.shape[-1]
    equal, pull = np.full(count, 1 / count), _PULL / len(held)
    if count == 1:
        return equal
    least = max(min(held.loss(scores[..., at]) for at in range(count)), 1e-12)

    def cost(weights: Array) -> tuple[float, Array]:
        together, apart = scores @ weights, weights - equal
        slopes = held.objective.gradient(together, held.targets) * held.weights[:, None] / len(held)
        gradient = np.einsum("no,nok->k", slopes, scores) / least + 2 * pull * apart
        return held.loss(together) / least + pull * apart @ apart, gradient

    corners = [equal, *np.eye(count)]
    start = min(corners, key=lambda weights: cost(weights)[0])
    whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
    found = minimize(cost, start, jac=True, method="SLSQP", bounds=[(0, 1)] * count, constraints=whole, tol=1e-9).x
    found = found.clip(0) / found.clip(0).sum()
    return np.asarray(found if cost(found)[0] <= cost(start)[0] else start)
