"""The options that `run`, `tune` and `study` share."""

import dataclasses
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mt_bench.errors import InputError

Request = dict[str, Any]  # a checked plan, as the parent run stores it for --resume


@dataclass(frozen=True)
class Execution:
    """Where the work is done, and where its report goes. None of this changes a result."""

    jobs: int = 1
    scheduler: str | None = None
    resume: str | None = None
    output: Path | None = None
    storage: str | None = None
    against: Path | None = None  # published scores, among which the report ranks these

    def require_no_plan_with_resume(self, plan: Any) -> None:
        if not self.resume:
            return
        flags = list(_given_flags(plan))
        if flags:
            raise InputError(
                f"--resume finishes the run as it was planned, so it cannot take {flags[0]}. Drop that flag."
            )


def _given_flags(plan: Any) -> dict[str, Any]:
    """The fields of a dataclass that were given, under the names of their flags. Its `name` is no flag."""
    flags = {}
    for name, value in dataclasses.asdict(plan).items():
        if name != "name" and value not in (None, []):
            flags[f"--{name.replace('_', '-')}"] = value
    return flags


def command_line(words: list[str], plan: Any) -> str:
    """The command again, with only the flags that decide its results."""
    words = ["mt-bench", *words]
    for flag, value in _given_flags(plan).items():
        if flag == "--set":
            words += [flag, *value]
        elif isinstance(value, list):
            words += [flag, ",".join(value)]
        elif value is True:
            words.append(flag)
        elif value is not False:
            words += [flag, str(value)]
    return shlex.join(words)
