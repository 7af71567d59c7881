"""A user's table as a task: what `fit`'s flags and a task file both describe."""

import dataclasses
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.constraints import DIDI, ClassBalance, Constraint, Ordered, ShapeConstraint
from mt_bench.constraints.checks import infer_schema, population_constraints, probed_constraints, resolve_all
from mt_bench.datasets.roles import Roles
from mt_bench.datasets.split_rule import SplitRule, split_table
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
from mt_bench.tables.inference import Supervised, Target, read_features, read_ordered_target, read_target
from mt_bench.tables.options import ReadingOptions
from mt_bench.tables.reading import read_sheet, sheet_of


@dataclass(frozen=True)
class TableSpec:
    """The fields are the keys of a task file."""

    data: Path
    target: str
    name: str = ""
    problem: Supervised | None = None
    positive: str | None = None
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    constraints: tuple[Any, ...] = ()
    split: SplitRule = field(default_factory=SplitRule)
    reading: ReadingOptions = field(default_factory=ReadingOptions)
    special: dict[str, Any] = field(default_factory=dict)
    objective: str | None = None
    tweedie_power: float | None = None
    quantiles: tuple[float, ...] | None = None
    order: tuple[str, ...] = ()
    weight: str | None = None
    exposure: str | None = None
    group: str | None = None
    protected: tuple[str, ...] = ()
    favourable: str | None = None
    threshold: float | None = None

    @property
    def expected(self) -> list[str]:
        """The column names that the header must hold."""
        constrained = [str(feature) for constraint in self.constraints for feature in constraint.features]
        beside = Roles(self.weight, self.exposure, self.group, self.split.time, self.protected).names
        return [self.target, *self.features, *self.ignore, *self.categorical, *constrained, *beside]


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


@dataclass(frozen=True)
class UserTable:
    """A table that was read, checked and split. With two classes the labels are 0 and 1, for `target.classes`."""

    name: str
    description: str
    features: pd.DataFrame
    target: Target
    constraints: tuple[Constraint, ...]
    split: Split
    origin: Origin
    notes: list[str]
    special: dict[str, Special]
    objective: ObjectiveChoice
    roles: Roles
    rule: SplitRule
    favourable: Any = None  # one of `target.classes`
    threshold: float | None = None

    @property
    def _has_numbered_classes(self) -> bool:
        return len(self.target.classes) == 2 and self.objective.objective != "ordinal"

    @property
    def task(self) -> Task:
        described = (self.name, self.target.problem, self.description, self._load, self.constraints)
        favourable = self.favourable
        if favourable is not None and self._has_numbered_classes:
            favourable = self.target.classes.index(favourable)
        return TableTask(
            *described,
            special=self.special,
            roles=self.roles,
            threshold=self.threshold,
            origin=self.origin,
            favourable=favourable,
            **vars(self.objective),
        )

    def label(self, model: Any) -> None:
        """Make a model that was fitted on this table answer in the user's classes, and remember what they mean."""
        model.origin_ = self.origin
        model.special = model.schema_.special or None
        classes = self.target.classes
        if not classes:
            return
        model.classes_ = pd.Series(classes).to_numpy()
        model.favourable = self.favourable
        if self._has_numbered_classes:
            model.positive = classes[1]
        elif self.objective.objective == "ordinal":
            model.order = classes

    def _load(self) -> Split:
        return self.split


def read_table(spec: TableSpec, frame: pd.DataFrame | None = None) -> UserTable:
    """Read and check everything that can be checked without a method. A `frame` takes the place of the file."""
    if frame is None:
        sheet = read_sheet(spec.data, spec.reading, spec.expected, spec.target)
    else:
        sheet = sheet_of(frame, spec.data, spec.reading, spec.target)
    reader, names = CellReader(sheet, spec.reading), sheet.names
    name = require_column(spec.target, names)
    constraints = tuple(on_columns(constraint, names) for constraint in spec.constraints)
    balanced = any(isinstance(constraint, ClassBalance) for constraint in constraints)
    objective, roles = ObjectiveChoice.of(spec), _roles(spec, names, constraints)
    _require_consistent(spec, objective, roles, name)
    used, required, categorical = _choose_features(names, spec, name, constraints, roles)
    shaped = {str(feature) for c in constraints if isinstance(c, ShapeConstraint) for feature in c.features}
    special = special_on_columns(spec.special, names)
    coded = {column for column in special if column in names}
    for column in sorted(coded - set(used)):
        raise InputError(f"{column!r} has special codes, but is not a feature. Name it only once.")
    reader.used = [name, *(feature for feature in used if feature not in categorical)]
    reader.used += filter(None, (roles.weight, roles.exposure, roles.time))
    if objective.objective == "ordinal":
        target = read_ordered_target(reader, name, spec.order)
    else:
        problem: Any = spec.problem or objective.problem or ("classification" if balanced else None)
        target = read_target(reader, name, problem, spec.positive)
    if objective.objective in LOG_LINK:
        side_columns.require_amounts(reader, target.labels, objective.objective)
    features = read_features(reader, used, required=required | coded, categorical=categorical, numeric=shaped | coded)
    table = features.assign(**_read_beside(reader, roles), **{name: target.labels})
    split = split_table(reader, table, name, target, spec.split, roles)
    schema = infer_schema(roles.inputs(split.X_train), constraints, special)
    resolve_all(constraints, schema, Schema.infer(split.X_train[list(roles.protected)]))
    for column in sorted(coded):
        if schema[column].is_off_scale(features[column].to_numpy(float, na_value=np.nan)).all():
            raise InputError(f"Every value of {column!r} is a gap or a code. Correct its special codes, or ignore it.")
    if len(target.classes) > 2 and not objective.objective and (shapes := probed_constraints(constraints)):
        raise InputError(
            f"{shapes[0]} needs a numeric target or two classes, but {name!r} has {len(target.classes)}: "
            f"{', '.join(map(str, target.classes[:10]))}. If they have an order, give --objective ordinal and "
            "--order. Otherwise merge them into two, or predict a number."
        )
    description = f"{spec.data.name} ({reader.sheet.form})"
    remembered: dict[str, Any] = {key: getattr(roles, key) for key in ("weight", "exposure", "group", "protected")}
    check_threshold(spec.threshold, len(target.classes))
    favourable = None
    if spec.favourable is not None:
        favourable = target.classes[class_position(target.classes, spec.favourable, "favourable")]
    origin = dataclasses.replace(Origin.of(reader, name, target.classes), **remembered)
    stem = Path(re.sub(r"(?i)(?<=.)(\.(tar|gz|bz2|xz|zst|lz4|zip))+$", "", spec.data.name)).stem
    read = (features, target, constraints, split, origin, reader.notes, special)
    return UserTable(spec.name or stem, description, *read, objective, roles, spec.split, favourable, spec.threshold)


