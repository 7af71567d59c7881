"""Loading the code that a user names: `mine.py:Name`, `package.module:Name`, or an installed entry point.

Only the command line and Python calls come here. A name in a task file or a settings file never does.
"""

import functools
import hashlib
import importlib
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from mt_bench.errors import InputError

_RECEIVED: dict[str, bytes] = {}  # on a cluster's worker: the plug-in files that came with a call, by their paths


class PlugInError(InputError):
    """A user's own code is absent or fails."""


def is_reference(value: Any) -> bool:
    """Whether the value has the form `module:Name`."""
    return isinstance(value, str) and re.fullmatch(r".+:[^\W\d]\w*", value) is not None


def is_file(place: str) -> bool:
    return place.lower().endswith(".py")


def anchored(reference: str) -> str:
    """The reference in a form that means the same in any working folder."""
    place, _, name = reference.rpartition(":")
    return f"{Path(place).expanduser().resolve()}:{name}" if is_file(place) else reference


def load_module(place: str) -> ModuleType:
    """The module of a .py file, or the one with this dotted name."""
    if is_file(place):
        return _run_file(place, source_of(place))
    _import_from(Path.cwd())
    with blamed_on(place, "cannot be imported"):
        return importlib.import_module(place)


def source_of(path: str) -> bytes:
    try:
        return _RECEIVED[path] if path in _RECEIVED else Path(path).read_bytes()
    except OSError as error:
        raise PlugInError(
            f"Cannot read the plug-in {path}: {error.strerror}. Check the path; under `mlflow run`, give it in full."
        ) from None


@functools.lru_cache(maxsize=32)
def _run_file(path: str, source: bytes) -> ModuleType:
    """Keyed on the source too, as a cluster's workers outlive an edit."""
    import cloudpickle

    digest = hashlib.sha256(path.encode() + source).hexdigest()[:8]
    module = ModuleType(re.sub(r"\W", "_", f"{Path(path).stem}_{digest}"))
    module.__file__ = path
    sys.modules[module.__name__] = module
    _import_from(Path(path).parent)
    with blamed_on(path, "fails to load"):
        exec(compile(source, path, "exec"), vars(module))
    cloudpickle.register_pickle_by_value(module)  # a saved model then works without the file
    return module


def _import_from(folder: Path) -> None:
    """Let a plug-in import its neighbours, as a script can. They come last, so that none hides an installed package."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


@contextmanager
def blamed_on(place: str, failure: str) -> Iterator[None]:
    """Turn whatever a user's code raises into one message that names the file, the line and the cause.

    `failure` says what went wrong, such as "fails to load".
    """
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == place]
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        fix = "Install it" if isinstance(error, ModuleNotFoundError) else "Mend that"
        where = f" at line {lines[-1]}" if lines else ""
        raise PlugInError(f"The plug-in {place} {failure}{where} ({cause}). {fix}, and try again.") from error


@functools.cache
def installed(group: str) -> dict[str, EntryPoint]:
    """What installed packages offer, by name. Nothing is imported yet."""
    points = sorted(entry_points(group=group), key=lambda point: point.name)
    return {point.name: point for point in points}


def load_installed(point: EntryPoint) -> Any:
    with blamed_on(f"{point.name} ({point.value})", "fails to load"):
        return point.load()


def files_of(values: Iterable[Any]) -> dict[str, bytes]:
    """The source of each file that one of these values refers to."""
    places = {value.rpartition(":")[0] for value in values if isinstance(value, str)}
    return {place: source_of(place) for place in sorted(places) if is_file(place)}


def receive(files: Mapping[str, bytes]) -> None:
    """Use these sources in place of the files, which another machine may lack."""
    _RECEIVED.clear()
    _RECEIVED.update(files)
