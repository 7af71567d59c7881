"""Wages in the US Current Population Survey of 1988. Data: Bierens and Ginther, 2001, from the R package AER."""

import pandas as pd

from mt_bench.constraints import Concave
from mt_bench.datasets.sources import AER, directions, field_tasks, portable_log, read_rda, shaped_and_twin
from mt_bench.datasets.task import DataFile

FILE = DataFile("CPS1988.rda", "6a2c6e6fbc54155ec231cf8f7c99a4aa6c9135f2240f209995435332686c243c", AER)


def read() -> list[pd.DataFrame]:
    table = read_rda(FILE)
    table["log_wage"] = portable_log(table.pop("wage"))
    return [table]


DIRECTIONS = directions(["education"])
(_TASK,) = field_tasks("cps1988", "regression", "Log weekly wages", (FILE,), read, "log_wage", DIRECTIONS)
TASKS = shaped_and_twin(_TASK, Concave("experience"))
