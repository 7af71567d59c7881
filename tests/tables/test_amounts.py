"""Amounts with the name of a currency or a unit are numbers, or the user hears why they are not."""

from pathlib import Path

import pandas as pd
import pytest

from mt_bench.errors import InputError
from mt_bench.schema.columns import Schema
from mt_bench.tables.cells import CellReader
from mt_bench.tables.conforming import Origin
from mt_bench.tables.inference import read_features
from mt_bench.tables.options import ReadingOptions
from mt_bench.tables.reading import read_sheet


def feature(cells):
    """The column as `fit` reads it, and its reader."""
    Path("t.csv").write_text("x;y\n" + "".join(f"{cell};a\n" for cell in cells), encoding="utf-8")
    reader = CellReader(read_sheet(Path("t.csv"), expected=["x"]), ReadingOptions())
    return read_features(reader, ["x"])["x"], reader


def read_by_model_of(training, cells):
    values, reader = feature(training)
    read = Origin.of(reader, "y").read(pd.DataFrame({"x": cells}), Schema.infer(values.to_frame()))
    return read["x"].tolist()


@pytest.mark.parametrize(
    ("cells", "expected", "unit"),
    [
        (["CHF 1,250.50", "chf 7", "-CHF 3.5", "CHF -2", "(CHF 4)"], [1250.5, 7, -3.5, -2, -4], "CHF"),
        (["6.023,09 kr", "12\u00a0kr.", "1.250,- kr", "0"], [6023.09, 12, 1250, 0], "kr"),
        (["Fr. 1'250.–", "Fr. 12.50"], [1250, 12.5], "Fr"),
        (["R$ 1.234,56", "R$5"], [1234.56, 5], "R$"),
        (["1 234,5 zł", "8 zł"], [1234.5, 8], "zł"),
        (["EUR12", "EUR12.50"], [12, 12.5], "EUR"),
        (["12kg", "3kg"], [12, 3], "kg"),
        (["1 year", "2 years"], [1, 2], "years"),
        (["54 m2", "61,5 m²"], [54, 61.5], "m²"),
    ],
)
def test_one_unit_throughout_is_read(cells, expected, unit):
    values, reader = feature(cells)
    assert values.tolist() == expected
    assert reader.notes == [f"'x' holds amounts in {unit}. They were read as numbers."]


def test_a_price_without_cents_is_not_negative():
    assert feature(["12,- €", "3,50 €"])[0].tolist() == [12, 3.5]


@pytest.mark.parametrize(
    "cells",
    [
        ["CHF 12.50", "EUR 3.20"],
        ["CHF 12.50", "CHF 3", "$4"],
        ["USD 15", "USD 16", "1200"],
        ["500 g", "2 kg"],
        ["5 mW", "5 MW"],
        ["2 years", "3 years", "10+ years"],
        ["$5k", "$1.2M"],
        ["€1.2m", "€3.4m"],
        ["3 bushels", "4 bushels"],
        ["XYZ 1,250.50", "XYZ 3.00"],
    ],
)
def test_other_amounts_stay_categories_with_a_note(cells):
    values, reader = feature(cells)
    assert values.tolist() == cells
    assert "looks like amounts" in reader.notes[0]


@pytest.mark.parametrize(
    "cells",
    [["A12", "A13"], ["12A", "12B"], ["CAD101", "CAD102"], ["12g", "14g"], ["E11.9", "E10.1"], ["Zone 1", "Zone 2"]],
)
def test_codes_stay_categories_without_a_note(cells):
    values, reader = feature(cells)
    assert (values.tolist(), reader.notes) == (cells, [])


@pytest.mark.parametrize(
    ("cells", "message"), [(["1", "2", "3 kg"], "mixes kg and bare"), (["CHF 1", "CHF 2", "ask"], "Row 4 .*'ask'")]
)
def test_a_stray_cell_among_numbers_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        feature(cells)


def test_a_model_takes_its_own_unit_or_plain_numbers():
    assert read_by_model_of(["CHF 1.50", "CHF 9"], ["CHF 2.50", "3", 4]) == [2.5, 3, 4]


@pytest.mark.parametrize(
    ("training", "cell"), [(["CHF 1", "CHF 9"], "EUR 2"), (["$1", "$9"], "€2"), (["1", "9"], "2 kg")]
)
def test_a_model_refuses_another_unit(training, cell):
    with pytest.raises(InputError, match="but the model learnt"):
        read_by_model_of(training, [cell])


def test_a_model_that_learnt_amounts_as_categories_still_finds_them():
    table = pd.DataFrame({"x": ["CHF 1,250.50", "CHF 7.00"]})
    assert Origin("y", ReadingOptions()).read(table, Schema.infer(table))["x"].tolist() == table["x"].tolist()
