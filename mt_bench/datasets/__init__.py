"""Tasks: datasets with their splits, their constraints and their protocols."""

from mt_bench.datasets.task import DataFile, Roles, Split, Task

__all__ = ["DataFile", "Roles", "Split", "Task"]
