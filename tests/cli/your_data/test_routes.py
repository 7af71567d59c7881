"""`predict`, `load_model`, the pyfunc and the server read a row in the same way."""

import dataclasses
import io
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import requests
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server

from mt_bench import load_model, save_model
from mt_bench.bench.profiles import build_estimator
from mt_bench.constraints import Increasing
from mt_bench.datasets import table_task
from mt_bench.datasets.task_file import load_task_file
from mt_bench.errors import InputError
from mt_bench.estimators.registry import find_method
from mt_bench.tables.plain import plain_rows
from mt_bench.tracking.serving import ServedModel

N = 60
FLAGS = "--target y --method linear --missing -9 --missing unknown --categorical plan --model m.mtb"


def awkward_tables(seed):
    """Clean training rows, and new rows both as people write them and as they are meant."""
    rng = np.random.default_rng(seed)
    clean = pd.DataFrame(
        {
            "net income": rng.uniform(1000, 9000, N).round(2),
            "trades": rng.integers(9, size=N).astype(float),
            "opened": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=N), unit="D"),
            "city": rng.choice(["Köln", "New York", "Rome"], N),
            "smoker": rng.choice(["no", "yes"], N),
            "branch": rng.choice(["007", "012", "100"], N),
            "plan": rng.choice(["1.50", "2.25"], N),
        }
    )
    labels = rng.choice(["bad", "good"], N)
    meant = clean.mask(rng.random(clean.shape) < 0.15)
    day = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y-%m-%d 02:00 GMT+2"][seed % 5]
    spellings = {
        "net income": lambda cell: [f"{cell}", f"{cell:,.2f}", f"${cell:,.2f}", f" {cell} "],
        "trades": lambda cell: [f"{cell:.0f}", f"{cell}"],
        "opened": lambda cell: [cell.strftime(day)],
        "city": lambda cell: [cell, cell.upper(), f" {cell.lower()}"],
        "smoker": lambda cell: {"no": ["no", "N", "FALSE", "0"], "yes": ["Yes", "y", "true", "1"]}[cell],
        "branch": lambda cell: [cell, cell.lstrip("0")],
        "plan": lambda cell: [cell, str(float(cell))],
    }
    written = {}
    for name, spell in spellings.items():
        # A column of few spellings reaches the model typed by pandas, and one of many as text.
        gaps = rng.choice(["", "-9", "-9.0", "NA", "?", "Unknown"], rng.integers(1, 4))
        styles = rng.integers(4, size=rng.integers(1, 4))
        written[name] = [
            rng.choice(gaps) if pd.isna(cell) else (spell(cell) * 4)[rng.choice(styles)] for cell in meant[name]
        ]
    training = clean.assign(opened=clean["opened"].dt.strftime(day), y=labels)
    return training, pd.DataFrame(written), meant


def fitted(cli, seed):
    """The model's URI, the awkward rows (also in new.csv), and the answers of the bare estimator for their meaning."""
    training, written, meant = awkward_tables(seed)
    training.to_csv("t.csv", index=False)
    written.to_csv("new.csv", index=False)
    uri = cli(f"fit t.csv {FLAGS}").out.split()[-1]
    bare = load_model("m.mtb")
    del bare.origin_
    return uri, written, bare.predict_proba(meant)[:, 1]


def requests_for(written):
    """Request bodies: with every cell as text, and as pandas types them."""
    typed, params = pd.read_csv("new.csv"), {"params": {"probabilities": True}}
    for table, form in ((written, "records"), (typed, "records"), (typed, "split")):
        yield json.dumps({f"dataframe_{form}": json.loads(table.to_json(orient=form)), **params})


def probabilities(answer):
    return [row["probability_good"] for row in json.loads(answer)["predictions"]]


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(2, 11))])
@pytest.mark.slow
def test_every_route_gives_the_same_answer(cli, seed):
    uri, written, expected = fitted(cli, seed)
    model, pyfunc, typed = load_model("m.mtb"), mlflow.pyfunc.load_model(uri), pd.read_csv("new.csv")
    respelled = typed.rename(columns=lambda name: f" {name.upper().replace(' ', '_')}").iloc[::-1, ::-1]
    answers = {
        "predict": pd.read_csv(io.StringIO(cli("predict m.mtb new.csv").out))["probability_good"],
        "text": model.predict_proba(written)[:, 1],
        "read_csv": model.predict_proba(typed)[:, 1],
        "nullable types": model.predict_proba(typed.convert_dtypes())[:, 1],
        "categoricals": model.predict_proba(typed.astype("category"))[:, 1],
        "array": model.predict_proba(typed.to_numpy())[:, 1],
        "other names": model.predict_proba(respelled)[::-1, 1],
        "read twice": model.predict_proba(model.origin_.read(typed, model.schema_))[:, 1],
        "row by row": [model.predict_proba(typed.iloc[[at]])[0, 1] for at in range(6)],
        "pyfunc": pyfunc.predict(typed, {"probabilities": True})["probability_good"],
    }
    for at, body in enumerate(requests_for(written)):
        answer = scoring_server.invocations(body, "application/json", pyfunc, pyfunc.metadata.get_input_schema())
        answers[f"request {at}"] = probabilities(answer.response)
    for route, answer in answers.items():
        np.testing.assert_allclose(answer, expected[: len(answer)], atol=1e-6, err_msg=route)
    assert pyfunc.predict(typed).tolist() == model.predict(typed).tolist()


