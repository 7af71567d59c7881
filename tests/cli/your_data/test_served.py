"""A served model answers a request as `predict` answers the same rows."""

import io
import json
import sys
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

from mt_bench import load_model
from mt_bench.methods.mixture import Mixture
from mt_bench.models.adapters import as_predictor
from mt_bench.models.answers import answer_columns
from mt_bench.tracking.serving import ServedModel
from tests.cli.your_data.test_routes import served

FLAGS = "--objective poisson --exposure years --not-missing NA --categorical plan,branch --method lightgbm"
CSV, JSON = "text/csv", "application/json"


@pytest.fixture
def claims(cli):
    """A model's URI and its rows as text, which are also in t.csv. Each spelling that pandas would lose matters."""
    rng = np.random.default_rng(0)
    spellings = {
        "region": ["NA", "None", "EU"],
        "branch": ["007", "7", "12"],
        "plan": ["1.50", "1.5", "2"],
        "account": ["12345678901234567", "12345678901234568", ""],
        "load": ["1.234", "0,5", "2,25"],
        "years": ["0,5", "2", "1,25"],
    }
    rows = pd.DataFrame({name: rng.choice(cells, 400) for name, cells in spellings.items()})
    rate = 1 + sum(3 * (rows[name] == cells[0]) for name, cells in spellings.items())
    rows.assign(n=rng.poisson(rate)).to_csv("t.csv", sep=";", index=False)
    return cli(f"fit t.csv --target n {FLAGS} --model m.mtb --no-report").out.split()[-1], rows[:40]


def check_requests(cli, rows, post):
    """`post` gives the predictions for a body, or raises MlflowException."""

    def by_command(body):
        Path("new.csv").write_text(body)
        return pd.read_csv(io.StringIO(cli("predict m.mtb new.csv").out))["prediction"].to_numpy()

    shouted = rows.rename(columns=str.upper)
    bodies = [
        rows.to_csv(index=False, sep=";"),
        shouted.assign(extra="x").to_csv(index=False, sep=";"),
        rows.assign(load="1.234", years="2").to_csv(index=False),  # between commas this is no thousand
        rows.assign(years="1").to_csv(index=False, sep=";"),
    ]
    for body in bodies:
        np.testing.assert_allclose(post(body, CSV), by_command(body))
    counts = by_command(bodies[0])
    assert not np.allclose(counts, by_command(bodies[-1]))

    for table in (rows, shouted):
        records = table.to_dict("records")
        forms = [("dataframe_records", records), ("instances", records), ("inputs", records)]
        for form, content in [*forms, ("inputs", table.to_dict("list"))]:
            np.testing.assert_allclose(post(json.dumps({form: content}), JSON), counts)

    assert len(post(rows[:2].to_csv(index=False, sep=";") + ";;;;;1\n", CSV)) == 3
    with pytest.raises(MlflowException, match="7 cell"):
        post(",".join(rows.columns) + "\nEU,7,2,,0,5,1\n", CSV)
    misspelt = rows.rename(columns={"years": "yeras"})
    with pytest.raises(MlflowException, match="with 1 for rates"):
        post(misspelt.to_csv(index=False, sep=";"), CSV)
    with pytest.raises(MlflowException, match="with 1 for rates"):
        post(json.dumps({"dataframe_records": misspelt.to_dict("records")}), JSON)
    with pytest.raises(MlflowException, match="exposure must be above 0"):
        post(json.dumps({"dataframe_records": rows.assign(years="NA").to_dict("records")}), JSON)


def test_mlflow_s_scoring_gives_the_command_s_answers(cli, claims):
    uri, rows = claims
    pyfunc = mlflow.pyfunc.load_model(uri)

    def post(body, kind):
        answer = scoring_server.invocations(body, kind, pyfunc, pyfunc.metadata.get_input_schema())
        return json.loads(answer.response)["predictions"]

    check_requests(cli, rows, post)


@pytest.mark.slow
def test_a_real_server_gives_the_command_s_answers(cli, claims):
    uri, rows = claims
    with served(Path(sys.executable), mlflow.artifacts.download_artifacts(uri, dst_path="served")) as send:

        def post(body, kind):
            answer = send(body, kind)
            if answer.status_code == 400:
                raise MlflowException(answer.text)
            return answer.json()["predictions"]

        check_requests(cli, rows, post)


def test_a_csv_request_keeps_categories_under_a_signature(cli):
    rows = pd.DataFrame({"region": ["NA", "EU", "", "007", "7"] * 8, "y": [5.5, 1, 2, 9, 3] * 8})
    rows.to_csv("t.csv", index=False)
    fitted = cli("fit t.csv --target y --not-missing NA --method linear --model m.mtb --no-report")
    pyfunc = mlflow.pyfunc.load_model(fitted.out.split()[-1])
    answer = scoring_server.invocations(Path("t.csv").read_text(), CSV, pyfunc, pyfunc.metadata.get_input_schema())
    expected = pd.read_csv(io.StringIO(cli("predict m.mtb t.csv").out))["prediction"]
    assert expected.nunique() == 5
    np.testing.assert_allclose(json.loads(answer.response)["predictions"], expected)


def test_classes_follow_the_model_s_threshold(cli, loans):
    decision = "--threshold 0.9 --protected city --favourable no"
    cli(f"fit loans.csv --target late --method linear {decision} --model m.mtb --no-report")
    answers = pd.read_csv(io.StringIO(cli("predict m.mtb loans.csv").out))
    assert answers["probability_yes"].between(0.5, 0.9).any()
    expected = np.where(answers["probability_yes"] >= 0.9, "yes", "no").tolist()
    assert answers["prediction"].tolist() == expected
    model = ServedModel(load_model("m.mtb"))
    for rows in (loans, loans[:20]):
        assert model.predict(rows).tolist() == expected[: len(rows)]
        assert model.predict(rows, {"probabilities": True})["prediction"].tolist() == expected[: len(rows)]


def test_another_library_s_classes_follow_its_own_rule(loans):
    X = loans[["debt"]]
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.7).fit(X, loans["late"])
    answers = answer_columns(as_predictor(model), X)
    assert answers["probability_yes"].between(0.5, 0.7).any()
    assert answers["prediction"].tolist() == model.predict(X).tolist()


def test_a_density_estimator_is_served_as_its_log_densities():
    rows = pd.DataFrame({"x": np.random.default_rng(0).normal(size=50)})
    model = Mixture(max_components=1).fit(rows)
    expected = norm.logpdf(rows["x"], rows["x"].mean(), rows["x"].std(ddof=0))
    np.testing.assert_allclose(ServedModel(model).predict(rows), expected, atol=1e-4)
