"""The Gaussian mixture that density estimators are measured against."""

from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.mixture import GaussianMixture

from mt_bench._utils.arrays import Array
from mt_bench.errors import require_number
from mt_bench.estimators.base import Callback, TableEstimator
from mt_bench.estimators.method import Method
from mt_bench.models.mixture import Gaussians


class Mixture(DensityMixin, TableEstimator):
    """The mixture of up to `max_components` Gaussians that has the lowest BIC on the training rows."""

    def __init__(self, *, max_components: int = 20, random_state: int | None = None) -> None:
        self.max_components = max_components
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, callback: Callback | None = None) -> Self:
        require_number("max_components", self.max_components, 1, whole=True)
        unfilled = self._learn_columns(X, [])
        rows, report, lowest = self.schema_.impute(unfilled), self._start_history(callback), np.inf
        for count in range(1, min(self.max_components, len(rows)) + 1):
            mixture = GaussianMixture(count, n_init=2, random_state=self.random_state).fit(rows)
            if (bic := float(mixture.bic(rows))) < lowest:
                self.mixture_, self.model_, lowest = mixture, _as_model(mixture), bic
            report({"components": count, "bic": bic})
        return self

    def score_samples(self, X: Any) -> Array:
        rows = self._filled_rows(X)
        return np.asarray(self.model_.log_density(rows))

    def score(self, X: Any, y: Any = None) -> float:
        return float(self.score_samples(X).mean())


def _as_model(mixture: GaussianMixture) -> Gaussians:
    return Gaussians(mixture.weights_, mixture.means_, mixture.precisions_cholesky_)


METHOD = Method(
    "mixture", "A Gaussian mixture, sized by BIC", density=Mixture, constrained=False, suites=("density",), position=120
)
