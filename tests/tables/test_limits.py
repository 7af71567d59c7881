"""A table over a limit is refused before its cells are read, and one at the limit is read."""

import gzip
from pathlib import Path

import openpyxl
import pytest

from mt_bench.errors import InputError
from mt_bench.tables import formats, limits, reading
from mt_bench.tables.reading import read_sheet

N_ROWS = 300


def write_workbook(path, n_rows):
    book = openpyxl.Workbook()
    for row in [["Title"], ["x", "y", "z"], *([[1, None, "a"]] * n_rows)]:
        book.active.append(row)
    book.active.cell(n_rows + 9, 1).number_format = "0.0"  # a row with a style and no value
    book.save(path)


def text_writer(row="1,,a", newline="\n", encoding="utf-8", pack=bytes):
    def write(path, n_rows):
        path.write_bytes(pack(newline.join(["Title", "x,y,z", *[row] * n_rows, ",,", ""]).encode(encoding)))

    return write


WRITERS = {
    "plain": text_writer(),
    "blank lines": text_writer(newline="\r\n\r\n"),
    "old Mac": text_writer(newline="\r"),
    "UTF-16": text_writer(encoding="utf-16"),
    "cells of two lines": text_writer(row='1,,"a\nb"'),
    "gzip": text_writer(pack=gzip.compress),
    "xlsx": write_workbook,
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize(("unit", "limit"), [("cells", 3 * N_ROWS), ("rows", N_ROWS)])
def test_one_row_too_many_is_refused_before_reading(monkeypatch, write, unit, limit):
    monkeypatch.setattr(limits, f"MAX_{unit.upper()}", limit)
    monkeypatch.setattr(formats, "_HEAD_BYTES", 500)
    write(Path("t"), N_ROWS)
    assert len(read_sheet(Path("t"), expected=["x"]).cells) == N_ROWS

    write(Path("t"), N_ROWS + 1)
    monkeypatch.setattr(formats, "decode", lambda *_: pytest.fail("The text was decoded."))
    monkeypatch.setattr(reading, "_under_header", lambda *_, **__: pytest.fail("The cells were read."))
    with pytest.raises(InputError, match=f"more than {limit} {unit}"):
        read_sheet(Path("t"), expected=["x"])
