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


def load_offer(reference: str) -> list[Any]:
    """What `place:Name` stands for: that object, or else the pair `NameRegressor` and `NameClassifier`."""
    place, _, name = reference.rpartition(":")
    module = user_code.load_module(place)
    with user_code.blamed_on(place, f"fails to give {name}"):
        names = [name] if hasattr(module, name) else [f"{name}Regressor", f"{name}Classifier"]
        if found := [getattr(module, each) for each in names if hasattr(module, each)]:
            return found
    classes = [key for key, value in vars(module).items() if inspect.isclass(value) and hasattr(value, "fit")]
    if not classes:
        raise user_code.PlugInError(f"The plug-in {place} has no {name}, nor any other estimator. Define it there.")
    raise user_code.PlugInError(str(unknown(f"class in {place}:", name, classes)))


def by_problem(offered: list[Any], reference: str) -> dict[str, type]:
    for kind in offered:
        needed = ("fit", "get_params", "score_samples" if hasattr(kind, "score_samples") else "predict")
        if (lacking := [name for name in needed if not hasattr(kind, name)]) or not inspect.isclass(kind):
            cause = f"has no {lacking[0]} method" if inspect.isclass(kind) else "is not a class"
            raise user_code.PlugInError(
                f"The plug-in {reference} {cause}. Name a scikit-learn estimator: a subclass of BaseEstimator "
                "with fit and predict."
            )
    return {problem_of(kind): kind for kind in offered}


def parameter_names(kind: type) -> list[str]:
    """Those of the constructor, and of the constructors that it passes its further keywords on to."""
    names: list[str] = []
    for base in (base for base in kind.__mro__[:-1] if "__init__" in vars(base)):
        own = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
        names += [p.name for p in own if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        if not any(p.kind == p.VAR_KEYWORD for p in own):
            break
    return list(dict.fromkeys(names))


def construct(kind: type, parameters: Mapping[str, Any], problem: str) -> Any:
    """An instance of `kind`. Its learner may be given as `place:Class`, and that learner's parameters beside it."""
    prefix = f"{LEARNER}__"
    own = {name: value for name, value in parameters.items() if not name.startswith(prefix)}
    inner = {name.removeprefix(prefix): value for name, value in parameters.items() if name.startswith(prefix)}
    if inner or user_code.is_reference(own.get(LEARNER)):
        own[LEARNER] = _learner(own.get(LEARNER), inner, problem)
    if is_registered(kind):
        return kind(**own)
    with blamed_on(kind, f"cannot make a {kind.__name__}"):
        return kind(**own)


def _learner(given: Any, parameters: Mapping[str, Any], problem: str) -> Any:
    if not isinstance(given, str):
        raise InputError(
            f"{LEARNER}__{next(iter(parameters))} is a parameter of a learner, but none is named. "
            f"Set {LEARNER} too, such as {LEARNER}=sklearn.svm:SVR."
        )
    if user_code.is_reference(given):
        classes = by_problem(load_offer(given), given)
        # A regressor can be taught probabilities, but a classifier cannot be taught numbers.
        if (kind := classes.get(problem) or classes.get("regression")) is None:
            raise UnsupportedError(f"{given} cannot be the learner of a {problem} task. Name a regressor.")
        preset = {}
    else:
        named = named_learner(given, classifies=problem == "classification")
        kind, preset = type(named), named.get_params(deep=False)
    for name in parameters:
        if name not in (known := parameter_names(kind)):
            raise unknown(f"parameter of {kind.__name__}:", name, known)
    return construct(kind, preset | dict(parameters), problem)
