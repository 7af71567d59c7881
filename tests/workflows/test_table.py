from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mt_bench
from mt_bench._utils import console
from mt_bench.cli import main
from mt_bench.errors import InputError


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.random(200).round(3), "group": rng.choice(["a", "b"], 200)})
    return rows.assign(y=(np.sin(3 * rows.x) + (rows.group == "a")).round(3))


def test_fitting_a_frame_prints_and_writes_nothing(table, capfd):
    before = table.copy()
    result = mt_bench.fit(table, "y", increasing=["x"], method="trees")
    assert result.figures["max_violation"] == 0 < result.baseline["max_violation"]
    assert result.baseline["test_mse"] < result.figures["test_mse"]  # the data breaks the constraint
    assert tuple(capfd.readouterr()) == ("", "")
    assert list(Path().iterdir()) == []
    pd.testing.assert_frame_equal(table, before)


def test_the_function_and_the_command_give_the_same_model(table, empty_store):
    table.to_csv("table.csv", index=False)
    flags = ["--target=y", "--increasing=x", "--method=trees", "--seed=3", "--no-report", "--set", "trees.max_iter=7"]
    assert main(["fit", "table.csv", "--model=model.mtb", *flags]) == 0
    expected = mt_bench.load_model("model.mtb").predict(table)
    for data in (table, "table.csv"):
        result = mt_bench.fit(data, "y", increasing="x", method="trees", seed=3, settings={"trees.max_iter": 7})
        np.testing.assert_array_equal(result.model.predict(table), expected)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"target": None}, "column to predict"),
        ({"increasing": ["z"]}, "'z'"),
        ({"method": "tres"}, "trees"),
        ({"method": "trees", "settings": {"trees.depth": 3}}, "depth"),
        ({"reading": {"seperator": ";"}}, "separator"),
        ({"problem": "ranking"}, "regression"),
    ],
)
def test_a_bad_argument_is_named(table, arguments, cause):
    with pytest.raises(InputError, match=cause):
        mt_bench.fit(table, **{"target": "y"} | arguments)


def test_the_default_is_the_blend_and_is_measured_against_lightgbm(table, capsys):
    result = mt_bench.fit(table, "y", increasing="x", listener=console)
    alone = mt_bench.fit(table, "y", increasing="x", method="lightgbm")
    assert (result.method, result.figures["max_violation"], alone.yardstick) == ("blend", 0, {})
    assert result.yardstick["test_mse"] == alone.figures["test_mse"]
    printed, ratio = capsys.readouterr().out, result.figures["test_mse"] / alone.figures["test_mse"]
    assert f"The loss of blend is {ratio:.3f} (" in printed
    assert "[2/2] monotone-net" in printed and "loss in the inner folds" in printed


def test_a_setting_chooses_no_method(table):
    settings = ["mt-guaranteed.n_iter=2", "mt-guaranteed.n_members=1", "mt-guaranteed.n_settling=0"]
    with pytest.raises(InputError, match="--method"):
        mt_bench.fit(table, "y", increasing="x", settings=settings)
    result = mt_bench.fit(table, "y", increasing="x", method="mt-guaranteed", settings=settings)
    assert (result.method, result.model.n_iter) == ("mt-guaranteed", 2)


def test_a_saved_classifier_teaches_whichever_class_is_positive(table):
    table["y"] = np.where(table.y > 1, "high", "low")
    teacher = mt_bench.fit(table, "y", method="trees", positive="high", save_to="teacher.mtb").model
    settings = {"mt-distilled.teacher": "teacher.mtb", "mt-distilled.max_steps": 300}
    student = mt_bench.fit(table, "y", method="mt-distilled", positive="low", settings=settings).model
    assert np.mean(student.predict(table) == teacher.predict(table)) > 0.9
