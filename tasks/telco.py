"""Customers who leave a telephone company. Data: IBM's sample, from the R package modeldata."""

import pandas as pd

from mt_bench.constraints import Convex
from mt_bench.datasets.sources import MODELDATA, directions, field_tasks, read_rda, shaped_and_twin
from mt_bench.datasets.task import DataFile

FILE = DataFile("wa_churn.rda", "e6fa8a98d712c43a306aa12cb8d72f2c3e637c7a352b577c2a1ec04b50a949f3", MODELDATA)


def read() -> list[pd.DataFrame]:
    table = read_rda(FILE).drop(columns="total_charges")  # it would stand in for tenure
    table["churn"] = (table["churn"] == "Yes").astype(int)
    return [table]


DIRECTIONS = directions(falling=["tenure"])
(_TASK,) = field_tasks("telco", "classification", "Customers who leave", (FILE,), read, "churn", DIRECTIONS)
TASKS = shaped_and_twin(_TASK, Convex("tenure", scale="logit"))
