"""Employee selection: an overall grade from four others, scored as a number. Data: A. Ben-David."""

import pandas as pd

from mt_bench.datasets.sources import BEN_DAVID, directions, field_tasks
from mt_bench.datasets.task import DataFile

FILE = DataFile("esl.csv", "81116d9114e60c68d0ae6ef9e8e480b0fb9ea84bb7e2a03dd920ddaab26841c3", BEN_DAVID)


def read() -> list[pd.DataFrame]:
    return [pd.read_csv(FILE.fetch())]


CONSTRAINTS = directions(["in1", "in2", "in3", "in4"])
TASKS = field_tasks("esl", "regression", "Employee selection", (FILE,), read, "out1", CONSTRAINTS)
