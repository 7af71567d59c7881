"""Tasks: datasets with their splits, their constraints and their protocols.

A built-in task is found by `catalogue`. A user's table is described by a `table_spec.TableSpec`, which comes from a
`task_file` or from the arguments of `fit`, and is read by `table_task`.
"""

import importlib
from typing import Any

__all__ = ["DataFile", "Roles", "Split", "Task"]


def __getattr__(name: str) -> Any:
    """`task` is imported on first use, as the command builds its flags from `table_spec` and must start quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("mt_bench.datasets.task"), name)
