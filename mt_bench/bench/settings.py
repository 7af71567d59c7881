"""Parameters given with `--set`: `method.name=value`, or a settings file such as `tune` saves."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mt_bench._utils import user_code
from mt_bench._utils.files import write_text
from mt_bench._utils.words import listed
from mt_bench.bench.choices import choose, split_variant
from mt_bench.errors import InputError, unknown
from mt_bench.estimators.method import Parameters
from mt_bench.estimators.registry import all_methods, built_in, find_method
from mt_bench.estimators.user_classes import LEARNER

SETTINGS_FORMAT = 1
_MAX_BYTES = 1_000_000


@dataclass
class Settings:
    """Entries are (task name or None for all, method, parameters). Later ones win.

    The (task, method) pairs in `first_fold_only` were tuned on rows that their task's later outer folds test.
    """

    entries: list[tuple[str | None, str, Parameters]] = field(default_factory=list)
    first_fold_only: set[tuple[str | None, str]] = field(default_factory=set)

    @classmethod
    def parse(cls, items: Iterable[str | tuple[str, Any]], methods: Iterable[str] = ()) -> "Settings":
        """An item may also be a pair ("method.name", value). Of plug-ins, only those in `methods` are loaded."""
        sources = {}  # of the methods that are being run, by name and by label
        for text in methods:
            for choice in choose(text):
                sources[choice.name] = choice.source
                sources[choice.label] = choice.source

        settings = cls()
        typed_values: list[Any] = []
        file_entries = []
        for item in items:
            if isinstance(item, tuple) or is_assignment(item):
                method, parameters = _parse_pair(*item) if isinstance(item, tuple) else _parse_assignment(item)
                label = _label_of(method, sources)
                _require_known(label, parameters, sources)
                settings.entries.append((None, label, parameters))
                typed_values += parameters.values()
            else:
                from_file = _read(Path(item))
                settings.entries += from_file.entries
                settings.first_fold_only |= from_file.first_fold_only
                file_entries += [(item, method, parameters) for _, method, parameters in from_file.entries]

        for file, method, parameters in file_entries:
            if method in sources or built_in(method.partition("@")[0]):  # a file may hold more than is needed
                _require_known(method, parameters, sources)
                _require_no_code(file, method, parameters, typed_values)
        return settings

    def overrides(self, task: str, *methods: str) -> Parameters:
        """The parameters under any of these names. Those of a named variant win over those of its method."""
        of_method: Parameters = {}
        of_variant: Parameters = {}
        for entry_task, method, parameters in self.entries:
            if entry_task not in (None, task) or method not in methods:
                continue
            if "@" in method:
                of_variant |= parameters
            else:
                of_method |= parameters
        return of_method | of_variant

    def require_used(self, pairs: Iterable[tuple[str, str]], flag: str = "--methods") -> None:
        """Refuse settings that none of the (task, method) pairs would use. A file may hold more than is needed.

        `flag` is the one that names the methods.
        """
        pairs = list(pairs)
        methods_run = {method for _, method in pairs}
        for task, method, parameters in self.entries:
            if task is None and method not in methods_run:
                raise InputError(
                    f"--set {method}.{next(iter(parameters))} has no effect: {method} is not being run. "
                    f"Give {flag} {method}, or drop that setting."
                )
        from_files = [(task, method) for task, method, _ in self.entries if task is not None]
        if from_files and not set(from_files) & set(pairs):
            raise _unused_file_error(from_files, {task for task, _ in pairs}, flag)

    def require_not_tuned_on_test_rows(self, task: str, *methods: str) -> None:
        """Call it before running more than the first fold."""
        for method in methods:
            if (task, method) in self.first_fold_only:
                raise InputError(
                    f"The settings of {method} were tuned on the training rows of the first fold of {task}, which its "
                    "other folds test. Give --folds 1."
                )

    def over(self, earlier: "Settings") -> "Settings":
        """These, after those of `earlier` that are for another task or method."""
        replaced = {(task, method) for task, method, _ in self.entries}
        kept = [(task, method, given) for task, method, given in earlier.entries if (task, method) not in replaced]
        return Settings(kept + self.entries, (earlier.first_fold_only - replaced) | self.first_fold_only)

    @classmethod
    def saved_in(cls, path: Path) -> "Settings":
        """Those that `save` left there, if any."""
        try:
            return _read(path) if path.exists() else cls()
        except InputError as error:
            first_sentence = str(error).partition(". ")[0]
            raise InputError(f"{first_sentence}. Move it aside, or give another --output.") from None

    def save(self, path: Path) -> None:
        entries = []
        for task, method, parameters in self.entries:
            entry: dict[str, Any] = {"task": task, "method": method, "parameters": parameters}
            if (task, method) in self.first_fold_only:
                entry["first_fold_only"] = True
            entries.append(entry)
        write_text(path, yaml.safe_dump({"format": SETTINGS_FORMAT, "settings": entries}, sort_keys=False))


def is_assignment(item: str) -> bool:
    """Whether a value of --set is method.name=value, and not a file."""
    # Path.is_file would fail on a value that is longer than a file's name may be.
    return "=" in item and not os.path.isfile(item)  # noqa: PTH113


def _unused_file_error(in_file: list[tuple[str, str]], tasks_run: set[str], flag: str) -> InputError:
    """For a settings file none of whose (task, method) pairs is being run."""
    suitable_methods = [method for task, method in in_file if task in tasks_run]
    if suitable_methods:
        fix = f"Give {' or '.join(f'{flag} {method}' for method in suitable_methods)}."
    elif flag == "--methods":
        task, method = in_file[0]
        fix = f"Give --tasks {task} --methods {method}."
    else:
        fix = f"This table's task is {listed(tasks_run)}: tune a task file of that name, then give {flag}."
    contents = listed((f"{method} on {task}" for task, method in in_file), 6)
    return InputError(f"The settings file is for {contents}, which is not being run. {fix}")


def _label_of(method: str, sources: Mapping[str, str]) -> str:
    """A plug-in may be called as in `--methods`, or by its label."""
    base, variant = split_variant(method)
    if not user_code.is_reference(base):
        return method
    if base not in sources.values():
        raise InputError(f"--set names {method}, which is not being run. Give it as a method too.")
    return base.rpartition(":")[2] + variant


def _require_known(label: str, parameters: Parameters, sources: Mapping[str, str]) -> None:
    base = label.partition("@")[0]
    if not (label in sources or base in sources or built_in(base)):
        raise unknown("method", base, dict.fromkeys([*sources, *all_methods()]))
    source = sources.get(label) or sources.get(base, base)
    known = find_method(source).parameter_names()
    for name in parameters:
        # The parameters of a method's learner are checked when that is built.
        outer_name = LEARNER if str(name).startswith(f"{LEARNER}__") else name
        if outer_name not in known:
            raise unknown(f"parameter of {label}:", name, known)


def _require_no_code(file: str, method: str, parameters: Parameters, typed_values: list[Any]) -> None:
    """A file may name a learner's class only if the command line names it too."""
    for name, value in parameters.items():
        if _names_a_class(name, value) and value not in typed_values:
            raise InputError(
                f"{file} names the class {value}, but a settings file never runs code. If you trust it, add "
                f"{shlex.quote(f'{method}.{name}={value}')} to --set."
            )


