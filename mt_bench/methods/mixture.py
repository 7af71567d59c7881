"""The Gaussian mixture that density estimators are measured against."""

from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.mixture import GaussianMixture

from mt_bench._utils.arrays import Array
from mt_bench.errors import require_number
from mt_bench.estimators.method import Method
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.table import Callback, TableEstimator
from mt_bench.models.mixture import Gaussians
from mt_bench.training.stopping import IS_KEPT


@estimator_dataclass
class Mixture(DensityMixin, TableEstimator):
    """The mixture of Gaussians that has the lowest BIC on the training rows.

    Parameters
    ----------
    max_components : int, default=20
        Each number of Gaussians from one to this is tried.

    Attributes
    ----------
    mixture_ : GaussianMixture
        scikit-learn's model. A model file leaves it out, and holds its arrays.
    """

    max_components: int = 20
    random_state: int | None = None

    def fit(self, X: Any, y: Any = None, *, callback: Callback | None = None) -> Self:
        """Fit a mixture of each size, and keep the best.

        Parameters
        ----------
        X : table or array
            The training rows.
        y : None
            It is ignored, and is there for pipelines.
        callback : callable, optional
            `callback(estimator, record)` gets each entry that is added to `history_`.

        Returns
        -------
        self
            The fitted mixture.
        """
        require_number("max_components", self.max_components, 1, whole=True)
        unfilled = self._learn_columns(X, [])
        rows = self.schema_.impute(unfilled)
        report = self._start_history(callback)
        lowest_bic = np.inf
        for n_components in range(1, min(self.max_components, len(rows)) + 1):
            mixture = GaussianMixture(n_components, n_init=2, random_state=self.random_state).fit(rows)
            bic = float(mixture.bic(rows))
            if bic < lowest_bic:
                lowest_bic = bic
                self.mixture_ = mixture
                self.model_ = Gaussians(mixture.weights_, mixture.means_, mixture.precisions_cholesky_)
            report({"components": n_components, "bic": bic, IS_KEPT: self.mixture_ is mixture})
        return self

    def score_samples(self, X: Any) -> Array:
        """Give each row's log density.

        Parameters
        ----------
        X : table or array
            The rows.

        Returns
        -------
        ndarray of shape (n_rows,)
            The log densities, in the units of X.
        """
        rows = self._filled_rows(X)
        return np.asarray(self.model_.log_density(rows))

    def score(self, X: Any, y: Any = None) -> float:
        """Give the mean log density.

        Parameters
        ----------
        X : table or array
            The rows.
        y : None
            It is ignored, and is there for pipelines.

        Returns
        -------
        float
            The log-likelihood per row.
        """
        return float(self.score_samples(X).mean())


METHOD = Method(
    "mixture", "A Gaussian mixture, sized by BIC", density=Mixture, constrained=False, suites=("density",), position=120
)
