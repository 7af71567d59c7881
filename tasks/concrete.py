"""The strength of concrete. Data: UCI, I-C. Yeh."""

import pandas as pd

from mt_bench.datasets.sources import directions, field_tasks, on_github
from mt_bench.datasets.task import DataFile

_SOURCE = on_github("stedy/Machine-Learning-with-R-datasets", "ff933238d9c30da179b7e3ad4b6ca938d67efc53")
FILE = DataFile("concrete.csv", "d7d8bd087f832935e902bcb2687667238cac3fe06799677a93ca2f46dce8db02", _SOURCE)


def read() -> list[pd.DataFrame]:
    return [pd.read_csv(FILE.fetch())]


CONSTRAINTS = directions(["cement", "age"], ["water"])
TASKS = field_tasks("concrete", "regression", "The strength of concrete", (FILE,), read, "strength", CONSTRAINTS)
