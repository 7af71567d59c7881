"""A guaranteed Slope in ONNX."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import mt_bench
from mt_bench.auditing.importers.exported import feed_of
from mt_bench.constraints import DIDI, Bounded, Increasing, Slope

LEVELS = pd.CategoricalDtype(["low", "fair", "good", "top"], ordered=True)
RNG = np.random.default_rng(0)
X = pd.DataFrame({"price": RNG.uniform(0, 100, 300), "size": RNG.integers(9, size=300) * 1.0})
X["level"] = pd.Categorical.from_codes(RNG.integers(4, size=300), dtype=LEVELS)
X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(300, size=300), unit="D")
X["town"] = RNG.choice(["York", "Rio"], 300)
Y = 4 * np.sin(X.price / 12) + X["size"] / 2 + X.level.cat.codes + X.day.dt.month / 4 + 2 * (X.town == "Rio")
GAPS = X.mask(RNG.random(X.shape) < 0.1)
GAPS.loc[::7, "size"] = -9
SMALL = {"n_folds": 2, "max_trees": 10, "depth": 3, "learning_rate": 0.5, "random_state": 0}


def from_file(model, table):
    """The prediction or the probability, from ONNX Runtime itself."""
    feed = feed_of(model.schema_, model.frozen().rows_of(table))
    return onnxruntime.InferenceSession("m.onnx").run(None, feed)[-1]


def export_and_compare(model, table):
    mt_bench.export(model, "m.onnx")
    expected = model.predict_proba(table)[:, 1] if hasattr(model, "classes_") else model.predict(table)
    np.testing.assert_allclose(from_file(model, table), expected, atol=1e-10)


@pytest.mark.parametrize("trained_on", [X, GAPS], ids=["filled", "states"])
@pytest.mark.parametrize(
    "slopes",
    [
        [Slope("size", 0.1, 0.3)],
        [Slope("day", high=0.002)],
        [Slope("level", 0.2, 0.5, within=(0.5, 7))],
        [Slope("price", -0.02, 0.02, within=(20, 60)), Slope("price", 0.1, within=(80, None))],
        pytest.param([Slope("price", -0.05), Slope("level", 0, 0.5), Slope("size", 0.6)], marks=pytest.mark.slow),
    ],
    ids=["codes", "date", "levels", "ranges", "three"],
)
def test_the_file_predicts_as_the_model_does(slopes, trained_on):
    model = mt_bench.SymmetricTreesRegressor(constraints=slopes, **SMALL).fit(trained_on, Y, special={"size": [-9]})
    export_and_compare(model, GAPS)
    assert from_file(model, GAPS[:1]).shape == (1,)
    graph = onnx.load("m.onnx")
    onnx.checker.check_model(graph, full_check=True)
    assert [node.op_type for node in graph.graph.node].count("Scan") == 1  # the trees are in the file once


def test_a_table_without_numbers_and_a_batch_without_rows():
    table = GAPS[["level", "town"]]
    model = mt_bench.SymmetricTreesRegressor(constraints=[Slope("level", 0, 0.5)], **SMALL).fit(table, Y)
    export_and_compare(model, table)
    nothing = {name: np.array([], object) for name in table}
    assert onnxruntime.InferenceSession("m.onnx").run(None, nothing)[0].shape == (0,)


@pytest.mark.parametrize("case", ["squared_error", "poisson", "quantile", "probability", "logit"])
def test_the_file_itself_keeps_the_slope_on_each_scale(case):
    limit = Slope("price", -0.004, 0.002, within=(10, None), scale="logit" if case == "logit" else "probability")
    if case in ("probability", "logit"):
        model = mt_bench.SymmetricTreesClassifier(constraints=[limit], **SMALL).fit(GAPS, Y.gt(Y.median()))
    else:
        model = mt_bench.SymmetricTreesRegressor(constraints=[limit], objective=case, **SMALL).fit(GAPS, Y.clip(0))
    export_and_compare(model, GAPS)
    prices = np.linspace(10, 150, 141)
    probes = GAPS.iloc[np.repeat(np.arange(10), len(prices))].assign(price=np.tile(prices, 10))
    answers = from_file(model, probes).reshape(10, len(prices), -1)
    if case == "logit":
        answers = np.log(answers / (1 - answers))
    slopes = np.diff(answers, axis=1)
    assert slopes.min() >= -0.004 - 1e-12
    assert slopes.max() == pytest.approx(0.002)  # the labels rise far faster


@pytest.mark.slow
def test_a_fair_blend_with_two_slopes_is_exported_and_proved():
    slopes = [Slope("price", -0.005, 0.005), Slope("size", high=0.05, within=(2, 6))]
    constraints = [*slopes, Increasing("size"), DIDI("town", scale="probability"), Bounded(0.05, 0.9)]
    table = GAPS.assign(town=X.town)
    network = mt_bench.MonotoneNetworkClassifier(recipes=["smooth"], max_steps=60)
    members = [mt_bench.SymmetricTreesClassifier(**SMALL), network]
    model = mt_bench.BlendClassifier(constraints=constraints, members=members, n_folds=2, random_state=0)
    model.fit(table, Y.gt(Y.median()))
    export_and_compare(model, table)
    assert mt_bench.audit(model, table[:20], slopes).verdict.tolist() == ["proved", "proved"]
