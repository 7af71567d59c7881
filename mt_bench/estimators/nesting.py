"""Our estimators inside another: the members of a blend, and the teacher of a distilled network."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from mt_bench.errors import InputError, unknown
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.registry import all_methods, built_in
from mt_bench.estimators.table import Report
from mt_bench.models.base import Filled, Model, Weighted, states_of
from mt_bench.training.budget import ComputeBudget
from mt_bench.training.data import TrainingData
from mt_bench.training.folds import FoldProblem, OnStep, OutOfFoldFit

# What the owner has learnt of the table, and a nested estimator takes over.
_SHARED = ("schema_", "objective_", "classes_", "n_features_in_", "_by_name", "_categoricals", "_positive_is_first")


def nested_estimator(
    owner: ConstrainedEstimator, given: Any, data: TrainingData, role: str, **options: Any
) -> ConstrainedEstimator:
    """A built-in method's name or one of our estimators, as a checked copy with the owner's columns and shapes.

    `options` are for a named one. A name is never a plug-in's: settings files may hold it, and they run no code.
    """
    nested = _unfitted(given, data, role, options)
    _require_compatible(nested, owner, role)
    nested.__dict__.update({name: value for name, value in vars(owner).items() if name in _SHARED})
    # The owner keeps the bounds and the population constraints, and a baseline takes no constraint.
    nested.constraints_ = list(owner._shapes) if nested.support else []
    nested._accept(data)
    return nested


def name_of(given: Any) -> str:
    return given if isinstance(given, str) else type(given).__name__


def fit_nested(
    nested: ConstrainedEstimator, data: TrainingData, rng: np.random.Generator, report: Report = lambda _: None
) -> None:
    """Fit on the owner's rows, or on some of them."""
    nested._fit(data, rng, nested._start_history(lambda _, figures: report(figures)))


def model_of_unfilled_rows(nested: ConstrainedEstimator) -> Model:
    model: Model = nested.model_
    return model if states_of(model) else Filled(nested.schema_, model)


class _OutOfTimeError(Exception):
    pass


@dataclass(frozen=True)
class FoldByFold:
    """Any nested estimator as a fold learner: it is fitted on each fold in turn.

    Without an `rng`, every fit draws from the problem's seed.
    """

    estimator: ConstrainedEstimator
    rng: np.random.Generator | None = None

    def fit_folds(self, problem: FoldProblem, on_step: OnStep) -> OutOfFoldFit:
        rng = self.rng or np.random.default_rng(problem.seed)
        members = []
        scores = []
        for number, fold in enumerate(problem.folds):
            budget = problem.budget.share(1 / (len(problem.folds) - number))
            members.append(self._fit_within(budget, problem.data.take(fold.train), rng))
            scores.append(members[-1].predict(problem.data.unfilled[problem.validation_rows[number]]))
        mean = Weighted(tuple(members), np.full(len(members), 1 / len(members)))
        return OutOfFoldFit(mean, problem.data.objective, np.concatenate(scores))

    def _fit_within(self, budget: ComputeBudget, data: TrainingData, rng: np.random.Generator) -> Model:
        def watch_time(figures: dict[str, float]) -> None:
            if self.estimator.keeps_guarantees_if_stopped and budget.is_spent():
                raise _OutOfTimeError

        with suppress(_OutOfTimeError):
            fit_nested(self.estimator, data, rng, watch_time)
        return model_of_unfilled_rows(self.estimator)


def _unfitted(given: Any, data: TrainingData, role: str, options: dict[str, Any]) -> ConstrainedEstimator:
    if isinstance(given, ConstrainedEstimator):
        return clone(given)
    if not isinstance(given, str):
        raise InputError(f"A {role} must be the name of a method or an estimator of mt-bench, not {given!r}.")
    method = built_in(given)
    if method is None:
        raise unknown(role, given, all_methods())
    return method.unfitted("classification" if data.objective.classifies else "regression", options)


def _require_compatible(nested: ConstrainedEstimator, owner: ConstrainedEstimator, role: str) -> None:
    name = type(nested).__name__
    if nested._overrides("_scores"):
        raise InputError(f"The {role} {name} predicts in a way of its own. It must leave a model in model_.")
    kind = owner.__sklearn_tags__().estimator_type
    if nested.__sklearn_tags__().estimator_type != kind:
        raise InputError(f"The {role} {name} is not a {kind}. Pass the {kind} that matches it.")
    for option in nested.meaning_options:
        if getattr(nested, option) not in (None, getattr(owner, option)):
            raise InputError(f"{name} has its own {option}, but is a part of another. Set it there.")
    choice = nested._chosen_objective()
    if choice.objective and choice != owner._chosen_objective():
        raise InputError(f"{name} has the objective {choice.objective}, but is a part of another. Set it there.")
