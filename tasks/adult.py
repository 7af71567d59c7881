"""Income above 50,000 dollars, fair to race. Data: UCI Machine Learning Repository."""

import pandas as pd

from mt_bench.constraints import DIDI
from mt_bench.datasets.sources import DETASSIS, population_task
from mt_bench.datasets.task import DataFile

FILE = DataFile("adult.csv", "d84b72ce98c4502df6f7526a3f45c9c45fa69ae7af989e78d9125b9fd173cd1c", DETASSIS)


def read() -> pd.DataFrame:
    table = pd.read_csv(FILE.fetch(), sep=";", na_values="?", skipinitialspace=True)
    return table.dropna().drop(columns=["education", "native-country"])


TASKS = [population_task("adult", "Income above 50,000 dollars, fair to race", FILE, read, DIDI("race"))]
