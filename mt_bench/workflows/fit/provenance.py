"""What it takes to repeat a fit, and to tell that the result is the same."""

import hashlib
import platform
from collections.abc import Mapping
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mt_bench.datasets.table_task import UserTable
from mt_bench.version import __version__

_LIBRARIES = ("numpy", "pandas", "scikit-learn", "numba", "lightgbm")


def python_call(arguments: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """Of `mt_bench.fit`, with the arguments that are not at their defaults."""
    data = repr(str(arguments["data"])) if isinstance(arguments["data"], str | Path) else "table"
    given = {name: str(value) if isinstance(value, Path) else value for name, value in arguments.items()}
    named = [f"{name}={given[name]!r}" for name in defaults if repr(given[name]) != repr(defaults[name])]
    return f"mt_bench.fit({', '.join([data, *named])})"


def file_digests(files: Mapping[str, Path | None]) -> dict[str, str]:
    found = {}
    for role, path in files.items():
        if path and path.is_file():
            with path.open("rb") as file:
                found[role] = f"{path}, SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()}"
    return found


def circumstances(table: UserTable, parameters: Mapping[str, Any]) -> dict[str, str]:
    from mt_bench.tracking.code import code_digest

    libraries = ", ".join([f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in _LIBRARIES)])
    return {
        "Digest of the rows and their split": table.split.digest(),
        "Parameters": ", ".join(f"{name}={value!r}" for name, value in parameters.items()),
        "Software": f"mt-bench {__version__} (code digest {code_digest()}), {libraries}",
        "Date": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
    }
