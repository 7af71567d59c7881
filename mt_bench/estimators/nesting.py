"""Our estimators as parts of another: the members of a blend, and the teacher of a distilled network."""

from typing import Any

from sklearn.base import clone

from mt_bench.errors import InputError, unknown
from mt_bench.estimators.base import ConstrainedEstimator
from mt_bench.estimators.registry import all_methods, built_in
from mt_bench.models.base import Filled, Model, states_of
from mt_bench.training.data import TrainingData


def part_for(
    whole: ConstrainedEstimator, given: Any, data: TrainingData, role: str, **options: Any
) -> ConstrainedEstimator:
    """A built-in method's name or one of our estimators, as a checked copy with the columns and constraints of `whole`.

    `options` are for a named one. A name is never a plug-in's: settings files may hold it, and they run no code.
    """
    if isinstance(given, str):
        if (method := built_in(given)) is None:
            raise unknown(role, given, all_methods())
        part = method.unfitted("classification" if data.objective.classifies else "regression", options)
    elif isinstance(given, ConstrainedEstimator):
        part = clone(given)
    else:
        raise InputError(f"A {role} must be the name of a method or an estimator of mt-bench, not {given!r}.")
    if type(part)._scores is not ConstrainedEstimator._scores:
        raise InputError(
            f"The {role} {type(part).__name__} predicts in a way of its own. It must leave a model in model_."
        )
    if part.__sklearn_tags__().estimator_type != whole.__sklearn_tags__().estimator_type:
        kind = whole.__sklearn_tags__().estimator_type
        raise InputError(f"The {role} {type(part).__name__} is not a {kind}. Pass the {kind} that matches it.")
    return part.join(whole, data)


def name_of(given: Any) -> str:
    return given if isinstance(given, str) else type(given).__name__


def for_unfilled_rows(part: ConstrainedEstimator) -> Model:
    return part.model_ if states_of(part.model_) else Filled(part.schema_, part.model_)
