"""pyGAM: a sum of penalised splines, with penalties for monotonicity and curvature."""

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mt_bench._utils.arrays import Array
from mt_bench._utils.libraries import library
from mt_bench.constraints import Concave, Constraint, Convex
from mt_bench.constraints.curvature import Curved
from mt_bench.errors import SolverError, UnsupportedError, require_number
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.classifier import Classifier
from mt_bench.estimators.method import Method, Situation
from mt_bench.estimators.options import estimator_dataclass
from mt_bench.estimators.regressor import Regressor
from mt_bench.estimators.space import Dimension
from mt_bench.estimators.support import MONOTONE_ENCOURAGED, SupportTable
from mt_bench.estimators.table import Report
from mt_bench.models.base import Encoded, Mean
from mt_bench.models.learner import Learner
from mt_bench.schema.encoder import Curve, Encoder
from mt_bench.schema.states import states_in
from mt_bench.training.data import TrainingData, require_one_output
from mt_bench.training.directions import directed_encoder, input_directions, require_whole_ranges

_PENALTIES = (100.0, 10.0, 1.0, 0.1, 0.01)
_LEAST_SPLINES = 5  # for one column; with fewer to spend, a free column gets a straight line in its rank
_RANK_KNOTS = 65


class _FoldFit(NamedTuple):
    model: Learner
    held_out_loss: float


@estimator_dataclass
class _GAM(ConstrainedEstimator):
    """An additive model on each inner fold.

    Parameters
    ----------
    n_splines : int, default=20
        The most splines for one column, and at least 5. They are spaced evenly in the column's rank.
    spline_budget : int, default=250
        The splines that all columns share, as a step's cost grows with the square of their number.
    penalty : float, optional
        The penalty on roughness. By default the first inner fold chooses it, from 100 down to 0.01.
    n_folds : int, default=5
        The number of inner folds. A model is fitted on each, and they are averaged.

    Attributes
    ----------
    penalty_ : float
        The penalty that was used.
    """

    support: ClassVar[SupportTable] = {**MONOTONE_ENCOURAGED, Concave: "encouraged", Convex: "encouraged"}
    learns_states = True

    constraints: Sequence[Constraint] | None = None
    n_splines: int = 20
    spline_budget: int = 250
    penalty: float | None = None
    n_folds: int = 5
    random_state: int | None = None

    def _check(self, data: TrainingData) -> None:
        require_number("n_splines", self.n_splines, _LEAST_SPLINES, whole=True)
        require_number("spline_budget", self.spline_budget, 1, whole=True)
        require_number("n_folds", self.n_folds, 2, whole=True)
        if self.penalty is not None:
            require_number("penalty", self.penalty, 0, above=True)
        require_whole_ranges(self.constraints_, "pyGAM is")
        for constraint in self.constraints_:
            if isinstance(constraint, Curved) and constraint.within:
                raise UnsupportedError(
                    f"pyGAM curves a feature's whole range, so not {constraint}. Use the method blend."
                )
        require_one_output(data, "pyGAM")
        library("pygam")

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        data = data.labelled()
        encoder = self._encoder(data)
        inputs = encoder(data.unfilled, float)
        folds = data.folds(self.n_folds, rng)

        def fit_fold(fold: int, penalty: float) -> _FoldFit:
            train, held_out = folds[fold]
            terms = self._terms(encoder, inputs, penalty)
            model = Learner(_fit_gam(terms, inputs[train], data.take(train)), data.objective)
            return _FoldFit(model, data.take(held_out).loss(model.predict(inputs[held_out])))

        penalties = _PENALTIES if self.penalty is None else (self.penalty,)
        self.penalty_, first_fit = _choose_penalty(penalties, lambda penalty: fit_fold(0, penalty))
        members = []
        for fold in range(len(folds)):
            fit = fit_fold(fold, self.penalty_) if fold else first_fit
            members.append(fit.model)
            self.model_ = Encoded(encoder, Mean(tuple(members)))
            report({"held_out_loss": fit.held_out_loss})

    @property
    def _convexities(self) -> dict[int, int]:
        """1 for the position of each convex column, and -1 for each concave one."""
        return {self.schema_.position(shape.feature): shape.sign for shape in self._shapes if isinstance(shape, Curved)}

    def _encoder(self, data: TrainingData) -> Encoder:
        """Splines are spaced evenly, so a column comes as its rank, unless its curvature is constrained."""
        convexities = self._convexities
        ranks = []
        for position, column in enumerate(self.schema_.columns):
            if column.kind != "category" and position not in convexities:
                levels = np.linspace(0, 1, _RANK_KNOTS)
                knots = np.unique(np.quantile(data.rows[:, position], levels, method="nearest"))
                ranks.append(Curve(position, knots, np.linspace(0, 1, len(knots))))
        plain = directed_encoder(self.schema_, self.constraints_, "minmax")
        return replace(plain, curves=tuple(ranks), states=states_in(self.schema_, data.unfilled))

    def _terms(self, encoder: Encoder, inputs: Array, penalty: float) -> Any:
        pygam = library("pygam")
        shapes_of_inputs = self._shapes_of_inputs(encoder)
        n_distinct = {position: len(np.unique(inputs[:, position])) for position in shapes_of_inputs}
        n_splined = sum(count > 2 for count in n_distinct.values())
        splines_for_each = self.spline_budget // max(n_splined, 1)
        terms = [pygam.terms.Intercept()]
        for position, shapes in shapes_of_inputs.items():
            count = n_distinct[position]
            if count > 2 and (shapes or splines_for_each >= _LEAST_SPLINES):
                size = max(min(self.n_splines, splines_for_each, count + 2), _LEAST_SPLINES)
                terms.append(pygam.s(position, size, lam=penalty, constraints=shapes or None))
            elif count > 1 and shapes:  # a line takes no constraint, but a linear spline with two ends does
                terms.append(
                    pygam.s(position, 2, spline_order=1, lam=penalty / 100, penalties="l2", constraints=shapes)
                )
            elif count > 1:
                terms.append(pygam.l(position, lam=min(penalty, 3.0)))
        return pygam.terms.TermList(*terms)

    def _shapes_of_inputs(self, encoder: Encoder) -> dict[int, list[str]]:
        """For each input that gets a term, its constraints by pyGAM's names. A rank takes the place of its column."""
        sources = encoder.sources
        ranked = [curve.position for curve in encoder.curves]
        first_rank = len(replace(encoder, curves=(), flags=(), states=()).sources)
        signs = input_directions(encoder, self.constraints_)
        for number, source in enumerate(ranked):
            signs[first_rank + number] = signs[np.argmax(sources == source)]

        convexities = self._convexities
        shapes_of_inputs = {}
        for position, source in enumerate(sources):
            if position < first_rank and source in ranked:
                continue
            shapes = []
            if signs[position]:
                shapes.append("monotonic_inc" if signs[position] > 0 else "monotonic_dec")
            if source in convexities and not encoder.is_state[position]:
                shapes.append("convex" if convexities[source] > 0 else "concave")
            shapes_of_inputs[position] = shapes
        return shapes_of_inputs


