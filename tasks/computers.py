"""Advertised prices of personal computers. Data: Stengos and Zacharias, 2005, from the R package Ecdat."""

import pandas as pd

from mt_bench.constraints import Concave
from mt_bench.datasets.sources import ECDAT, directions, field_tasks, portable_log, read_rda, shaped_and_twin
from mt_bench.datasets.task import DataFile

FILE = DataFile("Computers.rda", "8313f94f9dc4782c2d1cfd7eb7df4d7a3244509b6a212bb5b47c2281441ff8df", ECDAT)


def read() -> list[pd.DataFrame]:
    table = read_rda(FILE)
    table["log_price"] = portable_log(table.pop("price"))
    return [table]


DIRECTIONS = directions(["speed", "hd", "ram", "screen"], ["trend"])
(_TASK,) = field_tasks("computers", "regression", "Log prices of computers", (FILE,), read, "log_price", DIRECTIONS)
TASKS = shaped_and_twin(_TASK, Concave("speed"), Concave("ram"))
