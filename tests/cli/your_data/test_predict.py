import io
from pathlib import Path

import mlflow
import numpy as np
import openpyxl
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException

from mt_bench import load_model


@pytest.fixture
def model(cli, loans, shared_folder):
    path = shared_folder / "predict.mtb"
    if not path.exists():
        directions = "--increasing debt --decreasing income"
        cli(f"fit loans.csv --target late {directions} --method trees --model {path} --register late")
    return path


def printed(outcome):
    return pd.read_csv(io.StringIO(outcome.out), dtype=str, keep_default_na=False)


def test_rows_are_kept_in_order_and_as_written(cli, loans, model):
    given = pd.read_csv("loans.csv", dtype=str, keep_default_na=False).iloc[[7, 3, 7, 0]].reset_index(drop=True)
    given = given.assign(city=["KÖLN", "Köln", "Paris", "NA"], note=["-2.50", "+49-170", "1e3", "a\nb"])
    given.to_csv("new.csv", index=False)
    outcome = cli(f"predict {model} new.csv")
    pd.testing.assert_frame_equal(printed(outcome).drop(columns=["prediction", "probability_yes"]), given)
    assert given["id"][0] == "007"
    assert "such as 'Paris', in 1 row" in outcome.err


def test_constraints_stay_on_their_columns_in_any_order(cli, loans, model):
    """Text columns stand before and between the constrained ones, in training and in another order here."""
    for name, values, sign in (("debt", np.linspace(0, 1, 40), 1), ("income", np.linspace(900, 9000, 40), -1)):
        rows = loans.iloc[[0] * 40].assign(debt=0.5, income=5000).assign(**{name: values})
        rows[["debt", "late", "city", "id", "income", "opened"]].to_csv("new.csv", index=False)
        risk = printed(cli(f"predict {model} new.csv"))["probability_yes"].astype(float)
        np.testing.assert_allclose(risk, load_model(model).predict_proba(rows)[:, 1])
        assert (sign * np.diff(risk)).min() >= 0 < (sign * np.diff(risk)).max()


def test_an_uncalculated_formula_stops_a_prediction_only_in_a_column_that_the_model_reads(cli, loans, model):
    loans.assign(note="=1+1").to_excel("new.xlsx", index=False)
    cli(f"predict {model} new.xlsx --output o.csv")
    expected = load_model(model).predict_proba(loans)[:, 1]
    np.testing.assert_allclose(pd.read_csv("o.csv")["probability_yes"], expected)

    loans.assign(debt="=1+1").to_excel("new.xlsx", index=False)
    assert "a formula in 'debt' that was never calculated" in cli(f"predict {model} new.xlsx", status=2).err


def test_output_formats_agree_and_hold_no_formula(cli, loans, model):
    loans.assign(note="=1+1").to_excel("new.xlsx", index=False)
    book = openpyxl.load_workbook("new.xlsx")
    for cell in book.active["G"]:
        cell.data_type = "s"
    book.save("new.xlsx")
    expected = load_model(model).predict_proba(loans)[:, 1]
    for name, read, note in (
        ("o.tsv", pd.read_table, "'=1+1"),
        ("o.xlsx", pd.read_excel, "=1+1"),
        ("o.parquet", pd.read_parquet, "=1+1"),
    ):
        cli(f"predict {model} new.xlsx --output {name}")
        np.testing.assert_allclose(read(name)["probability_yes"], expected)
        assert set(read(name)["note"]) == {note}


def test_another_unit_and_a_taken_name_are_mentioned(cli, loans, model):
    loans.assign(debt=loans["debt"] * 100, prediction="old").to_csv("new.csv", index=False)
    outcome = cli(f"predict {model} new.csv")
    assert "'debt' lies far outside" in outcome.err
    assert set(printed(outcome)["prediction"]) == {"old"}
    assert set(printed(outcome)["new_prediction"]) <= {"yes", "no"}


def test_refusals(cli, loans, model):
    loans.drop(columns="debt").to_csv("new.csv", index=False)
    Path("newer.mtb").write_bytes(model.read_bytes().replace(b'"mt_bench_model": ', b'"mt_bench_model": 9'))
    for command, message in {
        f"{model} new.csv": "lacks a column",
        f"{model} loans.csv --output loans.csv": "overwrite the input",
        f"{model} loans.csv --output out.doc": "Cannot tell a format",
        "loans.csv loans.csv": "not an mt-bench model",
        "newer.mtb loans.csv": "Upgrade",
        "models:/absent/1 loans.csv": "Cannot load the MLflow model",
    }.items():
        assert message in cli(f"predict {command}", 2).err


def test_the_mlflow_model_answers_as_the_file_does(cli, model):
    assert cli("predict models:/late/latest loans.csv").out == cli(f"predict {model} loans.csv").out
    served = mlflow.pyfunc.load_model("models:/late/latest")
    rows = pd.DataFrame({"opened": ["2024-03-01", None], "income": [5000, None], "city": ["Köln", "?"], "debt": [0, 1]})
    answer = served.predict(rows, {"probabilities": True})
    np.testing.assert_allclose(answer["probability_yes"], load_model(model).predict_proba(rows)[:, 1])
    assert served.predict(rows).tolist() == answer["prediction"].tolist() == ["no", "yes"]
    with pytest.raises(MlflowException, match=r"Row 2 of the request, column 'debt'.* Send numbers"):
        served.predict(rows.assign(debt=[0, "high"]))
