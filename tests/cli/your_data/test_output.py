"""What `predict` and `audit` write keeps the user's values."""

import io
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest


@pytest.fixture
def model(cli, loans, shared_folder):
    path = shared_folder / "output.mtb"
    if not path.exists():
        cli(f"fit loans.csv --target late --method linear --no-report --model {path}")
    return path


def sheet_columns(path):
    return {name: list(cells) for name, *cells in zip(*openpyxl.load_workbook(path).active.values, strict=True)}


def test_long_ids_come_back_whole(cli, loans, model):
    ids = [12345678901234567, 12345678901234569, 9007199254740993]
    rows = loans.head(3).assign(id=ids, gappy=pd.array([*ids[:2], None]))
    rows.to_parquet("in.parquet")
    rows.to_csv("in.csv", index=False)
    for source in ("in.parquet", "in.csv"):
        for name, read in (("o.xlsx", pd.read_excel), ("o.csv", pd.read_csv)):
            cli(f"predict {model} {source} --output {name}")
            out = read(name, dtype=str)
            assert out["id"].tolist() == list(map(str, ids))
            assert out["gappy"][:2].tolist() == list(map(str, ids[:2]))


def test_cells_that_a_workbook_cannot_hold_get_a_note(cli, loans, model):
    loans.head(2).assign(long=["x" * 40_000, "y"], ratio=[np.inf, 1.0], raw=["a\x07b", "c"]).to_parquet("in.parquet")
    err = cli(f"predict {model} in.parquet --output o.xlsx").err
    for said in ("1 cell(s) of 'long' were cut", "1 cell(s) of 'ratio' are infinite", "1 cell(s) of 'raw' lost"):
        assert said in err
    out = sheet_columns("o.xlsx")
    assert (len(out["long"][0]), out["ratio"], out["raw"]) == (32_767, ["inf", 1], ["ab", "c"])


@pytest.mark.parametrize(
    ("encoding", "start"), [("cp1252", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-8", "sep=;\r\n")]
)
def test_a_european_file_can_come_back_in_its_own_form(cli, loans, model, encoding, start):
    given = start + loans.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    Path("in.csv").write_bytes(given.encode(encoding))
    plain = cli(f"predict {model} in.csv")
    assert "--like-input" in plain.err
    assert "--like-input" not in cli(f"predict {model} in.csv --like-input --output o.csv").err
    written = Path("o.csv").read_bytes().decode(encoding)
    assert [line.rsplit(";", 2)[0] for line in written.removeprefix(start).split("\r\n")] == given.removeprefix(
        start
    ).split("\r\n")
    assert written.startswith(f"{start}id;")
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(written.removeprefix(start)), sep=";", decimal=",")["probability_yes"],
        pd.read_csv(io.StringIO(plain.out))["probability_yes"],
    )


def test_like_input_is_for_text_alone(cli, loans, model):
    loans.to_parquet("in.parquet")
    assert "--like-input" not in cli(f"predict {model} loans.csv").err
    assert "for text output" in cli(f"predict {model} loans.csv --like-input --output o.xlsx", 2).err
    assert "for a text file" in cli(f"predict {model} in.parquet --like-input", 2).err


def test_numbers_are_numbers_in_a_workbook(cli, loans, model):
    rows = loans.head(2).assign(income=[1234.5, "NA"], fee=[2.5, 3], share=["5%", "7,5%"], phone=["+4917", "+4918"])
    Path("in.csv").write_text(rows.to_csv(sep=";", decimal=",", index=False).replace("1234.5", "1.234,5"), "utf-8")
    cli(f"predict {model} in.csv --output o.xlsx")
    out = sheet_columns("o.xlsx")
    assert (out["income"], out["debt"], out["fee"]) == ([1234.5, "NA"], rows["debt"].tolist(), [2.5, 3])
    assert (out["id"], out["phone"], out["share"]) == (["000", "001"], ["+4917", "+4918"], [0.05, 0.075])


def test_only_formulas_get_an_apostrophe(cli, loans, model):
    risky = ["+A1", "-A1+B1", "@A1", "=1", "-2+3", "+2*3", "-$A$1", "+SUM(1)", "-1+cmd|x", "+\nA1"]
    safe = ["-2.5", "-1e+05", "+49-170", "+49 (0) 170/12", "-", "-5 kg", "-1.234,5", "-$5", "a=b"]
    loans.head(len(risky + safe)).assign(**{"+B2": risky + safe}).to_csv("in.csv", index=False)
    out = pd.read_csv(io.StringIO(cli(f"predict {model} in.csv").out), dtype=str)
    assert out["'+B2"].tolist() == [f"'{cell}" for cell in risky] + safe


@pytest.mark.parametrize("end", ["9999-12-31", "0001-01-01"])
def test_an_open_ended_date_is_audited(cli, loans, end):
    loans.assign(opened=loans["opened"].astype(str).mask(loans.index % 4 == 0, end)).to_csv("t.csv", index=False)
    cli("fit t.csv --target late --increasing opened --method trees --set trees.max_iter=5 --model m.mtb")
    assert "No violation" in cli("audit m.mtb t.csv --max-violation 0").out
    assert Path("results/audit-curves.png").stat().st_size
