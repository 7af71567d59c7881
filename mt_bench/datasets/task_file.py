"""Task files: a table, its target and its constraints, in YAML. The keys are the fields of `TableSpec`."""

import dataclasses
import datetime
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from mt_bench.constraints import KINDS, Bounded, Constraint, FairnessConstraint, GeDI, Interactions, Ordered
from mt_bench.datasets.split_rule import SplitRule
from mt_bench.datasets.table_spec import TASK_FILE_SUFFIXES, Levels, Names, TableSpec
from mt_bench.datasets.table_task import read_table
from mt_bench.datasets.task import Task
from mt_bench.errors import InputError, unknown
from mt_bench.schema.special import as_special
from mt_bench.tables.formats import decode
from mt_bench.tables.options import ReadingOptions

TASK_FILE_VERSION = 1
MAX_TASK_FILE_BYTES = 256_000
# A constraint is written as its class's name in snake case. An acronym is one word.
CONSTRAINT_KINDS = {re.sub("(?<=[a-z])(?=[A-Z][a-z])", "_", kind.__name__).lower(): kind for kind in KINDS}

_Built = TypeVar("_Built")


def load_task_file(path: Path) -> Task:
    """The task that the file describes. Its table is read and checked at once."""
    spec = read_task_file(path)
    try:
        return read_table(spec).task
    except InputError as error:
        hint = " In a task file a flag is a key, as in `reading: {decimal: comma}`." if " --" in str(error) else ""
        raise InputError(f"{path}: {error}{hint}") from None


def task_file_of(path: Path) -> TableSpec | None:
    """What `path` describes, if it is a task file and not a table."""
    return read_task_file(path) if path.suffix.lower() in TASK_FILE_SUFFIXES else None


def read_task_file(path: Path) -> TableSpec:
    """What the file says. Its table is not opened."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TASK_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot open the task file {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_TASK_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TASK_FILE_BYTES:,} bytes. Keep the data in its own file.")
    try:
        text = decode(data, path)[0]
        spec = _parse_spec(yaml.load(text, _TextLoader))
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        raise InputError(f"{path} is not valid YAML: {cause}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return dataclasses.replace(spec, data=path.parent / spec.data, name=spec.name or path.stem)


class _TextLoader(yaml.BaseLoader):
    """Builds only lists, mappings, text and null, so that the names `no` and `007` stay what they are."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # nested aliases can stand for billions of values
            raise InputError("Aliases (*name) are not supported. Write the value out, or put it in quotes.")
        return super().compose_node(parent, index)

    def construct_scalar(self, node: Any) -> Any:
        return None if node.style is None and node.value in ("", "~", "null") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise InputError(f"The key {key.value!r} is repeated in line {key.start_mark.line + 1}. Keep one.")
            seen.add(key.value)
        return mapping


def _parse_spec(document: Any) -> TableSpec:
    # The version comes first, as a newer file's keys may be unknown here.
    version = document.pop("version", None) if isinstance(document, dict) else None
    if version not in (None, str(TASK_FILE_VERSION)):
        raise InputError(f"This release reads version {TASK_FILE_VERSION}, not {version!r}. Upgrade mt-bench.")
    entries = _checked_entries(TableSpec, document, "the task file", extra_keys=["version"])

    for key, section_class in (("split", SplitRule), ("reading", ReadingOptions)):
        section = _checked_entries(section_class, entries.get(key, {}), f"`{key}`")
        entries[key] = _build(section_class, section, f"`{key}`")

    special = entries.get("special", {})
    if not isinstance(special, dict):
        raise InputError("`special` takes a line for each column, such as `score: [-7, -8]` or `grade: 0..7`.")
    entries["special"] = as_special(special)

    constraints = entries.get("constraints", [])
    if not isinstance(constraints, list):
        raise InputError("`constraints` must be a list. Start each with a dash, as in `- increasing: income`.")
    entries["constraints"] = [_parse_constraint(entry) for entry in constraints]
    return _build(TableSpec, entries, "the task file")


