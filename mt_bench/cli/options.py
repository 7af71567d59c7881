"""The flags that several commands share."""

import argparse
import dataclasses
import re
from pathlib import Path
from typing import TypeVar

Options = TypeVar("Options")
TASKS = "task names, the suites thesis and field, task files or .py files of tasks"
METHODS = "names from `mt-bench list`, mine.py:Class or package.module:Class, each with an optional @variant"


def names(text: str) -> list[str]:
    listed = [name.strip() for name in text.split(",") if name.strip()]
    if not listed:
        raise argparse.ArgumentTypeError("give one or more names, separated by commas")
    return listed


class _Assignments(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: object, _: object = None
    ) -> None:
        assert isinstance(values, list)
        # MLproject passes all of them in one string, with commas or spaces between.
        found = [item for value in values for item in re.split(r"[,\s]+(?=[^\s,=\[\]]+\.[A-Za-z_]\w*=)", value)]
        setattr(namespace, self.dest, [*getattr(namespace, self.dest), *found])


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action=_Assignments,
        nargs="+",
        default=[],
        metavar="SETTING",
        help="method.parameter=value, such as mt.alpha=0.1, or a settings file that `tune` saved",
    )


def add_output(parser: argparse.ArgumentParser, default: str = "results") -> None:
    parser.add_argument("--output", type=Path, metavar="DIR", help=f"where the report goes (default: {default})")


def add_against(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--against", type=Path, metavar="DIR", help="rank among the results of another report, such as reports/field"
    )


def filled(kind: type[Options], arguments: argparse.Namespace) -> Options:
    """A dataclass, from the flags that have the names of its fields."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: getattr(arguments, name) for name in names if hasattr(arguments, name)})


def add_searching(parser: argparse.ArgumentParser, output: str) -> None:
    parser.add_argument(
        "--storage", metavar="URL", help="a SQLite file or a database URL (default: MT_BENCH_STORAGE, or optuna.db)"
    )
    parser.add_argument("--seed", type=int, metavar="S", help="seeds training and sampling (default: 0)")
    add_settings(parser)
    add_execution(parser)
    add_output(parser, output)


def add_execution(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="worker processes, at most one a core")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, such as tcp://host:8786")
    parser.add_argument("--resume", metavar="RUN_ID", help="finish an interrupted run")
