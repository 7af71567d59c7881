"""Finding methods.

A built-in one is the `METHOD` of a module of `mt_bench.methods`, which has its name with _ for -. Any other is named
as `place:Class`, or is an entry point of an installed package.
"""

import importlib
import pkgutil

from mt_bench._utils import user_code
from mt_bench.errors import unknown
from mt_bench.estimators.method import Method
from mt_bench.estimators.plugins import plugin_method
from mt_bench.estimators.user_classes import load_offer

ENTRY_POINTS = "mt_bench.methods"


def _modules() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(importlib.import_module("mt_bench.methods").__path__)]


def _method_of(module: str) -> Method | None:
    return getattr(importlib.import_module(f"mt_bench.methods.{module}"), "METHOD", None)


def all_methods() -> dict[str, Method]:
    """The built-in ones."""
    methods = [method for method in map(_method_of, _modules()) if method is not None]
    methods.sort(key=lambda method: (method.position, method.name))
    return {method.name: method for method in methods}


def installed_names() -> list[str]:
    """The methods of other packages. None can take the place of a built-in one."""
    return [name for name in user_code.installed(ENTRY_POINTS) if built_in(name) is None]


def suite(name: str) -> list[str]:
    """The methods on one of the default lists."""
    return [method.name for method in all_methods().values() if name in method.suites]


def fit_defaults() -> list[str]:
    """The methods that `fit` tries in turn."""
    ranked = sorted((method.fit_rank, method.name) for method in all_methods().values() if method.fit_rank is not None)
    return [name for _, name in ranked]


def built_in(name: str) -> Method | None:
    """The method of this name, or the one that has it as a variant. It runs no code but ours."""
    module = name.replace("-", "_")
    if module in _modules():  # then the other methods need not be imported
        method = _method_of(module)
        if method is not None and method.name == name:
            return method
    return next((method for method in all_methods().values() if name in method.variants), None)


def find_method(name: str) -> Method:
    """A plug-in that is named as `place:Class`, a built-in method, or one of an installed package."""
    if user_code.is_reference(name):
        _, _, class_name = name.rpartition(":")
        return plugin_method(class_name, load_offer(name), name)
    method = built_in(name)
    if method is not None:
        return method
    entry_point = user_code.installed(ENTRY_POINTS).get(name)
    if entry_point is not None:
        reference = entry_point.value
        offered = (
            load_offer(reference) if user_code.is_reference(reference) else [user_code.load_installed(entry_point)]
        )
        return plugin_method(name, offered, reference)
    if user_code.is_file(name):
        raise user_code.PlugInError(f"Name the class in {name} as well, such as {name}:Mine.")
    raise unknown("method", name, [*all_methods(), *installed_names()])
