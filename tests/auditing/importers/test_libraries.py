"""Other libraries' models: their own answers, honest proofs, and clear refusals."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost
from sklearn import ensemble, linear_model, multioutput, pipeline, preprocessing, tree

import mt_bench
from mt_bench.auditing.importers.opening import import_model
from mt_bench.constraints import Decreasing, Increasing, Ordered
from mt_bench.errors import InputError
from mt_bench.tables.options import ReadingOptions
from mt_bench.workflows.predictors import read_inputs

QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
DEBT = [Increasing("debt")]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def X(rng):
    return pd.DataFrame({"debt": rng.random(200).round(2), "age": rng.integers(20, 70, 200)})


def test_a_special_code_does_not_shrink_a_proof_to_the_audited_range(rng):
    X = pd.DataFrame({"debt": rng.integers(0, 101, 3000) * 1.0, "z": rng.integers(0, 2, 3000) * 1.0})
    y = np.where(X.debt < 20, 50, X.debt // 20 * 10)
    model = lightgbm.LGBMRegressor(n_estimators=1, learning_rate=1, verbose=-1).fit(X, y)
    assert mt_bench.audit(model, X[X.debt >= 25][:50], DEBT, special={"debt": [-9]}).verdict[0] == "refuted"
    found = mt_bench.audit(model, X[X.debt >= 25][:50], DEBT, special={"debt": "-9,20..200"}).iloc[0]
    assert (found.verdict, found.leaves_out) == ("proved", "debt = -9, debt below 20 and debt above 200")


def test_the_numbers_on_either_side_of_a_code_are_compared():
    around = np.nextafter(5.0, [0.0, 9.0])
    text = "tree\nversion=v4\nnum_class=1\nnum_tree_per_iteration=1\nlabel_index=0\nmax_feature_idx=0\n"
    text += "objective=regression\nfeature_names=debt\nfeature_infos=[0:9]\n\nTree=0\nnum_leaves=3\nnum_cat=0\n"
    text += f"split_feature=0 0\nthreshold={around[0]:.17g} 5\ndecision_type=0 0\nleft_child=-1 -2\nright_child=1 -3\n"
    rows = pd.DataFrame({"debt": [6.0, 7.0]})
    for last, verdict in ((2, "proved"), (0, "refuted")):  # the code alone gets 50
        booster = lightgbm.Booster(model_str=f"{text}leaf_value=1 50 {last}\n\n\nend of trees\n")
        assert booster.predict(np.array([[around[0]], [5], [around[1]]])).tolist() == [1, 50, last]
        assert mt_bench.audit(booster, rows, DEBT, special={"debt": [5]}).verdict[0] == verdict
        assert mt_bench.audit(booster, rows, DEBT).verdict[0] == "refuted"


def test_a_proof_of_our_own_model_names_its_codes_and_marks(X):
    table = X.assign(debt=X.debt.mask(X.age < 25, -9).mask(X.age > 65, 99), y=X.debt + X.age / 50)
    options = {"increasing": ["debt", "age"], "special": {"debt": [-9]}, "method": "trees"}
    model = mt_bench.fit(table, "y", reading={"missing": ["99"]}, **options).model
    found = mt_bench.audit(model, X[:10])
    assert found.verdict.tolist() == ["proved"] * 2
    assert found.leaves_out.tolist() == ["debt = -9, 99", "age = 99"]


def test_a_subclass_of_our_own_that_predicts_otherwise_is_not_proved(X):
    class Bent(mt_bench.SymmetricTreesRegressor):
        def predict(self, X):
            return super().predict(X) - 9 * (X["debt"].to_numpy() > 100)

    assert mt_bench.audit(Bent(constraints=DEBT).fit(X, X.debt), X[:10]).verdict[0] == "not refuted"


def test_an_option_that_we_have_not_met_is_named(X):
    model = lightgbm.LGBMRegressor(n_estimators=3, monotone_constraints=[1, 0], verbose=-1, pred_magic=3)
    found = mt_bench.audit(model.fit(X, X.debt), X[:10]).iloc[0]
    assert found.verdict == "not refuted" and "pred_magic" in found.evidence


def test_catboost_numbers_its_directions_among_the_numeric_columns(X, rng, cli):
    X = X.assign(region=rng.choice(["n", "s"], len(X)))[["region", "age", "debt"]]
    model = catboost.CatBoostRegressor(9, cat_features=["region"], monotone_constraints={"debt": 1}, **QUIET)
    model.fit(X, X.debt + X.age).save_model("m.cbm")
    X.to_csv("x.csv", index=False)
    cli("audit m.cbm x.csv --require-proof")
    assert list(pd.read_csv("results/audit.csv").constraint) == ["Increasing(debt)"]


def test_a_sparse_zero_is_a_gap_to_xgboost_and_a_zero_to_lightgbm(rng):
    dense = np.c_[rng.choice(4, 600, p=[0.55, 0.15, 0.15, 0.15]), rng.integers(1, 5, 600)].astype(float)
    X, y = scipy.sparse.csr_matrix(dense), np.where(dense[:, 0] == 0, 5, dense[:, 0])
    model = xgboost.XGBRegressor(n_estimators=9, monotone_constraints=(1, 0)).fit(X, y)
    for form in (model, model.get_booster()):
        found = mt_bench.audit(form, X[:30]).iloc[0]
        assert found.verdict == "refuted"
        assert model.predict(scipy.sparse.csr_matrix(pd.DataFrame(found.rows))) == pytest.approx(found.predictions)
    # These rows have no zero, so only the proof could be misled.
    found = mt_bench.audit(model, X[dense[:, 0] > 0][:30]).iloc[0]
    assert found.verdict == "not refuted" and "sparse" in found.evidence
    model = lightgbm.LGBMRegressor(n_estimators=9, monotone_constraints=[1, 0], verbose=-1).fit(X, y)
    assert mt_bench.audit(model, X[:30]).verdict[0] == "proved"


def test_an_xgboost_file_stops_at_its_best_iteration(X, rng, predicted, cli):
    y = X.debt + rng.normal(size=len(X))
    model = xgboost.XGBRegressor(n_estimators=30, early_stopping_rounds=9)
    model.fit(X[:100], y[:100], eval_set=[(X[100:], y[100:])], verbose=False).save_model("m.json")
    assert predicted("m.json", X).prediction.to_numpy() == pytest.approx(model.predict(X), abs=1e-5)
    model.get_booster().save_model("booster.json")
    assert f"booster[:{model.best_iteration + 1}]" in cli("predict booster.json x.csv")


@pytest.mark.parametrize(
    ("values", "written"),
    [
        ([True, False], None),
        ([True, False], ["TRUE", "FALSE"]),
        (["1.0", "2.0"], None),
        ([1, 2], ["1.0", "2.0"]),
        (["NA", "EU"], None),
        ([" Private", " State"], None),
        (["Private", "State"], [" Private", " State"]),
    ],
)
@pytest.mark.parametrize("library", ["catboost", "lightgbm"])
def test_another_library_gets_categories_as_it_knows_them(X, rng, predicted, library, values, written):
    X["kind"] = pd.Categorical(rng.choice(values, len(X)), values)
    y = X.debt + 3 * (X.kind == values[0])
    if library == "catboost":
        model = catboost.CatBoostRegressor(9, cat_features=["kind"], **QUIET).fit(X, y)
        model.save_model("m")
    else:
        model = lightgbm.LGBMRegressor(n_estimators=9, verbose=-1).fit(X, y)
        model.booster_.save_model("m")
    table = X.assign(kind=X.kind.cat.rename_categories(written or values))
    assert predicted("m", table).prediction.to_numpy() == pytest.approx(model.predict(X), abs=1e-5)


def test_another_letter_case_is_unseen_as_it_is_to_the_library(X, rng, cli):
    X["kind"] = pd.Categorical(rng.choice(["north", "south", "east"], len(X)))
    y = X.kind.cat.codes
    catboost.CatBoostRegressor(9, cat_features=["kind"], **QUIET).fit(X, y).save_model("m.cbm")
    lightgbm.LGBMRegressor(n_estimators=9, verbose=-1).fit(X, y).booster_.save_model("m.txt")
    xgboost.XGBRegressor(n_estimators=3, enable_categorical=True).fit(X, y).save_model("m.json")
    X.assign(kind=X.kind.str.upper()).to_csv("x.csv", index=False)
    assert "compares text exactly" in cli("predict m.cbm x.csv")
    assert "compares text exactly" in cli("predict m.txt x.csv")
    assert "its library refuses" in cli("predict m.json x.csv", 2)


def test_lightgbm_s_lists_are_not_guessed_onto_a_column(rng, cli, predicted):
    X = pd.DataFrame({"cars": rng.integers(3, size=200)})
    X["grade"] = pd.Categorical(rng.integers(1, 4, 200), ordered=True)
    model = lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(X, X.cars + 3 * X.grade.cat.codes)
    model.booster_.save_model("m.txt")
    assert predicted("m.txt", X).prediction.to_numpy() == pytest.approx(model.predict(X))
    pd.DataFrame({"cars": [1, 2], "grade": [2, 1]}).to_csv("x.csv", index=False)
    assert "do not settle it" in cli("predict m.txt x.csv", 2)


def test_a_direction_on_ordered_categories_follows_the_model_s_order(X, rng, cli):
    X["grade"] = pd.Categorical(rng.choice(["low", "mid", "high"], len(X)), ["low", "mid", "high"], ordered=True)
    model = lightgbm.LGBMRegressor(n_estimators=5, monotone_constraints=[0, 0, 1], verbose=-1)
    model.fit(X, X.grade.cat.codes).booster_.save_model("m.txt")
    X.to_csv("x.csv", index=False)
    cli("audit m.txt x.csv --require-proof")
    assert mt_bench.audit(model, X[:20], [Ordered("grade", [("low", "high")])]).verdict[0] == "proved"
    backwards = X.assign(grade=X.grade.cat.reorder_categories(["high", "mid", "low"]))
    assert mt_bench.audit(model, backwards[:20], [Increasing("grade")]).verdict[0] == "refuted"


def test_a_model_that_lists_no_categories_is_not_given_a_guess_for_na(rng, tmp_path):
    X = pd.DataFrame({"region": rng.choice(["NA", "EU", " eu"], 30)})
    model = pipeline.make_pipeline(preprocessing.OneHotEncoder(), linear_model.Ridge()).fit(X, X.region == "NA")
    X.to_csv(path := tmp_path / "x.csv", index=False)
    with pytest.raises(InputError, match="--not-missing NA"):
        read_inputs(import_model(model), path, ReadingOptions())
    assert (
        read_inputs(import_model(model), path, ReadingOptions(not_missing=("NA",)))[1].region.tolist()
        == X.region.tolist()
    )


@pytest.mark.parametrize(
    ("model", "first"),
    [
        (tree.DecisionTreeRegressor(max_depth=3), "proved"),
        (multioutput.MultiOutputRegressor(lightgbm.LGBMRegressor(n_estimators=3, verbose=-1)), "proved"),
        (multioutput.RegressorChain(linear_model.LinearRegression()), "not refuted"),
        (None, "not refuted"),
    ],
)
def test_each_output_gets_a_verdict(X, model, first):
    def both(rows):
        return np.column_stack([rows["debt"], -rows["debt"]])

    X = X[["debt"]]
    found = mt_bench.audit(both if model is None else model.fit(X, both(X)), X[:20], DEBT)
    assert list(zip(found.output, found.verdict, strict=True)) == [("output 0", first), ("output 1", "refuted")]


def test_rankers_are_proved_on_their_scores(X):
    y, queries = (4 * X.debt).astype(int), np.arange(len(X)) // 20
    for model in (
        lightgbm.LGBMRanker(n_estimators=3, monotone_constraints=[1, 0], verbose=-1).fit(X, y, group=[20] * 10),
        xgboost.XGBRanker(n_estimators=3, monotone_constraints=(1, 0)).fit(X, y, qid=queries),
        catboost.CatBoostRanker(3, loss_function="QueryRMSE", monotone_constraints=[1, 0], **QUIET).fit(
            X, y, group_id=queries
        ),
    ):
        assert mt_bench.audit(model, X[:10]).verdict.tolist() == ["proved"]


@pytest.mark.parametrize(
    "model",
    [
        lightgbm.LGBMRegressor(),
        xgboost.XGBClassifier(),
        xgboost.Booster(),
        catboost.CatBoostRegressor(),
        catboost.CatBoost(),
        ensemble.RandomForestRegressor(),
        multioutput.MultiOutputRegressor(linear_model.Ridge()),
        linear_model.Ridge(),
        mt_bench.SymmetricTreesRegressor(),
        "model.txt",
    ],
    ids=lambda model: type(model).__name__,
)
def test_what_is_not_a_fitted_model_is_refused(X, model):
    with pytest.raises(InputError, match="fitted"):
        mt_bench.audit(model, X, DEBT)


def test_classifiers_without_one_output_to_bind_are_refused(X):
    labels = np.column_stack([X.debt > 0.5, X.age > 40]).astype(int)
    for model in (
        xgboost.XGBClassifier(n_estimators=2),
        catboost.CatBoostClassifier(2, loss_function="MultiLogloss", **QUIET),
        tree.DecisionTreeClassifier(),
        multioutput.MultiOutputClassifier(tree.DecisionTreeClassifier()),
        multioutput.ClassifierChain(tree.DecisionTreeClassifier()),
    ):
        with pytest.raises(InputError, match="several labels"):
            mt_bench.audit(model.fit(X, labels), X, DEBT)
    with pytest.raises(InputError, match="more than two classes"):
        mt_bench.audit(xgboost.XGBClassifier(n_estimators=2).fit(X, X.age % 3), X, DEBT)
    with pytest.raises(InputError, match="not one for each"):
        mt_bench.audit(lambda rows: 1.0, X, DEBT)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_any_table_with_names_is_read_by_name(X, convert):
    model = lightgbm.LGBMRegressor(n_estimators=5, monotone_constraints=[1, -1], verbose=-1)
    model.fit(convert(X), X.debt - X.age / 50)
    swapped = convert(X[["age", "debt"]])
    assert import_model(model.booster_).predict(swapped) == pytest.approx(model.predict(X))
    for form in (model, model.booster_):
        found = mt_bench.audit(form, swapped)
        assert dict(zip(found.constraint, found.verdict, strict=True)) == {
            "Increasing(debt)": "proved",
            "Decreasing(age)": "proved",
        }
    opaque = linear_model.Ridge().fit(convert(X), X.debt)
    assert mt_bench.audit(opaque, swapped, [Decreasing("debt")]).verdict[0] == "refuted"


@pytest.mark.parametrize("library", ["xgboost", "histogram"])  # LightGBM takes none
def test_a_model_fitted_on_polars_categories_is_proved(X, rng, library):
    grades = pl.Series(rng.choice(["c", "a", "b"], len(X)), dtype=pl.Enum(["c", "a", "b"]))
    table = pl.from_pandas(X).with_columns(grade=grades)
    model = {
        "xgboost": xgboost.XGBRegressor(n_estimators=5, enable_categorical=True),
        "histogram": ensemble.HistGradientBoostingRegressor(max_iter=5),
    }[library].fit(table, grades.to_physical().to_numpy() * 1.0)
    found = mt_bench.audit(model, table[:30], [Ordered("grade", [("c", "a"), ("a", "b")])])
    assert found.verdict[0] == "proved"
    found = mt_bench.audit(model, table[:30], [Ordered("grade", [("b", "c")])]).iloc[0]
    rows = pl.DataFrame(found.rows).cast(dict(table.schema))
    assert model.predict(rows) == pytest.approx(found.predictions)


def test_a_function_of_polars_tables_is_asked_with_polars_tables(X):
    table = pl.from_pandas(X).with_columns(grade=pl.lit("a", pl.Enum(["b", "a"])), day=pl.date(2024, 1, 25))

    def predict(rows):
        assert rows.schema["grade"] == table.schema["grade"] and rows.schema["day"] == pl.Date
        return rows.select(-pl.col("debt")).to_series()

    assert mt_bench.audit(predict, table[:20], DEBT).verdict[0] == "refuted"
