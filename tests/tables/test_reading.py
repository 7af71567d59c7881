import datetime
import random
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mt_bench.datasets.table_spec import TableSpec
from mt_bench.datasets.table_task import read_table
from mt_bench.errors import InputError
from mt_bench.tables import limits
from mt_bench.tables.cells import CellReader
from mt_bench.tables.options import ReadingOptions
from mt_bench.tables.reading import read_sheet


def reader_of(content, habits=None, **options):
    Path("t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    options = ReadingOptions(**options)
    return CellReader(read_sheet(Path("t.csv"), options, ["x"]), options, habits)


def column(*cells, kind="number", **options):
    return reader_of("x;y\n" + "".join(f"{cell};a\n" for cell in cells), **options).values("x", kind).tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1\u00a0234,567", "2"], [1234.567, 2]),
        (["1'234.5", "1e3"], [1234.5, 1000]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["12,34,567", "+3"], [1234567, 3]),
        (["(2.5)", "2.5-", "−3"], [-2.5, -2.5, -3]),
        (["$1,200.50", "-$5"], [1200.5, -5]),
        (["12,5 %", "0"], [0.125, 0]),
    ],
)
def test_numbers_as_people_write_them(cells, expected):
    assert column(*cells) == expected


@pytest.mark.parametrize(
    "cell", ["2024-01-25", "2024/1/25", "25.01.2024", "1/25/2024", "25/01/24", "25 Jan 2024", "January 25, 2024"]
)
def test_dates_as_people_write_them(cell):
    assert column(cell, kind="date") == [pd.Timestamp(2024, 1, 25)]


def test_times_and_zones():
    assert (
        column("1/25/2024 3:04 PM", "2024-01-25T17:04:00+02:00", kind="date") == [pd.Timestamp("2024-01-25 15:04")] * 2
    )


def test_an_ambiguous_cell_is_settled_by_option_then_other_columns_then_habit():
    with pytest.raises(InputError, match=r"Row 2 .*'1\.234'.*--decimal point or --decimal comma"):
        column("1.234")
    assert column("1.234", decimal="comma") == [1234]
    assert reader_of("x;y\n1.234;0,5\n").values("x", "number").tolist() == [1234]
    assert reader_of("x;y\n1.234;0.5\n", ReadingOptions(";", decimal=",")).values("x", "number").tolist() == [1.234]
    assert column("1.234", habits=ReadingOptions(";", decimal=",")) == [1234]
    with pytest.raises(InputError, match="--decimal"):
        column("1.234", habits=ReadingOptions(",", decimal="."))
    with pytest.raises(InputError, match="--dates day-first or --dates month-first"):
        column("01/02/2024", kind="date")
    assert column("01/02/2024", kind="date", dates="month-first") == [pd.Timestamp(2024, 1, 2)]


def test_evidence_far_down_a_column_counts():
    assert column(*["1.234"] * 2500, "1.234,5")[0] == 1234


@pytest.mark.parametrize(
    ("cells", "kind", "message"),
    [
        (["1.5", "2,5", "3.5"], "number", "Row 3 .* in one way"),
        (["13/01/2024", "01/14/2024", "15/01/2024"], "date", "Row 3 .* in one way"),
        (["1", "about 3"], "number", "Row 3 .*'about 3' is not a number"),
        (["1", "-inf"], "number", "Row 3 .* infinite"),
        (["5%", "5"], "number", "mixes % and bare numbers"),
        (["$5", "€5"], "number", "mixes"),
        (["2024-02-30"], "date", "not a date"),
    ],
)
def test_cells_that_do_not_fit_are_refused(cells, kind, message):
    with pytest.raises(InputError, match=message):
        column(*cells, kind=kind)


def test_missing_markers():
    assert np.isnan(column("NA", "?", ".", " n/a ", "", "-999", missing=("-999",))).all()


