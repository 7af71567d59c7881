"""Compiling with Numba, and keeping the result on disk until its source changes."""

import functools
import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"(?m)^from mt_bench([\w.]*) import (\([^)]*\)|.*)")


def kernel(**options: Any) -> Callable[[Any], Any]:
    """`numba.njit` with a cache.

    Numba notices a change only in a function's own file, though it compiles callees and constants in. It names the
    cached files after the function, so the name gets a digest of all that the file imports from this package.
    """

    def compile_lazily(function: Any) -> Any:
        function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename))}"
        dispatcher = numba.njit(no_cfunc_wrapper=True, **options)(function)  # only C would call that
        with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
            dispatcher.enable_caching()
        return dispatcher

    return compile_lazily


@functools.cache
def _digest(path: Path) -> str:
    """A digest of this file and of all that it imports from this package, directly or not."""
    sources: dict[Path, str] = {}
    to_visit = [path]
    while to_visit:
        file = to_visit.pop()
        if file not in sources and file.is_file():
            sources[file] = file.read_text(encoding="utf-8")
            to_visit += _imported_files(sources[file])
    return hashlib.sha256("".join(sources.values()).encode()).hexdigest()[:12]


def _imported_files(source: str) -> Iterator[Path]:
    """The files that the source's imports may refer to. `from a import b` is either of a.py and a/b.py."""
    for module, names in _IMPORT.findall(source):
        path = _PACKAGE.joinpath(*module.split("."))
        yield path.with_suffix(".py")
        for name in re.findall(r"\w+", names):
            yield path / f"{name}.py"
