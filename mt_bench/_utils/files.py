"""Atomic file writes, which replace neither an input nor a file of another kind."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mt_bench._utils.file_kinds import FileKind, usual_kind
from mt_bench.errors import InputError


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary sibling of `path` that replaces it only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = str(path)  # the name that the user knows
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def remove_own_file(path: Path) -> None:
    """Remove an earlier output that is not written again, if it is of the kind that we write under its ending."""
    if path.is_file() and usual_kind(path).matches(path):
        path.unlink(missing_ok=True)


def require_writable_folder(folder: Path) -> None:
    """Refuse, before any long work, a folder that could not be created or written to."""
    absolute = folder.absolute()
    existing = next(path for path in (absolute, *absolute.parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"Cannot write to {folder}: {existing} is a file, not a folder. Choose another place.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"Cannot write to {folder}: no permission. Choose another place.")


def require_output_file(path: Path, *inputs: Path, kind: FileKind | None = None) -> None:
    """Refuse, before any long work, to replace one of the `inputs` or a file of another kind than will be written.

    Without a `kind`, it is the one that we usually write under the name's ending.
    """
    require_writable_folder(path.parent)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if not path.exists():
        return
    if any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"Writing {path} would overwrite the input. Choose another name or folder for the output.")
    kind = kind or usual_kind(path)
    if not path.is_file() or (path.stat().st_size > 0 and not kind.matches(path)):
        raise InputError(
            f"{path} exists and is not {kind.name}, so writing there would destroy it. "
            "Choose another name or folder for the output, or move that file away."
        )
