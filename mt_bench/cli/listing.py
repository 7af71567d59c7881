"""`mt-bench list`."""

import argparse

from mt_bench._utils import console


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command has no options."""


def execute(arguments: argparse.Namespace) -> int:
    from mt_bench.workflows.inventory import show_inventory

    show_inventory(console)
    return 0
