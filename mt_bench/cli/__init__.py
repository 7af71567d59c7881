"""The `mt-bench` command.

Each subcommand is a module with `add_arguments` and `execute`, and only the one that was asked for is imported. It
hands its flags to a function of `mt_bench.workflows`. `options` and `table_flags` have the flags that they share.
"""

import argparse
import gc
import importlib
import io
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from mt_bench.cli.failures import exit_status, ignore_signals_at_exit, without_secrets
from mt_bench.version import __version__

__all__ = ["main"]

# Each command's module and summary.
_COMMANDS = {
    "list": ("listing", "show the methods, what each does with each constraint, and the tasks"),
    "data": ("data", "download the datasets ahead of time"),
    "run": ("run", "benchmark methods on tasks"),
    "tune": ("tune", "search each method's parameters with Optuna"),
    "study": ("study", "run one of the thesis's factorial experiments"),
    "report": ("report", "write the report of logged runs again"),
    "fit": ("fit", "fit a constrained model to your own table"),
    "predict": ("predict", "add a model's predictions to a table"),
    "audit": ("audit", "prove or refute a model's constraints, and measure their violations"),
    "monitor": ("monitor", "compare later rows with those that a model was fitted on"),
    "export": ("export", "write a model as an ONNX file, an SQL query or a scorecard"),
}
_COMMANDS_THAT_TRAIN_NOTHING = ("audit", "predict", "monitor", "export")
_EMPTY_WORD = re.compile(r"(--[\w-]+=)?")  # nothing at all, or a flag with nothing after its =


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its status.

    That is 0 if done, 1 if a job or an audit failed or a table has drifted, 2 on bad input, 3 on a fault of the
    machine, of a service or of mt-bench itself, and 130 on Ctrl-C.
    """
    is_whole_process = argv is None  # and not a call from another program
    if is_whole_process:
        # The collector would otherwise keep walking the libraries as they are imported.
        gc.set_threshold(50_000, 100)
        if isinstance(sys.stdout, io.TextIOWrapper):  # a user's text may hold letters that the terminal lacks
            sys.stdout.reconfigure(errors="backslashreplace")
    typed = sys.argv[1:] if argv is None else argv
    # MLproject passes every parameter, so an empty one stands for the default.
    words = [word for word in typed if not _EMPTY_WORD.fullmatch(word)]
    command = words[0] if words else None
    status = exit_status(lambda: _execute(command, words), trains=command not in _COMMANDS_THAT_TRAIN_NOTHING)
    if is_whole_process:
        ignore_signals_at_exit()
        gc.freeze()  # taking the libraries' objects apart would take longer than a small fit
    return status


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(without_secrets(message))  # it repeats the words that it did not expect


def _make_parser(command: str | None) -> argparse.ArgumentParser:
    """Only `command` gets its flags, so that no other command's imports are waited for."""
    parser = _Parser(prog="mt-bench", description="Train and compare models that obey constraints.")
    parser.add_argument("--version", action="version", version=f"mt-bench {__version__}")
    subparsers = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")
    for name, (module_name, summary) in _COMMANDS.items():
        sentence = f"{summary[0].upper()}{summary[1:]}."
        subparser = subparsers.add_parser(name, help=summary, description=sentence)
        if name == command:
            module = importlib.import_module(f"mt_bench.cli.{module_name}")
            module.add_arguments(subparser)
            subparser.set_defaults(execute=module.execute)
    return parser


def _execute(command: str | None, words: list[str]) -> int:
    arguments = _make_parser(command).parse_args(words)
    arguments.words = words  # for a report that quotes the command
    try:
        return int(arguments.execute(arguments))
    except SystemExit as error:  # a model's own code may call sys.exit, and its status is not ours
        raise RuntimeError(f"some code called sys.exit({error.code!r})") from error
