"""What an audit is asked, and the model, rows and constraints that this comes to."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.auditing.fairness import favourable_of, favourable_position, why_favourable_is_needed
from mt_bench.auditing.importers.opening import declared_by, reader_of
from mt_bench.constraints import DIDI, Constraint, Decreasing, Increasing, PopulationConstraint
from mt_bench.constraints.base import OneFeatureConstraint
from mt_bench.constraints.checks import population_constraints
from mt_bench.datasets.table_task import TableSpec, on_columns
from mt_bench.errors import InputError
from mt_bench.models.fitted import with_positive_last
from mt_bench.reporting.fairness import why_left_out
from mt_bench.tables import side_columns
from mt_bench.tables.cells import CellReader
from mt_bench.tables.conforming import known_categories
from mt_bench.tables.header import find_column, require_column
from mt_bench.tables.options import ReadingOptions
from mt_bench.workflows.predictors import open_model, read_inputs


@dataclass(frozen=True)
class Audit:
    """The arguments of `audit`."""

    model: str
    data: Path
    max_violation: float | None
    increasing: list[str]
    decreasing: list[str]
    target: str | None
    rows: int
    top: int
    seed: int
    output: Path | None
    pickle: bool
    special: list[tuple[str, str]]
    require_proof: bool = False
    time_limit: float = 60.0
    limits: list[Constraint] = field(default_factory=list)
    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    protected: list[str] = field(default_factory=list)
    favourable: str | None = None
    threshold: float | None = None


@dataclass(frozen=True)
class Audited:
    """`skipped` has the model's own constraints that those of the flags or the task file took the place of.

    `population` has the arguments that `audit` and `fairness` share. `selecting` has the others of `fairness`, and is
    None where there is no fairness table.
    """

    model: Any
    reader: CellReader
    inputs: pd.DataFrame
    constraints: list[Constraint]
    skipped: list[Constraint]
    population: dict[str, Any]
    selecting: dict[str, Any] | None
    notes: list[str]


@dataclass(frozen=True)
class _Options:
    """A flag outranks the task file, and that outranks what the model remembers."""

    asked: Audit
    spec: TableSpec | None
    origin: Any

    def given(self, name: str) -> Any:
        values = (getattr(source, name, None) for source in (self.asked, self.spec))
        return next((value for value in values if value not in (None, (), [])), None)

    def given_or_remembered(self, name: str) -> Any:
        return self.given(name) or getattr(self.origin, name, None) or None


def read_audited(asked: Audit, reading: ReadingOptions, spec: TableSpec | None) -> Audited:
    model = with_positive_last(open_model(asked.model, allow_pickle=asked.pickle))
    options = _Options(asked, spec, getattr(model, "origin_", None))
    favourable = favourable_of(model, options.given("favourable"))
    lacks_favourable = hasattr(model, "predict_proba") and favourable is None
    if lacks_favourable and options.given("protected"):
        raise InputError(f"{why_favourable_is_needed(model)} Name it with --favourable.")
    favourable_position(np.asarray(getattr(model, "classes_", ())).tolist(), favourable, options.given("threshold"))

    directions = [*map(Increasing, asked.increasing), *map(Decreasing, asked.decreasing)]
    declared = [*(spec.constraints if spec else ()), *directions, *asked.limits]
    foreign = reader_of(model)
    carries_constraints = getattr(model, "constraints_", None) or (foreign and foreign.declares)
    if not (declared or carries_constraints or options.given_or_remembered("protected")):
        raise InputError("This model carries no constraints. Give --increasing, --decreasing or a task file as DATA.")

    reader, inputs = _read_rows(model, options, reading, declared)
    features = list(map(str, inputs))
    hidden = [name for name in reader.sheet.names if not find_column(name, features)]
    declared = [
        on_columns(each, features + hidden if isinstance(each, PopulationConstraint) else features) for each in declared
    ]
    carried = list(getattr(model, "constraints_", ())) or declared_by(foreign, inputs)
    constraints = declared or carried
    demands = list(map(_demand, declared))
    skipped = [constraint for constraint in carried if _demand(constraint) not in demands] if declared else []

    bound = [str(feature) for each in constraints if isinstance(each, DIDI) for feature in each.features]
    protected = _protected_names(options, reader.sheet.names, features, bound)
    has_table = bool(protected) and not lacks_favourable
    _require_use_for_flags(asked, constraints, has_groups=bool(protected), has_table=has_table)
    if not constraints and not protected:
        raise InputError(
            f"{reader.sheet.path} has none of the model's protected columns, and it has no constraint. Add them."
        )
    if not constraints and lacks_favourable:
        raise InputError(f"{why_favourable_is_needed(model)} Name it with --favourable.")

    population = {"threshold": options.given("threshold")}
    if has_table or bound:
        population |= _population(model, options, reader, inputs, protected, bound)
    selecting = {"favourable": favourable, "groups": _groups(options, reader)} if has_table else None
    notes = [why_left_out(model)] if protected and lacks_favourable else []
    return Audited(model, reader, inputs, constraints, skipped, population, selecting, notes)


def _read_rows(
    model: Any, options: _Options, reading: ReadingOptions, declared: list[Constraint]
) -> tuple[CellReader, pd.DataFrame]:
    asked, spec = options.asked, options.spec
    named = [str(feature) for constraint in declared for feature in constraint.features]
    beside = list(filter(None, map(options.given_or_remembered, ("weight", "exposure", "group"))))
    beside += options.given_or_remembered("protected") or ()
    reader, inputs = read_inputs(
        model,
        spec.data if spec else asked.data,
        reading.over(spec.reading) if spec else reading,
        expected=named,
        target=options.given_or_remembered("target"),
        beside=beside,
    )
    if asked.target:
        require_column(asked.target, reader.sheet.names)
    return reader, inputs


def _demand(constraint: Constraint) -> tuple[type, list[str], dict[str, Any]]:
    """What a constraint asks, without the settings that only say where it is probed."""
    left_out = ["feature", "bounds", "whole", "log"] if isinstance(constraint, OneFeatureConstraint) else []
    settings = {name: value for name, value in vars(constraint).items() if name not in left_out}
    return type(constraint), list(map(str, constraint.features)), settings


def _protected_names(options: _Options, names: list[str], features: list[str], bound: list[str]) -> list[str]:
    """A column that only the model remembers may be absent from new rows, unless a constraint needs it."""
    remembered = options.given_or_remembered("protected") or ()
    wanted = options.given("protected") or [name for name in remembered if find_column(name, names)]
    spelled = (find_column(name, [*features, *bound]) or require_column(name, names) for name in (*wanted, *bound))
    return list(dict.fromkeys(spelled))


def _require_use_for_flags(asked: Audit, constraints: list[Constraint], *, has_groups: bool, has_table: bool) -> None:
    populations = population_constraints(constraints)
    has_didi = any(isinstance(each, DIDI) for each in populations)
    is_used = {
        "weight": has_table or has_didi,
        "exposure": has_table or has_didi,
        "group": has_table,
        "favourable": has_table,
        "threshold": has_table or any(each.on_classes for each in populations),
    }
    for flag, has_use in is_used.items():
        if getattr(asked, flag) is not None and not has_use:
            fix = "Name the --favourable class" if has_groups else "Name --protected columns"
            raise InputError(f"An audit uses --{flag} for fairness alone. {fix}, or leave it out.")


def _population(
    model: Any, options: _Options, reader: CellReader, inputs: pd.DataFrame, protected: list[str], bound: list[str]
) -> dict[str, Any]:
    columns = {
        name: inputs[name] if name in inputs else reader.values(_protected(name, reader), "text") for name in protected
    }
    labels = _labels(model, reader, options.given_or_remembered("target"), bound)
    found = {"protected": pd.DataFrame(columns), "y": labels}
    weight = options.given_or_remembered("weight")
    if weight:
        found["sample_weight"] = side_columns.read_weights(reader, require_column(weight, reader.sheet.names))
    exposure = options.given_or_remembered("exposure")
    if exposure:
        found["exposure"] = side_columns.read_exposures(reader, require_column(exposure, reader.sheet.names))
    return found


def _groups(options: _Options, reader: CellReader) -> Any:
    name = options.given_or_remembered("group")
    if name and (options.given("group") or find_column(name, reader.sheet.names)):
        return side_columns.read_groups(reader, require_column(name, reader.sheet.names))
    return None


def _protected(name: str, reader: CellReader) -> str:
    if (found := find_column(name, reader.sheet.names)) is None:
        raise InputError(
            f"{reader.sheet.path} lacks the column {name!r}, by which DIDI is measured. Add it, or name the "
            "constraints to audit with --increasing and --decreasing."
        )
    return found


def _labels(model: Any, reader: CellReader, target: str | None, needed_by: list[str]) -> pd.Series | None:
    if not needed_by and not (target and find_column(target, reader.sheet.names)):
        return None
    if target is None:
        raise InputError("DIDI is measured against the labels. Name their column with --target.")
    name = require_column(target, reader.sheet.names)
    if not hasattr(model, "classes_"):
        return reader.values(name, "number")
    labels = known_categories(text := reader.values(name, "text"), model.classes_)
    if len(strange := text[labels.isna() & text.notna()]):
        raise InputError(f"Row {strange.index[0]} has the class {strange.iloc[0]!r}, which the model lacks.")
    return labels
