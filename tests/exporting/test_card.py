"""The workbook of an additive model, read as a person would read it."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

import mt_bench
from mt_bench.constraints import Increasing, Interactions
from mt_bench.errors import InputError, UnsupportedError

CONSTRAINTS = [Increasing("debt"), Interactions([("debt", "=town")])]


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.gamma(2, 100, 1500).round(), "=town": rng.choice(["=1+1", "York", "Rio"], 1500)})
    score = X.debt / 200 * (1 + (X["=town"] == "Rio")) - 2
    X.loc[::10, "debt"] = np.nan
    X.loc[::13, "debt"] = -9
    return X, score, rng


def holds(label, value):
    """Whether a bin, as the card spells it, has this value."""
    for part in label.split("; "):
        if isinstance(value, str):
            found = part == value
        elif np.isnan(value):
            found = part.startswith("missing")
        elif value == -9:
            found = part == "code -9"
        else:
            ends = re.fullmatch(r"(?:([\d.]+) (?:to |and over))?(?:under ([\d.]+))?", part)
            found = ends and float(ends[1] or "-inf") <= value < float(ends[2] or "inf")
        if found:
            return True
    return False


def entries_of(card, row, name):
    """The base, and the row's entry in each table."""

    def is_of_row(line):
        return all(map(holds, line.bin.split(" × "), row[line.feature.split(" × ")]))

    entries = [card[name][0], *(card[name][line.Index] for line in card[1:].itertuples() if is_of_row(line))]
    assert len(entries) == card.feature.nunique()
    return np.array(entries)


@pytest.mark.parametrize("favourable", [None, "good", "bad"])
def test_points_give_the_odds(rows, favourable):
    X, score, rng = rows
    y = np.where(score + rng.logistic(size=len(X)) > 0, "bad", "good")
    model = mt_bench.AdditiveClassifier(constraints=CONSTRAINTS, positive="bad", favourable=favourable, random_state=0)
    model.fit(X, y, special={"debt": [-9]})
    mt_bench.export(model, "card.xlsx", base_score=500, base_odds=20, points_to_double=40)
    card = pd.read_excel("card.xlsx")
    points = np.array([entries_of(card, row, "points").sum() for _, row in X[:40].iterrows()])
    odds = 20 * 2 ** ((points - 500) / 40)
    chances = model.predict_proba(X)[:, list(model.classes_).index(favourable or "good")]
    np.testing.assert_allclose(odds / (1 + odds), chances[:40])

    york = card[(card.feature == "=town") & card.bin.str.contains("York")].iloc[0]
    is_in_bin = X["=town"].isin(york.bin.split("; "))
    expected = model.predict_proba(X[is_in_bin])[:, 0].mean()
    assert [york.rows, york.actual, york.expected] == pytest.approx(
        [is_in_bin.sum(), (y == "bad")[is_in_bin].mean(), expected]
    )


def test_relativities_multiply_to_the_rate_and_totals_follow_the_exposure(rows):
    X, score, rng = rows
    exposure = rng.uniform(0.1, 2, len(X))
    offset = rng.normal(1, 0.3, len(X))
    claims = rng.poisson(exposure * np.exp(score / 3 + offset))
    model = mt_bench.AdditiveRegressor(constraints=CONSTRAINTS, objective="poisson", random_state=0)
    model.fit(X, claims, exposure=exposure, offset=offset, special={"debt": [-9]})
    mt_bench.export(model, "card.xlsx")
    card = pd.read_excel("card.xlsx")
    rates = [entries_of(card, row, "relativity").prod() for _, row in X[:40].iterrows()]
    np.testing.assert_allclose(rates, model.predict(X[:40]))

    of_debt = card[card.feature == "debt"]
    assert of_debt.relativity[of_debt.weight.idxmax()] == 1
    assert of_debt.weight.sum() == pytest.approx(exposure.sum())
    assert of_debt.weight @ of_debt.actual == pytest.approx(claims.sum())
    assert of_debt.weight @ of_debt.expected == pytest.approx(model.predict(X, exposure, offset=offset).sum())
    assert not any(cell.data_type == "f" for row in openpyxl.load_workbook("card.xlsx")["card"] for cell in row)


@pytest.mark.parametrize("objective", [None, "quantile", "ordinal"])
def test_the_other_objectives_have_a_card_that_passes_its_check(rows, objective):
    X, score, _ = rows
    if objective == "ordinal":
        model = mt_bench.AdditiveClassifier(objective=objective).fit(X, np.digitize(score, [-1, 0]))
    else:
        model = mt_bench.AdditiveRegressor(objective=objective, quantiles=objective and 0.8).fit(X, score)
    assert mt_bench.export(model, "card.xlsx", X).difference < 1e-9
    assert ("points" if objective == "ordinal" else "effect") in pd.read_excel("card.xlsx")


def test_what_has_no_card_or_would_destroy_a_workbook_is_refused(rows):
    X, score, _ = rows
    with pytest.raises(UnsupportedError, match="--method additive"):
        mt_bench.export(mt_bench.ConstantRegressor().fit(X, score), "card.xlsx")
    model = mt_bench.AdditiveRegressor().fit(X, score)
    with pytest.raises(InputError, match="Points are for a classifier"):
        mt_bench.export(model, "card.xlsx", base_score=500)
    X.to_excel("mine.xlsx")
    with pytest.raises(InputError, match="would destroy it"):
        mt_bench.export(model, "mine.xlsx")
