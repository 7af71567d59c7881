"""What an audit is asked, and the model, rows and constraints that this comes to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from mt_bench.auditing.fairness import favourable_of, favourable_position, why_favourable_is_needed
from mt_bench.auditing.importers.adapters import predicts_through_log_link, reader_of
from mt_bench.auditing.importers.opening import declared_by
from mt_bench.constraints import Constraint, FairnessConstraint, PopulationConstraint
from mt_bench.constraints.base import OneFeatureConstraint
from mt_bench.constraints.checks import population_constraints
from mt_bench.constraints.turning import Turning
from mt_bench.datasets.protected import read_protected, with_favourable_class
from mt_bench.datasets.table_spec import TableSpec
from mt_bench.datasets.table_task import on_columns
from mt_bench.errors import InputError
from mt_bench.models.predictor import Predictor
from mt_bench.reporting.fairness import why_left_out
from mt_bench.tables import side_columns
from mt_bench.tables.cells import CellReader
from mt_bench.tables.conforming import Origin
from mt_bench.tables.header import find_column, require_column
from mt_bench.tables.options import ReadingOptions
from mt_bench.workflows.class_names import ClassNames
from mt_bench.workflows.predictors import open_predictor, read_inputs
from mt_bench.workflows.shape_flags import flagged_curvatures, flagged_shapes, scale_notes, scale_of_link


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
    peak: list[str] = field(default_factory=list)
    valley: list[str] = field(default_factory=list)
    concave: list[str] = field(default_factory=list)
    convex: list[str] = field(default_factory=list)
    interactions: list[list[str]] | None = None
    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    protected: list[str] = field(default_factory=list)
    favourable: str | None = None
    threshold: float | None = None
    classes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Audited:
    """`skipped` has the model's own constraints that those of the flags or the task file took the place of.

    `population_arguments` are those that `audit` and `fairness` share. `fairness_arguments` are the others of
    `fairness`, or None where there is no fairness table.
    """

    predictor: Predictor
    reader: CellReader
    inputs: pd.DataFrame
    constraints: list[Constraint]
    skipped: list[Constraint]
    population_arguments: dict[str, Any]
    fairness_arguments: dict[str, Any] | None
    notes: list[str]


@dataclass(frozen=True)
class _Roles:
    """The names of the columns that are more than inputs."""

    target: str | None
    weight: str | None
    exposure: str | None
    group: str | None
    protected: Sequence[str]

    @classmethod
    def of(cls, *sources: "Audit | TableSpec | Origin | None") -> "_Roles":
        """For each role, the first of the `sources` that names it counts."""
        present = [source for source in sources if source is not None]
        return cls(
            target=_first(source.target for source in present),
            weight=_first(source.weight for source in present),
            exposure=_first(source.exposure for source in present),
            group=_first(source.group for source in present),
            protected=_first(source.protected for source in present) or (),
        )


def _first(values: Iterable[Any]) -> Any:
    return next((value for value in values if value not in (None, (), [])), None)


def read_audited(asked: Audit, reading: ReadingOptions, spec: TableSpec | None) -> Audited:
    """A flag outranks the task file, and that outranks what the model remembers."""
    predictor = open_predictor(asked.model, allow_pickle=asked.pickle)
    given = _Roles.of(asked, spec)
    roles = _Roles.of(asked, spec, predictor.origin)
    threshold = _first([asked.threshold, spec and spec.threshold])
    class_names = ClassNames.of(predictor, asked.classes)
    favourable = favourable_of(
        predictor, class_names.models_class(_first([asked.favourable, spec and spec.favourable]))
    )
    lacks_favourable = predictor.classifies and favourable is None
    if lacks_favourable and given.protected:
        raise _favourable_needed(predictor)
    favourable_position(predictor.classes.tolist(), favourable, threshold)

    scale = scale_of_link(classifies=predictor.classifies, has_log_link=predicts_through_log_link(predictor))
    curvatures = flagged_curvatures(vars(asked), scale)
    declared = [*(spec.constraints if spec else ()), *flagged_shapes(vars(asked)), *curvatures, *asked.limits]
    declared = with_favourable_class(declared, predictor.classes.tolist(), favourable)
    if not (declared or _carries_constraints(predictor) or roles.protected):
        raise InputError("This model carries no constraints. Give --increasing, --decreasing or a task file as DATA.")
    reader, inputs = _read_rows(predictor, asked, spec, roles, reading, declared)
    constraints, skipped = _choose_constraints(predictor, declared, reader, inputs)

    bounds = [constraint for constraint in constraints if isinstance(constraint, FairnessConstraint)]
    bound_columns = [str(name) for bound in bounds for name in bound.features]
    protected = _protected_names(given, roles, reader.sheet.names, list(map(str, inputs)), bound_columns)
    has_table = bool(protected) and not lacks_favourable
    _require_use_for_flags(asked, constraints, has_groups=bool(protected), has_table=has_table)
    if not constraints and not protected:
        raise InputError(
            f"{reader.sheet.path} has none of the model's protected columns, and it has no constraint. Add them."
        )
    if not constraints and lacks_favourable:
        raise _favourable_needed(predictor)

    population_arguments = {"threshold": threshold}
    if has_table or bound_columns:
        population_arguments["protected"] = _protected_table(protected, reader, inputs, bounds, spec)
        population_arguments["y"] = _labels(class_names, reader, roles.target, are_needed=bool(bound_columns))
        population_arguments |= _weights_and_exposures(roles, reader)
    fairness_arguments = None
    if has_table:
        fairness_arguments = {"favourable": favourable, "groups": _groups(given, roles, reader)}
    notes = [why_left_out(predictor)] if protected and lacks_favourable else []
    notes += scale_notes(curvatures) + class_names.notes
    return Audited(predictor, reader, inputs, constraints, skipped, population_arguments, fairness_arguments, notes)


def _favourable_needed(predictor: Predictor) -> InputError:
    return InputError(f"{why_favourable_is_needed(predictor)} Name it with --favourable.")


def _carries_constraints(predictor: Predictor) -> bool:
    library_model = reader_of(predictor)
    return bool(predictor.constraints or (library_model and library_model.declares))


def _read_rows(
    predictor: Predictor,
    asked: Audit,
    spec: TableSpec | None,
    roles: _Roles,
    reading: ReadingOptions,
    declared: list[Constraint],
) -> tuple[CellReader, pd.DataFrame]:
    reader, inputs = read_inputs(
        predictor,
        spec.data if spec else asked.data,
        reading.over(spec.reading) if spec else reading,
        expected=[str(feature) for constraint in declared for feature in constraint.features],
        target=roles.target,
        side_columns=[name for name in (roles.weight, roles.exposure, roles.group, *roles.protected) if name],
    )
    if asked.target:
        require_column(asked.target, reader.sheet.names)
    return reader, inputs


def _choose_constraints(
    predictor: Predictor, declared: list[Constraint], reader: CellReader, inputs: pd.DataFrame
) -> tuple[list[Constraint], list[Constraint]]:
    """The constraints to audit, with their columns spelled as in the table, and those of the model that are skipped."""
    features = list(map(str, inputs))
    other_columns = [name for name in reader.sheet.names if not find_column(name, features)]
    chosen = []
    for constraint in declared:
        may_name_any = isinstance(constraint, PopulationConstraint)
        chosen.append(on_columns(constraint, features + other_columns if may_name_any else features))
    carried = list(predictor.constraints or ()) or declared_by(reader_of(predictor), inputs)
    if not chosen:
        return carried, []
    return chosen, [own for own in carried if not any(_asks_the_same(given, own, predictor) for given in chosen)]


def _asks_the_same(given: Constraint, own: Constraint, predictor: Predictor) -> bool:
    if isinstance(given, Turning) and type(given) is type(own) and str(given.feature) == str(own.features[0]):
        if given.at is None:  # it is audited at the model's own turning point
            return True
        if predictor.schema and given.feature in predictor.schema.names:
            given = given.resolve(predictor.schema)
    return _demand(given) == _demand(own)


def _demand(constraint: Constraint) -> tuple[type, list[str], dict[str, Any]]:
    """What a constraint asks, without the settings that only say where it is probed."""
    left_out = ["feature", "bounds", "whole", "log"] if isinstance(constraint, OneFeatureConstraint) else []
    settings = {name: value for name, value in vars(constraint).items() if name not in left_out}
    return type(constraint), list(map(str, constraint.features)), settings


def _protected_names(
    given: _Roles, roles: _Roles, in_file: list[str], features: list[str], bound_columns: list[str]
) -> list[str]:
    """A column that only the model remembers may be absent from new rows, unless a constraint needs it."""
    wanted = given.protected or [name for name in roles.protected if find_column(name, in_file)]
    spelled = []
    for name in (*wanted, *bound_columns):
        spelled.append(find_column(name, [*features, *bound_columns]) or require_column(name, in_file))
    return list(dict.fromkeys(spelled))


def _require_use_for_flags(asked: Audit, constraints: list[Constraint], *, has_groups: bool, has_table: bool) -> None:
    populations = population_constraints(constraints)
    has_bound = any(isinstance(constraint, FairnessConstraint) for constraint in populations)
    counts_classes = any(constraint.on_classes for constraint in populations)
    flags = [
        ("--weight", asked.weight, has_table or has_bound),
        ("--exposure", asked.exposure, has_table or has_bound),
        ("--group", asked.group, has_table),
        ("--favourable", asked.favourable, has_table),
        ("--classes", asked.classes or None, has_table or has_bound),
        ("--threshold", asked.threshold, has_table or counts_classes),
    ]
    for flag, value, has_use in flags:
        if value is not None and not has_use:
            fix = "Name the --favourable class" if has_groups else "Name --protected columns"
            raise InputError(f"An audit uses {flag} for fairness alone. {fix}, or leave it out.")


def _protected_table(
    names: list[str], reader: CellReader, inputs: pd.DataFrame, bounds: Sequence[Constraint], spec: TableSpec | None
) -> pd.DataFrame:
    categorical = [find_column(name, reader.sheet.names) or name for name in spec.categorical] if spec else []
    columns = {}
    for name in names:
        if name in inputs:
            columns[name] = inputs[name]
            continue
        name_in_file = find_column(name, reader.sheet.names)
        if name_in_file is None:
            raise InputError(
                f"{reader.sheet.path} lacks the column {name!r}, by which fairness is measured. Add it, or name the "
                "constraints to audit with --increasing and --decreasing."
            )
        columns[name] = read_protected(reader, name_in_file, bounds, categorical)
    return pd.DataFrame(columns)


def _weights_and_exposures(roles: _Roles, reader: CellReader) -> dict[str, Any]:
    in_file = reader.sheet.names
    arguments = {}
    if roles.weight:
        arguments["sample_weight"] = side_columns.read_weights(reader, require_column(roles.weight, in_file))
    if roles.exposure:
        arguments["exposure"] = side_columns.read_exposures(reader, require_column(roles.exposure, in_file))
    return arguments


def _groups(given: _Roles, roles: _Roles, reader: CellReader) -> Any:
    if roles.group and (given.group or find_column(roles.group, reader.sheet.names)):
        return side_columns.read_groups(reader, require_column(roles.group, reader.sheet.names))
    return None


def _labels(class_names: ClassNames, reader: CellReader, target: str | None, *, are_needed: bool) -> pd.Series | None:
    if not are_needed and not (target and find_column(target, reader.sheet.names)):
        return None
    if target is None:
        raise InputError("A fairness bound is measured against the labels. Name their column with --target.")
    return class_names.read_labels(reader, target)
