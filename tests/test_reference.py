"""The docstrings behind the API reference are complete, and the examples in all docstrings run."""

import doctest
import importlib
import inspect
import re
import runpy
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from mt_bench._utils.docstrings import entries_of, sections_of
from mt_bench.constraints import Increasing
from mt_bench.estimators.stored_names import is_registered

ROOT = Path(__file__).resolve().parents[1]
API = runpy.run_path(str(ROOT / "docs" / "public_api.py"))

EXPORTED = {name: value for module in API["PUBLIC_MODULES"] for name, value in API["exported_by"](module).items()}
DOCUMENTED = EXPORTED | API["rival_estimators"]()
ESTIMATORS = [value for value in DOCUMENTED.values() if inspect.isclass(value) and is_registered(value)]
METHODS = {
    f"{method.__module__}.{method.__qualname__}": method
    for kind in filter(inspect.isclass, DOCUMENTED.values())
    for method in API["public_methods"](kind).values()
}

LOADS_TENSORFLOW = re.compile(r"mt_bench\.(methods\.(flow|lattice|sbr|umnn)|training\.tensorflow)\b")
MAKES_A_STORE = "mt_bench.workflows.run"
SHORT_TRAINING = {"max_epochs": 2, "max_steps": 20, "max_trees": 5, "n_iter": 1, "n_settling": 1, "n_trials": 2}


def case(value, name, module):
    marks = [pytest.mark.slow] if LOADS_TENSORFLOW.match(module) or module == MAKES_A_STORE else []
    return pytest.param(value, id=name, marks=marks)


def described(docstring, section):
    """The names in a section that have a description under their `name : type` line."""
    return {name for name, entry in entries_of(docstring, section).items() if "\n" in entry}


def parameters_of(value):
    if inspect.isclass(value) and not inspect.isfunction(value.__init__) and not hasattr(value, "_fields"):
        return set()  # it has Python's own constructor, as an exception does
    return set(inspect.signature(value).parameters) - {"self"}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_a_public_class_or_function_documents_exactly_its_parameters(name):
    value = DOCUMENTED[name]
    assert sections_of(value.__doc__)[""], "It has no summary."
    if inspect.isclass(value) and not parameters_of(value):
        return  # a base class describes the options that it hands down, though it has no constructor
    assert described(value.__doc__, "Parameters") == parameters_of(value)


@pytest.mark.parametrize("name", METHODS)
def test_a_public_method_documents_its_parameters(name):
    docstring = inspect.getdoc(METHODS[name])  # an override may keep the docstring of its base class
    assert docstring, "It has no docstring."
    assert parameters_of(METHODS[name]) - described(docstring, "Parameters") == set()


@pytest.mark.parametrize("name", EXPORTED)
def test_a_public_class_or_function_has_an_example(name):
    examples = sections_of(EXPORTED[name].__doc__).get("Examples", "")
    assert doctest.DocTestParser().get_examples(examples)


def briefly_fitted(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(60), "b": rng.random(60)})
    y = X["a"] + rng.normal(0, 0.2, 60)
    options = SHORT_TRAINING | {"constraints": [Increasing("a")] if getattr(kind, "support", None) else None}
    if kind.__name__.startswith("Rearranged"):
        options["estimator"] = LogisticRegression() if kind.__name__.endswith("Classifier") else LinearRegression()
    if kind.__name__.startswith("Distilled"):
        options["teacher"] = "trees"
    estimator = kind(**{name: value for name, value in options.items() if name in parameters_of(kind)})
    if is_classifier(estimator):
        return estimator.fit(X, y > 0.5)
    if is_regressor(estimator):
        return estimator.fit(X, y)
    return estimator.fit(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [case(kind, kind.__name__, kind.__module__) for kind in ESTIMATORS])
def test_an_estimator_documents_its_fitted_attributes(kind):
    properties = inspect.getmembers(kind, lambda member: isinstance(member, property | cached_property))
    estimator = briefly_fitted(kind)
    names = {*vars(estimator), *(name for name, _ in properties)} - set(dir(BaseEstimator))
    fitted_attributes = {name for name in names if name.endswith("_") and not name.startswith("_")}
    assert fitted_attributes
    assert fitted_attributes - described(kind.__doc__, "Attributes") == set()


def modules_with_examples():
    """Found by their text, so that collecting the tests does not import TensorFlow."""
    paths = [path for package in ("mt_bench", "tasks", "benchmarks") for path in (ROOT / package).rglob("*.py")]
    for path in sorted(paths):
        if ">>> " in path.read_text(encoding="utf-8"):
            yield ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


@pytest.mark.parametrize("module", [case(module, module, module) for module in modules_with_examples()])
def test_the_examples_of_a_module_run(module, tmp_path, monkeypatch):
    in_reference = {f"{value.__module__}.{value.__qualname__}" for value in DOCUMENTED.values()} | set(METHODS)
    docstrings = [test for test in doctest.DocTestFinder().find(importlib.import_module(module)) if test.examples]
    assert docstrings, "The module has an example where doctest does not look."
    runner = doctest.DocTestRunner(verbose=False)
    failures = []
    for docstring in docstrings:
        folder = tmp_path / docstring.name
        folder.mkdir()
        monkeypatch.chdir(folder)
        if docstring.name in in_reference:
            docstring.globs = {"__name__": "__main__"}  # a reader has none of the module's own imports
        runner.run(docstring, out=failures.append)
    assert not failures, "".join(failures)
