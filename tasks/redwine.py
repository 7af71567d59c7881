"""Red wine quality, in balanced classes. Data: UCI Machine Learning Repository."""

import pandas as pd

from mt_bench.constraints import ClassBalance
from mt_bench.datasets.sources import DETASSIS, population_task
from mt_bench.datasets.task import DataFile

FILE = DataFile("winequality-red.csv", "4a402cf041b025d4566d954c3b9ba8635a3a8a01e039005d97d6a710278cf05e", DETASSIS)


def read() -> pd.DataFrame:
    return pd.read_csv(FILE.fetch(), sep=";")


TASKS = [population_task("redwine", "Red wine quality, in balanced classes", FILE, read, ClassBalance())]
