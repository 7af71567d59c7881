"""Task files: a table, its target and its constraints, in YAML. docs/your-data.md lists the keys."""

import dataclasses
import datetime
import re
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from mt_bench.constraints import DIDI, KINDS, Bounded, Constraint, Ordered
from mt_bench.datasets.catalogue import TASK_FILE_SUFFIXES
from mt_bench.datasets.split_rule import SplitRule
from mt_bench.datasets.table_task import TableSpec, read_table
from mt_bench.datasets.task import Task
from mt_bench.errors import InputError, unknown
from mt_bench.schema.special import as_special
from mt_bench.tables.formats import decode
from mt_bench.tables.options import ReadingOptions

TASK_FILE_VERSION = 1
MAX_TASK_FILE_BYTES = 256_000
CONSTRAINT_KINDS = {re.sub("(?<=[a-z])(?=[A-Z])", "_", kind.__name__).lower(): kind for kind in KINDS}

_Built = TypeVar("_Built")


def load_task_file(path: Path) -> Task:
    """The task that the file describes. Its table is read and checked at once."""
    spec = read_task_file(path)
    try:
        return read_table(spec).task
    except InputError as error:
        hint = " In a task file a flag is a key, as in `reading: {decimal: comma}`." if " --" in str(error) else ""
        raise InputError(f"{path}: {error}{hint}") from None


def read_task_file(path: Path) -> TableSpec:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TASK_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot open the task file {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_TASK_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TASK_FILE_BYTES:,} bytes. Keep the data in its own file.")
    try:
        spec = _spec(yaml.load(decode(data, path)[0], _TextLoader))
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
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, _ in node.value:
            if key.value in seen:
                raise InputError(f"The key {key.value!r} is repeated in line {key.start_mark.line + 1}. Keep one.")
            seen.add(key.value)
        return mapping


def _spec(document: Any) -> TableSpec:
    # The version comes first, as a newer file's keys may be unknown here.
    if isinstance(document, dict) and (version := document.pop("version", None)) not in (None, str(TASK_FILE_VERSION)):
        raise InputError(f"This release reads version {TASK_FILE_VERSION}, not {version!r}. Upgrade mt-bench.")
    keys = _keys(TableSpec, document, "the task file", "version")
    for key, kind in (("split", SplitRule), ("reading", ReadingOptions)):
        keys[key] = _build(kind, _keys(kind, keys.get(key, {}), f"`{key}`"), f"`{key}`")
    if not isinstance(special := keys.get("special", {}), dict):
        raise InputError("`special` takes a line for each column, such as `score: [-7, -8]` or `grade: 0..7`.")
    if isinstance(keys.get("quantiles"), str):
        keys["quantiles"] = [keys["quantiles"]]
    keys["special"] = as_special(special)
    listed = keys.get("constraints", [])
    if not isinstance(listed, list):
        raise InputError("`constraints` must be a list. Start each with a dash, as in `- increasing: income`.")
    keys["constraints"] = [_constraint(entry) for entry in listed]
    return _build(TableSpec, keys, "the task file")


def _constraint(entry: Any) -> Constraint:
    if isinstance(entry, str):
        entry = {entry: None}
    if not isinstance(entry, dict) or len(entry) != 1:
        raise InputError(
            f"{entry!r} is not one constraint. Write `- increasing: income`, or with options, "
            "`- increasing: {feature: income, bounds: [0, 100]}`."
        )
    ((name, given),) = entry.items()
    if name not in CONSTRAINT_KINDS:
        raise unknown("constraint", name, CONSTRAINT_KINDS)
    kind: Any = CONSTRAINT_KINDS[name]
    if not isinstance(given, dict):
        values = [] if given is None else given if isinstance(given, list) else [given]
        needed = [field.name for field in dataclasses.fields(kind) if field.default is dataclasses.MISSING]
        if kind is DIDI and len(values) > 1:
            values = [values]  # their intersection
        if kind is Bounded:
            needed = ["low", "high"]
        if len(values) > len(needed):
            raise InputError(f"`{name}` takes {len(needed)} column(s), not {given!r}. Write one entry for each.")
        given = dict(zip(needed, values, strict=False))
    keys = _keys(kind, given, f"`{name}`", *(["order"] if kind is Ordered else []))
    if (order := keys.pop("order", None)) is not None:
        if not isinstance(order, list) or "pairs" in keys:
            raise InputError("`ordered` takes either `pairs`, or `order`: a list of categories from lowest to highest.")
        keys["pairs"] = list(pairwise(order))
    keys |= {key: _dates_as_days(keys[key]) for key in ("bounds", "within") if key in keys}
    return _build(kind, keys, f"`{name}`")


def _dates_as_days(ends: Any) -> Any:
    """Constraints measure a date in days since 1970."""
    if isinstance(ends, list):
        return [_dates_as_days(end) for end in ends]
    try:
        return (datetime.datetime.strptime(ends, "%Y-%m-%d") - datetime.datetime(1970, 1, 1)).days
    except (TypeError, ValueError):
        return ends


def _keys(kind: Any, given: Any, where: str, *extra: str) -> dict[str, Any]:
    """The entries of a mapping that have a value, once its keys are known to be fields of `kind`."""
    fields = {field.name: field for field in dataclasses.fields(kind)}
    if not isinstance(given, dict):
        raise InputError(f"Expected `key: value` lines in {where}, with keys from: {', '.join(fields)}.")
    for key in given:
        if key not in fields and key not in extra:
            raise unknown(f"key in {where}:", key, [*extra, *fields])
    lists = {name for name, field in fields.items() if field.type == tuple[str, ...]}
    return {k: [v] if k in lists and isinstance(v, str) else v for k, v in given.items() if v is not None}


def _build(kind: type[_Built], keys: dict[str, Any], where: str) -> _Built:
    try:
        return pydantic.TypeAdapter(kind).validate_python(keys)
    except pydantic.ValidationError as failure:
        error = failure.errors()[0]
    if error["type"] == "value_error":
        raise InputError(str(error["ctx"]["error"]))
    key = error["loc"][0]
    if key not in keys:
        raise InputError(f"The key `{key}` is missing from {where}. Add it.")
    raise InputError(f"`{key}` in {where} cannot be {keys[key]!r}. {error['msg']}.")


def task_file_of(path: Path) -> TableSpec | None:
    """What `path` describes, if it is a task file and not a table."""
    return read_task_file(path) if path.suffix.lower() in TASK_FILE_SUFFIXES else None
