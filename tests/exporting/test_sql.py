"""The exported query gives the model's answers in SQLite, DuckDB and PostgreSQL."""

import sqlite3
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlalchemy
from postgres_server import postgres_server

import mt_bench
from mt_bench.constraints import Bounded, Concave, Decreasing, Increasing, Interactions, Ordered, Peak, Slope
from mt_bench.errors import InputError, SolverError, UnsupportedError
from mt_bench.estimators.registry import find_method
from mt_bench.exporting.sql import graph, tables

UP = 'up "{0}" -- \n%s'
TOWNS = ["O'Hare", 'Köln "Süd"', "x'); DROP TABLE data; --", "back\\slash {}", None]
DIRECTIONS = [Increasing(UP), Decreasing("down")]
SMALL = {"n_folds": 2, "max_steps": 20, "max_trees": 20, "max_epochs": 2, "hidden": (6, 4), "teacher": "trees"}


def people(n=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({UP: rng.lognormal(0, 1, n).round(1), "down": rng.integers(9, size=n), "same": 1.0})
    X["town"] = rng.choice(TOWNS, n)
    X["grade"] = rng.choice(["c", "a", "b"], n)
    X["day"] = pd.Timestamp("2023-12-01") + pd.to_timedelta(rng.integers(24 * 200, size=n), unit="h")
    y = np.log(X[UP] + 0.1) - X.down / 3 + 2 * (X.town == TOWNS[0]) + X.day.dt.month % 12 / 2 + rng.normal(size=n) / 2
    X.loc[::9, UP] = np.nan
    X.loc[::7, "down"] = -9
    X.loc[::11, "day"] = pd.NaT
    return X, y


def small(name, problem="regression", constraints=DIRECTIONS, **options):
    method = find_method(name)
    options |= {key: value for key, value in SMALL.items() if key in method.parameter_names()}
    return method.build(problem, constraints if method.constrained else [], options, 0)


def in_sqlite(query, table):
    with sqlite3.connect(":memory:") as database:
        table.to_sql("data", database, index=False)
        return pd.read_sql(query, database)


def in_duckdb(query, table):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("data", table)
        return database.sql(query).df()


@pytest.fixture(scope="module")
def in_postgres():
    with postgres_server() as (url, _):
        engine = sqlalchemy.create_engine(f"{url}one", poolclass=sqlalchemy.NullPool)

        def run(query, table):
            table.set_axis([f"c{number}" for number in range(table.shape[1])], axis=1).to_sql(
                "data", engine, index=False, if_exists="replace"
            )
            with engine.connect() as connection:
                cursor = connection.connection.cursor()  # which passes % on as it is
                for number, name in enumerate(table.columns):
                    quoted = name.replace('"', '""')
                    cursor.execute(f'ALTER TABLE data RENAME c{number} TO "{quoted}"')
                cursor.execute(query)
                return pd.DataFrame(cursor.fetchall(), columns=[column.name for column in cursor.description])

        yield run


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def answers(request):
    run = {"sqlite": in_sqlite, "duckdb": in_duckdb}.get(request.param) or request.getfixturevalue("in_postgres")

    def of(model, table):
        mt_bench.export(model, "m.sql", keep=["id"])
        result = run(Path("m.sql").read_text(), table.assign(id=range(len(table))))
        return result.sort_values("id").drop(columns="id")

    return of


def new_rows():
    X, _ = people(150, seed=1)
    return X.assign(town=X.town.replace(TOWNS[1], "Oslo"))


@pytest.mark.parametrize("method", ["additive", "constant", "linear", "trees", "lightgbm", "symmetric-trees", "mlp"])
def test_the_query_predicts_as_the_model_does(method, answers):
    model = small(method).fit(*people(), special={"down": [-9]})
    np.testing.assert_allclose(answers(model, new_rows())["prediction"], model.predict(new_rows()), atol=1e-9)


@pytest.mark.parametrize(("method", "shape"), [("symmetric-trees", Concave(UP)), ("lightgbm", Peak("down"))])
def test_shapes_are_kept(method, shape, answers):
    model = small(method, constraints=[shape]).fit(*people(), special={"down": [-9]})
    np.testing.assert_allclose(answers(model, new_rows())["prediction"], model.predict(new_rows()), atol=1e-9)


@pytest.mark.parametrize("objective", ["binary", "classes", "ordinal", "poisson", "quantiles"])
def test_each_objective_keeps_its_link(objective, answers):
    X, y = people()
    shapes = [*DIRECTIONS, Ordered("grade", [("c", "a"), ("a", "b")]), Interactions([("town", UP), ("grade", "day")])]
    model, labels = {
        "binary": (small("additive", "classification", shapes, threshold=0.3), np.where(y > 0, "it's", "no")),
        "classes": (small("linear", "classification"), np.array(list("xyz"))[np.digitize(y, [-1, 1])]),
        "ordinal": (small("additive", "classification", objective="ordinal"), np.digitize(y, [-1, 1])),
        "poisson": (
            small("additive", constraints=[*DIRECTIONS, Bounded(0, 2)], objective="poisson"),
            y.clip(0).round(),
        ),
        "quantiles": (small("symmetric-trees", objective="quantile", quantiles=[0.1, 0.5, 0.9]), y),
    }[objective]
    found = answers(model.fit(X, labels), new_rows())
    if objective == "quantiles":
        assert list(found) == ["quantile_0.1", "quantile_0.5", "quantile_0.9"]
    if objective in ("poisson", "quantiles"):
        np.testing.assert_allclose(found.squeeze(), model.predict(new_rows()), atol=1e-9)
        return
    assert found.pop("prediction").tolist() == model.predict(new_rows()).tolist()
    assert (
        list(found)[-1] == {"binary": "probability", "classes": "probability_z", "ordinal": "probability_2"}[objective]
    )
    np.testing.assert_allclose(found, model.predict_proba(new_rows())[:, -found.shape[1] :], atol=1e-9)


def test_a_value_on_an_edge_falls_as_in_the_model(answers):
    X, y = people()
    model = small("additive").fit(X[[UP, "down"]], y)
    edges = model.model_.tables[0].bins[0].edges
    on_edges = pd.DataFrame({UP: np.append(edges, np.nextafter(edges, 0)), "down": 3})
    assert len(np.unique(model.predict(on_edges))) > 3
    np.testing.assert_allclose(answers(model, on_edges)["prediction"], model.predict(on_edges), atol=1e-9)


def test_a_table_of_text_and_a_column_of_booleans_are_read():
    X, y = people()
    X = X[[UP, "down"]].assign(smoker=np.where(y > 0, "yes", "no"), zone=np.where(y > 1, "10", "20"))
    model = small("additive").fit(X, y)
    mt_bench.export(model, "m.sql", table="main.data")
    as_text = X.astype(object).fillna("").astype(str)  # as the sqlite3 shell imports a CSV file
    as_guessed = X.assign(smoker=X.smoker == "yes", zone=X.zone.astype(float))
    for table in (as_text, as_guessed):
        np.testing.assert_allclose(in_sqlite(Path("m.sql").read_text(), table)["prediction"], model.predict(X))
    mt_bench.export(model, "m.sql")
    np.testing.assert_allclose(in_duckdb(Path("m.sql").read_text(), as_guessed)["prediction"], model.predict(X))
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        in_sqlite(Path("m.sql").read_text(), X.drop(columns="zone"))


def test_a_large_model_is_refused_with_a_way_out(monkeypatch):
    with pytest.raises(UnsupportedError, match=r"too large.*Slope.*\.onnx.*additive"):
        mt_bench.export(small("lightgbm", constraints=[Slope("down", -1, 0)]).fit(*people()), "m.sql")
    monkeypatch.setattr(graph, "MOST_TERMS", 100)
    with pytest.raises(UnsupportedError, match=r"too large.*\.onnx.*additive"):
        mt_bench.export(small("trees").fit(*people()), "m.sql")
    assert not Path("m.sql").exists()


def test_a_query_that_disagrees_is_not_kept_and_no_other_file_is_replaced(monkeypatch):
    model = small("additive").fit(*people())
    Path("mine.sql").write_text("SELECT 1")
    with pytest.raises(InputError, match="would destroy it"):
        mt_bench.export(model, "mine.sql")
    with pytest.raises(InputError, match=r"--table is for a \.sql file"):
        mt_bench.export(model, "m.onnx", table="t")
    with pytest.raises(InputError, match="Leave one out of --keep"):
        mt_bench.export(model, "m.sql", keep=["Prediction"])

    mt_bench.export(model, "m.sql")
    earlier = Path("m.sql").read_text()
    tests = tables._tests
    monkeypatch.setattr(tables, "_tests", lambda *arguments: tests(*arguments)[1:] or [(True, 0)])
    with pytest.raises(SolverError, match="no file was written"):
        mt_bench.export(model, "m.sql")
    assert Path("m.sql").read_text() == earlier
