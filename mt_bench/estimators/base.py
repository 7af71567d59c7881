"""What all constrained estimators share: the steps of `fit`, and prediction.

`fit` checks and converts the input, hands it to the method's `_fit`, and then checks the bounds.
"""

import copy
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from mt_bench._utils.arrays import Array
from mt_bench._utils.docstrings import shares_parameters
from mt_bench.constraints import DIDI, Bounded, Constraint, PopulationConstraint, Rule, ShapeConstraint, Slope
from mt_bench.constraints.checks import (
    as_constraints,
    favouring,
    population_constraints,
    resolve_all,
    rule_constraints,
    shape_constraints,
)
from mt_bench.constraints.turning import turning_points
from mt_bench.errors import InputError, UnsupportedError
from mt_bench.estimators.bounds import check_bounded, missed_bounds, missed_rules
from mt_bench.estimators.fit_metadata import FitMetadata, checked_weights
from mt_bench.estimators.labels import Outcomes, read_labels
from mt_bench.estimators.offsets import require_suited, split_offsets, without_offsets
from mt_bench.estimators.rare_categories import forget_unused_categories
from mt_bench.estimators.support import (
    FAIR_SHAPE_GUARANTEES,
    Support,
    SupportTable,
    is_built_in,
    look_up,
    require_meaningful,
)
from mt_bench.estimators.table import Callback, Report, TableEstimator
from mt_bench.estimators.units import require_users_units
from mt_bench.models.base import Model, states_of
from mt_bench.models.fitted import FittedModel, fitted_model
from mt_bench.models.offset import Offset
from mt_bench.objectives import Objective
from mt_bench.objectives.choice import LOG_LINK, ObjectiveChoice
from mt_bench.schema.special import as_special
from mt_bench.schema.states import States
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import Fit
from mt_bench.training.turning_points import with_learnt_turning_points, with_provisional_turning_points
from mt_bench.training.wrappers.balancing import balanced


