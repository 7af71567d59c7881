"""Weights for a mean of models, from their scores on held-out rows."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from mt_bench._utils.arrays import Array
from mt_bench.training.data import TrainingData

_SHRINKAGE = 20.0  # towards equal weights. It is divided by the rows, whose evidence soon outweighs it
_NEGLIGIBLE = 0.03  # a member with less weight is not worth its time in prediction


def mix_weights(held_out: TrainingData, scores: Sequence[Array], least: float = _NEGLIGIBLE) -> Array:
    """Weights that sum to 1, and nearly minimise the loss of the weighted scores. One under `least` becomes 0."""
    weights = _best_weights(held_out, np.stack(scores, axis=-1))
    is_kept = weights >= min(least, weights.max())
    return np.asarray(weights * is_kept / weights[is_kept].sum())


def mixed(scores: Sequence[Array], weights: Array) -> Array:
    """The weighted sum of the members' scores."""
    return np.asarray(np.stack(scores, axis=-1) @ weights)


def _best_weights(held_out: TrainingData, scores: Array) -> Array:
    """`scores` has the shape (rows, outputs, members)."""
    n_members = scores.shape[-1]
    equal = np.full(n_members, 1 / n_members)
    if n_members == 1:
        return equal
    shrinkage = _SHRINKAGE / len(held_out)
    member_losses = [held_out.loss(scores[..., member]) for member in range(n_members)]
    loss_unit = max(min(member_losses), 1e-12)

    def cost_and_gradient(weights: Array) -> tuple[float, Array]:
        mean_scores = scores @ weights
        from_equal = weights - equal
        cost = held_out.loss(mean_scores) / loss_unit + shrinkage * from_equal @ from_equal
        row_gradients = held_out.objective.gradient(mean_scores, held_out.targets)
        row_gradients = row_gradients * held_out.weights[:, None] / len(held_out)
        gradient = np.einsum("no,nok->k", row_gradients, scores) / loss_unit + 2 * shrinkage * from_equal
        return cost, gradient

    def cost_of(weights: Array) -> float:
        return cost_and_gradient(weights)[0]

    start = min([equal, *np.eye(n_members)], key=cost_of)
    sum_is_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
    bounds = [(0, 1)] * n_members
    result = minimize(
        cost_and_gradient, start, jac=True, method="SLSQP", bounds=bounds, constraints=sum_is_one, tol=1e-9
    )
    weights = result.x.clip(0)
    weights = weights / weights.sum()
    return np.asarray(weights if cost_of(weights) <= cost_of(start) else start)
