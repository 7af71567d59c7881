"""Fitting a constrained model to a user's table."""

import dataclasses
import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from narwhals.stable.v2.typing import IntoFrame

from mt_bench._utils import file_kinds
from mt_bench._utils.files import require_output_file
from mt_bench._utils.listener import Listener, Silent
from mt_bench.constraints import Constraint, Decreasing, Increasing
from mt_bench.constraints.checks import as_constraints
from mt_bench.datasets.split_rule import SplitRule
from mt_bench.datasets.table_task import TableSpec, UserTable, read_table
from mt_bench.datasets.task_file import task_file_of
from mt_bench.errors import InputError, require_choice, require_number
from mt_bench.schema.frames import as_table, has_column_names
from mt_bench.schema.special import as_special
from mt_bench.tables.inference import Supervised
from mt_bench.tables.options import ReadingOptions
from mt_bench.workflows.fit import provenance, summary
from mt_bench.workflows.fit.choosing import Chosen, choose_method
from mt_bench.workflows.fit.fitter import FitResult, Fitter

__all__ = ["FitResult", "fit"]


def fit(
    data: str | os.PathLike[str] | IntoFrame,
    target: str | None = None,
    *,
    increasing: Sequence[str] = (),
    decreasing: Sequence[str] = (),
    constraints: Sequence[Constraint] = (),
    method: str | None = None,
    settings: Mapping[str, Any] | Sequence[str] = (),
    profile: str = "standard",
    seed: int = 0,
    problem: Supervised | None = None,
    positive: str | None = None,
    features: Sequence[str] = (),
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    special: Any = None,
    objective: str | None = None,
    tweedie_power: float | None = None,
    quantiles: float | Sequence[float] | None = None,
    order: Sequence[Any] = (),
    weight: str | None = None,
    exposure: str | None = None,
    protected: Sequence[str] = (),
    favourable: Any = None,
    threshold: float | None = None,
    group: str | None = None,
    time: str | None = None,
    cutoff: Any = None,
    test_values: Sequence[Any] = (),
    test_size: float | None = None,
    reading: ReadingOptions | Mapping[str, Any] | None = None,
    save_to: str | os.PathLike[str] | None = None,
    report_to: str | os.PathLike[str] | None = None,
    track: bool = False,
    register: str | None = None,
    listener: Listener | None = None,
    command: str | None = None,
) -> FitResult:
    """Do what `mt-bench fit` does, to a table, a file or a task file. The arguments are that command's flags.

    `settings` maps "method.parameter" to a value, or lists what `--set` takes. `reading` and `special` are as in a
    task file. Nothing is printed or written, unless there is a `listener`, a path to `save_to` or `report_to`, or
    `track` for MLflow. The report quotes `command` as the way to repeat the fit, and by default this call.

    >>> table = pd.DataFrame({"dose": [1, 2, 3, 4] * 25, "effect": [1.0, 3.0, 2.0, 4.5] * 25})
    >>> result = fit(table, "effect", increasing=["dose"], method="trees")
    >>> bool(pd.Series(result.model.predict(table[:4])).is_monotonic_increasing)
    True
    """
    call = command or provenance.python_call(locals(), _DEFAULTS)
    report = Path(report_to) if report_to else None
    listener, path = listener or Silent(), Path(save_to) if save_to else None
    require_number("--seed", seed, 0, 2**32 - 1, whole=True)
    require_choice("problem", problem, (None, "regression", "classification"))
    if register and not (register.isascii() and register.replace("-", "_").isidentifier()):
        raise InputError(f"--register takes a name of letters, digits, - and _, not {register!r}.")
    frame, source = _frame_and_source(data)
    if (spec := task_file_of(source)) is None and not target:
        raise InputError("Name the column to predict with --target, or give a task file.")
    # What is given replaces a task file's entry, but constraints, codes and missing marks add to the file's.
    spec = spec or TableSpec(source, str(target))
    given: dict[str, Any] = {
        "target": target,
        "problem": problem,
        "positive": None if positive is None else str(positive),
    }
    given |= {"features": _names(features), "ignore": _names(ignore), "categorical": _names(categorical)}
    given |= {"order": _names(order), "weight": weight, "exposure": exposure, "group": group}
    given |= {"protected": _names(protected), "favourable": None if favourable is None else str(favourable)}
    if objective not in (None, spec.objective):  # the file's options were for another
        spec = dataclasses.replace(spec, objective=objective, tweedie_power=None, quantiles=None, order=())
    numbers: dict[str, Any] = {"tweedie_power": tweedie_power, "quantiles": quantiles, "threshold": threshold}
    directions = (*map(Increasing, _names(increasing)), *map(Decreasing, _names(decreasing)))
    spec = dataclasses.replace(
        spec,
        constraints=(*spec.constraints, *directions, *as_constraints(constraints)),
        special=as_special([*spec.special.items(), *as_special(special).items()]),
        reading=_reading_options(reading).over(spec.reading),
        split=_split_rule(spec.split, test_size, time, cutoff, _names(test_values)),
        **{name: value for name, value in numbers.items() if value is not None},
        **{name: value for name, value in given.items() if value},
    )
    if path:
        require_output_file(path, source, spec.data, kind=file_kinds.MODEL)
    if report:
        require_output_file(report, source, spec.data, kind=file_kinds.PAGE)
        if path and path.resolve() == report.resolve():
            raise InputError(f"The report would overwrite the model {path}. Choose another name for one of them.")
    table = read_table(spec, frame)
    if report and table.roles.protected and table.target.classes and table.favourable is None:
        classes = ", ".join(map(str, table.target.classes[:10]))
        raise InputError(
            f"The report's fairness table needs the class that a person hopes for. Give --favourable one of: {classes}."
        )
    chosen = choose_method(table, method, profile, seed, _assignments(settings))
    if chosen.note:
        listener.say(chosen.note)

    def choose_again(other: UserTable) -> Chosen:
        return choose_method(other, method or chosen.choice.label, profile, seed, _assignments(settings))

    files = {"Data file": spec.data, "Task file": source if source != spec.data else None}
    sources = {"Command": call} | provenance.file_digests(files if report and frame is None else {})
    notes = summary.show_inferred(table, chosen.estimator, listener)
    fitting = Fitter(table, chosen, choose_again, seed, notes, listener, report, sources)
    if track or register:
        return fitting.tracked({"data": spec.data, "profile": profile}, path, register)
    return fitting.untracked(path)


