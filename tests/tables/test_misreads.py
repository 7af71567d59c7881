"""Files that are easy to misread, each with its right values."""

import bz2
import datetime
import gzip
import io
import lzma
import tarfile
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest

from mt_bench.datasets.table_spec import TableSpec
from mt_bench.datasets.table_task import read_table
from mt_bench.datasets.task_file import read_task_file
from mt_bench.errors import InputError
from mt_bench.tables import limits
from mt_bench.tables.formats import decode
from mt_bench.tables.options import ReadingOptions

N = 24


def table(**columns):
    rng = np.random.default_rng(0)
    base = pd.DataFrame({"x": rng.uniform(1, 9, N).round(2), "y": rng.uniform(1, 9, N).round(2)})
    return base.assign(**{name: pd.Series((list(cells) * N)[:N], dtype=object) for name, cells in columns.items()})


def read(content, kind="csv", spec=None, **options):
    path = Path(f"t.{kind}")
    if isinstance(content, pd.DataFrame):
        getattr(content, {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}[kind])(path, index=False)
    elif isinstance(content, openpyxl.Workbook):
        content.save(path)
    else:
        path.write_bytes(content)
    return read_table(TableSpec(path, **{"target": "y", **(spec or {})}, reading=ReadingOptions(**options)))


def first(user_table, name, count):
    return [None if pd.isna(cell) else cell for cell in user_table.features[name].head(count)]


def workbook(rows, *merges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(row))
    for merge in merges:
        book.active.merge_cells(merge)
    return book


@pytest.mark.parametrize("spec", [{"ignore": ("options",)}, {"categorical": ("options",)}, {}])
def test_a_comma_in_another_column_leaves_decimal_points_alone(spec):
    whole = table(x=range(5), y=range(7), weight=["1.234", "2.500"], options=["1,2", "3", "2,4"])
    found = read(whole, spec=spec)  # no other column shows a decimal point
    assert first(found, "weight", 2) == [1.234, 2.5]


def test_an_unused_column_is_no_evidence():
    for cells, other, flag in ((["1.234", "2.500"], "1,2", "--decimal"), (["01/02/2024"], "25/01/2024", "--dates")):
        text = table(a=cells, other=[other], x=range(5), y=range(7)).to_csv(sep=";", index=False)
        with pytest.raises(InputError, match=flag):
            read(text.encode(), spec={"ignore": ("other",)})


def test_na_among_codes_is_mentioned_and_can_be_kept():
    regions = table(region=["NA", "EMEA", "APAC", ""], size=["NA", 1, 2])
    assert [note for note in read(regions).notes if "'region'" in note and "--not-missing NA" in note]
    assert not read(regions, missing=("NA",)).notes
    kept = read(regions, not_missing=("NA",))
    assert (first(kept, "region", 4), first(kept, "size", 3)) == (["NA", "EMEA", "APAC", None], [None, 1, 2])
    assert not read(table(city=["NA", "Paris", "London"], smoker=["Y", "N", "NA"])).notes


def test_no_class_is_dropped_silently():
    classes = table(y=["NA", "EMEA", "APAC"])
    with pytest.raises(InputError, match=r"Row 2 .*--not-missing NA"):
        read(classes)
    assert read(classes, not_missing=("NA",)).target.classes == ("APAC", "EMEA", "NA")
    assert read(classes, missing=("NA",)).target.classes == ("APAC", "EMEA")
    assert "'null' in 8 row(s)" in read(table(y=["null", "weak", "strong"])).notes[0]


def test_text_in_parquet_is_text():
    found = read(table(region=["NA", "EU", None], size=["NA", "1", "2"], y=["NA", "EU"]), "parquet")
    assert (first(found, "region", 3), first(found, "size", 3)) == (["NA", "EU", None], [None, 1, 2])
    assert found.target.classes == ("EU", "NA")


def test_zones_in_every_spelling():
    hours = {
        **dict.fromkeys([" GMT+2", " UTC+02:00", " +02:00", "+0200", "+02", " utc+2", " GMT +2", " (UTC+2)"], 8),
        **{" GMT-0500": 15, " UTC−5": 15, " EST": 15, " CET": 9, " GMT+5:30": 4.5, "Z": 10, " UTC": 10, "": 10},
        **{" AM GMT+2": 8, " GMT+0200 (Eastern European Time)": 8, "+01:00[Europe/Paris]": 9, " +0100 CET": 9},
    }
    expected = [pd.Timestamp(2024, 1, 25) + pd.Timedelta(hours=hour) for hour in hours.values()]
    for day in ("2024-01-25", "25.01.2024", "Thu, 25 Jan 2024"):
        assert first(read(table(a=[f"{day} 10:00:00{zone}" for zone in hours])), "a", len(hours)) == expected
    with pytest.raises(InputError, match=r"Row 2 .* time zone"):
        read(table(a=["2024-01-25 10:00 IST"]))


