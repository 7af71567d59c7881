"""What MLflow's pages say about an experiment, a job, its table and its model."""

import json

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.entities import Dataset
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sqlalchemy.orm import Session

import mt_bench
from mt_bench.cli import main
from mt_bench.constraints import Increasing
from mt_bench.errors import InputError
from mt_bench.tracking.store import DESCRIPTION_TAG, open_store


def test_a_run_says_who_won_and_a_job_what_it_kept_and_trained_on(empty_store):
    assert main(["run", "--tasks=synthetic,restaurants", "--methods=mlp,trees,lightgbm", "--set=mlp.patience=2"]) == 0
    store = open_store()
    about_experiment = store.client.get_experiment(store.experiment_id).tags[DESCRIPTION_TAG]
    assert all(words in about_experiment for words in ("has the best mean rank", "violation", "artifacts/report.html"))

    job = store.get(pd.read_csv("results/results.csv").query("method == 'mlp'").run_id.iloc[0])
    parent = store.get(job.data.tags["mlflow.parentRunId"])
    assert all(words in parent.data.tags[DESCRIPTION_TAG] for words in ("against lightgbm", "with violations"))
    assert len(parent.inputs.dataset_inputs) == 2

    losses = [step["holdout_loss"] for step in store.load_json(job.info.run_id, "details.json")["history"]]
    assert job.data.metrics["kept_iteration"] == job.data.metrics["iteration"] == np.argmin(losses) < len(losses) - 1
    assert f"went back to iteration {np.argmin(losses)}" in job.data.tags[DESCRIPTION_TAG]

    dataset = job.inputs.dataset_inputs[0].dataset
    assert [column["name"] for column in json.loads(dataset.schema)["mlflow_colspec"]][:2] == ["a", "b"]
    assert json.loads(dataset.profile)["num_rows"] > int(job.data.params["training_rows"])
    model = store.client.get_logged_model(job.outputs.model_outputs[0].model_id)
    assert model.tags[DESCRIPTION_TAG] == job.data.tags[DESCRIPTION_TAG]
    assert model.params["patience"] == "2"
    assert {metric.dataset_name for metric in model.metrics} == {"synthetic"}


@pytest.mark.parametrize(
    "estimator",
    [
        mt_bench.SymmetricTreesRegressor(),
        mt_bench.MonotoneNetworkRegressor(recipes=["smooth"], n_folds=2),
        pytest.param(mt_bench.LatticeRegressor(patience=3), marks=pytest.mark.slow),
        pytest.param(mt_bench.SBRRegressor(patience=3, hidden=(8,)), marks=pytest.mark.slow),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_method_that_goes_back_names_the_step_whose_model_it_keeps(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 2))
    answers = []
    estimator.set_params(random_state=0).fit(
        X, rng.normal(size=80), callback=lambda model, _: answers.append(model.predict(X))
    )
    losses = [record.get("holdout_loss", record.get("held_out_loss")) for record in estimator.history_]
    assert estimator.kept_iteration_ == np.argmin(losses) < len(losses) - 1
    np.testing.assert_allclose(estimator.predict(X), answers[estimator.kept_iteration_], atol=1e-4)


def test_a_pipeline_is_told_how_to_keep_its_names_and_mlflow_logs_it():
    X = pd.DataFrame({"x": np.arange(50.0), "z": 1.0})
    scaler = ColumnTransformer([("numbers", StandardScaler(), ["x", "z"])])
    pipeline = make_pipeline(scaler, mt_bench.TreesRegressor(constraints=[Increasing("x")]))
    with pytest.raises(InputError, match=r'set_output\(transform="pandas"\)'):
        pipeline.fit(X, X.x)
    with pytest.raises(InputError, match="verbose_feature_names_out=False"):
        pipeline.set_output(transform="pandas").fit(X, X.x)
    scaler.set_params(verbose_feature_names_out=False)
    pipeline.fit(X, X.x)

    mlflow.sklearn.save_model(pipeline, "model", serialization_format="cloudpickle", pip_requirements=[])
    np.testing.assert_array_equal(mlflow.sklearn.load_model("model").predict(X), pipeline.predict(X))


def test_a_dataset_that_another_worker_has_just_added_is_logged(empty_store, monkeypatch):
    store = open_store()
    first, second = store.start("first"), store.start("second")
    dataset = Dataset("rows", "digest", "code", "{}")
    add_all = Session.add_all

    def lose_the_race(session, rows):
        monkeypatch.setattr(Session, "add_all", add_all)
        store.log_dataset(first, dataset)
        add_all(session, rows)

    monkeypatch.setattr(Session, "add_all", lose_the_race)
    store.log_dataset(second, dataset)
    assert [store.get(run).inputs.dataset_inputs[0].dataset.name for run in (first, second)] == ["rows", "rows"]
