"""Ordered classes: the proportional-odds model (McCullagh, 1980), over a score of any form."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from mt_bench._utils.arrays import Array
from mt_bench.objectives.base import KernelLoss, Objective

FAR = 1e4  # the cuts below the first class and above the last
_LEAST_GAP = 1e-4  # between two cuts


@dataclass(frozen=True)
class Ordinal(Objective):
    """P(class ≥ k) = sigmoid(`slope` · score − `cuts`[k − 1]). All of these rise with the one score.

    A target is the number of its class, and an output is the expected one.

    >>> Ordinal((0.0, np.log(3))).predictions(np.zeros((1, 1))).round(9).tolist()
    [[0.5, 0.25, 0.25]]
    """

    cuts: tuple[float, ...]
    slope: float = 1.0

    name, loss_name = "ordinal", "log_loss"
    classifies = True

    @classmethod
    def fit(cls, labels: Array, weights: Array) -> Self:
        masses = np.bincount(labels, weights) / weights.mean() + 1e-3
        return cls(tuple(logit(masses.cumsum()[:-1] / masses.sum()).tolist()))

    def calibrated(self, scores: Array, targets: Array, weights: Array) -> "Ordinal":
        """With the slope and cuts that suit these scores best. A faint row of each class keeps them finite."""
        from scipy.optimize import minimize

        faint = np.arange(self.n_classes, dtype=float)[:, None]
        scores, targets = np.concatenate([scores, 0 * faint + scores.mean()]), np.concatenate([targets, faint])
        weights = np.append(weights / weights.mean(), np.full(self.n_classes, 0.01))
        weights, classes = weights / weights.sum(), targets[:, 0].astype(int)

        def built(values: Array) -> "Ordinal":
            return replace(self, slope=float(values[0]), cuts=tuple(np.cumsum(values[1:]).tolist()))

        def cost(values: Array) -> tuple[float, Array]:
            below, above = (trial := built(values))._margins(scores, targets)
            narrowing = 1 / np.expm1(np.minimum(-(below + above), 700))
            by_cut = np.bincount(classes, weights * (expit(below) + narrowing), self.n_classes)[1:]
            by_cut -= np.bincount(classes, weights * (expit(above) + narrowing), self.n_classes)[:-1]
            by_slope = weights @ ((expit(above) - expit(below)) * scores[:, 0])
            return float(weights @ trial.row_losses(scores, targets)), np.append(by_slope, by_cut[::-1].cumsum()[::-1])

        start = [self.slope, self.cuts[0], *np.diff(self.cuts)]
        bounds = [(1e-6, None), (None, None), *[(_LEAST_GAP, None)] * (len(self.cuts) - 1)]
        return built(minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-11).x)

    @property
    def n_classes(self) -> int:
        return len(self.cuts) + 1

    @property
    def kernel_loss(self) -> KernelLoss:  # type: ignore[override]
        return "ordinal", self.slope, -FAR, *self.cuts, FAR

    def targets(self, labels: Array) -> Array:
        return labels[:, None].astype(float)

    def labels(self, targets: Array) -> Array:
        return targets[:, 0]

    def outputs(self, scores: Array) -> Array:
        return np.asarray(expit(self.slope * scores - self.cuts).sum(axis=1, keepdims=True))

    def scores(self, outputs: Array) -> Array:
        grid = np.linspace(self.cuts[0] - 20, self.cuts[-1] + 20, 20_001) / self.slope
        return np.asarray(np.interp(outputs, self.outputs(grid[:, None])[:, 0], grid))

    def predictions(self, scores: Array) -> Array:
        ends = np.array([-FAR, *self.cuts, FAR])
        # As a product, which unlike a difference of two sigmoids keeps a small probability's digits.
        latent = self.slope * scores
        return np.asarray(expit(latent - ends[:-1]) * expit(ends[1:] - latent) * -np.expm1(-np.diff(ends)))

    def per_class(self, outputs: Array, *, rounded: bool = False) -> Array:
        """An output between two classes is shared between them."""
        return np.asarray(np.maximum(1 - np.abs((outputs.round() if rounded else outputs) - range(self.n_classes)), 0))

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
        ends, classes = np.array([-FAR, *self.cuts, FAR]), targets[:, 0].astype(int)
        return ends[classes] - self.slope * scores[:, 0], self.slope * scores[:, 0] - ends[classes + 1]

    def row_losses(self, scores: Array, targets: Array) -> Array:
        below, above = self._margins(scores, targets)
        return np.asarray(np.logaddexp(0, below) + np.logaddexp(0, above) - np.log(-np.expm1(below + above)))

    def gradient(self, scores: Array, targets: Array) -> Array:
        below, above = self._margins(scores, targets)
        return np.asarray(self.slope * (expit(above) - expit(below)))[:, None]

    def curvature(self, scores: Array, targets: Array) -> Array:
        bends = sum(expit(margin) * expit(-margin) for margin in self._margins(scores, targets))
        return np.asarray(self.slope**2 * bends)[:, None]
