"""Reading the table that a `TableSpec` describes, and making a task of it."""

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mt_bench.constraints import (
    ClassBalance,
    Constraint,
    EqualizedOdds,
    EqualOpportunity,
    FairnessConstraint,
    GeDI,
    Interactions,
    Ordered,
)
from mt_bench.constraints.checks import (
    infer_schema,
    population_constraints,
    probed_constraints,
    resolve_all,
    shape_constraints,
)
from mt_bench.datasets.protected import read_protected, with_favourable_class
from mt_bench.datasets.roles import Roles
from mt_bench.datasets.split_rule import SplitRule
from mt_bench.datasets.splitting import split_table
from mt_bench.datasets.table_spec import TableSpec
from mt_bench.datasets.task import Split, Task
from mt_bench.errors import InputError
from mt_bench.objectives.choice import LOG_LINK, ObjectiveChoice
from mt_bench.objectives.decision import check_threshold, class_position
from mt_bench.schema.columns import Schema
from mt_bench.schema.special import EVERY_COLUMN, Special, as_special
from mt_bench.tables import side_columns
from mt_bench.tables.cells import CellReader
from mt_bench.tables.conforming import Origin
from mt_bench.tables.header import require_column
from mt_bench.tables.inference import Target, read_features, read_ordered_target, read_target
from mt_bench.tables.reading import read_sheet, sheet_of

_PACKING_SUFFIXES = re.compile(r"(?i)(?<=.)(\.(tar|gz|bz2|xz|zst|lz4|zip))+$")
_NEED_CLASSES = (ClassBalance, EqualOpportunity, EqualizedOdds)


@dataclass(frozen=True)
class TableTask(Task):
    """A task whose rows came from a user's file. `favourable` is a label of its split, so 0 or 1 of two classes."""

    origin: Origin = field(kw_only=True)
    favourable: Any = field(default=None, kw_only=True)


def attach_origin(task: Task, model: Any) -> None:
    """Make a model that was fitted on `task` read new rows as the task's file was read, if it has one."""
    if isinstance(task, TableTask):
        model.origin_ = task.origin
        if task.favourable is not None:
            model.favourable = task.favourable


@dataclass(frozen=True, kw_only=True)
class UserTable:
    """A table that was read, checked and split. With two classes the labels are 0 and 1, for `target.classes`."""

    name: str
    description: str
    features: pd.DataFrame  # of all rows, under their line numbers in the file
    target: Target
    constraints: tuple[Constraint, ...]
    split: Split
    test_lines: pd.Index  # the line number of each of the split's test rows
    origin: Origin
    notes: list[str]
    special: dict[str, Special]
    objective: ObjectiveChoice
    roles: Roles
    rule: SplitRule
    favourable: Any  # one of `target.classes`, or None
    threshold: float | None

    @property
    def has_numbered_classes(self) -> bool:
        """Whether the split's labels are 0 and 1 in place of the user's classes."""
        return len(self.target.classes) == 2 and self.objective.objective != "ordinal"

    @property
    def task(self) -> Task:
        favourable = self.favourable
        if favourable is not None and self.has_numbered_classes:
            favourable = self.target.classes.index(favourable)
        return TableTask(
            name=self.name,
            problem=self.target.problem,
            description=self.description,
            load=self._load,
            constraints=self.constraints,
            special=self.special,
            roles=self.roles,
            threshold=self.threshold,
            origin=self.origin,
            favourable=favourable,
            **vars(self.objective),
        )

    def relabel(self, model: Any) -> None:
        """Make a model that was fitted on this table answer in the user's classes, and remember what they mean."""
        model.origin_ = self.origin
        model.special = model.schema_.special or None
        classes = self.target.classes
        if not classes:
            return
        model.classes_ = pd.Series(classes).to_numpy()
        model.favourable = self.favourable
        if self.has_numbered_classes:
            model.positive = classes[1]
        elif self.objective.objective == "ordinal":
            model.order = classes

    def in_users_classes(self, labels: pd.Series) -> pd.Series:
        """Some of the split's labels, as a model that `relabel` has changed gives them."""
        return labels.map(dict(enumerate(self.target.classes))) if self.has_numbered_classes else labels

    @property
    def is_split_at_random(self) -> bool:
        return not (self.roles.time or self.rule.column)

    def _load(self) -> Split:
        return self.split


