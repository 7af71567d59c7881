"""Turning the arguments of `fit` into a `TableSpec`."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mt_bench.constraints.base import Scale
from mt_bench.constraints.checks import as_constraints
from mt_bench.datasets.split_rule import SplitRule
from mt_bench.datasets.table_spec import TABLE_OPTIONS, Codes, Names, TableSpec, Text
from mt_bench.datasets.table_task import UserTable, on_columns
from mt_bench.datasets.task_file import task_file_of
from mt_bench.errors import InputError, require_choice
from mt_bench.objectives.choice import LOG_LINK
from mt_bench.schema.frames import as_table, has_column_names
from mt_bench.schema.special import as_special
from mt_bench.tables.options import ReadingOptions
from mt_bench.workflows.shape_flags import as_names, flagged_curvatures, flagged_shapes, scale_notes, scale_of_link


def frame_and_source(data: Any) -> tuple[pd.DataFrame | None, Path]:
    """The table if it is in memory, and its path or the name that messages give it."""
    if isinstance(data, str | os.PathLike):
        return None, Path(data)
    if not has_column_names(data):
        raise InputError(f"data must be a file's path or a table with column names, not a {type(data).__name__}.")
    frame = data if isinstance(data, pd.DataFrame) else as_table(data)
    return frame, Path("table")


def table_spec(source: Path, arguments: Mapping[str, Any]) -> TableSpec:
    """What `source` and the arguments of `fit`, by name, say about the table.

    If `source` is a task file, an argument replaces its entry, but constraints, codes and missing marks add to it.
    """
    target = arguments["target"]
    spec = task_file_of(source)
    if spec is None:
        if not target:
            raise InputError("Name the column to predict with --target, or give a task file.")
        spec = TableSpec(source, str(target))
    elif target:
        spec = dataclasses.replace(spec, target=str(target))

    objective = arguments["objective"]
    if objective not in (None, spec.objective):  # the file's options were for another objective
        spec = dataclasses.replace(spec, objective=objective, tweedie_power=None, quantiles=None, order=())
    constraints = (
        *spec.constraints,
        *flagged_shapes(arguments),
        *as_constraints(arguments["constraints"]),
        *flagged_curvatures(arguments),  # last, where `with_curvatures_on_link` finds them
    )
    return dataclasses.replace(
        spec,
        constraints=constraints,
        reading=_reading_options(arguments["reading"]).over(spec.reading),
        split=_split_rule(spec.split, arguments),
        **{name: _merged_option(spec, name, arguments[name]) for name in TABLE_OPTIONS},
    )


def with_curvatures_on_link(table: UserTable, arguments: Mapping[str, Any]) -> UserTable:
    """Put `concave` and `convex` on the scale of the link, which is known only once the target is read."""
    curvatures = flagged_curvatures(arguments, scale_of_table(table))
    others = table.constraints[: len(table.constraints) - len(curvatures)]
    respelled = [on_columns(curvature, list(table.features)) for curvature in curvatures]
    return dataclasses.replace(table, constraints=(*others, *respelled), notes=table.notes + scale_notes(curvatures))


def scale_of_table(table: UserTable) -> Scale:
    """The scale of the link of its objective."""
    return scale_of_link(classifies=bool(table.target.classes), has_log_link=table.objective.objective in LOG_LINK)


def setting_items(settings: Mapping[str, Any] | Sequence[str]) -> list[Any]:
    """As `Settings.parse` takes them."""
    return list(settings.items()) if isinstance(settings, Mapping) else list(as_names(settings))


def _merged_option(spec: TableSpec, name: str, given: Any) -> Any:
    """The given value, as the option's type. Where none is given, it is the value that `spec` has."""
    current = getattr(spec, name)
    option_type = TABLE_OPTIONS[name].type
    if given is None:
        return current
    if option_type == Codes:
        return as_special([*current.items(), *as_special(given).items()])
    if option_type == Names:
        return as_names(given) or current
    if option_type == Text:
        return str(given) or current
    return given


def _split_rule(rule: SplitRule, arguments: Mapping[str, Any]) -> SplitRule:
    """A way to choose the test rows replaces the task file's `rule`, but keeps its seed and its column of time."""
    test_size = arguments["test_size"]
    cutoff = arguments["cutoff"]
    test_values = as_names(arguments["test_values"])
    if test_size is None and cutoff is None and not test_values and arguments["time"] in (None, rule.time):
        return rule
    time = arguments["time"] or rule.time
    return SplitRule(
        test_size=test_size,
        seed=None if time else rule.seed,
        test=test_values or None,
        time=time,
        cutoff=None if cutoff is None else str(cutoff),
    )


def _reading_options(given: ReadingOptions | Mapping[str, Any] | None) -> ReadingOptions:
    if isinstance(given, ReadingOptions):
        return given
    options = dict(given or {})
    known = [field.name for field in dataclasses.fields(ReadingOptions)]
    for name in options:
        require_choice("reading option", name, known)
    return ReadingOptions(**options)
