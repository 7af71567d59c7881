"""`audit` of other libraries' files, its verdicts, and `export`."""

import pickle
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import xgboost


@pytest.fixture
def table():
    """Also in t.csv, whose columns are in another order than the models'."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"up": rng.random(200).round(3), "wavy": rng.random(200).round(3)})
    X["town"] = pd.Categorical(rng.choice(["York", "Köln", "Rio"], 200))
    y = X.up + np.sin(9 * X.wavy) + (X.town == "Rio")
    X.loc[::11, "wavy"] = np.nan
    X.assign(y=y).iloc[:, ::-1].to_csv("t.csv", index=False)
    return X, y


def saved(name, X, y):
    """A model that rises in `up`, written to a file of that name."""
    if name == "lightgbm.txt":
        model = lightgbm.LGBMRegressor(n_estimators=9, monotone_constraints=[1, 0, 0], verbose=-1).fit(X, y)
        model.booster_.save_model(name)
    elif name.startswith("xgboost"):
        model = xgboost.XGBRegressor(n_estimators=9, monotone_constraints=(1, 0, 0), enable_categorical=True)
        model.fit(X, y).save_model(name)
    else:
        options = {"verbose": 0, "allow_writing_files": False, "cat_features": ["town"], "one_hot_max_size": 9}
        model = catboost.CatBoostRegressor(9, depth=3, monotone_constraints={"up": 1}, **options).fit(X, y)
        model.save_model(name, format=name.partition(".")[2])
    return model


@pytest.mark.parametrize("name", ["lightgbm.txt", "xgboost.json", "xgboost.ubj", "catboost.cbm", "catboost.json"])
def test_a_booster_s_file_is_proved_and_refuted(cli, table, name):
    model = saved(name, *table)
    directions = "--increasing up" if name.startswith("xgboost") else ""  # whose files leave them out
    assert "every constraint is proved" in cli(f"audit {name} t.csv --require-proof {directions}").out
    out = cli(f"audit {name} t.csv --require-proof --increasing up,wavy", 1).out
    assert "[1/2]" in out and "Failed: refuted" in out
    assert pd.read_csv("results/audit.csv")["verdict"].tolist() == ["proved", "refuted"]
    pair = pd.read_csv("results/counter-examples.csv").astype({"town": table[0].town.dtype})
    before, after = answers = model.predict(pair[list(table[0])])
    assert pair["wavy"][0] < pair["wavy"][1] and before > after
    np.testing.assert_allclose(pair["model_output"], answers, rtol=1e-6)


def test_categories_that_xgboost_cut_short_are_not_guessed(cli, table):
    saved("xgboost.json", *table)
    table[0].query("town != 'Rio'").to_csv("t.csv", index=False)
    assert "not ASCII" in cli("audit xgboost.json t.csv --increasing up", 2).err


@pytest.mark.parametrize("name", ["lightgbm.txt", "xgboost.json", "catboost.cbm"])
def test_a_file_that_is_cut_short_is_refused(cli, table, name):
    saved(name, *table)
    Path(name).write_bytes(Path(name).read_bytes()[:1500])
    assert "does not load" in cli(f"audit {name} t.csv --increasing up", 2).err


def test_a_pickle_is_not_loaded_and_the_message_says_how_to(cli, table):
    Path("m.bin").write_bytes(pickle.dumps(saved("lightgbm.txt", *table)))
    assert "joblib.load" in cli("audit m.bin t.csv", 2).err


def test_an_onnx_tree_ensemble_is_proved(cli, table):
    nodes = {"treeids": [0] * 3, "nodeids": [0, 1, 2], "featureids": [0] * 3, "values": [0.5, 0.0, 0.0]}
    nodes |= {"modes": ["BRANCH_LT", "LEAF", "LEAF"], "truenodeids": [1, 0, 0], "falsenodeids": [2, 0, 0]}
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": [1.0, 2.0]}
    given = {f"nodes_{key}": values for key, values in nodes.items()}
    given |= {f"target_{key}": values for key, values in leaves.items()}
    stump = onnx.helper.make_node("TreeEnsembleRegressor", ["X"], ["y"], domain="ai.onnx.ml", n_targets=1, **given)
    ends = ([onnx.helper.make_tensor_value_info(name, 1, [None, width])] for name, width in (("X", 2), ("y", 1)))
    versions = [onnx.helper.make_opsetid("ai.onnx.ml", 1), onnx.helper.make_opsetid("", 15)]
    graph = onnx.helper.make_graph([stump], "stump", *ends)
    onnx.save(onnx.helper.make_model(graph, opset_imports=versions, ir_version=8), "m.onnx")
    assert "2 unnamed columns" in cli("audit m.onnx t.csv --increasing up", 2).err
    table[0][["up", "wavy"]].to_csv("t.csv", index=False)
    cli("audit m.onnx t.csv --increasing up --require-proof")
    assert "refuted" in cli("audit m.onnx t.csv --decreasing up --require-proof", 1).out


def test_an_exported_model_predicts_alike_and_carries_its_constraints(cli, table):
    cli("fit t.csv --target y --increasing up --method trees --model m.mtb --no-report")
    cli("audit m.mtb t.csv --require-proof")
    assert "Wrote m.onnx" in cli("export m.mtb --output m.onnx").out
    for name in ("mtb", "onnx"):
        cli(f"predict m.{name} t.csv --output {name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv("onnx.csv"), pd.read_csv("mtb.csv"))
    # The graph is more than a tree ensemble, so it is searched and not read.
    assert "no proof of" in cli("audit m.onnx t.csv --require-proof", 1).out
    assert pd.read_csv("results/audit.csv")["verdict"].tolist() == ["not refuted"]
    kept = Path("m.mtb").read_bytes()
    cli("export m.mtb --output m.mtb", 2)
    assert Path("m.mtb").read_bytes() == kept