class _FeatureColumns(NamedTuple):
    """Which columns are read as features, and how."""

    used: list[str]
    required: set[str]  # these stay, even if they look like ids or are constant
    categorical: set[str]
    numeric: set[str]
    coded: list[str]  # these have special codes


def read_table(spec: TableSpec, frame: pd.DataFrame | None = None) -> UserTable:
    """Read and check everything that can be checked without a method. A `frame` takes the place of the file."""
    reader = _open(spec, frame)

    # Find what the options name among the columns, and check them against each other.
    header = reader.sheet.names
    target_name = require_column(spec.target, header)
    constraints = tuple(on_columns(constraint, header) for constraint in spec.constraints)
    objective = ObjectiveChoice.of(spec)
    roles = _find_roles(spec, header, constraints)
    _require_consistent(spec, objective, roles, target_name)
    special = special_on_columns(spec.special, header)
    columns = _choose_features(spec, header, target_name, constraints, roles, special)

    # Read the cells. The columns of numbers and dates that are in use settle each other's ambiguous marks.
    reader.used = [target_name]
    reader.used += [name for name in columns.used if name not in columns.categorical]
    reader.used += [name for name in (roles.weight, roles.exposure, roles.time, roles.offset, roles.incumbent) if name]
    target = _read_labels(reader, target_name, spec, objective)
    features = read_features(
        reader, columns.used, required=columns.required, categorical=columns.categorical, numeric=columns.numeric
    )
    protected = {name: read_protected(reader, name, constraints, columns.categorical) for name in roles.protected}
    table = features.assign(**protected, **_read_side_columns(reader, roles), **{target_name: target.labels})

    train, test = split_table(reader, table, target_name, target, spec.split, roles)
    split = Split.of(train, test, target_name)

    # Check the constraints and the other options against the values.
    schema = infer_schema(roles.features(split.X_train), constraints, special)
    resolve_all(constraints, schema, Schema.infer(split.X_train[list(roles.protected)]))
    _require_real_values(features, columns.coded, schema)
    _require_shapes_to_suit(target, target_name, objective, constraints)
    check_threshold(spec.threshold, len(target.classes))
    constraints = tuple(with_favourable_class(constraints, list(target.classes), spec.favourable))

    return UserTable(
        name=spec.name or Path(_PACKING_SUFFIXES.sub("", spec.data.name)).stem,
        description=f"{spec.data.name} ({reader.sheet.form})",
        features=features,
        target=target,
        constraints=constraints,
        split=split,
        test_lines=test.index,
        favourable=_favourable_class(spec, target),
        origin=_origin(reader, target_name, target, roles),
        notes=reader.notes,
        special=special,
        objective=objective,
        roles=roles,
        rule=spec.split,
        threshold=spec.threshold,
    )


def on_columns(constraint: Any, names: list[str]) -> Constraint:
    """The constraint with its features spelled as in `names`."""
    respelled: dict[str, Any] = {}
    for option, value in vars(constraint).items():
        if option not in ("scale", "at", "among") and value in constraint.features:  # a column may be called positive
            respelled[option] = require_column(value, names)
    if isinstance(constraint, FairnessConstraint):
        respelled["protected"] = tuple(require_column(str(name), names) for name in constraint.features)
    if isinstance(constraint, Interactions):
        respelled["groups"] = [[require_column(str(name), names) for name in group] for group in constraint.groups]
    return dataclasses.replace(constraint, **respelled)


def special_on_columns(given: Any, names: list[str]) -> dict[str, Special]:
    """What `as_special` makes of `given`, with its columns spelled as in `names`."""
    respelled = []
    for name, codes in as_special(given).items():
        column = name if name == EVERY_COLUMN else require_column(str(name), names)
        respelled.append((column, codes))
    return as_special(respelled)


def _open(spec: TableSpec, frame: pd.DataFrame | None) -> CellReader:
    if frame is None:
        sheet = read_sheet(spec.data, spec.reading, _named_columns(spec), spec.target)
    else:
        sheet = sheet_of(frame, spec.data, spec.reading, spec.target)
    return CellReader(sheet, spec.reading)


