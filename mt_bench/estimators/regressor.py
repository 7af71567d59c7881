"""The base of every method's regressor."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.fit_metadata import checked_weights
from mt_bench.estimators.labels import as_numbers
from mt_bench.models.fitted import times_exposure
from mt_bench.objectives import Objective, SquaredError


class Regressor(RegressorMixin, ConstrainedEstimator):
    """A constrained estimator of numbers. It trains on standardised labels, so no result depends on their unit.

    Attributes
    ----------
    label_mean_ : float
        The label that a target of 0 stands for.
    label_spread_ : float
        What one unit of the targets is in the labels' units.

    Examples
    --------
    A method that predicts the median label. It sees standardised targets, and the base class converts its scores back.

    >>> import numpy as np
    >>> from mt_bench.methods import Regressor
    >>> class Median(Regressor):
    ...     def _fit(self, data, rng, report):
    ...         self.median_ = np.median(data.labelled().targets)
    ...     def _scores(self, rows):
    ...         return np.full((len(rows), 1), self.median_)
    >>> Median().fit([[0], [1], [2]], [10.0, 20.0, 90.0]).predict([[5]]).round(6).tolist()
    [20.0]
    """

    objective_kind: ClassVar[type[Objective]] = SquaredError  # where the option `objective` names none
    _predicts_from_model = True

    def predict(self, X: Any, exposure: Any = None, *, offset: Any = None) -> Array:
        """Predict a number for each row.

        Parameters
        ----------
        X : table or array
            The rows. A table's columns are found by name.
        exposure : float or array-like, optional
            Under a log link, the prediction is the rate times this. The default is 1.
        offset : float or array-like, optional
            For a model that was fitted with an offset. The default is the column that `fit` was told of, or else 0.

        Returns
        -------
        ndarray
            The predictions. Several quantiles have a column each.
        """
        return times_exposure(self._predictions(X, offset), exposure, self.objective_)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None, *, offset: Any = None) -> float:
        """Give the share of the best constant's loss that the model removes.

        Parameters
        ----------
        X : table or array
            The rows.
        y : array-like
            Their labels.
        sample_weight : array-like, optional
            How much each row counts.
        exposure : array-like, optional
            Under a log link, the time or amount over which each label arose.
        offset : float or array-like, optional
            For a model that was fitted with an offset. The default is the column that `fit` was told of, or else 0.

        Returns
        -------
        float
            R², or D² under another objective than squared error.
        """
        if exposure is None and offset is None and not self._chosen_objective().parameters:
            return float(super().score(X, y, sample_weight))
        predictions = self.predict(X) if offset is None else self.predict(X, offset=offset)
        exposure = times_exposure(np.ones(len(predictions)), exposure, self.objective_)
        rates = np.asarray(y, float) / exposure
        weights = checked_weights(sample_weight, len(exposure)) * exposure
        return self.objective_.explained(predictions, rates, weights)

    @property
    def label_mean_(self) -> float:
        return float(self.objective_.labels(np.zeros((1, 1)))[0])

    @property
    def label_spread_(self) -> float:
        return self.objective_.unit

    def _encode_labels(self, labels: pd.Series, weights: Array) -> tuple[Objective, Array]:
        numbers = as_numbers(labels)
        choice = self._chosen_objective()
        if choice.problem == "classification":
            raise InputError(f"The objective {choice.objective} is for classes. Use the classifier that matches this.")
        objective = (
            self.objective_kind.fit(numbers, weights) if choice.is_plain else choice.for_numbers(numbers, weights)
        )
        return objective, objective.targets(numbers)
