"""House prices in Windsor, Canada. Data: Anglin and Gencay, 1996, from the R package AER."""

import pandas as pd

from mt_bench.constraints import Concave
from mt_bench.datasets.sources import AER, directions, field_tasks, in_order, portable_log, read_rda, shaped_and_twin
from mt_bench.datasets.task import DataFile

FILE = DataFile("HousePrices.rda", "f8f007a73121075dafa0747d47eb5cd80ba35ba76d7b7abf43062cde072c4c56", AER)


def read() -> list[pd.DataFrame]:
    table = read_rda(FILE)
    table["log_price"] = portable_log(table.pop("price"))
    return [table]


DIRECTIONS = (
    *directions(["lotsize", "bathrooms", "stories"]),
    in_order("aircon", "no", "yes"),
    in_order("prefer", "no", "yes"),
)
(_TASK,) = field_tasks("windsor", "regression", "Log house prices in Windsor", (FILE,), read, "log_price", DIRECTIONS)
TASKS = shaped_and_twin(_TASK, Concave("lotsize"))
