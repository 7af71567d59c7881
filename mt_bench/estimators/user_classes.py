"""Estimator classes that a user names, and building them from parameters that are plain data."""

import inspect
from collections.abc import Mapping
from typing import Any

from mt_bench._utils import user_code
from mt_bench.errors import InputError, UnsupportedError, unknown
from mt_bench.estimators.learners import named_learner
from mt_bench.estimators.sklearn_adapter import blamed_on, problem_of
from mt_bench.estimators.stored_names import is_registered

LEARNER = "estimator"  # the parameter that may name a class, and whose own parameters are `estimator__name`
_STARRED = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def load_offer(reference: str) -> list[Any]:
    """What `place:Name` stands for: that object, or else the pair `NameRegressor` and `NameClassifier`."""
    place, _, name = reference.rpartition(":")
    module = user_code.load_module(place)
    with user_code.blamed_on(place, f"fails to give {name}"):
        names = [name] if hasattr(module, name) else [f"{name}Regressor", f"{name}Classifier"]
        offered = [getattr(module, candidate) for candidate in names if hasattr(module, candidate)]
    if offered:
        return offered
    classes = [key for key, value in vars(module).items() if inspect.isclass(value) and hasattr(value, "fit")]
    if not classes:
        raise user_code.PlugInError(f"The plug-in {place} has no {name}, nor any other estimator. Define it there.")
    raise user_code.PlugInError(str(unknown(f"class in {place}:", name, classes)))


def by_problem(offered: list[Any], reference: str) -> dict[str, type]:
    """The classes by the kind of task that each does."""
    for kind in offered:
        _require_estimator_class(kind, reference)
    return {problem_of(kind): kind for kind in offered}


def _require_estimator_class(kind: Any, reference: str) -> None:
    needed = ("fit", "get_params", "score_samples" if hasattr(kind, "score_samples") else "predict")
    missing = [name for name in needed if not hasattr(kind, name)]
    if missing or not inspect.isclass(kind):
        cause = f"has no {missing[0]} method" if inspect.isclass(kind) else "is not a class"
        raise user_code.PlugInError(
            f"The plug-in {reference} {cause}. Name a scikit-learn estimator: a subclass of BaseEstimator "
            "with fit and predict."
        )


def parameter_names(kind: type) -> list[str]:
    """Those of the constructor, and of the constructors that it passes its further keywords on to."""
    names = []
    for base in kind.__mro__[:-1]:
        if "__init__" not in vars(base):
            continue
        parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]  # without self
        names += [parameter.name for parameter in parameters if parameter.kind not in _STARRED]
        if not any(parameter.kind == inspect.Parameter.VAR_KEYWORD for parameter in parameters):
            break
    return list(dict.fromkeys(names))


def construct(kind: type, parameters: Mapping[str, Any], problem: str) -> Any:
    """An instance of `kind`. Its learner may be given as `place:Class`, and that learner's parameters beside it."""
    prefix = f"{LEARNER}__"
    arguments = {name: value for name, value in parameters.items() if not name.startswith(prefix)}
    for_learner = {name.removeprefix(prefix): value for name, value in parameters.items() if name.startswith(prefix)}
    if for_learner or user_code.is_reference(arguments.get(LEARNER)):
        arguments[LEARNER] = _learner(arguments.get(LEARNER), for_learner, problem)
    if is_registered(kind):
        return kind(**arguments)
    with blamed_on(kind, f"cannot make a {kind.__name__}"):
        return kind(**arguments)


def _learner(given: Any, parameters: Mapping[str, Any], problem: str) -> Any:
    if not isinstance(given, str):
        raise InputError(
            f"{LEARNER}__{next(iter(parameters))} is a parameter of a learner, but none is named. "
            f"Set {LEARNER} too, such as {LEARNER}=sklearn.svm:SVR."
        )
    if user_code.is_reference(given):
        classes = by_problem(load_offer(given), given)
        # A regressor can be fitted to probabilities, but a classifier cannot be fitted to numbers.
        kind = classes.get(problem) or classes.get("regression")
        if kind is None:
            raise UnsupportedError(f"{given} cannot be the learner of a {problem} task. Name a regressor.")
        preset = {}
    else:
        named = named_learner(given, classifies=problem == "classification")
        kind = type(named)
        preset = named.get_params(deep=False)
    known = parameter_names(kind)
    for name in parameters:
        if name not in known:
            raise unknown(f"parameter of {kind.__name__}:", name, known)
    return construct(kind, preset | dict(parameters), problem)
