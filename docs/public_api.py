"""What the API reference covers. The site is built from this, and tests/test_reference.py checks it."""

import importlib
import inspect
from typing import Any

from mt_bench.estimators import stored_names

PUBLIC_MODULES = {
    "mt_bench": "Functions and estimators",
    "mt_bench.constraints": "Constraints",
    "mt_bench.objectives": "Objectives",
    "mt_bench.methods": "Base classes for methods",
    "mt_bench.datasets.task": "Tasks",
    "mt_bench.errors": "Errors",
}


def exported_by(module_name: str) -> dict[str, Any]:
    """The classes and functions in a module's `__all__`, by their full names."""
    module = importlib.import_module(module_name)
    values = {f"{module_name}.{name}": getattr(module, name) for name in module.__all__}
    return {name: value for name, value in values.items() if callable(value)}


def rival_estimators() -> dict[str, type]:
    """The estimators of the built-in methods that `mt_bench` does not export. `--set` reaches their options."""
    exported = exported_by("mt_bench").values()
    kinds = [stored_names.estimator_class(name) for name in stored_names.HOMES]
    rivals = [kind for kind in kinds if kind not in exported and kind.__module__.startswith("mt_bench.methods.")]
    return {f"{kind.__module__}.{kind.__name__}": kind for kind in rivals}


def public_methods(kind: type) -> dict[str, Any]:
    """The methods that a class has from mt-bench, and not from scikit-learn or Python."""
    return {
        name: method
        for name, method in inspect.getmembers(kind, inspect.isroutine)
        if not name.startswith("_") and (getattr(method, "__module__", None) or "").startswith("mt_bench")
    }
