"""Iris species, in balanced classes. Data: UCI Machine Learning Repository."""

import pandas as pd

from mt_bench.constraints import ClassBalance
from mt_bench.datasets.sources import DETASSIS, population_task
from mt_bench.datasets.task import DataFile

FILE = DataFile("iris.csv", "e7c2e50301a934f237d14d317ed71c377b02bda0a7fd403db0d5a15b728436c1", DETASSIS)


def read() -> pd.DataFrame:
    return pd.read_csv(FILE.fetch())


TASKS = [population_task("iris", "Iris species, in balanced classes", FILE, read, ClassBalance())]
