"""What an audit is asked, and the model, rows and constraints that this comes to."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from mt_bench.constraints import DIDI, Constraint, Decreasing, Increasing, PopulationConstraint
from mt_bench.datasets.table_task import TableSpec, on_columns
from mt_bench.errors import InputError
from mt_bench.foreign.opening import declared_by, reader_of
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
    """`population` has the arguments that `audit` and `fairness` share, and `selecting` the others of `fairness`."""

    model: Any
    reader: CellReader
    inputs: pd.DataFrame
    constraints: list[Constraint]
    population: dict[str, Any]
    selecting: dict[str, Any]


def read_audited(asked: Audit, reading: ReadingOptions, spec: TableSpec | None) -> Audited:
    """A flag outranks the task file, and that outranks what the model remembers."""
    model = open_model(asked.model, allow_pickle=asked.pickle)
    origin = getattr(model, "origin_", None)

    def option(name: str, *, remembered: bool = True) -> Any:
        values = (getattr(source, name, None) for source in (asked, spec, origin if remembered else None))
        return next((value for value in values if value not in (None, (), [])), None)

    directions = [*map(Increasing, asked.increasing), *map(Decreasing, asked.decreasing)]
    declared = [*(spec.constraints if spec else ()), *directions, *asked.limits]
    foreign = reader_of(model)
    if not (declared or getattr(model, "constraints_", None) or option("protected") or (foreign and foreign.declares)):
        raise InputError("This model carries no constraints. Give --increasing, --decreasing or a task file as DATA.")
    reading = reading.over(spec.reading) if spec else reading
    named = [str(feature) for constraint in declared for feature in constraint.features]
    beside = [*filter(None, map(option, ("weight", "exposure", "group"))), *(option("protected") or ())]
    path = spec.data if spec else asked.data
    reader, inputs = read_inputs(model, path, reading, expected=named, target=option("target"), beside=beside)
    names, own = reader.sheet.names, list(map(str, inputs))
    hidden = [name for name in names if not find_column(name, own)]
    constraints = [on_columns(c, own + hidden if isinstance(c, PopulationConstraint) else own) for c in declared]
    constraints = constraints or list(getattr(model, "constraints_", ())) or declared_by(foreign, inputs)
    bound = [str(feature) for each in constraints if isinstance(each, DIDI) for feature in each.features]
    # A column that only the model remembers may be absent from new rows, unless a constraint needs it.
    wanted = option("protected", remembered=False) or [n for n in option("protected") or () if find_column(n, names)]
    protected = list(
        dict.fromkeys(find_column(name, [*own, *bound]) or require_column(name, names) for name in (*wanted, *bound))
    )
    if asked.target:
        require_column(asked.target, names)
    if not protected:
        for flag in ("weight", "exposure", "group", "favourable", "threshold"):
            if getattr(asked, flag) is not None:
                raise InputError(
                    f"An audit uses --{flag} for fairness alone. Name --protected columns, or leave it out."
                )
        if not constraints:
            raise InputError(f"{path} has none of the model's protected columns, and it has no constraint. Add them.")
        return Audited(model, reader, inputs, constraints, {}, {})
    columns = {
        name: inputs[name] if name in own else reader.values(_protected(name, reader), "text") for name in protected
    }
    population: dict[str, Any] = {
        "protected": pd.DataFrame(columns),
        "y": _labels(model, reader, option("target"), bound),
    }
    selecting = {name: option(name) for name in ("favourable", "threshold")}
    if name := option("weight"):
        population["sample_weight"] = side_columns.read_weights(reader, require_column(name, names))
    if name := option("exposure"):
        population["exposure"] = side_columns.read_exposures(reader, require_column(name, names))
    if (name := option("group")) and (option("group", remembered=False) or find_column(name, names)):
        selecting["groups"] = side_columns.read_groups(reader, require_column(name, names))
    return Audited(model, reader, inputs, constraints, population, selecting)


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
