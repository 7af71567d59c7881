"""Which code made a result."""

import functools
import hashlib
from collections.abc import Iterable
from pathlib import Path

import mt_bench.tasks

CODE_TAG = "mt_bench.code_digest"


@functools.cache
def code_digest() -> str:
    """A digest of the source, the same for a checkout and its wheel. A wheel has no commit, and an edit has none."""
    files = set(Path(mt_bench.__file__).parent.rglob("*.py"))
    for folder in mt_bench.tasks.__path__:
        files.update(Path(folder).glob("*.py"))
    sources = sorted(file.read_text("utf-8") for file in files)
    return hashlib.sha256("\0".join(sources).encode()).hexdigest()[:16]


def reuse_note(digests: Iterable[str | None], kind: str, advice: str) -> str:
    """A note that says how many results come from other code than this, or "". The first release recorded no digest."""
    is_stale = [digest != code_digest() for digest in digests]
    if not any(is_stale):
        return ""
    count = f"{sum(is_stale)} of {len(is_stale)}"
    return f"Note: {count} {kind} come from another version of mt-bench and are reused. {advice}"
