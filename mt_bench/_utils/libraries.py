"""Importing a package that has compiled code, which may need more than pip installs."""

import importlib
from typing import Any

from mt_bench.errors import UnsupportedError


def library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except (OSError, ImportError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise UnsupportedError(
            f"The package {name} does not load ({cause}). If it lacks OpenMP, "
            "install that: `apt-get install libgomp1` on Debian, or `brew install libomp` on macOS."
        ) from None
