"""Plain and formatted numbers take different routes, which must meet again in the right rows."""

import numpy as np
import pandas as pd
import pytest

from mt_bench.tables import amounts
from mt_bench.tables.spellings import read_numbers

NUMBERS = [
    ("+.5", 0.5),
    ("$1,234.50", 1234.5),
    (None, np.nan),
    ("(12 kg)", -12),
    ("1e3", 1000),
    ("$1,234.50", 1234.5),
    ("12.-", 12),
    ("12-", -12),
    ("1,23,456", 123456),
    ("1,23", np.nan),
    ("25 %", 0.25),
    ("north", np.nan),
    ("∞", np.inf),
]


@pytest.mark.parametrize(("decimal", "marks"), [(".", ".,"), (",", ",.")])
def test_a_mixed_column_keeps_each_number_in_its_row(decimal, marks):
    cells, expected = zip(*NUMBERS, strict=True)
    text = pd.Series(cells, dtype="str").str.translate(str.maketrans(".,", marks))
    text = pd.concat([text[5:], text[:5]])  # in two blocks, as a long file is
    numbers = read_numbers(text, decimal)
    np.testing.assert_array_equal(numbers.sort_index(), expected)


def test_every_listed_currency_and_unit_is_recognised():
    names = (amounts._CURRENCY_NAMES + amounts._UNIT_NAMES).split()
    text = pd.Series([f"12 {name}" for name in names], dtype="str")
    assert read_numbers(text, ".").tolist() == [12] * len(names)
    assert len(amounts.unit_names(text)) == len(names)