@pytest.mark.parametrize("form", ["%y-%m-%d", "%y/%m/%d", "%y.%m.%d", "%y-%b-%d"])
def test_a_two_digit_year_may_come_first(form):
    days = list(pd.to_datetime(["2024-01-25", "2024-02-13", "2024-03-05", "2023-12-30"]))
    dated = table(a=[day.strftime(form) for day in days], b=["01/25/2024", "02/01/2024"])
    with pytest.raises(InputError, match=r"Row 2 .*--dates day-first .*--dates year-first"):
        read(dated)
    found = read(dated, dates="year-first")
    assert (first(found, "a", 4), first(found, "b", 2)[1]) == (days, pd.Timestamp(2024, 2, 1))
    assert first(read(dated.drop(columns="b"), dates="day-first"), "a", 1) == [pd.Timestamp(2025, 1, 24)]
    assert first(read(table(a=[day.strftime("%d/%m/%y") for day in days])), "a", 4) == days


@pytest.mark.parametrize("values", [["north", "south"], [10, 20], list(pd.to_datetime(["2024-01-25", "2024-02-01"]))])
def test_every_cell_of_a_merged_range_has_its_value(values):
    rows = [["A title"], ["g", "h", "x", "y"], *table(g=np.repeat(values, 12), h=values)[["g", "h", "x", "y"]].values]
    found = read(workbook(rows, "A1:D1", "A3:B14", "A15:A26"), "xlsx")
    assert found.features["g"].tolist() == [values[0]] * 12 + [values[1]] * 12
    assert found.features["h"].tolist() == [values[0]] * 12 + values * 6


@pytest.mark.parametrize(
    ("header", "merges", "target", "names"),
    [
        ("x,Sales,,y|,2023,2024,", ["A1:A2", "B1:C1", "D1:D2"], "y", ["x", "Sales 2023", "Sales 2024"]),
        ("x,Sales,,y|,2023,2024,", ["B1:C1"], "y", ["x", "Sales 2023", "Sales 2024"]),
        ("x,Sales,,y|,2023,2024,", None, "y", ["x", "Sales 2023", "Sales 2024"]),
        ("x,z,Sales,|,,old,y", ["A1:A2", "B1:B2", "C1:D1"], "y", ["x", "z", "Sales old"]),
        ("Cost,,Sales,|old,new,old,new", ["A1:B1", "C1:D1"], "Sales new", ["Cost old", "Cost new", "Sales old"]),
        ("Inputs,,,Output|a,b,c,y", ["A1:C1"], "y", ["a", "b", "c"]),
    ],
)
def test_a_header_of_two_rows(header, merges, target, names):
    body = table(a=[0, 1, 2], b=[3, 5])[["x", "a", "b", "y"]]
    rows = [[int(cell) if cell.isdigit() else cell or None for cell in row.split(",")] for row in header.split("|")]
    if merges is None:
        found = read((header.replace("|", "\n") + "\n" + body.to_csv(header=False, index=False)).encode())
    else:
        found = read(workbook([*rows, *body.values], *merges), "xlsx", {"target": target})
    assert list(found.features) == names
    assert found.features.to_numpy().tolist() == body[["x", "a", "b"]].to_numpy().tolist()


def summary(rows, label, statistic="sum"):
    return pd.DataFrame([{"g": label, **rows[["x", "y"]].agg(statistic).round(2)}])


def by_group(label):
    return lambda t: [part for g, rows in t.groupby("g") for part in (rows, summary(rows, label.format(g)))]


