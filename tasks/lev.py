"""Lecturer evaluation: an overall grade from four others, scored as a number. Data: A. Ben-David."""

import pandas as pd

from mt_bench.datasets.sources import BEN_DAVID, directions, field_tasks
from mt_bench.datasets.task import DataFile

FILE = DataFile("lev.csv", "d246c49a2e0a154ff6fd72823afb683989e560038b857206c9bc53f102091650", BEN_DAVID)


def read() -> list[pd.DataFrame]:
    return [pd.read_csv(FILE.fetch())]


CONSTRAINTS = directions(["In1", "In2", "In3", "In4"])
TASKS = field_tasks("lev", "regression", "Lecturer evaluation", (FILE,), read, "Out1", CONSTRAINTS)
