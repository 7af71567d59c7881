"""No command replaces one of its inputs, or a file of another kind than it writes."""

import shutil
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from mt_bench import save_model
from mt_bench._utils.files import require_output_file
from mt_bench.errors import InputError
from mt_bench.methods.linear import LinearRegressor

RUN = "run --methods constant --folds 1"
TUNE = "tune --methods trees --trials 1 --folds 1"


def refused(cli, command, name, cause):
    before = Path(name).read_bytes()
    outcome = cli(command, 2)
    assert cause in outcome.err and "Run " not in outcome.out
    assert Path(name).read_bytes() == before


@pytest.fixture
def model(loans):
    save_model(LinearRegressor().fit(loans[["debt"]], 2 * loans["debt"]), "m.mtb")


@pytest.mark.parametrize("flag", ["--model", "--report"])
@pytest.mark.parametrize("name", ["data.csv", "notes.docx", "index.html", "task.yaml", "mine.py", "notes"])
def test_fit_spares_a_file_of_another_kind(cli, loans, flag, name):
    Path(name).write_text("a,b\n1,2\n")
    refused(cli, f"fit loans.csv --target late --method linear {flag} {name}", name, "would destroy it")


def test_fit_and_export_replace_what_they_wrote(cli, loans):
    Path("m.bin").touch()  # as mktemp leaves it
    for _ in range(2):
        cli("fit loans.csv --target income --increasing debt --method lightgbm --model m.bin --report r.html")
        cli("export m.bin --output m.onnx")
    assert Path("m.bin").stat().st_size and Path("m.onnx").stat().st_size


@pytest.mark.parametrize("name", ["p.csv", "p.tsv", "p.txt", "p.xlsx", "p.parquet"])
def test_predict_replaces_its_own_output_but_no_model(cli, model, name):
    for _ in range(2):
        cli(f"predict m.mtb loans.csv --output {name}")
    shutil.copy("m.mtb", name)
    refused(cli, f"predict m.mtb loans.csv --output {name}", name, "would destroy it")


@pytest.mark.parametrize("text", ["tree\nversion=v4\n", '{"learner": {}}', "Call Ann on Monday.\n"])
def test_predict_spares_text_that_is_no_table(cli, model, text):
    Path("p.txt").write_text(text)
    refused(cli, "predict m.mtb loans.csv --output p.txt", "p.txt", "would destroy it")


def test_predict_spares_a_workbook_s_other_sheets(cli, model):
    cli("predict m.mtb loans.csv --output book.xlsx")
    book = openpyxl.load_workbook("book.xlsx")
    book.create_sheet("my charts")
    book.save("book.xlsx")
    refused(cli, "predict m.mtb loans.csv --output book.xlsx", "book.xlsx", "only sheet")


def test_an_input_is_known_under_another_name(loans):
    Path("link.csv").hardlink_to("loans.csv")
    with pytest.raises(InputError, match="overwrite the input"):
        require_output_file(Path("link.csv"), Path("loans.csv"))


@pytest.mark.parametrize(
    ("command", "name"),
    [(RUN, "results.csv"), (RUN, "scores.csv"), (TUNE, "trials.csv"), ("study original", "curves.csv")],
)
def test_a_report_spares_the_task_s_table(cli, loans, command, name):
    loans.to_csv(name, index=False)
    Path("t.yaml").write_text(f"data: {name}\ntarget: late\nconstraints: [increasing: debt]\n")
    refused(cli, f"{command} --tasks t.yaml --output .", name, "overwrite the input")


@pytest.mark.parametrize("name", ["results.csv", "report.md", "report.html", "ranking.tex", "task-synthetic.png"])
def test_a_report_spares_the_user_s_own_files(cli, name):
    Path(name).write_text("# My results\n")
    refused(cli, f"{RUN} --tasks synthetic --output .", name, "would destroy it")


def test_tune_spares_the_settings_that_it_was_given(cli):
    Path("best-settings.yaml").write_text("format: 1\nsettings: [{task: synthetic, method: trees, parameters: {}}]\n")
    command = f"{TUNE} --tasks synthetic --set best-settings.yaml --output ."
    refused(cli, command, "best-settings.yaml", "overwrite the input")


def test_a_report_replaces_an_earlier_one_unless_it_is_ranked_against_it(cli):
    cli(f"{RUN} --tasks synthetic")
    cli("report")
    assert len(pd.read_csv("results/results.csv")) == 1
    for command in ("report", f"{RUN} --tasks synthetic"):
        refused(cli, f"{command} --against results", "results/scores.csv", "overwrite the input")
