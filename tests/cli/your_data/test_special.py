"""Gaps and special codes, from the command line to a saved model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mt_bench import audit, load_model
from mt_bench.constraints import Increasing
from mt_bench.errors import InputError
from mt_bench.estimators.registry import find_method
from mt_bench.schema.special import Special
from mt_bench.workflows.fit.codes import likely_codes

FIT = "fit rows.csv --target y --increasing months --method trees --no-report --model m.mtb"


@pytest.fixture
def rows():
    """y rises with months. The lowest code has the highest y, and the gap a y in between."""
    rng = np.random.default_rng(0)
    months = rng.choice([*range(21), *[-7, -8, np.nan] * 3], 900)
    y = np.select([months == -8, months == -7, np.isnan(months)], [40, -10, 30], months) + rng.normal(0, 0.5, 900)
    table = pd.DataFrame({"months": months, "z": rng.random(900), "y": y})
    table.to_csv("rows.csv", index=False)
    return table


@pytest.mark.parametrize("how", ["months=-7,-8", "MONTHS=0..20", "*=0..", "file"])
def test_codes_are_states_of_their_own_in_the_saved_model(how, rows, cli):
    task = "{data: rows.csv, target: y, special: {months: [-7, -8]}, constraints: [increasing: months]}"
    Path("task.yaml").write_text(task)
    printed = cli(
        "fit task.yaml --method trees --no-report --model m.mtb" if how == "file" else f"{FIT} --special {how}"
    )
    assert "look like codes" not in printed.out + printed.err
    fresh = pd.DataFrame({"months": [-8, -7, np.nan, 2, 18], "z": 0.5})
    assert load_model("m.mtb").predict(fresh) == pytest.approx([40, -10, 30, 2, 18], abs=1.5)
    fresh.to_csv("fresh.csv", index=False)
    cli("predict m.mtb fresh.csv --output out.csv")
    assert pd.read_csv("out.csv").prediction.to_numpy() == pytest.approx(load_model("m.mtb").predict(fresh))
    cli("audit m.mtb rows.csv --max-violation 0")


def test_fit_points_out_a_likely_code(rows, cli):
    printed = cli(FIT)
    assert "--special months=-8,-7" in " ".join((printed.out + printed.err).split())


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([*range(14), 96, 98, 98], [96, 98]),
        ([*range(18, 90), 999, 999, 999], [999]),
        ([*range(-3, 20)] * 3, []),
        ([*range(100)] * 3, []),
        (np.linspace(-2, 2, 50), []),
    ],
)
def test_only_numbers_that_stand_apart_look_like_codes(values, codes):
    assert likely_codes(np.array(values, float)) == codes


def test_no_code_is_probed_as_a_number(rows):
    seen = []

    def model(table):
        seen.append(table.months.to_numpy())
        return np.where(table.months.isin([-8, 10]), 99.0, table.months.fillna(0))

    X = rows.drop(columns="y").dropna()
    assert audit(model, X, [Increasing("months")]).max_violation[0] > 50
    assert -6 in np.concatenate(seen)
    seen.clear()
    assert audit(model, X, [Increasing("months")], special={"months": [-7, -8, 10]}).max_violation[0] == 0
    assert not np.isin(np.concatenate(seen), range(-6, 0)).any()


def test_a_code_is_in_no_statistic_of_its_column(rows):
    model = find_method("trees").build("regression", [], {}, 0).fit(rows[["months"]], rows.y, special={"months": "0.."})
    assert (model.schema_["months"].low, model.schema_["months"].fill) == (0, rows.months[rows.months >= 0].median())


@pytest.mark.parametrize(
    ("flag", "message"),
    [("month=-7", "Did you mean 'months'"), ("months=x", "-7,-8"), ("months=50..", "months")],
)
def test_a_bad_declaration_is_refused(flag, message, rows, cli):
    assert message in cli(f"{FIT} --special {flag}", 2).err


@pytest.mark.parametrize("given", ["", "1..2..3", "7..0", "nan", {"a": 1}])
def test_unreadable_codes(given):
    with pytest.raises(InputError):
        Special.parse(given, "x")