SUMMARIES = {
    "subtotals": (by_group("{} Total"), 14),
    "subtotals in German": (by_group("Summe {}"), 14),
    "subtotals with no label": (by_group(""), 14),
    "subtotals under an unknown word": (by_group("Yhteensä"), 14),
    "subtotals and a total": (lambda t: [*by_group("Subtotal")(t), summary(t, "Total")], 14),
    "totals of groups at the end": (lambda t: [t, *by_group("Total {}")(t)[1::2]], 26),
    "average": (lambda t: [t, summary(t, "Average", "mean")], 26),
    "several statistics": (lambda t: [t, *(summary(t, s.title(), s) for s in ("mean", "median", "min", "max"))], 26),
    "a total on top": (lambda t: [summary(t, "All regions"), t], 2),
}


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("form", SUMMARIES)
def test_summary_rows_are_refused_dropped_or_kept(form, kind):
    plain, (parts, row) = table(g=["a"] * 12 + ["b"] * 12), SUMMARIES[form]
    summed = pd.concat(parts(plain))
    with pytest.raises(InputError, match=rf"Row {row - (kind == 'parquet')} .*row of totals.*--(summary|footer)-rows"):
        read(summed, kind)
    assert read(summed, kind, summary_rows="drop").features["x"].tolist() == plain["x"].tolist()
    assert len(read(summed, kind, summary_rows="keep").features) == len(summed)


def test_a_footer_hides_no_subtotal():
    with pytest.raises(InputError, match="Row 14"):
        read(pd.concat(by_group("{} Total")(table(g=["a"] * 12 + ["b"] * 12))), footer_rows=1)


def test_ordinary_rows_with_such_words_are_no_summaries():
    rng = np.random.default_rng(0)
    words = ["Average", "Good", "Poor", "Total Recall", "Max", "All", "Below average", "Total loss", "Media"]
    for _ in range(10):
        size = int(rng.integers(12, 60))
        columns = {
            "grade": rng.choice(words, size),
            "x": rng.integers(1, 6, size),
            "y": rng.normal(50, 9, size).round(1),
        }
        assert len(read(pd.DataFrame(columns)).features) == size


def test_classes_that_differ_in_letter_case_get_a_note():
    assert "both 'Churn' and 'churn'" in read(table(y=["Churn", "churn", "stay"])).notes[0]


def test_class_codes_keep_their_zeros():
    assert read(table(y=["01", "02", "03"])).target.classes == ("01", "02", "03")
    assert read(table(y=["01", "02"]), spec={"positive": "1"}).target.classes == ("02", "01")
    assert read(table(y=["01", "02", "03"]), spec={"problem": "regression"}).target.labels.max() == 3


@pytest.mark.parametrize(("kind", "typed"), [("csv", int), ("xlsx", str), ("parquet", int), ("parquet", Decimal)])
@pytest.mark.parametrize("sign", ["", "-"])
def test_long_ids_stay_apart(kind, typed, sign):
    ids = [f"{sign}{12345678901234567 + at}" for at in range(3)]
    found = read(table(account=[*map(typed, ids), None], y=map(typed, ids)), kind)
    assert (first(found, "account", 4), found.target.classes) == ([*ids, None], tuple(ids))


@pytest.mark.parametrize(
    ("kind", "mark", "cells"),
    [
        ("csv", "-1", ["-1.0", "-1", "-1.00", "-1e0", 2.5, 3]),
        ("csv", "-1.0", ["-1", "-1,0", "2,5", "3"]),
        ("csv", "9999", ["9,999", "9999.0", "1,234.5", "3"]),
        ("csv", "-1", ["-1.0", "a", "b"]),
        ("csv", "-1", ["-1.0", "2024-01-25", "2024-01-26"]),
        ("xlsx", "-1", [-1, -1.0, 2.5, 3]),
        ("xlsx", "1900-01-01", [datetime.datetime(year, 1, 1) for year in (1900, 2023, 2024)]),
        ("parquet", "-1", [-1, 2, 3]),
        ("parquet", "-9.9", np.float32([-9.9, 2, 3])),
        ("parquet", "9999-12-31", [datetime.date(year, 12, 31) for year in (9999, 2023, 2024)]),
    ],
)
def test_a_missing_mark_matches_by_value(kind, mark, cells):
    found = read(table(a=cells), kind, missing=(mark,))
    assert found.features["a"].head(len(cells)).isna().tolist() == [True] * (len(cells) - 2) + [False] * 2


def zipped(data, *others):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("export/t.csv", "__MACOSX/export/._t.csv", "README.txt", *others):
            archive.writestr(name, data if name == "export/t.csv" else "other")
    return packed.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("t.csv")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def zstd(data):
    return pyarrow.compress(data, "zstd", asbytes=True)