def _names_a_class(parameter: str, value: Any) -> bool:
    return parameter.rpartition("__")[2] == LEARNER and user_code.is_reference(value)


def _parse_pair(key: str, value: Any) -> tuple[str, Parameters]:
    method, _, name = key.rpartition(".")
    if not method:
        raise InputError(f"A setting's name is method.parameter, such as mt.alpha, not {key!r}.")
    return method, {name: value}


def _parse_assignment(item: str) -> tuple[str, Parameters]:
    key, text = item.split("=", 1)
    method, _, name = key.strip().rpartition(".")
    if not method or not text.strip():
        raise InputError(f"--set takes method.parameter=value, such as mt.alpha=0.1, not {item!r}.")
    if _names_a_class(name, text):
        return method, {name: user_code.anchored(text)}
    try:
        value: Any = None if text == "None" else yaml.safe_load(text)
    except yaml.YAMLError:
        raise InputError(
            f"Cannot read the value in {item!r}. Write a number, a word, or a list like [64,64]."
        ) from None
    # YAML takes 1e-3 for text.
    is_number = isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+e[-+]?\d+", value, re.IGNORECASE)
    return method, {name: float(value) if is_number else value}


def _read(path: Path) -> Settings:
    if not path.is_file():
        raise InputError(f"--set takes method.parameter=value or a settings file, and {path} is neither.")
    try:
        content: Any = yaml.safe_load(path.read_bytes()) if path.stat().st_size <= _MAX_BYTES else None
        if content["format"] > SETTINGS_FORMAT:
            raise InputError(f"{path} was written by a newer release. Upgrade mt-bench.")
        settings = Settings()
        for entry in content["settings"]:
            task = entry.get("task")
            method = str(entry["method"])
            settings.entries.append((task, method, dict(entry["parameters"])))
            if entry.get("first_fold_only"):
                settings.first_fold_only.add((task, method))
        return settings
    except InputError:
        raise
    except (yaml.YAMLError, TypeError, KeyError, ValueError, AttributeError):
        raise InputError(f"{path} is not a settings file. Pass the best-settings.yaml that `tune` saved.") from None