def _named_columns(spec: TableSpec) -> list[str]:
    """The names by which the sheet and the header's row are recognised."""
    side = _declared_roles(spec).names
    return [spec.target, *spec.features, *spec.ignore, *spec.categorical, *_features_of(spec.constraints), *side]


def _features_of(constraints: Iterable[Constraint]) -> list[str]:
    return [str(feature) for constraint in constraints for feature in constraint.features]


def _find_columns(names: Iterable[str], header: list[str]) -> set[str]:
    return {require_column(name, header) for name in names}


def _declared_roles(spec: TableSpec) -> Roles:
    """With the columns spelled as the user gave them."""
    return Roles(
        weight=spec.weight,
        exposure=spec.exposure,
        group=spec.group,
        time=spec.split.time,
        protected=spec.protected,
        offset=spec.offset,
        incumbent=spec.incumbent,
    )


def _single_column_roles(roles: Roles) -> dict[str, str]:
    return {role: column for role, column in vars(roles).items() if column and isinstance(column, str)}


def _find_roles(spec: TableSpec, header: list[str], constraints: tuple[Constraint, ...]) -> Roles:
    """A column that a population constraint names, and that is left out of the features, is protected."""
    chosen = _find_columns(spec.features, header)
    ignored = _find_columns(spec.ignore, header)
    protected = [require_column(name, header) for name in spec.protected]
    for name in _features_of(population_constraints(constraints)):
        if name in ignored or (chosen and name not in chosen):
            protected.append(name)
    declared = _single_column_roles(_declared_roles(spec))
    columns = {role: require_column(name, header) for role, name in declared.items()}
    return Roles(**columns, protected=tuple(dict.fromkeys(protected)))


def _require_consistent(spec: TableSpec, objective: ObjectiveChoice, roles: Roles, target_name: str) -> None:
    if target_name in roles.names:
        raise InputError(f"{target_name!r} is the target, and can have no other part. Name it only once.")
    if roles.exposure and objective.objective not in LOG_LINK:
        raise InputError("An exposure needs a log link. Give --objective poisson for counts, or tweedie for amounts.")
    if roles.weight and roles.weight == roles.exposure:
        raise InputError(f"{roles.weight!r} is the exposure, which weighs the rows already. Leave out --weight.")
    for role in ("offset", "incumbent"):
        if getattr(roles, role) in {roles.weight, roles.exposure, roles.group, roles.time, *roles.protected} - {None}:
            raise InputError(f"{getattr(roles, role)!r} is the {role}, and can have no other part. Name it only once.")
    if roles.group and roles.time:
        raise InputError("The split can follow groups or time, but not both. Give --group or --time.")
    if spec.problem and objective.problem not in (None, spec.problem):
        raise InputError(f"The objective {objective.objective} is not for {spec.problem}. Leave out --problem.")
    if objective.objective == "ordinal" and spec.positive is not None:
        raise InputError("Ordered classes have no positive one. Leave out --positive, and give their --order.")
    if spec.order and objective.objective != "ordinal":
        raise InputError("--order is for the classes of --objective ordinal. Give that too, or leave it out.")


def _choose_features(
    spec: TableSpec,
    header: list[str],
    target_name: str,
    constraints: tuple[Constraint, ...],
    roles: Roles,
    special: dict[str, Special],
) -> _FeatureColumns:
    chosen = _find_columns(spec.features, header)
    categorical = _find_columns(spec.categorical, header)
    populations = population_constraints(constraints)
    constrained = set(_features_of(constraint for constraint in constraints if constraint not in populations))
    constrained |= set(_features_of(populations)) - set(roles.protected)
    required = chosen | constrained | (categorical - set(roles.protected))

    barred = _barred_columns(spec, header, target_name, roles)
    for name in sorted(required):
        if name in barred:
            raise InputError(f"{name!r} cannot be a feature or carry a constraint: {barred[name]}. Name it only once.")
    not_chosen = sorted(required - chosen)
    if chosen and not_chosen:
        raise InputError(
            f"{not_chosen[0]!r} is constrained or categorical, but is not among the features. Add it there."
        )
    used = [name for name in header if name not in barred and (name in chosen or not chosen)]

    coded = sorted(name for name in special if name in header)
    for name in coded:
        if name not in used:
            raise InputError(f"{name!r} has special codes, but is not a feature. Name it only once.")
    ordered = _features_of(constraint for constraint in constraints if isinstance(constraint, Ordered))
    shaped = [str(feature) for shape in shape_constraints(constraints) for feature in shape.shaped_features]
    trends = _features_of(constraint for constraint in constraints if isinstance(constraint, GeDI))
    numeric = {*shaped, *trends, *coded}
    return _FeatureColumns(
        used, {*required, *coded}, categorical={*categorical, *ordered}, numeric=numeric, coded=coded
    )