def _choose_penalty(penalties: Sequence[float], fit_with: Callable[[float], _FoldFit]) -> tuple[float, _FoldFit]:
    """Go down the penalties for as long as the fit converges and its held-out loss falls."""
    best_penalty = penalties[0]
    best_fit = fit_with(best_penalty)
    for penalty in penalties[1:]:
        try:
            fit = fit_with(penalty)
        except SolverError:
            break
        if not fit.held_out_loss < best_fit.held_out_loss:
            break
        best_penalty = penalty
        best_fit = fit
    return best_penalty, best_fit


def _fit_gam(terms: Any, inputs: Array, data: TrainingData) -> Any:
    pygam = library("pygam")
    family = {"distribution": "binomial", "link": "logit"} if data.objective.classifies else {}
    model = pygam.GAM(terms, callbacks=["diffs"], fit_intercept=False, max_iter=30, tol=1e-3, **family)
    try:
        # It prints when it stops before converging, which a penalty that switches on and off often makes it do.
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            return model.fit(inputs, data.targets[:, 0], data.weights)
    except (pygam.utils.OptimizationError, pygam.utils.NotPositiveDefiniteError) as error:
        raise SolverError(f"pyGAM diverged ({str(error).splitlines()[0]}). Raise its penalty.") from None


@estimator_dataclass
class GAMRegressor(Regressor, _GAM):
    """pyGAM, averaged over inner folds. Its constraints are penalties, so audit it."""


@estimator_dataclass
class GAMClassifier(Classifier, _GAM):
    """The classifier that matches `GAMRegressor`. Its curvature binds the log-odds."""


def _space(situation: Situation, default: Mapping[str, Any]) -> Iterator[Dimension]:
    yield Dimension("n_splines", low=_LEAST_SPLINES, high=40)
    yield Dimension("penalty", low=0.01, high=1000.0)


METHOD = Method(
    "pygam",
    "Additive splines with shape penalties",
    regressor=GAMRegressor,
    classifier=GAMClassifier,
    space=_space,
    packages=("pygam",),
    extra="rivals",
    warm_up=lambda _: library("pygam"),
    checkpoint_growth=None,
    suites=("field", "shapes"),
    position=160,
)
