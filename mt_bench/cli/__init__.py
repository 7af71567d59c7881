"""The `mt-bench` command. Each module here is one subcommand, and imports what is heavy only when it runs."""

import argparse
import gc
import importlib
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from mt_bench.cli.failures import exit_status, ignore_signals_at_exit, without_secrets
from mt_bench.version import __version__

__all__ = ["main"]

_COMMANDS = {
    "list": ("listing", "show the tasks, the methods and what each method does with each constraint"),
    "data": ("data", "download the datasets ahead of time"),
    "run": ("run", "benchmark methods on tasks"),
    "tune": ("tune", "search each method's parameters with Optuna"),
    "study": ("study", "run one of the thesis's factorial experiments"),
    "report": ("report", "write the report of logged runs again"),
    "fit": ("fit", "fit a constrained model to your own table"),
    "predict": ("predict", "add a model's predictions to a table"),
    "audit": ("audit", "prove or refute a model's constraints, and measure their violations"),
    "export": ("export", "write a model as an ONNX file"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its status.

    That is 0 if done, 1 if a job or an audit failed, 2 on bad input, 3 on a fault of the machine, of a service or of
    mt-bench itself, and 130 on Ctrl-C.
    """
    if argv is None:
        gc.set_threshold(50_000)  # the collector would otherwise keep walking the libraries as they are imported
    # MLproject passes every parameter, so an empty one stands for the default.
    given = [word for word in (sys.argv[1:] if argv is None else argv) if not re.fullmatch(r"(--[\w-]+=)?", word)]
    status = exit_status(lambda: _execute(given), trains=given[:1] not in (["audit"], ["predict"], ["export"]))
    if argv is None:
        ignore_signals_at_exit()
    return status


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(without_secrets(message))  # it repeats the words that it did not expect


def _execute(given: list[str]) -> int:
    parser = _Parser(prog="mt-bench", description="Train and compare models that obey constraints.")
    parser.add_argument("--version", action="version", version=f"mt-bench {__version__}")
    commands = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")
    for name, (module_name, summary) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if name in given[:1]:
            module = importlib.import_module(f"mt_bench.cli.{module_name}")
            module.add_arguments(command)
            command.set_defaults(execute=module.execute, words=given)
    arguments = parser.parse_args(given)
    try:
        return int(arguments.execute(arguments))
    except SystemExit as error:  # a model's own code may call sys.exit, and its status is not ours
        raise RuntimeError(f"some code called sys.exit({error.code!r})") from error
