"""Each way of saving a table gives the clean file's model, predictions and audit."""

import csv as dialects
import gzip
import io
import itertools
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from mt_bench import load_model

FIT = "--target late --increasing debt --method linear --no-report --model"


def csv(table, **options):
    return table.to_csv(index=False, **options)


def grouped(table, marks):
    text = {name: table[name].map("{:,}".format, na_action="ignore") for name in ("income", "debt")}
    return table.assign(**{name: cells.str.translate({44: marks[0], 46: marks[1]}) for name, cells in text.items()})


def workbook(table):
    with pd.ExcelWriter("made.xlsx") as writer:
        pd.DataFrame({"About": ["An export"]}).to_excel(writer, sheet_name="notes", index=False)
        table.to_excel(writer, sheet_name="loans", index=False, startrow=2, startcol=1)
        writer.sheets["loans"]["A1"] = "Loans of 2024"
    return Path("made.xlsx").read_bytes()


def edited(table, edit=None, **options):
    table.to_excel("made.xlsx", index=False, **options)
    book = openpyxl.load_workbook("made.xlsx")
    if edit:
        edit(book.active)
    book.save("made.xlsx")
    return Path("made.xlsx").read_bytes()


def merge_equal_cities(sheet):
    for _, cells in itertools.groupby(sheet["D"], lambda cell: cell.value):
        first, *rest = cells
        if rest:
            sheet.merge_cells(f"{first.coordinate}:{rest[-1].coordinate}")


def merge_title_and_header(sheet):
    sheet.insert_rows(1)
    sheet.insert_rows(3)
    sheet["A1"] = "Loans of 2024"
    for merge in ("A1:F1", *(f"{column}2:{column}3" for column in "ABCDEF")):
        sheet.merge_cells(merge)


def format_cells(sheet):
    for cells in list(sheet.rows)[1:]:
        cells[0].value = int(cells[0].value)
        for cell, shape in zip(cells, ("000", "d-mmm-yy", '"$"#,##0', "@", "0%"), strict=False):
            cell.number_format = shape


def zipped(text):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("loans.csv", text)
    return packed.getvalue()


def with_subtotals(table):
    halves = (table.iloc[:60], table.iloc[60:])
    sums = [half[["income", "debt"]].sum().to_frame().T.assign(city="Total") for half in halves]
    return pd.concat([halves[0], sums[0], halves[1], sums[1]])