@contextmanager
def served(python, folder):
    """A function that posts to the model, as served by that environment's MLflow."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = f"-m mlflow models serve --env-manager local -m {folder} --host 127.0.0.1 --port {port}"
    alone = os.environ | {"PATH": os.pathsep.join([str(python.parent), os.defpath]), "PYTHONPATH": ""}
    server = subprocess.Popen([python, *command.split()], env=alone, start_new_session=True)
    try:
        with requests.Session() as session:
            session.trust_env, url = False, f"http://127.0.0.1:{port}"  # no proxy
            for _ in range(360):
                with suppress(requests.ConnectionError):
                    if server.poll() is not None or session.get(f"{url}/ping", timeout=120).ok:
                        break
                time.sleep(0.5)
            yield lambda body, kind: session.post(
                f"{url}/invocations", body.encode(), headers={"Content-Type": kind}, timeout=120
            )
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


LOAD_EACH = """
import importlib.util, pathlib, sys, mlflow.pyfunc, numpy, pandas
assert not any(map(importlib.util.find_spec, ("mt_bench", "tensorflow", "optuna", "cvxpy", "osqp", "lightgbm")))
mlflow.pyfunc.load_model("served")
import mt_bench
for path in pathlib.Path().glob("*.each"):
    numpy.save(path.stem, mt_bench.load_model(path).predict(pandas.read_csv("numbers.csv")))
"""


@pytest.mark.slow
def test_a_model_serves_from_an_environment_of_its_own_requirements(cli, new_environment):
    uri, written, expected = fitted(cli, 0)
    folder = Path(mlflow.artifacts.download_artifacts(uri, dst_path="served"))
    python = new_environment("-r", folder / "requirements.txt")
    with served(python, folder) as post:
        for body in requests_for(written):
            np.testing.assert_allclose(probabilities(post(body, "application/json").text), expected, atol=1e-6)
        classes = post(written.to_csv(index=False), "text/csv").json()["predictions"]
        assert classes == np.where(expected > 0.5, "good", "bad").tolist()
        refused = post(written[:1].assign(trades="many").to_csv(index=False), "text/csv")
        assert refused.status_code == 400 and "'many'" in refused.text

    # Those requirements are the same for every built-in method that holds no pickle.
    X = pd.DataFrame(np.random.default_rng(0).random((N, 2)), columns=["a", "b"])
    X.to_csv("numbers.csv", index=False)
    names = ["blend", "mt-distilled", "mt", "mt-adaptive", "mt-guaranteed", "sbr", "lattice", "umnn", "trees"]
    names += ["lightgbm", "lightgbm-tuned", "xgboost"]
    models = {name: find_method(name).build("regression", [Increasing("a")], {}, 0) for name in names}
    for name, model in models.items():
        save_model(model.fit(X, X.a + X.b**2), f"{name}.each")
    subprocess.run([python, "-I", "-c", LOAD_EACH], check=True)
    for name, model in models.items():
        np.testing.assert_allclose(np.load(f"{name}.npy"), model.predict(X), atol=1e-6, err_msg=name)


def test_a_model_that_holds_a_pickle_requires_its_library(cli):
    awkward_tables(0)[0].to_csv("t.csv", index=False)
    uri = cli("fit t.csv --target y --method catboost --set catboost.max_trees=2").out.split()[-1]
    assert (
        "catboost==" in (Path(mlflow.artifacts.download_artifacts(uri, dst_path="m")) / "requirements.txt").read_text()
    )


@pytest.mark.parametrize("cell", ["many", "3 or 4", "12..5", [3], {"n": 3}])
def test_a_served_cell_that_cannot_be_read_is_an_error(cli, cell):
    _, written, _ = fitted(cli, 1)
    row = written[:1].astype(object).assign(trades=[cell])
    with pytest.raises(MlflowException, match="trades") as refusal:
        ServedModel(load_model("m.mtb")).predict(row)
    assert refusal.value.get_http_status_code() == 400


def test_the_short_way_for_a_few_plain_rows_reads_them_as_the_long_way_does(cli):
    _, written, _ = fitted(cli, 0)
    model, meant = load_model("m.mtb"), awkward_tables(0)[2]
    plain = meant.assign(opened=meant["opened"].dt.strftime("%Y-%m-%d"))
    n_short = 0
    for table in (plain, plain.assign(trades=-9), written, pd.read_csv("new.csv")):
        for row in (table.iloc[[at]] for at in range(15)):
            if (short := plain_rows(row, model.schema_, model.origin_)) is not None:
                np.testing.assert_array_equal(short, model.schema_.to_rows(model.origin_.read(row, model.schema_)))
                n_short += 1
    assert n_short >= 15


def test_a_model_stored_without_the_newer_fields_reads_rows_alike(cli):
    _, _, expected = fitted(cli, 1)
    model = load_model("m.mtb")
    json.dumps(dataclasses.asdict(model.origin_))
    for holder, name in (
        (model.origin_, "ways"),
        *((model.origin_.habits, n) for n in ("not_missing", "summary_rows")),
    ):
        vars(holder).pop(name, None)
    stored = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(stored.predict_proba(pd.read_csv("new.csv"))[:, 1], expected, atol=1e-6)


def test_a_model_of_a_task_file_reads_rows_as_the_task_did():
    training, written, meant = awkward_tables(2)
    training.to_csv("t.csv", index=False)
    Path("t.yaml").write_text("data: t.csv\ntarget: y\ncategorical: plan\nreading: {missing: [-9, unknown]}")
    task = dataclasses.replace(load_task_file(Path("t.yaml")), constraints=())  # as the harness does
    model = build_estimator(task, "linear", {}, 0).fit(task.load().X_train, task.load().y_train)
    expected = model.predict_proba(meant)
    table_task.attach_origin(task, model)
    np.testing.assert_allclose(model.predict_proba(written), expected, atol=1e-6)


@pytest.mark.slow
def test_reading_rows_needs_no_scikit_learn():
    script = """
