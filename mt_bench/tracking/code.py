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
    files = {*Path(mt_bench.__file__).parent.rglob("*.py")}
    files |= {file for folder in mt_bench.tasks.__path__ for file in Path(folder).glob("*.py")}
    return hashlib.sha256("\0".join(sorted(file.read_text("utf-8") for file in files)).encode()).hexdigest()[:16]


def reuse_note(digests: Iterable[str | None], kind: str, afresh: str) -> str:
    """Says how many results come from other code than this, or is empty. The first release recorded no digest."""
    others = [digest != code_digest() for digest in digests]
    if not any(others):
        return ""
    return f"Note: {sum(others)} of {len(others)} {kind} come from another version of mt-bench and are reused. {afresh}"
