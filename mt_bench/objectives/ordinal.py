"""Ordered classes: the proportional-odds model (McCullagh, 1980), over a score of any form."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench.objectives.base import METHOD_PARAMETERS, KernelLoss, Objective

FAR = 1e4  # the cuts below the first class and above the last
_LEAST_GAP = 1e-4  # between two cuts
_PRIOR_WEIGHT = 0.01  # of the made-up row of each class, where a real row's is 1 on average


@dataclass(frozen=True)
class Ordinal(Objective):
    """The log loss of ordered classes, by the proportional-odds model: the objective `ordinal`.

    The model has one score, and `P(class >= k) = sigmoid(slope * score - cuts[k - 1])`. Each of those probabilities
    rises with the score, and so follows every direction that the score has. A target is the number of its class, and
    an output is the expected one. It takes no `Slope`, `Bounded` or fairness constraint.

    Its scores are `log_loss` and `accuracy`.

    Parameters
    ----------
    cuts : tuple of float
        The cut points between neighbouring classes, in rising order.
    slope : float, default=1.0
        The positive factor on the score.

    Examples
    --------
    >>> import numpy as np
    >>> from mt_bench.objectives import Ordinal
    >>> Ordinal((0.0, np.log(3))).predictions(np.zeros((1, 1))).round(9).tolist()
    [[0.5, 0.25, 0.25]]
    """

    cuts: tuple[float, ...]
    slope: float = 1.0

    name = "ordinal"
    loss_name = "log_loss"
    classifies = True

    @classmethod
    def fit(cls, labels: Array, weights: Array) -> Self:
        masses = np.bincount(labels, weights) / weights.mean() + 1e-3
        return cls(tuple(logit(masses.cumsum()[:-1] / masses.sum()).tolist()))

    @shares_parameters(METHOD_PARAMETERS)
    def calibrated(self, scores: Array, targets: Array, weights: Array) -> "Ordinal":
        """Set the slope and the cuts from held-out scores.

        Returns
        -------
        Ordinal
            A copy that has the least loss on these scores.
        """
        from scipy.optimize import minimize

        # A made-up row of each class, at the mean score, keeps the cuts finite.
        every_class = np.arange(self.n_classes, dtype=float)[:, None]
        scores = np.concatenate([scores, np.full_like(every_class, scores.mean())])
        targets = np.concatenate([targets, every_class])
        weights = np.append(weights / weights.mean(), np.full(self.n_classes, _PRIOR_WEIGHT))
        weights = weights / weights.sum()

        def cost(parameters: Array) -> tuple[float, Array]:
            trial = self._with_parameters(parameters)
            loss = float(weights @ trial.row_losses(scores, targets))
            return loss, trial._parameter_gradient(scores, targets, weights)

        gaps = np.diff(self.cuts)
        start = [self.slope, self.cuts[0], *gaps]
        bounds = [(1e-6, None), (None, None), *((_LEAST_GAP, None) for _ in gaps)]
        best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-11)
        return self._with_parameters(best.x)

    def _with_parameters(self, parameters: Array) -> "Ordinal":
        """The parameters are the slope, the first cut, and the gaps between cuts, which bounds keep positive."""
        return replace(self, slope=float(parameters[0]), cuts=tuple(np.cumsum(parameters[1:]).tolist()))

    def _parameter_gradient(self, scores: Array, targets: Array, weights: Array) -> Array:
        """The derivative of the weighted loss by those parameters."""
        classes = targets[:, 0].astype(int)
        below, above = self._margins(scores, targets)
        by_width = 1 / np.expm1(np.minimum(-(below + above), 700))  # the cost of narrowing the row's class
        by_cut = np.bincount(classes, weights * (expit(below) + by_width), self.n_classes)[1:]
        by_cut -= np.bincount(classes, weights * (expit(above) + by_width), self.n_classes)[:-1]
        by_gap = by_cut[::-1].cumsum()[::-1]  # a gap moves all the cuts after it
        by_slope = weights @ ((expit(above) - expit(below)) * scores[:, 0])
        return np.append(by_slope, by_gap)

    @property
    def n_classes(self) -> int:
        """How many classes there are."""
        return len(self.cuts) + 1

    @property
    def kernel_loss(self) -> KernelLoss:  # type: ignore[override]
        """The name and the parameters of its loss in the compiled training loops."""
        return "ordinal", self.slope, -FAR, *self.cuts, FAR

    def targets(self, labels: Array) -> Array:
        return labels[:, None].astype(float)

    def labels(self, targets: Array) -> Array:
        return targets[:, 0]

    def outputs(self, scores: Array) -> Array:
        return np.asarray(expit(self.slope * scores - self.cuts).sum(axis=1, keepdims=True))

    def scores(self, outputs: Array) -> Array:
        # The expected class has no inverse in closed form.
        grid = np.linspace(self.cuts[0] - 20, self.cuts[-1] + 20, 20_001) / self.slope
        return np.asarray(np.interp(outputs, self.outputs(grid[:, None])[:, 0], grid))

    def predictions(self, scores: Array) -> Array:
        ends = np.array([-FAR, *self.cuts, FAR])
        # As a product, which unlike a difference of two sigmoids keeps a small probability's digits.
        latent = self.slope * scores
        return np.asarray(expit(latent - ends[:-1]) * expit(ends[1:] - latent) * -np.expm1(-np.diff(ends)))

    def per_class(self, outputs: Array, *, rounded: bool = False) -> Array:
        if rounded:
            outputs = outputs.round()
        # An output between two classes is shared between them.
        distances = np.abs(outputs - np.arange(self.n_classes))
        return np.asarray(np.maximum(1 - distances, 0))

    def from_per_class(self, columns: Array) -> Array:
        return columns @ np.arange(self.n_classes)[:, None]

    def intercept(self, targets: Array, weights: Array | None = None) -> Array:
        from scipy.optimize import minimize_scalar

        def loss(score: float) -> float:
            return float(np.average(self.row_losses(np.full_like(targets, score), targets), weights=weights))

        ends = (self.cuts[0] - 10) / self.slope, (self.cuts[-1] + 10) / self.slope
        return np.array([minimize_scalar(loss, bounds=ends, method="bounded").x])

    def _margins(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        """How far each row lies below its class's lower cut, and above its upper one."""
        ends = np.array([-FAR, *self.cuts, FAR])
        classes = targets[:, 0].astype(int)
        latent = self.slope * scores[:, 0]
        return ends[classes] - latent, latent - ends[classes + 1]

    def row_losses(self, scores: Array, targets: Array) -> Array:
        below, above = self._margins(scores, targets)
        return np.asarray(np.logaddexp(0, below) + np.logaddexp(0, above) - np.log(-np.expm1(below + above)))

    def gradient(self, scores: Array, targets: Array) -> Array:
        below, above = self._margins(scores, targets)
        return np.asarray(self.slope * (expit(above) - expit(below)))[:, None]

    def curvature(self, scores: Array, targets: Array) -> Array:
        densities = sum(expit(margin) * expit(-margin) for margin in self._margins(scores, targets))
        return np.asarray(self.slope**2 * densities)[:, None]
