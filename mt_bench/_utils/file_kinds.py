"""Recognising the kinds of file that we write, from any release, so that each replaces only its own kind."""

import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

PREDICTIONS_SHEET = "predictions"
CARD_SHEETS = ("card", "about the card")
QUERY_MARK = "-- A model as a query, in format"
_HEAD_BYTES = 1 << 20


@dataclass(frozen=True)
class FileKind:
    """`name` follows "is not" in a message, and `matches` says whether an existing file is of this kind."""

    name: str
    matches: Callable[[Path], bool]


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _starts_with(pattern: bytes) -> Callable[[Path], bool]:
    return lambda path: re.match(pattern, _head(path)) is not None


def _is_text_table(path: Path) -> bool:
    head = _head(path)
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return True  # UTF-16, which is full of NUL bytes
    is_binary = re.search(rb"[\0-\x08]", head[:1000])
    # Models and settings that are text: JSON, LightGBM's format, XML and HTML, and our YAML files.
    is_other_text = re.match(rb'\s*(\{\s*"|tree\r?\n|<[!?]|(version|format|data|target): )', head)
    if is_binary or is_other_text:
        return False
    # Notes and source code are also called .txt, so there only our own columns count.
    return path.suffix.lower() != ".txt" or re.search(rb"prediction|quantile_", head) is not None


def _has_only_sheets(names: tuple[str, ...], path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive, archive.open("xl/workbook.xml") as workbook:
            sheets = re.findall(rb'<(?:\w+:)?sheet\s[^>]*?\bname="([^"]*)"', workbook.read(_HEAD_BYTES))
    except (zipfile.BadZipFile, KeyError):
        return False
    return sheets == [name.encode() for name in names]


MODEL = FileKind("an mt-bench model", _starts_with(rb'\{"mt_bench_model":'))
# A model's first field is the version of the format, and the next names its maker or holds its graph.
ONNX = FileKind("an ONNX file", _starts_with(rb"\x08[\x01-\x7f][\x12\x1a\x22\x28\x32\x3a]"))
PAGE = FileKind(
    "a report of mt-bench",
    _starts_with(rb'(?s)<!doctype html>\s*<html lang="en">.{0,20000}?body \{ font: [^}]*system-ui[^}]*#1c2430'),
)
MARKDOWN = FileKind("a report of mt-bench", _starts_with(rb"# (mt-bench (results|tuning)|Study: [\w-]+)\r?\n"))
LATEX = FileKind("a ranking of mt-bench", _starts_with(rb"% Needs the packages booktabs"))
RESULTS_TABLE = FileKind(
    "a table of mt-bench's results",
    # Those of run, tune and study, which all have a column for the version.
    _starts_with(rb"(task|method|study),[^\n]*,format\b|[^\n]*\biteration,[^\n]*,task,format\b"),
)
SETTINGS = FileKind("a settings file", _starts_with(rb"(?sm).*^settings:"))
PNG = FileKind("a PNG picture", _starts_with(rb"\x89PNG"))
PDF = FileKind("a PDF file", _starts_with(rb"%PDF"))
PARQUET = FileKind("a Parquet file", _starts_with(rb"PAR1"))
TEXT_TABLE = FileKind("a table in text", _is_text_table)
PREDICTIONS_WORKBOOK = FileKind(
    f"a workbook whose only sheet is {PREDICTIONS_SHEET!r}", partial(_has_only_sheets, (PREDICTIONS_SHEET,))
)
CARD = FileKind("a workbook with only the two sheets of a card", partial(_has_only_sheets, CARD_SHEETS))
QUERY = FileKind("a query that mt-bench exported", _starts_with(QUERY_MARK.encode()))

_BY_ENDING = {
    ".csv": RESULTS_TABLE,
    ".htm": PAGE,
    ".html": PAGE,
    ".md": MARKDOWN,
    ".onnx": ONNX,
    ".pdf": PDF,
    ".png": PNG,
    ".sql": QUERY,
    ".tex": LATEX,
    ".xlsx": CARD,
    ".yaml": SETTINGS,
}


def usual_kind(path: Path) -> FileKind:
    """What we write under this ending. Only a model is saved under any name."""
    return _BY_ENDING.get(path.suffix.lower(), MODEL)
