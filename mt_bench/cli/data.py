"""`mt-bench data`."""

import argparse

from mt_bench.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--tasks", type=options.names, help="default: every built-in task")


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.cli.console import say
    from mt_bench.datasets import catalogue
    from mt_bench.errors import DataUnavailableError

    sources = catalogue.expand(arguments.tasks or catalogue.built_in_tasks())
    files, missing = dict.fromkeys(file for source in sources for file in catalogue.find_task(source).files), []
    for file in files:
        try:
            say(f"{file.name}: {file.fetch()}")
        except DataUnavailableError as error:
            missing.append(str(error))
    if missing:
        raise DataUnavailableError("\n".join(missing))
    if not files:
        say("These tasks need no download.")
    return 0