def _barred_columns(spec: TableSpec, header: list[str], target_name: str, roles: Roles) -> dict[str, str]:
    """The columns that cannot be features, each with the reason."""
    barred = dict.fromkeys(_find_columns(spec.ignore, header), "it is ignored")
    barred[target_name] = "it is the target"
    for role, column in _single_column_roles(roles).items():
        barred[column] = f"it is the {role}"
    for column in roles.protected:
        barred[column] = "it is protected"
    if spec.split.column is not None:
        barred[require_column(spec.split.column, header)] = "it decides the split"
    return barred


def _read_labels(reader: CellReader, target_name: str, spec: TableSpec, objective: ObjectiveChoice) -> Target:
    if objective.objective == "ordinal":
        return read_ordered_target(reader, target_name, spec.order)
    problem: Any = spec.problem or objective.problem
    if not problem and any(isinstance(constraint, _NEED_CLASSES) for constraint in spec.constraints):
        problem = "classification"
    target = read_target(reader, target_name, problem, spec.positive)
    if objective.objective in LOG_LINK:
        side_columns.require_amounts(reader, target.labels, objective.objective)
    return target


def _read_side_columns(reader: CellReader, roles: Roles) -> dict[str, pd.Series]:
    columns = {}
    if roles.weight:
        columns[roles.weight] = side_columns.read_weights(reader, roles.weight)
    if roles.exposure:
        columns[roles.exposure] = side_columns.read_exposures(reader, roles.exposure)
    if roles.offset:
        columns[roles.offset] = side_columns.read_scores(reader, roles.offset, "offset")
    if roles.incumbent:
        columns[roles.incumbent] = side_columns.read_scores(reader, roles.incumbent, "incumbent's score")
    if roles.group:
        columns[roles.group] = side_columns.read_groups(reader, roles.group)
    if roles.time:
        columns[roles.time] = side_columns.read_times(reader, roles.time)
    return columns


def _require_real_values(features: pd.DataFrame, coded: list[str], schema: Schema) -> None:
    for name in coded:
        values = features[name].to_numpy(float, na_value=np.nan)
        if schema[name].is_off_scale(values).all():
            raise InputError(f"Every value of {name!r} is a gap or a code. Correct its special codes, or ignore it.")


def _require_shapes_to_suit(
    target: Target, target_name: str, objective: ObjectiveChoice, constraints: tuple[Constraint, ...]
) -> None:
    """Several unordered classes have no one output that could have a shape."""
    shapes = probed_constraints(constraints)
    if shapes and len(target.classes) > 2 and not objective.objective:
        raise InputError(
            f"{shapes[0]} needs a numeric target or two classes, but {target_name!r} has {len(target.classes)}: "
            f"{', '.join(map(str, target.classes[:10]))}. If they have an order, give --objective ordinal and "
            "--order. Otherwise merge them into two, or predict a number."
        )


def _favourable_class(spec: TableSpec, target: Target) -> Any:
    if spec.favourable is None:
        return None
    return target.classes[class_position(target.classes, spec.favourable, "favourable")]


def _origin(reader: CellReader, target_name: str, target: Target, roles: Roles) -> Origin:
    """What a model remembers of its training file."""
    origin = Origin.of(reader, target_name, target.classes)
    return dataclasses.replace(
        origin, weight=roles.weight, exposure=roles.exposure, group=roles.group, protected=roles.protected
    )
