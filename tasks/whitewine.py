"""White wine quality, in balanced classes. Data: UCI Machine Learning Repository."""

import pandas as pd

from mt_bench.constraints import ClassBalance
from mt_bench.datasets.sources import DETASSIS, population_task
from mt_bench.datasets.task import DataFile

FILE = DataFile("winequality-white.csv", "76c3f809815c17c07212622f776311faeb31e87610d52c26d87d6e361b169836", DETASSIS)


def read() -> pd.DataFrame:
    return pd.read_csv(FILE.fetch(), sep=";")


TASKS = [population_task("whitewine", "White wine quality, in balanced classes", FILE, read, ClassBalance())]