import sys, pandas as pd
from mt_bench.tables.conforming import Origin, ReadingOptions, Schema
schema = Schema.infer(pd.DataFrame({"x": [1.0, 2.0]}))
read = Origin("y", ReadingOptions(missing=("-9",))).read(pd.DataFrame({"x": ["-9.0", "$3"]}), schema)
print(read["x"].tolist(), "sklearn" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[nan, 3.0] False\n"


def test_the_training_file_s_conventions_travel_with_the_model(cli):
    rows = pd.DataFrame(
        {
            "weight": ["1.234", "2.500", "3.125"] * 8,
            "rate": ["0,5", "1,25", "-1,5", "2,0"] * 6,
            "day": ["24-01-25", "23-12-05"] * 12,
            "region": ["NA", "EU", "EU", "AS", "", "NA"] * 4,
            "account": [str(12345678901234567 + at % 5) for at in range(24)],
            "y": np.arange(24) % 7,
        }
    )
    rows.to_csv("t.csv", index=False)
    cli("fit t.csv --target y --method linear --dates year-first --not-missing NA --missing=-1,5 --model m.mtb")
    model = load_model("m.mtb")
    meant = rows.assign(
        weight=rows["weight"].astype(float),
        rate=[0.5, 1.25, -1.5, 2] * 6,
        day=pd.to_datetime(rows["day"], format="%y-%m-%d"),
        account=rows["account"].astype(int),
    )
    read = model.origin_.read(meant, model.schema_)
    assert (read["region"][0], read["rate"].isna().sum()) == ("NA", 6)
    for answer in (model.predict(rows), pd.read_csv(io.StringIO(cli("predict m.mtb t.csv").out))["prediction"]):
        np.testing.assert_allclose(answer, model.predict(meant), atol=1e-6)
    with pytest.raises(InputError, match="lost its last digits"):
        model.predict(meant.astype({"account": float}))
    assert model.fit(meant[["weight"]].add_prefix("other "), meant["y"]).origin_ is None


@pytest.mark.slow
def test_a_model_that_run_logs_knows_the_task_file_s_marks(cli):
    training, written, meant = awkward_tables(2)
    training.to_csv("t.csv", index=False)
    Path("t.yaml").write_text("data: t.csv\ntarget: y\ncategorical: plan\nreading: {missing: [-9, unknown]}")
    cli("run --tasks t.yaml --methods linear")
    (output,) = mlflow.MlflowClient().get_run(pd.read_csv("results/results.csv").run_id[0]).outputs.model_outputs
    pyfunc = mlflow.pyfunc.load_model(f"models:/{output.model_id}")
    pd.testing.assert_frame_equal(*(pyfunc.predict(rows, {"probabilities": True}) for rows in (written, meant)))
