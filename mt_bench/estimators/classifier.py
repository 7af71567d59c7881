"""The base of every method's classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from mt_bench._utils.arrays import Array
from mt_bench.errors import InputError
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.labels import ordered_classes
from mt_bench.models.fitted import with_positive_last
from mt_bench.objectives import Objective, Ordinal
from mt_bench.objectives.decision import check_threshold, class_position, predicted_classes
from mt_bench.objectives.log_loss import log_loss_for


@dataclass(init=False, kw_only=True, repr=False, eq=False)  # with no constructor, so that a subclass may write its own
class Classifier(ClassifierMixin, ConstrainedEstimator):
    """A constrained estimator of classes. Shape constraints need two classes, or ordered ones.

    Parameters
    ----------
    positive : class label, optional
        Of two classes, the one whose probability the constraints bind. The default is the one that sorts last.
    threshold : float, optional
        The probability from which the positive class is predicted. By default that is the likelier class.
        Fairness constraints and `ClassBalance` count these predictions.
    favourable : class label, optional
        The class that a person hopes for. The fairness table needs it, `EqualOpportunity` follows it, and reasons are
        then those against a row.
    order : list, optional
        For the objective "ordinal", the classes from the lowest. Numbers and an ordered categorical need none.

    Attributes
    ----------
    classes_ : ndarray
        The classes, as the columns of `predict_proba` have them. They are sorted, or ordered ones from the lowest.
        A model from `mt_bench.fit` has its positive class last.

    Examples
    --------
    A method that predicts the share of the positive class. Its targets are 0 and 1, and its scores are log-odds.

    >>> import numpy as np
    >>> from mt_bench.methods import Classifier
    >>> class Share(Classifier):
    ...     def _fit(self, data, rng, report):
    ...         self.share_ = data.labelled().targets.mean()
    ...     def _scores(self, rows):
    ...         return np.full((len(rows), 1), np.log(self.share_ / (1 - self.share_)))
    >>> model = Share().fit([[0], [1], [2], [3]], ["no", "no", "no", "yes"])
    >>> model.predict_proba([[5]]).round(2).tolist(), model.predict([[5]]).tolist()
    ([[0.75, 0.25]], ['no'])
    """

    meaning_options = (*ConstrainedEstimator.meaning_options, "positive", "threshold", "favourable", "order")
    # Whether it draws each row's class at random, with the chances that `predict_proba` then gives.
    randomises: ClassVar[bool] = False
    _predicts_from_model = True

    positive: Any = None
    threshold: float | None = None
    favourable: Any = None
    order: Sequence[Any] | None = None
    # The model always scores the positive class, while `classes_` is sorted, as scikit-learn's scorers assume.
    _positive_is_first = False

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """Give each row's probabilities.

        Parameters
        ----------
        X : table or array
            The rows. A table's columns are found by name.
        offset : float or array-like, optional
            For a model that was fitted with an offset. The default is the column that `fit` was told of, or else 0.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            A column for each of `classes_`.
        """
        probabilities = self._predictions(X, offset)
        return probabilities[:, ::-1] if self._positive_is_first else probabilities

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """Predict a class for each row.

        Parameters
        ----------
        X : table or array
            The rows. A table's columns are found by name.
        offset : float or array-like, optional
            For a model that was fitted with an offset. The default is the column that `fit` was told of, or else 0.

        Returns
        -------
        ndarray
            The likeliest class or, with a `threshold`, the positive class from that probability on.
        """
        model = with_positive_last(self)
        # A subclass's own `predict_proba` need not know of offsets.
        probabilities = model.predict_proba(X) if offset is None else model.predict_proba(X, offset=offset)
        predicted = predicted_classes(probabilities, self.threshold)
        return np.asarray(model.classes_[predicted])

    def _encode_labels(self, labels: pd.Series, weights: Array) -> tuple[Objective, Array]:
        choice = self._chosen_objective()
        if choice.problem == "regression":
            raise InputError(f"The objective {choice.objective} is for numbers. Use the regressor that matches this.")
        is_ordered = choice.objective == "ordinal"
        if is_ordered:
            self.classes_, codes = ordered_classes(labels, self.order)
        else:
            check_classification_targets(labels.to_numpy())
            self.classes_, codes = np.unique(labels.to_numpy(), return_inverse=True)
        classes = self.classes_.tolist()
        if len(np.unique(codes[weights > 0])) < 2:
            only = classes[codes[weights > 0][0]]
            raise InputError(f"The target has only one class, {only!r}. Supply rows of at least two classes.")
        self._check_meaning(classes, is_ordered)
        self._positive_is_first = self.positive is not None and class_position(classes, self.positive, "positive") == 0
        if self._positive_is_first:
            codes = 1 - codes
        objective = Ordinal.fit(codes, weights) if is_ordered else log_loss_for(len(classes))
        return objective, objective.targets(codes)

    def _favourable_position(self) -> int | None:
        if self.favourable is None:
            return None
        position = class_position(self.classes_.tolist(), self.favourable, "favourable")
        return 1 - position if self._positive_is_first else position

    def _check_meaning(self, classes: list[Any], is_ordered: bool) -> None:
        check_threshold(self.threshold, len(classes))
        if self.favourable is not None:
            class_position(classes, self.favourable, "favourable")
        if self.order is not None and not is_ordered:
            raise InputError("order is for the classes of the objective ordinal. Choose that, or leave it out.")
        if self.positive is not None and (is_ordered or len(classes) != 2):
            raise InputError("positive is for a target of two classes that have no order. Leave it out.")
