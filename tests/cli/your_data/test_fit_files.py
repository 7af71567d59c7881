"""Each way of saving a table gives the clean file's model and the clean file's predictions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mt_bench import load_model

FIT = "--target late --increasing debt --method linear --model"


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
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_result(cli, loans, shared_folder, form):
    clean = shared_folder / "clean.mtb"
    if not clean.exists():
        cli(f"fit loans.csv {FIT} {clean}")
    expected = load_model(clean).predict_proba(loans)[:, 1]
    content = FORMS[form](loans)
    Path("saved").write_bytes(content if isinstance(content, bytes) else content.encode())
    cli(f"fit saved {FIT} model.mtb")
    cli("predict model.mtb saved --output out.csv")
    out = pd.read_csv("out.csv", dtype=str)
    np.testing.assert_allclose(out["probability_yes"].astype(float), expected, atol=1e-9)
    assert out.iloc[:, 0].str.strip().tolist() == loans["id"].tolist()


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
    assert "1500 to " in cli("fit t.csv --target y --method linear --decimal comma --test-size 0.1").out
