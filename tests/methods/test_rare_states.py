"""Gaps and codes that few rows have."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mt_bench
from mt_bench.constraints import DIDI, Increasing, Slope

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(1000, 3)), columns=["up", "free", "other"])
X["town"] = RNG.choice(list("abc"), 1000)
SIGNAL = 3 * X.up + 1.5 * X.other
LATENT = SIGNAL + RNG.logistic(size=1000)
POSITIVE = LATENT.gt(LATENT.quantile(0.8))
OPTIONS = {"constraints": [Increasing("up")], "n_folds": 3, "random_state": 0}
SMALL = OPTIONS | {"max_trees": 30, "depth": 3}
CODES = {"special": {"free": [-9, -8]}}


def in_state(n_rows, **cells):
    table = X.copy()
    for name, value in cells.items():
        table.loc[: n_rows - 1, name] = value
    return table


@pytest.mark.parametrize(
    "cells",
    [
        {"up": np.nan},
        pytest.param({"free": -9.0}, marks=pytest.mark.slow),
        pytest.param({"up": np.nan, "free": np.nan}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_five_positive_rows_are_followed_part_of_the_way(cells):
    model = mt_bench.BlendClassifier(**OPTIONS).fit(in_state(5, **cells), POSITIVE | (X.index < 5), **CODES)
    assert 0.3 < model.predict_proba(X.assign(**cells))[:, 1].mean() < 0.72


def test_five_usual_rows_stay_near_the_rest():
    labels = POSITIVE.mask(X.index < 5, X.index == SIGNAL[:5].idxmax())
    model = mt_bench.SymmetricTreesClassifier(**SMALL).fit(in_state(5, free=np.nan), labels)
    assert model.predict_proba(X.assign(free=np.nan))[:, 1].mean() == pytest.approx(0.2, abs=0.07)


def test_a_common_code_keeps_its_rate_and_a_rare_one_beside_it_starts_from_that():
    table = in_state(200, free=-9.0)
    table.loc[0, "free"] = -8
    labels = POSITIVE.mask(X.index < 200, X.index % 10 < 7)
    chances = mt_bench.SymmetricTreesClassifier(**SMALL).fit(table, labels, **CODES).predict_proba
    assert chances(table[1:200])[:, 1].mean() == pytest.approx(0.7, abs=0.06)
    assert chances(table[1:200].assign(free=-8))[:, 1].mean() == pytest.approx(0.7, abs=0.08)


@pytest.mark.parametrize(("noise", "least", "most"), [(0.1, 0.9, 1.05), (20, 0.2, 0.7)])
def test_a_number_is_followed_as_far_as_the_noise_allows(noise, least, most):
    effect = 20
    labels = (SIGNAL + noise * np.random.default_rng(1).normal(size=1000)).mask(X.index < 5, SIGNAL + effect)
    model = mt_bench.SymmetricTreesRegressor(**SMALL).fit(in_state(5, free=np.nan), labels)
    found = model.predict(X.assign(free=np.nan)).mean() - model.predict(X[5:]).mean()
    assert least < found / effect < most


def test_other_rows_keep_their_very_predictions(monkeypatch):
    table = in_state(5, up=np.nan)
    shrunk = mt_bench.SymmetricTreesRegressor(**SMALL).fit(table, LATENT).predict(table)
    monkeypatch.setattr(mt_bench.SymmetricTreesRegressor, "shrinks_rare_states", False)
    plain = mt_bench.SymmetricTreesRegressor(**SMALL).fit(table, LATENT).predict(table)
    assert np.flatnonzero(shrunk != plain).tolist() == [0, 1, 2, 3, 4]


@pytest.fixture(scope="module")
def awkward():
    """Rare states of every kind: beside a common gap, beside a common code, and in levels."""
    table = in_state(100, free=-9.0, other=np.nan)
    table["level"] = pd.cut(X.free, 3, labels=["low", "fair", "top"])
    table.loc[100:104, ["up", "level"]] = np.nan
    table.loc[103:108, "free"] = -8
    table.loc[107:110, ["free", "other"]] = [np.nan, 99]
    return table.assign(group=np.where(X.up > 0, "p", "q"))


@pytest.mark.parametrize("case", ["poisson", "quantile", "ordinal", "fair", "slope"])
def test_a_shrunk_model_is_saved_proved_and_exported(case, awkward):
    labels = np.digitize(LATENT, [-2, 2])
    if case == "ordinal":
        model = mt_bench.SymmetricTreesClassifier(**SMALL, objective=case)
    elif case in ("poisson", "quantile"):
        model = mt_bench.SymmetricTreesRegressor(**SMALL, objective=case)
    else:
        further = DIDI("group") if case == "fair" else Slope("free", -0.1, 0.1)
        model = mt_bench.SymmetricTreesRegressor(**SMALL).set_params(constraints=[Increasing("up"), further])
    mt_bench.save_model(model.fit(awkward, labels, special={"free": [-9, -8], "other": [99]}), "m.mtb")
    loaded = mt_bench.load_model("m.mtb")
    assert mt_bench.audit(loaded, awkward[95:115], [Increasing("up")]).verdict.item() == "proved"
    assert mt_bench.export(loaded, "m.onnx", awkward[:120]).difference < 1e-9


def test_a_shift_for_a_number_on_the_scale_is_not_proved():
    fitted = mt_bench.SymmetricTreesRegressor(**SMALL).fit(in_state(5, up=-9.0), LATENT, special={"up": [-9]}).frozen()
    (rare,) = fitted.model_.columns
    damaged = replace(rare, states=replace(rare.states, codes=np.array([0.123])))
    assert mt_bench.audit(fitted, X[:20]).verdict.item() == "proved"
    assert (
        mt_bench.audit(replace(fitted, model_=replace(fitted.model_, columns=(damaged,))), X[:20]).verdict.item()
        != "proved"
    )
