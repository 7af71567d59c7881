"""The flags that several commands share."""

import argparse
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

Options = TypeVar("Options")
TASKS = "task names, the suites thesis and field, task files or .py files of tasks"
METHODS = "names from `mt-bench list`, mine.py:Class or package.module:Class, each with an optional @variant"
_BETWEEN_SETTINGS = re.compile(r"[,\s]+(?=[^\s,=\[\]]+\.[A-Za-z_]\w*=)")  # commas or spaces before method.parameter=


def names(text: str) -> list[str]:
    """Parse a list with commas between its names."""
    listed = [name.strip() for name in text.split(",") if name.strip()]
    if not listed:
        raise argparse.ArgumentTypeError("give one or more names, separated by commas")
    return listed


class _ExtendSettings(argparse.Action):
    """MLproject passes all settings in one string, so each value is split before it is added."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: object, _: object = None
    ) -> None:
        assert isinstance(values, list)
        settings = list(getattr(namespace, self.dest))
        for value in values:
            settings += _BETWEEN_SETTINGS.split(value)
        setattr(namespace, self.dest, settings)


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action=_ExtendSettings,
        nargs="+",
        default=[],
        metavar="SETTING",
        help="method.parameter=value, such as mt.alpha=0.1, or a settings file that `tune` saved",
    )


def add_output(parser: argparse.ArgumentParser, default: str = "results") -> None:
    parser.add_argument("--output", type=Path, metavar="DIR", help=f"where the report goes (default: {default})")


def add_no_track(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-track", dest="track", action="store_false", help="log nothing to MLflow")


def add_against(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--against", type=Path, metavar="DIR", help="rank among the results of another report, such as reports/field"
    )


def add_storage(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--storage", metavar="URL", help="a SQLite file or a database URL (default: MT_BENCH_STORAGE, or optuna.db)"
    )


def add_max_violation(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-violation",
        type=float,
        metavar="X",
        help="the budget on the average validation violation, in standard deviations of the labels (default: 0.001); "
        "on a task with only population constraints, the budget on their measure",
    )


def add_searching(parser: argparse.ArgumentParser, output: str) -> None:
    """The flags of `tune` and `study`, which both run on Optuna."""
    add_storage(parser)
    parser.add_argument("--seed", type=int, metavar="S", help="seeds training and sampling (default: 0)")
    add_settings(parser)
    add_execution(parser)
    add_output(parser, output)


def add_execution(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="worker processes, at most one a core")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, such as tcp://host:8786")
    parser.add_argument("--resume", metavar="RUN_ID", help="finish an interrupted run")


def flags_named_like(function: Callable[..., Any], arguments: argparse.Namespace) -> dict[str, Any]:
    """The values of the flags that have the name of one of the function's parameters."""
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in vars(arguments).items() if name in parameters}


def from_flags(dataclass: type[Options], arguments: argparse.Namespace) -> Options:
    """An instance of a dataclass, from the flags that have the names of its fields."""
    return dataclass(**flags_named_like(dataclass, arguments))