@dataclass(init=False, kw_only=True, repr=False, eq=False)  # with no constructor, so that a subclass may write its own
class ConstrainedEstimator(TableEstimator):
    """The base of `Regressor` and `Classifier`, on which a method is built.

    A method lists the constraints that it honours in `support`, and any objectives beside the plain ones in
    `objectives`. Its `_check(data)` refuses bad options, and its `_fit(data, rng, report)` leaves a model of rows in
    `model_`. One that overrides `_scores(rows)` in place of that works too, but is saved as a pickle.

    Parameters
    ----------
    special : dict, optional
        Maps a column to the values that are codes, such as [-7, -8], or to the range of its real values, such as
        "0..7". No constraint applies to a code or a gap.

    Attributes
    ----------
    constraints_ : list of Constraint
        The constraints, with the ranges and turning points that they left open filled in from the training rows.
    turning_points_ : dict
        For each column with a `Peak` or a `Valley`, the value at which it turns, whether given or learnt.
    objective_ : Objective
        The loss and the link, with the labels' scale.
    offset_ : Offset or None
        The name and the range of any offset that it was fitted with.
    missed_bounds_ : list of str
        A sentence for each population constraint, such as DIDI, and each rule that the model misses on its training
        rows.

    Examples
    --------
    >>> from mt_bench import TreesRegressor
    >>> from mt_bench.constraints import Concave, Increasing
    >>> from mt_bench.methods import ConstrainedEstimator
    >>> issubclass(TreesRegressor, ConstrainedEstimator)
    True
    >>> TreesRegressor.support_for(Increasing), TreesRegressor.support_for(Concave)
    ('guaranteed', 'unsupported')
    """

    support: ClassVar[SupportTable] = {}
    objectives: ClassVar[tuple[str, ...]] = ()  # with any, it has the options of `ObjectiveChoice`
    learns_states: ClassVar[bool] = False  # whether it trains on `data.unfilled`, so that gaps and codes stay apart
    keeps_guarantees_if_stopped: ClassVar[bool] = False  # so that a blend's time budget may stop it
    keeps_totals: ClassVar[bool] = False  # whether its `_tally` is to be called
    # The options that say what a table means. A clone keeps them, and a nested estimator takes its owner's.
    meaning_options: ClassVar[tuple[str, ...]] = ("special",)

    special: Any = None
    constraints_: list[Constraint] = field(init=False)
    objective_: Objective = field(init=False)
    offset_: Offset | None = field(init=False, default=None)
    _is_training = False

    @classmethod
    def support_for(cls, kind: type[Constraint]) -> Support:
        """Say what the method does with a kind of constraint, under its default options.

        Parameters
        ----------
        kind : type
            A class of `mt_bench.constraints`, or one of your own.

        Returns
        -------
        {"guaranteed", "encouraged", "unsupported"}
            A guarantee holds for every input, by construction.
        """
        if issubclass(kind, Bounded):
            is_clipped = bool(cls.support) and not cls._overrides("predict", "predict_proba")
            return look_up({Bounded: "guaranteed"} if is_clipped else {}, kind)
        return look_up(cls.support, kind)

    def support_of(self, constraint: Constraint) -> Support:
        """Say what this estimator does with a constraint, under its own options.

        Parameters
        ----------
        constraint : Constraint
            The constraint.

        Returns
        -------
        {"guaranteed", "encouraged", "unsupported"}
            A callback sees no guarantee yet, as training has not ended.
        """
        support = self.support_for(type(constraint))
        return "encouraged" if support == "guaranteed" and self._is_training else support

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        offset: Any = None,
        groups: Any = None,
        times: Any = None,
        protected: Any = None,
        callback: Callback | None = None,
        special: Any = None,
    ) -> Self:
        """Fit the model. One that ends outside the bound of a population constraint warns.

        Parameters
        ----------
        X : table or array
            The training rows. A table of pandas, polars or Arrow may have numbers, dates, text and gaps.
        y : array-like
            The labels. A missing one marks an unlabelled row.
        sample_weight : array-like, optional
            How much each row counts. A row of weight 0 is left out.
        exposure : array-like, optional
            Under a log link, the time or amount over which each label arose. The model then learns the rate.
        offset : array-like or str, optional
            A score for each row, on the scale of the link, to which the model's own is added. It may be the name of a
            column of X, which is then no feature.
        groups : array-like, optional
            Wherever the method holds rows out, the rows of one group stay together.
        times : array-like, optional
            Wherever the method holds rows out, it takes the latest.
        protected : table or column, optional
            Columns that a fairness constraint may name, and that the model never sees.
        callback : callable, optional
            `callback(estimator, record)` gets each entry as it is added to `history_`. The estimator can predict at
            that moment, and an exception from the callback ends the fit.
        special : dict, optional
            Special codes, beside those of the estimator's own `special`.

        Returns
        -------
        self
            The fitted estimator.
        """
        prepared = copy.copy(self)  # input that is refused must leave a fitted model as it was
        metadata = FitMetadata(sample_weight, exposure, groups, times, protected, special, offset)
        data = prepared._prepare(X, y, metadata)
        prepared.constraints_ = with_learnt_turning_points(prepared.constraints_, prepared.schema_, data)
        self.__dict__ = prepared.__dict__
        self.__dict__.pop("model_", None)
        self.__dict__.pop("baseline_", None)  # which `mt_bench.fit` adds
        self.missed_bounds_: list[str] = []
        self._is_training = True
        try:
            self._fit(data, self._new_rng(), self._start_history(callback))
        finally:
            self._is_training = False
            if hasattr(self, "model_") or self._overrides("_scores"):  # also where a callback ended the fit
                self._finish(data)
        if self._populations or self._rules:
            predictions = self.predict_rows(data.unfilled)
            self.missed_bounds_ = missed_bounds(self._populations, self.schema_, data, predictions)
            self.missed_bounds_ += missed_rules(self._rules, data, predictions)
        if self.frozen() is not None:
            forget_unused_categories(self, data.unfilled)
        if self.keeps_totals:
            self._tally(self._outcomes(X, y, metadata))
        for sentence in self.missed_bounds_:
            warnings.warn(f"{sentence} Train for longer, or loosen the bound.", ConvergenceWarning, stacklevel=2)
        return self

    @shares_parameters(fit.__doc__)
    def check(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        offset: Any = None,
        groups: Any = None,
        times: Any = None,
        protected: Any = None,
        special: Any = None,
    ) -> Self:
        """Raise what `fit` would raise about the data, the constraints or the options, and change nothing.

        Returns
        -------
        self
            The estimator as it was.
        """
        copy.copy(self)._prepare(X, y, FitMetadata(sample_weight, exposure, groups, times, protected, special, offset))
        return self

    def predict_rows(self, rows: Array) -> Array:
        """Predict for rows that are converted already.

        Parameters
        ----------
        rows : ndarray
            What `rows_of` gives.

        Returns
        -------
        ndarray
            Numbers, or a probability for each class. Of two classes, the positive one is the second. Any offset is
            taken to be the mean one.
        """
        return self._predictor().at_mean_offset().predict_rows(rows)

    @property
    def turning_points_(self) -> dict[Hashable, Any]:
        """For each column with a `Peak` or a `Valley`, the value at which it turns."""
        return turning_points(self.constraints_, self.schema_)

    def frozen(self) -> FittedModel | None:
        """Give the fitted model as plain data, which proofs and exports read.

        Returns
        -------
        FittedModel or None
            None if a subclass predicts in a way of its own.
        """
        if self._overrides("predict", "predict_proba", "_scores"):
            return None
        return self._predictor()

    # A method fills in the following.

    def _check(self, data: TrainingData) -> None:
        """Refuse bad options, and constraints that this method cannot honour in this combination."""

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        raise NotImplementedError

    def _finish(self, data: TrainingData) -> None:
        """What follows `_fit`, unless this estimator is nested in another. By default the total is balanced."""
        # A factor would undo what training did for a limit in the labels' units.
        has_limits = any(isinstance(shape, Slope) or not is_built_in(type(shape)) for shape in self._shapes)
        if not has_limits and not self._populations and not self._rules:
            self.objective_ = balanced(Fit(self._model(), self.objective_), self.schema_, data).objective

    def _tally(self, outcomes: Outcomes) -> None:
        """Add to the finished model what the training rows came to, in the user's units."""
        raise NotImplementedError

    def _scores(self, rows: Array) -> Array:
        """Standardised predictions or logits, with as many columns as `TrainingData.targets`."""
        check_is_fitted(self, "model_")
        return np.asarray(self.model_.predict(rows))

    def _encode_labels(self, labels: pd.Series, weights: Array) -> tuple[Objective, Array]:
        """The objective for these labels, and the targets that stand for them."""
        raise NotImplementedError

    def _favourable_position(self) -> int | None:
        """Where the favourable class stands among the targets' classes, if there is one."""
        return None

    def _chosen_objective(self) -> ObjectiveChoice:
        return ObjectiveChoice.of(self) if self.objectives else ObjectiveChoice()

    # The steps of `fit` and `check`.

    def _prepare(self, X: Any, y: Any, metadata: FitMetadata) -> TrainingData:
        """Learn the columns and the labels' scale, and check everything that can be checked before training."""
        has_log_link = self._chosen_objective().objective in LOG_LINK
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        declared = as_constraints(getattr(self, "constraints", None))  # a baseline has no such option
        codes = [*as_special(self.special).items(), *as_special(metadata.special).items()]
        X, offsets = split_offsets(X, metadata.offset)
        unfilled = self._learn_columns(X, declared, codes)
        rows = self.schema_.impute(unfilled)
        protected, protected_schema = metadata.protected_rows(self.schema_, declared, len(rows))
        self.constraints_ = resolve_all(declared, self.schema_, protected_schema)

        weights = checked_weights(metadata.sample_weight, len(rows))
        labels = read_labels(y, weights, metadata.exposure, has_log_link=has_log_link)
        self.objective_, known_targets = self._encode_labels(labels.known, labels.weights[labels.is_known])
        self.__dict__.pop("offset_", None)
        if offsets:
            if self._overrides("predict", "predict_proba"):
                raise UnsupportedError(
                    f"{self._name} predicts in its own way, and takes no offset. Use the method blend."
                )
            require_suited(self.objective_, self.constraints_, offsets)
            labels = without_offsets(labels, offsets, self.objective_, known_targets)
            self.objective_, known_targets = self._encode_labels(labels.known, labels.weights[labels.is_known])
            self.offset_ = offsets.described(self.objective_)
        targets = np.full((len(rows), known_targets.shape[1]), np.nan)
        targets[labels.is_known] = known_targets
        self.constraints_ = favouring(self.constraints_, self._favourable_position())

        counts = labels.weights > 0
        data = TrainingData(
            rows,
            targets,
            labels.weights,
            self.objective_,
            as_given=None if rows is unfilled else unfilled,
            ties=metadata.ties(labels.is_known & counts),
            protected=protected,
            protected_schema=protected_schema,
            threshold=getattr(self, "threshold", None),
            rule_rows=metadata.rule_rows(X, declared, len(rows)),
        ).take(counts)

        # A method always sees a turning point, though `fit` learns it only once the input is accepted.
        resolved = self.constraints_
        self.constraints_ = with_provisional_turning_points(resolved, self.schema_)
        self._accept(data)
        self.constraints_ = resolved
        return data

    def _outcomes(self, X: Any, y: Any, metadata: FitMetadata) -> Outcomes:
        predictor = self._predictor()
        rows = predictor.rows_of(X, None if isinstance(metadata.offset, str) else metadata.offset)
        weights = checked_weights(metadata.sample_weight, len(rows))
        labels = read_labels(y, weights, metadata.exposure, has_log_link=predictor.has_log_link)
        rows = rows[labels.is_known]
        weights = labels.weights[labels.is_known]
        expected = predictor.predict_rows(rows)
        if predictor.classifies:
            _, targets = copy.copy(self)._encode_labels(labels.known, weights)
            actual = self.objective_.labels(targets)
            expected = expected @ np.arange(expected.shape[1])
        else:
            actual = labels.known.to_numpy(float)
        counts = weights > 0
        return Outcomes(rows[counts], weights[counts], actual[counts], expected[counts])

    def _accept(self, data: TrainingData) -> None:
        """Refuse an objective, a constraint or an option that this estimator cannot honour."""
        objective = self.objective_
        if objective.name and objective.name not in self.objectives:
            raise UnsupportedError(f"{self._name} does not take the objective {objective.name}. Use the method blend.")
        for constraint in self.constraints_:
            if self.support_of(constraint) == "unsupported":
                is_guaranteed_by_blend = look_up(FAIR_SHAPE_GUARANTEES, type(constraint)) == "guaranteed"
                methods = "the method blend" if is_guaranteed_by_blend else "Moving Targets or SBR"
                if isinstance(constraint, Rule):
                    methods = "Moving Targets, the method mt"
                raise UnsupportedError(f"{self._name} cannot honour {constraint}. Use {methods}.")
            require_meaningful(constraint, objective)
            if isinstance(constraint, DIDI):
                constraint.require_groups(*data.with_protected(self.schema_))
            if isinstance(constraint, PopulationConstraint):
                data.totals(constraint, self.schema_)  # it raises if the rows do not suit it
        require_users_units(self.constraints_, self.schema_, data)
        guaranteed = [constraint for constraint in self._shapes if self.support_of(constraint) == "guaranteed"]
        check_bounded(self.constraints_, guaranteed, data)
        self._check(data)

    @property
    def _name(self) -> str:
        return type(self).__name__

    @property
    def _shapes(self) -> list[ShapeConstraint]:
        return shape_constraints(self.constraints_)

    @property
    def _populations(self) -> list[PopulationConstraint]:
        return population_constraints(self.constraints_)

    @property
    def _rules(self) -> list[Rule]:
        return rule_constraints(self.constraints_)

    # Prediction is `FittedModel`'s, for an estimator as for a model file.

    def _predictor(self) -> FittedModel:
        check_is_fitted(self, "schema_")
        return fitted_model({**vars(self), "model_": self._model()}, name=type(self).__name__)

    def _predictions(self, X: Any, offset: Any) -> Array:
        if offset is None and not vars(self).get("offset_"):
            return self.predict_rows(self.rows_of(X))  # a subclass may have its own
        predictor = self._predictor()
        return predictor.predict_rows(predictor.rows_of(X, offset))

    def _model(self) -> Model:
        if self._overrides("_scores"):
            return _OwnScores(self)
        check_is_fitted(self, "model_")
        model: Model = self.model_
        return model

    @classmethod
    def _overrides(cls, *names: str) -> bool:
        """Whether a method or a user's subclass has put one of these functions in the place of the shared one."""
        subclasses = [kind for kind in cls.__mro__ if not vars(kind).get("_predicts_from_model", False)]
        return any(name in vars(kind) for kind in subclasses for name in names)

    _predicts_from_model = True  # it marks the classes that define the shared functions

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        # A subclass with a constructor of its own has these as plain attributes, which scikit-learn would drop.
        for option in vars(self).keys() & self.meaning_options:
            twin.__dict__.setdefault(option, getattr(self, option))
        if hasattr(self, "schema_") and self.schema_.special and self.special is None:  # they were given to `fit`
            twin.special = self.schema_.special
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


@dataclass(frozen=True)
class _OwnScores:
    """An estimator that overrides `_scores`, as a model."""

    estimator: ConstrainedEstimator

    @property
    def states(self) -> Sequence[States]:
        return states_of(getattr(self.estimator, "model_", None))

    def predict(self, rows: Array) -> Array:
        return self.estimator._scores(rows)
