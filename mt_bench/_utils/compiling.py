"""Compiling with Numba, and keeping the result on disk for just as long as its source stands."""

import functools
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba

_PACKAGE = Path(__file__).parents[1]


def kernel(**options: Any) -> Callable[[Any], Any]:
    """`numba.njit` with a cache.

    Numba notices a change only in a function's own file, though it compiles callees and constants in. It names the
    cached files after the function, so the name gets a digest of all that the file imports from this package.
    """

    def compile_lazily(function: Any) -> Any:
        function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename))}"
        dispatcher = numba.njit(**options)(function)
        with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
            dispatcher.enable_caching()
        return dispatcher

    return compile_lazily


@functools.cache
def _digest(path: Path) -> str:
    sources, waiting = dict[Path, str](), [path]
    while waiting:
        if (file := waiting.pop()) not in sources and file.is_file():
            sources[file] = file.read_text(encoding="utf-8")
            for module, names in re.findall(r"(?m)^from mt_bench([\w.]*) import (\([^)]*\)|.*)", sources[file]):
                home = _PACKAGE.joinpath(*module.split("."))
                waiting += [home.with_suffix(".py"), *(home / f"{name}.py" for name in re.findall(r"\w+", names))]
    return hashlib.sha256("".join(sources.values()).encode()).hexdigest()[:12]
