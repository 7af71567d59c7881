"""Diamond prices. Data: the R package ggplot2."""

import pandas as pd

from mt_bench.constraints import Concave
from mt_bench.datasets.sources import directions, field_tasks, in_order, on_github, portable_log, with_shapes
from mt_bench.datasets.task import DataFile

_SOURCE = on_github("mwaskom/seaborn-data", "71e2436a092d714350de0fc409ca8a8714e7e78f")
FILE = DataFile("diamonds.csv", "9574730b03aba241d899c4a97511c5061b19358fab89510774fb6c24168345c4", _SOURCE)


def read() -> list[pd.DataFrame]:
    table = pd.read_csv(FILE.fetch()).drop(columns=["x", "y", "z"])  # they would stand in for carat
    table["log_price"] = portable_log(table.pop("price"))
    return [table]


CONSTRAINTS = (
    *directions(["carat"]),
    in_order("cut", "Fair", "Good", "Very Good", "Premium", "Ideal"),
    in_order("color", *"JIHGFED"),
    in_order("clarity", "I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"),
)
(_TASK,) = field_tasks("diamonds", "regression", "Log diamond prices", (FILE,), read, "log_price", CONSTRAINTS)
# Prices jump at round weights, so this shape is false. It shows what a wrong shape costs.
TASKS = [_TASK, with_shapes(_TASK, "diamonds-shaped", Concave("carat"))]