_DEFAULTS = {
    name: own.default for name, own in inspect.signature(fit).parameters.items() if name not in ("data", "listener")
}


def _frame_and_source(data: Any) -> tuple[pd.DataFrame | None, Path]:
    """The table if it is in memory, and the name that messages give it."""
    if isinstance(data, str | os.PathLike):
        return None, Path(data)
    if not has_column_names(data):
        raise InputError(f"data must be a file's path or a table with column names, not a {type(data).__name__}.")
    return data if isinstance(data, pd.DataFrame) else as_table(data), Path("table")


def _split_rule(
    rule: SplitRule, test_size: float | None, time: str | None, cutoff: Any, values: tuple[str, ...]
) -> SplitRule:
    """A way to choose the test rows replaces the task file's, but keeps its seed and its column of time."""
    if (test_size, cutoff, values) == (None, None, ()) and time in (None, rule.time):
        return rule
    time = time or rule.time
    return SplitRule(
        test_size, None if time else rule.seed, None, values or None, time, None if cutoff is None else str(cutoff)
    )


def _names(given: Any) -> tuple[str, ...]:
    return tuple(map(str, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))


def _reading_options(given: ReadingOptions | Mapping[str, Any] | None) -> ReadingOptions:
    if isinstance(given, ReadingOptions):
        return given
    options = dict(given or {})
    for name in options:
        require_choice("reading option", name, [field.name for field in dataclasses.fields(ReadingOptions)])
    return ReadingOptions(**options)


def _assignments(settings: Mapping[str, Any] | Sequence[str]) -> list[Any]:
    return list(settings.items()) if isinstance(settings, Mapping) else list(_names(settings))
