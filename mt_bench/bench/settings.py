"""Parameters given with `--set`: `method.name=value`, or a settings file such as `tune` saves."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mt_bench.bench.methods import find_method
from mt_bench.bench.profiles import THESIS_VARIANTS, Parameters
from mt_bench.errors import InputError, unknown
from mt_bench.files import write_text

SETTINGS_FORMAT = 1
_MAX_BYTES = 1_000_000


@dataclass
class Settings:
    """Entries are (task name or None for all, method, parameters). Later ones win."""

    entries: list[tuple[str | None, str, Parameters]] = field(default_factory=list)

    @classmethod
    def parse(cls, items: Iterable[str]) -> "Settings":
        settings = cls()
        for item in items:
            if "=" in item and not Path(item).is_file():
                settings.entries.append(_parse_assignment(item))
            else:
                settings.entries += _read(Path(item))
        for _, method, parameters in settings.entries:
            known = find_method("mt" if method in THESIS_VARIANTS else method).parameter_names()
            for name in parameters:
                if name not in known:
                    raise unknown(f"parameter of {method}:", name, known)
        return settings

    def overrides(self, task: str, *methods: str) -> Parameters:
        matching = [given for name, method, given in self.entries if name in (None, task) and method in methods]
        return {name: value for given in matching for name, value in given.items()}

    def require_used(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Refuse settings that none of the (task, method) pairs would use. A file may hold more than is needed."""
        pairs = list(pairs)
        for task, method, parameters in self.entries:
            if task is None and all(method != used for _, used in pairs):
                raise InputError(f"--set {method}.{next(iter(parameters))} has no effect: {method} is not being run.")
        from_files = [(task, method) for task, method, _ in self.entries if task is not None]
        if from_files and not set(from_files) & set(pairs):
            held = ", ".join(f"{method} on {task}" for task, method in from_files)
            raise InputError(f"The settings file is for {held}, which is not being run. Name that task and method.")

    def save(self, path: Path) -> None:
        entries = [{"task": task, "method": method, "parameters": given} for task, method, given in self.entries]
        write_text(path, yaml.safe_dump({"format": SETTINGS_FORMAT, "settings": entries}, sort_keys=False))


def _parse_assignment(item: str) -> tuple[None, str, Parameters]:
    key, text = item.split("=", 1)
    method, _, name = key.strip().rpartition(".")
    if not method or not text.strip():
        raise InputError(f"--set takes method.parameter=value, such as mt.alpha=0.1, not {item!r}.")
    try:
        value: Any = None if text == "None" else yaml.safe_load(text)
    except yaml.YAMLError:
        raise InputError(
            f"Cannot read the value in {item!r}. Write a number, a word, or a list like [64,64]."
        ) from None
    # YAML takes 1e-3 for text.
    is_number = isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+e[-+]?\d+", value, re.IGNORECASE)
    return None, method, {name: float(value) if is_number else value}


def _read(path: Path) -> list[tuple[str | None, str, Parameters]]:
    if not path.is_file():
        raise InputError(f"--set takes method.parameter=value or a settings file, and {path} is neither.")
    try:
        content = yaml.safe_load(path.read_bytes()) if path.stat().st_size <= _MAX_BYTES else None
        if content["format"] > SETTINGS_FORMAT:  # type: ignore[index]
            raise InputError(f"{path} was written by a newer release. Upgrade mt-bench.")
        return [(e.get("task"), str(e["method"]), dict(e["parameters"])) for e in content["settings"]]  # type: ignore[index]
    except InputError:
        raise
    except (yaml.YAMLError, TypeError, KeyError, ValueError, AttributeError):
        raise InputError(f"{path} is not a settings file. Pass the best-settings.yaml that `tune` saved.") from None
