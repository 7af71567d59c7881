"""Fuel economy. Data: UCI Auto MPG, as split by Sivaraman et al. for COMET."""

import pandas as pd

from mt_bench.datasets.sources import COMET, directions, field_tasks
from mt_bench.datasets.task import DataFile

FILES = (
    DataFile(
        "auto_train.csv",
        "651719768d4bfca741847889777478b278dad02343acce51729034b78da702c9",
        f"{COMET}/Auto-MPG",
        "train_data.csv",
    ),
    DataFile(
        "auto_test.csv",
        "a0a382c4cc2bbf4f95ad89842c71867ac4afbac40532d01dc78c9b83a273ef4d",
        f"{COMET}/Auto-MPG",
        "test_data.csv",
    ),
)


def read() -> list[pd.DataFrame]:
    return [pd.read_csv(file.fetch(), index_col=0) for file in FILES]


CONSTRAINTS = directions(falling=["Displacement", "Horsepower", "Weight"])
TASKS = field_tasks(
    "auto-mpg", "regression", "Miles per gallon of cars", FILES, read, "MPG", CONSTRAINTS, has_fixed_split=True
)