def lz4(data):
    return pyarrow.compress(data, "lz4", asbytes=True)


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zstd, lz4, zipped, tarred])
def test_packed_files_are_read_up_to_the_limit(pack, monkeypatch):
    for kind in ("xlsx", "parquet", "csv"):
        read(table(), kind)
        packed = pack(Path(f"t.{kind}").read_bytes())
        assert read(packed, "packed").features["x"].tolist() == table()["x"].tolist()
    with pytest.raises(InputError, match="cannot be read as"):
        read(packed[: len(packed) // 2], "packed")
    monkeypatch.setattr(limits, "MAX_BYTES", 50_000)
    with pytest.raises(InputError, match="more than 50,000 bytes"):
        read(pack(b"x,y\n" + b"1,2\n" * 20_000), "packed")


def test_an_archive_of_several_tables_is_refused():
    with pytest.raises(InputError, match=r"holds 2 files .*'more\.csv'"):
        read(zipped(b"x,y\n", "more.csv"), "zip")


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (b"x,y\n\xe9,1\n", "utf-8", "is not utf-8 text"),
        (b"x,y\n\x81,1\n", None, "is not UTF-8, UTF-16 or Windows-1252"),
        (b"\xef\xbb\xbfx,y\n\xe9,1\n", None, "is not utf-8 text"),
        (b"x,y\n", "klingon", "Unknown encoding"),
    ],
)
def test_no_encoding_is_guessed_beyond_the_listed_ones(content, encoding, message):
    with pytest.raises(InputError, match=message):
        read(content, encoding=encoding)


@pytest.mark.parametrize(
    ("written", "named"), [("utf-8-sig", "utf-8"), ("utf-16", "utf-16"), ("utf-16-be", "utf-16be")]
)
def test_a_named_encoding_with_or_without_a_mark(written, named):
    found = read(table(a=["€", "é"]).to_csv(index=False).encode(written), encoding=named)
    assert (list(found.features), first(found, "a", 2)) == (["x", "a"], ["€", "é"])


@pytest.mark.parametrize("written", ["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "cp1252"])
def test_one_telling_letter_is_enough_for_a_listed_encoding(written):
    for word in ("€", "é", "São Paulo", "£5", "°C", "µg", "ß", "“q”", "–", "ÅÄÖ", "½", "Œuvre", "\xa0", "plain"):
        for rows in (0, 60_000):
            text = "a,b\r\n" + "1,x\r\n" * rows + f"2,{word}"
            assert decode(("\ufeff" * ("16" in written) + text).encode(written), Path("t.csv"))[0] == text


def test_nul_is_padding_after_a_cell_and_damage_inside_one():
    text = table(a=["p\0\0", "q", "\0"]).to_csv(index=False)
    assert first(read(f"{text}\0\0\0".encode()), "a", 3) == ["p", "q", None]
    with pytest.raises(InputError, match=r"Row 26 .* NUL"):
        read(f"{text}1,2\0\0\x005,q\n".encode())


def test_a_task_file_has_a_key_for_each_option():
    Path("t.yaml").write_text(
        "data: t.csv\ntarget: y\nreading: {not_missing: NA, summary_rows: drop, dates: year-first}"
    )
    reading = read_task_file(Path("t.yaml")).reading
    assert reading == ReadingOptions(not_missing=("NA",), summary_rows="drop", dates="year-first")
    for options in ({"not_missing": ("EU",)}, {"not_missing": ("NA",), "missing": ("na",)}, {"summary_rows": "skip"}):
        with pytest.raises(InputError):
            ReadingOptions(**options)


def test_a_formula_that_was_never_calculated_is_refused_only_where_it_is_used():
    content = table(twice=[1.5, 2.5, "=A4*2"])
    with pytest.raises(InputError, match=r"Row 4 of .* a formula in 'twice' that was never calculated"):
        read(content, "xlsx")
    assert list(read(content, "xlsx", {"features": ("x",)}).features) == ["x"]


@pytest.mark.parametrize(
    ("cell", "expected"), [(b"><f>A4*2</f><v>7.5</v>", 7.5), (b' t="str"><f>A4*2</f><v></v>', None)]
)
def test_a_calculated_formula_is_its_value_and_a_gap_if_that_is_empty_text(cell, expected):
    written, calculated = io.BytesIO(), io.BytesIO()
    table(twice=[1.5, 2.5, 3.5, 4.5] * 6).to_excel(written, index=False)
    with zipfile.ZipFile(written) as source, zipfile.ZipFile(calculated, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'"C4" t="n"><v>3.5</v>', b'"C4"' + cell))
    assert first(read(calculated.getvalue(), "xlsx"), "twice", 3) == [1.5, 2.5, expected]
