"""pyGAM: a sum of penalised splines, with penalties for monotonicity and curvature."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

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
from mt_bench.estimators.support import MONOTONE_ENCOURAGED
from mt_bench.estimators.table import Report
from mt_bench.models.base import Encoded, Mean
from mt_bench.models.learner import Learner
from mt_bench.schema.encoder import Curve, Encoder
from mt_bench.schema.states import states_in
from mt_bench.training.data import TrainingData, require_one_output
from mt_bench.training.directions import directed_encoder, input_directions, require_whole_ranges

_PENALTIES = (100.0, 10.0, 1.0, 0.1, 0.01)
_LEAST_SPLINES = 5  # for one column; with fewer to spend, a free column gets a straight line in its rank


@estimator_dataclass
class _GAM(ConstrainedEstimator):
    support = {**MONOTONE_ENCOURAGED, Concave: "encouraged", Convex: "encouraged"}  # noqa: RUF012
    learns_states = True

    constraints: Sequence[Constraint] | None = None
    n_splines: int = 20  # for one column
    spline_budget: int = 250  # for all columns, as a step's cost grows with its square
    penalty: float | None = None  # by default, chosen on the first fold
    n_folds: int = 5
    random_state: int | None = None

    def _check(self, data: TrainingData) -> None:
        for name, least in (("n_splines", _LEAST_SPLINES), ("spline_budget", 1), ("n_folds", 2)):
            require_number(name, getattr(self, name), least, whole=True)
        require_number("penalty", 1 if self.penalty is None else self.penalty, 0, above=True)
        require_whole_ranges(self.constraints_, "pyGAM is")
        for constraint in self.constraints_:
            if isinstance(constraint, Curved) and constraint.within:
                raise UnsupportedError(f"pyGAM curves a feature's whole range, so not {constraint}. Use mt or sbr.")
        require_one_output(data, "pyGAM")
        library("pygam")

    def _fit(self, data: TrainingData, rng: np.random.Generator, report: Report) -> None:
        data = data.labelled()
        curved = {self.schema_.position(c.feature): c.sign for c in self.constraints_ if isinstance(c, Curved)}
        encoder = self._encoder(data, curved)
        inputs, folds, members = encoder(data.unfilled, float), data.folds(self.n_folds, rng), []

        def member(fold: int, penalty: float) -> tuple[float, Learner]:
            train, held = folds[fold]
            terms = self._terms(encoder, inputs, curved, penalty)
            fitted = Learner(_fitted(terms, inputs[train], data.take(train)), data.objective)
            return data.take(held).loss(fitted.predict(inputs[held])), fitted

        self.penalty_, first = self.penalty or _PENALTIES[0], None
        for penalty in (self.penalty,) if self.penalty else _PENALTIES:
            try:
                tried = member(0, penalty)
            except SolverError:
                if first is None:
                    raise
                break
            if first is not None and not tried[0] < first[0]:
                break
            self.penalty_, first = penalty, tried
        for fold in range(len(folds)):
            loss, fitted = first if first and not fold else member(fold, self.penalty_)
            members.append(fitted)
            self.model_ = Encoded(encoder, Mean(tuple(members)))
            report({"held_out_loss": loss})

    def _encoder(self, data: TrainingData, curved: Mapping[int, int]) -> Encoder:
        """Splines are spaced evenly, so a column comes as its rank, unless its curvature is constrained."""
        curves = []
        for at, column in enumerate(self.schema_.columns):
            if column.kind != "category" and at not in curved:
                knots = np.unique(np.quantile(data.rows[:, at], np.linspace(0, 1, 65), method="nearest"))
                curves.append(Curve(at, knots, np.linspace(0, 1, len(knots))))
        plain = directed_encoder(self.schema_, self.constraints_, "minmax")
        return replace(plain, curves=tuple(curves), states=states_in(self.schema_, data.unfilled))

    def _terms(self, encoder: Encoder, inputs: Array, curved: Mapping[int, int], penalty: float) -> Any:
        pygam, signs = library("pygam"), input_directions(encoder, self.constraints_)
        sources, ranked = encoder.sources, [curve.position for curve in encoder.curves]
        first_rank = len(replace(encoder, curves=(), flags=(), states=()).sources)
        signs[first_rank : first_rank + len(ranked)] = [signs[np.argmax(sources == at)] for at in ranked]
        levels = {
            at: len(np.unique(inputs[:, at]))
            for at in range(len(sources))
            if at >= first_rank or sources[at] not in ranked
        }
        share = self.spline_budget // max(sum(count > 2 for count in levels.values()), 1)
        terms = [pygam.terms.Intercept()]
        for at, count in levels.items():
            shapes = {1: ["monotonic_inc"], -1: ["monotonic_dec"], 0: []}[int(signs[at])]
            if sources[at] in curved and not encoder.is_state[at]:
                shapes.append("convex" if curved[sources[at]] > 0 else "concave")
            if count > 2 and (shapes or share >= _LEAST_SPLINES):
                size = max(min(self.n_splines, share, count + 2), _LEAST_SPLINES)
                terms.append(pygam.s(at, size, lam=penalty, constraints=shapes or None))
            elif count > 1 and shapes:  # a line takes no constraint, but a linear spline with two ends does
                terms.append(pygam.s(at, 2, spline_order=1, lam=penalty / 100, penalties="l2", constraints=shapes))
            elif count > 1:
                terms.append(pygam.l(at, lam=min(penalty, 3.0)))
        return pygam.terms.TermList(*terms)


def _fitted(terms: Any, inputs: Array, data: TrainingData) -> Any:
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
    suites=("field",),
    position=160,
)
