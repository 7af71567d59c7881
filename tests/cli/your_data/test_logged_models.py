"""Our own MLflow models are read as data. Any other runs code, and so needs --pickle."""

from pathlib import Path

import mlflow
import pytest
from sklearn.linear_model import LinearRegression

LEAVES_A_MARK = "open('ran', 'w').close()\n"


def test_our_model_loads_by_uri_and_folder_without_running_its_code(cli, loans):
    uri = cli("fit loans.csv --target late --method linear --model m.mtb --no-report").out.split()[-1]
    expected = cli("predict m.mtb loans.csv").out
    assert cli(f"predict {uri} loans.csv").out == expected

    mlflow.artifacts.download_artifacts(uri, dst_path="a%20b")
    Path("a%20b/code/mt_bench_loader.py").write_text(LEAVES_A_MARK)
    assert cli("predict a%20b loans.csv").out == expected
    assert not Path("ran").exists()


def test_a_logged_pickle_needs_the_flag(cli, loans):
    uri = cli("fit loans.csv --target late --method sklearn.naive_bayes:GaussianNB --no-report").out.split()[-1]
    refusal = cli(f"predict {uri} loans.csv", 2).err
    assert uri in refusal and "--pickle" in refusal
    cli(f"predict {uri} loans.csv --pickle")


def test_another_library_s_model_needs_the_flag(cli, loans):
    model = LinearRegression().fit(loans[["debt"]], 2 * loans["debt"])
    mlflow.sklearn.save_model(model, "theirs", serialization_format="cloudpickle", pip_requirements=[])
    assert "--pickle" in cli("predict theirs loans.csv", 2).err
    first_row = cli("predict theirs loans.csv --pickle").out.splitlines()[1]
    assert float(first_row.split(",")[-1]) == pytest.approx(2 * loans["debt"][0])


def test_a_folder_that_is_no_model_is_refused(cli, loans):
    Path("empty").mkdir()
    assert "MLmodel" in cli("predict empty loans.csv", 2).err