FORMS = {
    "tsv": lambda t: csv(t, sep="\t"),
    "xlsx": workbook,
    "parquet": lambda t: t.to_parquet(),
    "semicolons": lambda t: csv(t, sep=";"),
    "decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "thousands commas": lambda t: csv(grouped(t, ",.")),
    "thousands points": lambda t: csv(grouped(t, ".,"), sep=";"),
    "utf-8 with a mark": lambda t: csv(t).encode("utf-8-sig"),
    "utf-16": lambda t: csv(t, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "windows-1252": lambda t: csv(t).encode("cp1252"),
    "title": lambda t: "Loans, as of May\nTarget,late\n\n" + csv(t),
    "blank rows": lambda t: csv(t).replace("\n01", "\n\n,,,,,\n  \n01") + "\n\n",
    "padded cells": lambda t: csv(t, sep=";").replace(";", "  ; "),
    "header case": lambda t: csv(t.rename(columns=str.upper)),
    "missing marks": lambda t: csv(t.assign(income=t["income"].astype(object).fillna({3: "NA", 50: "?", 77: "."}))),
    "yes and no spellings": lambda t: csv(
        t.assign(late=t["late"].mask(t.index % 5 == 0, t["late"].str[0].str.upper()))
    ),
    "day-first dates": lambda t: csv(t, date_format="%d.%m.%Y"),
    "month-first dates": lambda t: csv(t, date_format="%m/%d/%Y"),
    "short years": lambda t: csv(t, date_format="%m/%d/%y"),
    "named months": lambda t: csv(t, date_format="%d-%b-%y"),
    "zones": lambda t: csv(t, date_format="%Y-%m-%d 02:00:00 GMT+2"),
    "all quoted": lambda t: csv(t, quoting=dialects.QUOTE_ALL),
    "old Mac lines": lambda t: csv(t, lineterminator="\r"),
    "sep= line": lambda t: "sep=|\n" + csv(t, sep="|"),
    "trailing separators": lambda t: csv(t, lineterminator=",,\n"),
    "currency and percent": lambda t: csv(
        t.assign(income=t["income"].map("${:,.2f}".format, na_action="ignore"), debt=t["debt"].map("{:.1%}".format))
    ),
    "gzip": lambda t: gzip.compress(csv(t).encode()),
    "zip": lambda t: zipped(csv(t)),
    "xlsx of text": lambda t: edited(pd.read_csv(io.StringIO(csv(t)), dtype=str)),
    "xlsx with formats": lambda t: edited(t, format_cells),
    "xlsx with #N/A": lambda t: edited(t, na_rep="#N/A"),
    "xlsx with merged cells": lambda t: edited(t, merge_equal_cities),
    "xlsx with a merged header": lambda t: edited(t, merge_title_and_header),
}
# These are refused until the flag is given.
FLAGGED_FORMS = {
    "year-first dates": (lambda t: csv(t, date_format="%y-%m-%d"), "--dates year-first"),
    "subtotals": (lambda t: csv(with_subtotals(t)), "--summary-rows drop"),
    "xlsx with subtotals": (lambda t: edited(with_subtotals(t)), "--summary-rows drop"),
    "a note below": (lambda t: csv(t) + "Source: the ledger\n", "--footer-rows 1"),
}
QUICK_FORMS = ("decimal commas", "zones", "xlsx with merged cells", "subtotals")


@pytest.fixture
def audited(cli, monkeypatch):
    """The figures of an audit that fails, and so depends on every cell. Drawing would take most of its time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, path, **__: path.touch())

    def figures(arguments):
        cli(f"audit {arguments} --decreasing debt --max-violation 0", 1)
        return pd.read_csv("results/audit.csv")

    return figures


@pytest.mark.parametrize(
    "form",
    [pytest.param(form, marks=() if form in QUICK_FORMS else pytest.mark.thorough) for form in FORMS | FLAGGED_FORMS],
)
def test_a_form_gives_the_clean_result(cli, audited, loans, shared_folder, form):
    clean, clean_audit = shared_folder / "clean.mtb", shared_folder / "clean-audit.csv"
    if not clean_audit.exists():
        cli(f"fit loans.csv {FIT} {clean}")
        audited(f"{clean} loans.csv").to_csv(clean_audit, index=False)
    expected = load_model(clean).predict_proba(loans)[:, 1]
    save, flags = FLAGGED_FORMS.get(form) or (FORMS[form], "")
    content = save(loans)
    Path("saved").write_bytes(content if isinstance(content, bytes) else content.encode())
    if flags:
        audit = f"audit {clean} saved --decreasing debt"
        for command in (f"fit saved {FIT} model.mtb", f"predict {clean} saved", audit):
            assert flags in cli(command, 2).err
    cli(f"fit saved {flags} {FIT} model.mtb")
    cli(f"predict model.mtb saved {flags} --output out.csv")
    out = pd.read_csv("out.csv", dtype=str)
    np.testing.assert_allclose(out["probability_yes"].astype(float), expected, atol=1e-9)
    assert out.iloc[:, 0].str.strip().tolist() == loans["id"].tolist()
    pd.testing.assert_frame_equal(audited(f"{clean} saved {flags}"), pd.read_csv(clean_audit))


def test_ambiguous_dates_need_the_flag_once(cli, loans):
    loans["opened"] = [pd.Timestamp(2024, 1 + at % 12, 1 + at % 7) for at in range(len(loans))]
    loans.to_csv("loans.csv", index=False, date_format="%m/%d/%Y")
    assert "--dates day-first or --dates month-first" in cli(f"fit loans.csv {FIT} m.mtb", 2).err
    cli(f"fit loans.csv --dates month-first {FIT} m.mtb")
    assert "as in the model's training file" in cli("predict m.mtb loans.csv --output out.csv").err
    np.testing.assert_allclose(
        pd.read_csv("out.csv")["probability_yes"], load_model("m.mtb").predict_proba(loans)[:, 1]
    )


def test_ambiguous_numbers_need_the_flag(cli):
    Path("t.csv").write_text("x;y\n" + "".join(f"{at}.500;{at * at}\n" for at in range(1, 21)))
    assert "--decimal point or --decimal comma" in cli("fit t.csv --target y --method linear", 2).err
    assert "1500 to " in cli("fit t.csv --target y --method linear --decimal comma --test-size 0.1 --no-report").out