def _roles(spec: TableSpec, names: list[str], constraints: tuple[Constraint, ...]) -> Roles:
    """A column that a population constraint names, and that is left out of the features, is protected."""
    chosen, ignored = ({require_column(name, names) for name in own} for own in (spec.features, spec.ignore))
    named = [str(feature) for constraint in population_constraints(constraints) for feature in constraint.features]
    left_out = [name for name in named if name in ignored or (chosen and name not in chosen)]
    protected = dict.fromkeys(require_column(name, names) for name in (*spec.protected, *left_out))
    single = (
        name and require_column(name, names) for name in (spec.weight, spec.exposure, spec.group, spec.split.time)
    )
    return dataclasses.replace(Roles(*single), protected=tuple(protected))  # type: ignore[arg-type]


def _require_consistent(spec: TableSpec, objective: ObjectiveChoice, roles: Roles, target: str) -> None:
    if target in roles.names:
        raise InputError(f"{target!r} is the target, and can have no other part. Name it only once.")
    if roles.exposure and objective.objective not in LOG_LINK:
        raise InputError("An exposure needs a log link. Give --objective poisson for counts, or tweedie for amounts.")
    if roles.weight and roles.weight == roles.exposure:
        raise InputError(f"{roles.weight!r} is the exposure, which weighs the rows already. Leave out --weight.")
    if roles.group and roles.time:
        raise InputError("The split can follow groups or time, but not both. Give --group or --time.")
    if spec.problem and objective.problem not in (None, spec.problem):
        raise InputError(f"The objective {objective.objective} is not for {spec.problem}. Leave out --problem.")
    if objective.objective == "ordinal" and spec.positive is not None:
        raise InputError("Ordered classes have no positive one. Leave out --positive, and give their --order.")
    if spec.order and objective.objective != "ordinal":
        raise InputError("--order is for the classes of --objective ordinal. Give that too, or leave it out.")


def _read_beside(reader: CellReader, roles: Roles) -> dict[str, pd.Series]:
    ways = [
        (roles.weight, side_columns.read_weights),
        (roles.exposure, side_columns.read_exposures),
        (roles.group, side_columns.read_groups),
        (roles.time, side_columns.read_times),
    ]
    protected = {name: reader.values(name, "text") for name in roles.protected}
    return protected | {name: read(reader, name) for name, read in ways if name}


def on_columns(constraint: Any, names: list[str]) -> Constraint:
    """The constraint with its features spelled as in `names`."""
    spelled: dict[str, Any] = {
        key: require_column(value, names)
        for key, value in vars(constraint).items()
        if value in constraint.features and key != "scale"  # a column may be called probability
    }
    if isinstance(constraint, DIDI):
        spelled["protected"] = tuple(require_column(str(name), names) for name in constraint.features)
    return dataclasses.replace(constraint, **spelled)


def special_on_columns(given: Any, names: list[str]) -> dict[str, Special]:
    """What `as_special` makes of `given`, with its columns spelled as in `names`."""
    pairs = as_special(given).items()
    return as_special(
        [(name if name == EVERY_COLUMN else require_column(str(name), names), own) for name, own in pairs]
    )


def _choose_features(
    names: list[str], spec: TableSpec, target: str, constraints: tuple[Constraint, ...], roles: Roles
) -> tuple[list[str], set[str], set[str]]:
    """The columns to read as features, those of them that may not be left out, and those that hold categories."""
    chosen, ignored, categorical = (
        {require_column(name, names) for name in listed} for listed in (spec.features, spec.ignore, spec.categorical)
    )
    populations = population_constraints(constraints)
    constrained = {str(f) for c in constraints for f in c.features if not (c in populations and f in roles.protected)}
    ordered = {str(constraint.feature) for constraint in constraints if isinstance(constraint, Ordered)}
    required = chosen | constrained | categorical
    barred = dict.fromkeys(ignored, "it is ignored") | {target: "it is the target"}
    barred |= {name: f"it is the {role}" for role, name in vars(roles).items() if isinstance(name, str)}
    barred |= dict.fromkeys(roles.protected, "it is protected")
    if spec.split.column is not None:
        barred[require_column(spec.split.column, names)] = "it decides the split"
    for name in sorted(required & set(barred)):
        raise InputError(f"{name!r} cannot be a feature or carry a constraint: {barred[name]}. Name it only once.")
    if chosen and (absent := sorted(required - chosen)):
        raise InputError(f"{absent[0]!r} is constrained or categorical, but is not among the features. Add it there.")
    used = [name for name in names if name not in barred and (name in chosen or not chosen)]
    return used, required, categorical | ordered
