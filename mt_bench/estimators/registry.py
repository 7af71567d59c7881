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
    found = filter(None, map(_method_of, _modules()))
    return {method.name: method for method in sorted(found, key=lambda method: (method.position, method.name))}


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
    if (module := name.replace("-", "_")) in _modules() and (method := _method_of(module)) and method.name == name:
        return method
    return next((method for method in all_methods().values() if name in method.variants), None)


def find_method(name: str) -> Method:
    if user_code.is_reference(name):
        return plugin_method(name.rpartition(":")[2], load_offer(name), name)
    if method := built_in(name):
        return method
    if point := user_code.installed(ENTRY_POINTS).get(name):
        offered = load_offer(point.value) if user_code.is_reference(point.value) else [user_code.load_installed(point)]
        return plugin_method(name, offered, point.value)
    if user_code.is_file(name):
        raise user_code.PlugInError(f"Name the class in {name} as well, such as {name}:Mine.")
    raise unknown("method", name, [*all_methods(), *installed_names()])
