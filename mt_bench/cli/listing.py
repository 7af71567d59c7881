"""`mt-bench list`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command has no options."""


def execute(arguments: argparse.Namespace) -> int:
    import pandas as pd

    from mt_bench.bench.methods import METHODS
    from mt_bench.cli.console import say, show_table
    from mt_bench.datasets.catalogue import DEFAULT_TASKS, built_in_tasks
    from mt_bench.reporting.tables import support_table

    tasks = [
        (task.name + " *" * (task.name in DEFAULT_TASKS), task.problem, task.description)
        for task in built_in_tasks().values()
    ]
    show_table(pd.DataFrame(tasks, columns=["task", "problem", "description"]), "Tasks (* in the default run)")
    methods = [(method.name, method.description) for method in METHODS.values()]
    show_table(pd.DataFrame(methods, columns=["method", "description"]), "Methods")
    show_table(support_table(), "What each method does with each constraint")
    say("constant, linear and mlp are baselines: they are given no constraint, and are audited all the same.")
    return 0
