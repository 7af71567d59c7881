"""What it takes to repeat a fit, and to tell that the result is the same."""

import hashlib
import inspect
import platform
from collections.abc import Callable, Mapping
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mt_bench.datasets.table_task import UserTable
from mt_bench.version import __version__

_LIBRARIES = ("numpy", "pandas", "scikit-learn", "numba", "lightgbm")


def python_call(fit: Callable[..., Any], arguments: Mapping[str, Any]) -> str:
    """The text of a call to `mt_bench.fit`, with those of the arguments that are not at their defaults."""
    data = arguments["data"]
    words = [repr(str(data)) if isinstance(data, str | Path) else "table"]
    for name, parameter in inspect.signature(fit).parameters.items():
        value = arguments[name]
        shown = repr(str(value) if isinstance(value, Path) else value)
        if name not in ("data", "listener") and shown != repr(parameter.default):
            words.append(f"{name}={shown}")
    return f"mt_bench.fit({', '.join(words)})"


def file_digests(files: Mapping[str, Path | None]) -> dict[str, str]:
    """The path and the SHA-256 of each file that exists, under the same heading."""
    digests = {}
    for heading, path in files.items():
        if path and path.is_file():
            with path.open("rb") as file:
                digests[heading] = f"{path}, SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()}"
    return digests


def circumstances(table: UserTable, parameters: Mapping[str, Any]) -> dict[str, str]:
    """All else that decides the result, under the headings of the report."""
    from mt_bench.tracking.code import code_digest

    libraries = ", ".join([f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in _LIBRARIES)])
    return {
        "Digest of the rows and their split": table.split.digest(),
        "Parameters": ", ".join(f"{name}={value!r}" for name, value in parameters.items()),
        "Software": f"mt-bench {__version__} (code digest {code_digest()}), {libraries}",
        "Date": f"{datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
    }
