"""What `fit` tells of shapes: their cost, the one at fault, turning points, and outliers."""

import html
import re
import shlex
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import mt_bench
from mt_bench._utils.resampling import Estimate
from mt_bench.cli import main
from mt_bench.constraints import Bounded, Concave, Convex, Increasing, Valley
from mt_bench.errors import InputError
from mt_bench.workflows.fit.shape_costs import is_clear_and_material

QUICK = {"method": "symmetric-trees", "settings": {"symmetric-trees.n_folds": 2}}


def simulated(seed=0, n_rows=1000):
    """The target is concave in a, peaks at b = 6, and rises with c."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(0, 10, (n_rows, 3)).round(2), columns=["a", "b", "c"])
    truth = 2 * np.sqrt(table["a"]) - np.abs(table["b"] - 6) + 0.3 * table["c"]
    return table.assign(y=truth + rng.normal(0, 0.5, n_rows))


@pytest.mark.parametrize(
    ("ratio", "constants_ratio", "expected"),
    [
        (Estimate(1.2, 1.1, 1.3), 10, True),
        (Estimate(1.2, 0.9, 1.5), 10, False),  # not clear
        (Estimate(1.02, 1.01, 1.03), 10, False),  # not material
        (Estimate(1.02, 1.01, 1.03), 1.05, True),  # but it is where the model gains only 5%
        (Estimate(1.002, 1.001, 1.003), 1.0001, False),  # a model that has learnt nothing
        (Estimate(np.nan), 10, False),
    ],
)
def test_a_cost_must_be_clear_and_material(ratio, constants_ratio, expected):
    assert is_clear_and_material(ratio, constants_ratio) == expected


@pytest.mark.slow
def test_the_cost_is_against_a_fit_with_the_other_constraints_and_changes_no_model():
    table = simulated()
    common = {"increasing": "c", "constraints": [Bounded(high=8)], **QUICK}
    shaped = mt_bench.fit(table, "y", concave="a", peak="b", **common)
    plain = mt_bench.fit(table, "y", **common)
    unmeasured = mt_bench.fit(table, "y", concave="a", peak="b", shape_cost=False, **common)

    cost = shaped.shape_cost
    assert cost["loss_with"] == pytest.approx(shaped.figures["test_mse"])
    assert cost["loss_without"] == pytest.approx(plain.figures["test_mse"])
    assert cost["low"] < cost["ratio"] == pytest.approx(cost["loss_with"] / cost["loss_without"])
    assert cost["ratio"] < cost["high"]
    assert shaped.contradicted == []
    assert plain.shape_cost == unmeasured.shape_cost == unmeasured.without_shapes == {}
    np.testing.assert_array_equal(shaped.model.predict(table), unmeasured.model.predict(table))


@pytest.mark.slow
def test_the_false_shape_among_true_ones_is_named():
    result = mt_bench.fit(simulated(), "y", concave="a", valley="b", convex="c", **QUICK)
    assert result.contradicted == [Valley("b")]
    (warning,) = [note for note in result.notes if note.startswith("Warning")]
    assert "the data contradict Valley(b):" in warning


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(1, 6))
def test_true_shapes_raise_no_alarm(seed):
    assert mt_bench.fit(simulated(seed), "y", concave="a", peak="b", profile="quick").contradicted == []


@pytest.mark.slow
def test_a_fit_that_the_budget_cut_short_blames_no_shape():
    result = mt_bench.fit(simulated(), "y", valley="b", convex="a", settings={"blend.time_budget": 1e-3})
    assert result.shape_cost
    assert result.contradicted == []


@pytest.mark.slow
def test_the_terminal_the_report_and_mlflow_all_tell(capsys):
    table = simulated()
    table["y"] -= 6 * np.sqrt(table["a"]) - table["a"] ** 2 / 5  # now it is convex in a
    table.to_csv("data.csv", index=False)
    assert main(["fit", "data.csv", "--target=y", "--concave=a", "--peak=b", "--profile=quick", "--report=r.html"]) == 0
    said = capsys.readouterr().out
    page = html.unescape(Path("r.html").read_text())
    for text in (said, page):
        assert text.count("he data contradict Concave(a):") == 1
        assert "The cost of Peak(b) and Concave(a)" in text
    point = re.search(r"Peak\(b\) turns at ([\d.]+),", said)[1]
    assert float(point) == pytest.approx(6, abs=0.7)
    assert f"turns at {point}," in page
    assert f'"turning point: {point}"' in page  # the mark on its curve

    metrics = mlflow.get_run(re.search(r"as run (\w+)", said)[1]).data.metrics
    assert metrics["shape_cost_ratio"] == pytest.approx(metrics["test_mse"] / metrics["without_shapes_test_mse"])
    assert 1 < metrics["shape_cost_low"] < metrics["shape_cost_high"]


@pytest.mark.slow
@pytest.mark.filterwarnings("error::mt_bench.training.outliers.OutlierWarning")
def test_outliers_get_one_plain_warning_whose_advice_works():
    table = simulated()
    table["y"] += table["c"] ** 2
    table.loc[:9, "c"] = 5000
    notes = mt_bench.fit(table, "y", convex="c", valley="b", **QUICK).notes  # the search for the fault refits it
    (warning,) = [note for note in notes if "left out of training" in note]
    (advice,) = shlex.split(re.search(r"write --convex (\S+), or `within: \[null, ", warning)[1])

    result = mt_bench.fit(table, "y", convex=advice, shape_cost=False, **QUICK)
    assert not [note for note in result.notes if "left out of training" in note]
    assert result.model.predict(table[:10]).max() < 2 * table["y"].max()


def test_a_curvatures_flag_takes_a_range():
    table = simulated(n_rows=50).rename(columns={"b": "b=1"})
    flags = {"increasing": "c", "concave": ["a=..4.5", "b=1"], "convex": "A = 4.5..", "method": "mt-adaptive"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mt_bench.workflows.fit.fitter.Fitter.run", lambda fitter: fitter.table.constraints)
        constraints = mt_bench.fit(table, "y", **flags)
    ranged = (Concave("a", within=(None, 4.5)), Concave("b=1"), Convex("a", within=(4.5, None)))
    assert constraints == (Increasing("c"), *ranged)
    with pytest.raises(InputError, match=r"as in age=18\.\.65"):
        mt_bench.fit(table, "y", concave="a=low..high")
