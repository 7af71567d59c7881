"""A user's table as a task: what `fit`'s flags and a task file both describe."""

import dataclasses
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mt_bench.constraints import ClassBalance, Constraint, Ordered, ShapeConstraint
from mt_bench.constraints.checks import infer_schema, resolve_all
from mt_bench.datasets.task import Split, Task
from mt_bench.errors import InputError, require_number, unknown
from mt_bench.schema.special import EVERY_COLUMN, Special, as_special
from mt_bench.tables.cells import CellReader
from mt_bench.tables.conforming import Origin, known_categories
from mt_bench.tables.header import require_column
from mt_bench.tables.inference import Supervised, Target, read_features, read_target
from mt_bench.tables.options import ReadingOptions
from mt_bench.tables.reading import read_sheet, sheet_of


@dataclass(frozen=True)
class SplitRule:
    """Hold out `test_size` of the labelled rows at random, or the rows whose `column` holds `test`."""

    test_size: float | None = None
    seed: int | None = None
    column: str | None = None
    test: str | None = None

    def __post_init__(self) -> None:
        if self.test_size is not None:
            require_number("The test size", self.test_size, 0, 0.9, above=True)
        if self.seed is not None:
            require_number("The split's seed", self.seed, 0, 2**32 - 1, whole=True)
        by_column = (self.column, self.test)
        if by_column != (None, None) and (None in by_column or (self.test_size, self.seed) != (None, None)):
            raise InputError("A split takes either `test_size` and `seed`, or both `column` and `test`.")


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

    @property
    def expected(self) -> list[str]:
        """The column names that the header must hold."""
        constrained = [str(feature) for constraint in self.constraints for feature in constraint.features]
        return [self.target, *self.features, *self.ignore, *self.categorical, *constrained]


@dataclass(frozen=True)
class TableTask(Task):
    """A task whose rows came from a user's file."""

    origin: Origin = field(kw_only=True)


def attach_origin(task: Task, model: Any) -> None:
    """Make a model that was fitted on `task` read new rows as the task's file was read, if it has one."""
    if isinstance(task, TableTask):
        model.origin_ = task.origin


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

    @property
    def task(self) -> Task:
        described = (self.name, self.target.problem, self.description, self._load, self.constraints)
        return TableTask(*described, special=self.special, origin=self.origin)

    def label(self, model: Any) -> None:
        """Make a model that was fitted on this table answer in the user's classes, and remember the file's habits."""
        model.origin_ = self.origin
        if self.target.classes:
            model.classes_ = pd.Series(self.target.classes).to_numpy()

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
    used, required, categorical = _choose_features(names, spec, name, constraints)
    shaped = {str(feature) for c in constraints if isinstance(c, ShapeConstraint) for feature in c.features}
    special = special_on_columns(spec.special, names)
    coded = {column for column in special if column in names}
    for column in sorted(coded - set(used)):
        raise InputError(f"{column!r} has special codes, but is not a feature. Name it only once.")
    reader.used = [name, *(feature for feature in used if feature not in categorical)]
    target = read_target(reader, name, spec.problem or ("classification" if balanced else None), spec.positive)
    features = read_features(reader, used, required=required | coded, categorical=categorical, numeric=shaped | coded)
    split = _split(reader, features.assign(**{name: target.labels}), name, target, spec.split)
    resolve_all(constraints, schema := infer_schema(split.X_train, constraints, special))
    for column in sorted(coded):
        if schema[column].is_off_scale(features[column].to_numpy(float, na_value=np.nan)).all():
            raise InputError(f"Every value of {column!r} is a gap or a code. Correct its special codes, or ignore it.")
    if len(target.classes) > 2 and (shape := next((c for c in constraints if isinstance(c, ShapeConstraint)), None)):
        raise InputError(
            f"{shape} needs a numeric target or two classes, but {name!r} has {len(target.classes)}: "
            f"{', '.join(map(str, target.classes[:10]))}. Merge them into two, or predict a number."
        )
    description = f"{spec.data.name} ({reader.sheet.form})"
    origin = Origin.of(reader, name, target.classes)
    stem = Path(re.sub(r"(?i)(?<=.)(\.(tar|gz|bz2|xz|zst|lz4|zip))+$", "", spec.data.name)).stem
    return UserTable(
        spec.name or stem, description, features, target, constraints, split, origin, reader.notes, special
    )


def on_columns(constraint: Any, names: list[str]) -> Constraint:
    """The constraint with its features spelled as in `names`."""
    spelled = {
        key: require_column(value, names)
        for key, value in vars(constraint).items()
        if value in constraint.features and key != "scale"  # a column may be called probability
    }
    return dataclasses.replace(constraint, **spelled)


def special_on_columns(given: Any, names: list[str]) -> dict[str, Special]:
    """What `as_special` makes of `given`, with its columns spelled as in `names`."""
    pairs = as_special(given).items()
    return as_special(
        [(name if name == EVERY_COLUMN else require_column(str(name), names), own) for name, own in pairs]
    )


def _choose_features(
    names: list[str], spec: TableSpec, target: str, constraints: tuple[Constraint, ...]
) -> tuple[list[str], set[str], set[str]]:
    """The columns to read as features, those of them that may not be left out, and those that hold categories."""
    chosen, ignored, categorical = (
        {require_column(name, names) for name in listed} for listed in (spec.features, spec.ignore, spec.categorical)
    )
    constrained = {str(feature) for constraint in constraints for feature in constraint.features}
    ordered = {str(constraint.feature) for constraint in constraints if isinstance(constraint, Ordered)}
    required = chosen | constrained | categorical
    barred = dict.fromkeys(ignored, "it is ignored") | {target: "it is the target"}
    if spec.split.column is not None:
        barred[require_column(spec.split.column, names)] = "it decides the split"
    for name in sorted(required & set(barred)):
        raise InputError(f"{name!r} cannot be a feature or carry a constraint: {barred[name]}. Name it only once.")
    if chosen and (absent := sorted(required - chosen)):
        raise InputError(f"{absent[0]!r} is constrained or categorical, but is not among the features. Add it there.")
    used = [name for name in names if name not in barred and (name in chosen or not chosen)]
    return used, required, categorical | ordered


def _split(reader: CellReader, table: pd.DataFrame, name: str, target: Target, rule: SplitRule) -> Split:
    if rule.column is None:
        try:
            split = Split.at_random(
                table, name, stratify=bool(target.classes), test_size=rule.test_size or 0.2, seed=rule.seed or 0
            )
        except ValueError as error:
            raise InputError(
                f"The rows are too few to split ({error}). Supply more, or change the test size."
            ) from None
    else:
        parts = reader.values(require_column(rule.column, reader.sheet.names), "text", known=[str(rule.test)])
        is_test = known_categories(parts, [rule.test]).notna()
        if not is_test.any():
            raise unknown(f"value of {rule.column!r}:", rule.test, parts.dropna().unique())
        is_test &= table[name].notna()
        split = Split.of(table[~is_test], table[is_test], name)
    if len(split.y_test) < 2 or split.y_train.count() < 5:
        raise InputError(
            f"The split leaves {split.y_train.count()} labelled rows for training and {len(split.y_test)} for testing. "
            "It needs at least 5 and 2: supply more rows, or change the split."
        )
    if split.y_train.nunique() < len(target.classes):
        raise InputError(f"A class of {name!r} occurs only in the test rows. Supply more of it, or change the split.")
    return split