def _parse_constraint(entry: Any) -> Constraint:
    if isinstance(entry, str):
        entry = {entry: None}
    if not isinstance(entry, dict) or len(entry) != 1:
        raise InputError(
            f"{entry!r} is not one constraint. Write `- increasing: income`, or with options, "
            "`- increasing: {feature: income, bounds: [0, 100]}`."
        )
    name, given = next(iter(entry.items()))
    if name not in CONSTRAINT_KINDS:
        raise unknown("constraint", name, CONSTRAINT_KINDS)
    kind: Any = CONSTRAINT_KINDS[name]
    if not isinstance(given, dict):
        given = _expand_short_form(name, kind, given)
    options = _checked_entries(kind, given, f"`{name}`", extra_keys=["order"] if kind is Ordered else [])

    order = options.pop("order", None)
    if order is not None:
        if not isinstance(order, list) or "pairs" in options:
            raise InputError("`ordered` takes either `pairs`, or `order`: a list of categories from lowest to highest.")
        options["pairs"] = list(pairwise(order))
    for key in options.keys() & {"bounds", "within"}:
        options[key] = _dates_as_days(options[key])
    return _build(kind, options, f"`{name}`")


def _expand_short_form(name: str, kind: Any, given: Any) -> dict[str, Any]:
    """The mapping that an entry such as `increasing: a` or `edgeworth: [a, b]` stands for."""
    if given is None:
        return {}
    values = given if isinstance(given, list) else [given]
    if issubclass(kind, FairnessConstraint) and kind is not GeDI and len(values) > 1:
        values = [values]  # their intersection
    if kind is Interactions:
        if given == "none":
            return {"groups": []}
        is_one_group = bool(values) and all(isinstance(value, str) for value in values)
        return {"groups": [values] if is_one_group else values}
    if kind is Bounded:
        keys = ["low", "high"]
    else:
        keys = [field.name for field in dataclasses.fields(kind) if field.default is dataclasses.MISSING]
    if len(values) > len(keys):
        raise InputError(f"`{name}` takes {len(keys)} column(s), not {given!r}. Write one entry for each.")
    return dict(zip(keys, values, strict=False))


def _dates_as_days(ends: Any) -> Any:
    """Constraints measure a date in days since 1970."""
    if isinstance(ends, list):
        return [_dates_as_days(end) for end in ends]
    try:
        return (datetime.datetime.strptime(ends, "%Y-%m-%d") - datetime.datetime(1970, 1, 1)).days
    except (TypeError, ValueError):
        return ends


def _checked_entries(kind: Any, given: Any, where: str, extra_keys: Sequence[str] = ()) -> dict[str, Any]:
    """The entries of a mapping that have a value, once its keys are known to be fields of the dataclass `kind`."""
    types = {field.name: field.type for field in dataclasses.fields(kind) if not field.metadata.get("derived")}
    if not isinstance(given, dict):
        raise InputError(f"Expected `key: value` lines in {where}, with keys from: {', '.join(types)}.")
    entries = {}
    for key, value in given.items():
        if key not in types and key not in extra_keys:
            raise unknown(f"key in {where}:", key, [*extra_keys, *types])
        if isinstance(value, str) and types.get(key) in (Names, Levels):
            entries[key] = [value]  # a list of one needs no brackets
        elif value is not None:
            entries[key] = value
    return entries


def _build(kind: type[_Built], entries: dict[str, Any], where: str) -> _Built:
    """An instance of a dataclass, with each entry's text converted to its field's type."""
    try:
        return pydantic.TypeAdapter(kind).validate_python(entries)
    except pydantic.ValidationError as failure:
        error = failure.errors()[0]
    if error["type"] == "value_error":
        raise InputError(str(error["ctx"]["error"]))
    key = error["loc"][0]
    if key not in entries:
        raise InputError(f"The key `{key}` is missing from {where}. Add it.")
    raise InputError(f"`{key}` in {where} cannot be {entries[key]!r}. {error['msg']}.")