@pytest.mark.parametrize("word", ["€", "größe (m²)", "é", "£5 – “x”"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(word, encoding):
    assert reader_of(f"x,y\n{word},1\n".encode(encoding)).sheet.cells["x"].tolist() == [word]


def test_a_named_encoding():
    assert reader_of("x,y\nЛуна,1\n".encode("cp1251"), encoding="cp1251").sheet.cells["x"].tolist() == ["Луна"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y,x \n1,2,3\n", "'x' 2 times"),
        ("x,y\n1,2\n1,2,3\n4,5\n", "Row 3 .* 3 cell"),
        ("x,y\n1,2\nSource: us\n", "--footer-rows 1"),
        ("y,x\na,2\nTotal,2\n", "row of totals"),
        ('x,y\n1,"a\n2,b\n3,c\n', "Row 2 .* never closed"),
        (b"\xd0\xcf\x11\xe0", "old .xls"),
        (b"PK\x03\x04 cut short", "cannot be read as an xlsx"),
        (b"PAR1 cut short", "cannot be read as a Parquet"),
    ],
)
def test_broken_files_are_refused(content, message):
    with pytest.raises(InputError, match=message):
        reader_of(content)


def test_a_single_column_of_decimal_commas_is_not_split():
    assert reader_of("x\n1,5\n2,5\n").values("x", "number").tolist() == [1.5, 2.5]


def test_header_and_footer_options():
    cells = reader_of("x,y\nx,z\n1,2\nTotal,2\nthe end\n", header_row=2, footer_rows=2).sheet.cells
    assert cells.to_dict("index") == {3: {"x": "1", "z": "2"}}
    with pytest.raises(InputError, match="--sheet does not apply"):
        reader_of("x\n1\n", sheet="one")


@pytest.mark.parametrize(("limit", "unit"), [(f"MAX_{u.upper()}", u) for u in ("bytes", "rows", "columns", "cells")])
def test_limits(monkeypatch, limit, unit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match=f"more than 2 {unit}"):
        reader_of("x,y,z\n" + "1,2,3\n" * 3)


def test_a_workbook_keeps_types_and_finds_its_sheet():
    book = openpyxl.Workbook()
    book.active.append(["Notes on the export"])
    sheet = book.create_sheet("data")
    for row in (["Title"], [], ["id", "x", "day"], [7, 1.234, datetime.date(2024, 2, 1)], [8, "2,5", "NA"]):
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save("t.xlsx")
    reader = CellReader(read_sheet(Path("t.xlsx"), expected=["x"]), ReadingOptions())
    assert reader.values("id", "text").tolist() == ["007", "8"]
    assert reader.values("x", "number").tolist() == [1.234, 2.5]
    assert reader.values("day", reader.content("day")).tolist() == [pd.Timestamp(2024, 2, 1), pd.NaT]
    book.copy_worksheet(sheet)
    book.save("t.xlsx")
    with pytest.raises(InputError, match="--sheet"):
        read_sheet(Path("t.xlsx"), expected=["x"])


def test_random_numbers_survive_every_locale():
    rng = np.random.default_rng(0)
    numbers = np.round(rng.normal(size=300) * 10.0 ** rng.integers(7, size=300), 2)
    for group, mark in (",.", ".,", " ,", "'."):
        assert column(*(f"{n:,.2f}".translate({44: group, 46: mark}) for n in numbers)) == numbers.tolist()


@pytest.mark.slow
def test_damaged_files_give_a_table_or_an_input_error():
    rng = random.Random(0)
    table = pd.DataFrame(
        {"x": np.arange(24) * 1.5, "day": "2024-01-13", "c": ["a", "b", "é"] * 8, "y": ["yes", "no"] * 12}
    )
    table.to_excel("clean.xlsx", index=False)
    table.to_parquet("clean.parquet")
    sources = [table.to_csv(index=False).encode()] * 6 + [Path(f"clean.{e}").read_bytes() for e in ("xlsx", "parquet")]
    pieces = [*'",;\t\n\r\0%$(-', "\n\n", "1e999", "١٢", "01/02/03", "9999-99-99", "NA", "x", "y", "\ufeff", "sep=;\n"]
    outcomes = []
    for _ in range(120):
        data = bytearray(rng.choice(sources))
        for _ in range(rng.choice([1, 1, 2, 6])):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.choice([0, 1, 3, 40])] = rng.choice([rng.choice(pieces).encode(), rng.randbytes(1), b""])
        Path("t").write_bytes(data)
        try:
            outcomes.append(len(read_table(TableSpec(Path("t"), "y")).features))
        except InputError:
            outcomes.append(0)
    assert 0 in outcomes
    assert 24 in outcomes
